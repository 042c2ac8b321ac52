#include "shadow/runner/mirror_metadata.h"

#include <inttypes.h>
#include <stdio.h>

#define MAGIC "holdfast/1"

struct slice mirror_metadata_format(const struct mirror_metadata *metadata, struct arena *arena)
{
    char id[UUID_TEXT_SIZE];
    char text[256];
    snprintf(text, sizeof text,
             MAGIC " topic=%s store=%s era=%" PRId64 " epoch=%" PRId64 " at=%" PRId64 " serving=%d",
             uuid_format(metadata->topic_id, id), metadata->store, metadata->replay_epoch,
             metadata->leader_epoch, metadata->written_ms, metadata->is_serving);
    return arena_slice(arena, slice_of(text));
}

/* The value of the next word, which must have this name; or else null. */
static struct slice field(struct slice *rest, const char *name)
{
    struct slice word = slice_split(rest, ' ');
    return slice_is(slice_split(&word, '='), name) ? word : SLICE_NULL;
}

static bool number(struct slice *rest, const char *name, int64_t least, int64_t most, int64_t *out)
{
    return slice_to_int64(field(rest, name), out) && *out >= least && *out <= most;
}

bool mirror_metadata_parse(struct slice text, struct mirror_metadata *metadata)
{
    struct mirror_metadata found = {.replay_epoch = 0};
    if (!slice_is(slice_split(&text, ' '), MAGIC) ||
        !uuid_parse(field(&text, "topic"), &found.topic_id)) {
        return false;
    }
    struct slice store = field(&text, "store");
    int64_t serving = 0;
    if (store.size == 0 || store.size >= sizeof found.store || slice_contains(store, '\0') ||
        !number(&text, "era", 0, INT64_MAX / 2, &found.replay_epoch) ||
        !number(&text, "epoch", -1, INT32_MAX, &found.leader_epoch) ||
        !number(&text, "at", 0, INT64_MAX, &found.written_ms) ||
        !number(&text, "serving", 0, 1, &serving)) {
        return false;
    }
    memcpy(found.store, store.data, store.size);
    found.is_serving = serving == 1;
    *metadata = found;
    return true;
}

bool mirror_metadata_is_same(const struct mirror_metadata *a, const struct mirror_metadata *b)
{
    return a->written_ms == b->written_ms && strcmp(a->store, b->store) == 0;
}
