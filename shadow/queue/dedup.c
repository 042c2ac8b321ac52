#include "shadow/queue/dedup.h"

#include <utlist.h>

void dedup_fini(struct dedup *dedup)
{
    HASH_CLEAR(hh, dedup->index);
    struct dedup_chunk *chunk, *next;
    DL_FOREACH_SAFE (dedup->chunks, chunk, next) {
        free(chunk);
    }
    *dedup = (struct dedup){0};
}

void dedup_add_chunk(struct dedup *dedup, uint64_t number, int64_t read_at_ms)
{
    struct dedup_chunk *chunk = mem_alloc(sizeof *chunk);
    chunk->number = number;
    chunk->read_at_ms = read_at_ms;
    DL_APPEND(dedup->chunks, chunk);
    dedup->chunk_count++;
}

static struct dedup_id *find(const struct dedup *dedup, const uint64_t hash[2])
{
    struct dedup_id *found = NULL;
    HASH_FIND(hh, dedup->index, hash, sizeof found->hash, found);
    return found;
}

static void unindex(struct dedup *dedup, struct dedup_id *id)
{
    if (id != NULL && id->is_indexed) {
        CHECK(dedup->index != NULL);
        HASH_REMOVE(dedup->index, id);
        id->is_indexed = false;
    }
}

void dedup_add_id(struct dedup *dedup, const uint64_t hash[2], int64_t timestamp_ms)
{
    struct dedup_chunk *chunk = dedup->chunks->prev;
    CHECK(chunk->count < DEDUP_CHUNK_IDS);
    unindex(dedup, find(dedup, hash));
    struct dedup_id *id = &chunk->ids[chunk->count++];
    *id = (struct dedup_id){{hash[0], hash[1]}, timestamp_ms, .is_indexed = true};
    HASH_ADD(hh, dedup->index, hash, sizeof id->hash, id);

    /* A producer whose clock is far ahead must not pin the chunk, nor make the others stale. */
    int64_t plausible_ms = timestamp_ms < chunk->read_at_ms ? timestamp_ms : chunk->read_at_ms;
    chunk->newest_ms = plausible_ms > chunk->newest_ms ? plausible_ms : chunk->newest_ms;
}

static bool is_past(int64_t later_ms, int64_t earlier_ms, uint64_t window_ms)
{
    return later_ms > earlier_ms && (uint64_t)(later_ms - earlier_ms) > window_ms;
}

bool dedup_admit(struct dedup *dedup, struct slice id, int64_t timestamp_ms, uint64_t window_ms,
                 int64_t unix_ms)
{
    /* The hashes are stored, so these must never change. */
    static const uint8_t keys[2][16] = {{1}, {2}};
    const uint64_t hash[2] = {hash_keyed(keys[0], id.data, id.size),
                              hash_keyed(keys[1], id.data, id.size)};
    timestamp_ms = timestamp_ms > 0 ? timestamp_ms : unix_ms;
    const struct dedup_id *first = find(dedup, hash);
    if (first != NULL && !is_past(timestamp_ms, first->timestamp_ms, window_ms) &&
        !is_past(first->timestamp_ms, timestamp_ms, window_ms)) {
        return false;
    }
    if (dedup->chunks == NULL || dedup->chunks->prev->count == DEDUP_CHUNK_IDS) {
        dedup_add_chunk(dedup, dedup->chunks != NULL ? dedup->chunks->prev->number + 1 : 0,
                        unix_ms);
    }
    dedup->chunks->prev->read_at_ms = unix_ms;
    dedup->chunks->prev->is_changed = true;
    dedup_add_id(dedup, hash, timestamp_ms);
    return true;
}

bool dedup_oldest_is_stale(const struct dedup *dedup, uint64_t window_ms, int64_t unix_ms)
{
    const struct dedup_chunk *oldest = dedup->chunks;
    return is_past(unix_ms, oldest->read_at_ms, window_ms) &&
           is_past(oldest->prev->newest_ms, oldest->newest_ms, window_ms);
}

void dedup_drop_oldest(struct dedup *dedup)
{
    struct dedup_chunk *chunk = dedup->chunks;
    for (size_t i = 0; i < chunk->count; i++) {
        unindex(dedup, &chunk->ids[i]);
    }
    DL_DELETE(dedup->chunks, chunk);
    dedup->chunk_count--;
    free(chunk);
}
