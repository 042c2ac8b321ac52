#include "base/buffer_refs.h"

#include "base/shared_arena.h"

enum {
    REF_BYTES_MIN = 32 << 10, /* below this, a copy is cheaper than another write */
    HELD_BYTES_MAX = 32 << 20,
};

void buffer_refs_fini(struct buffer_refs *refs)
{
    for (size_t i = 0; i < refs->count; i++) {
        shared_arena_release(refs->items[i].owner);
    }
    free(refs->items);
    *refs = (struct buffer_refs){0};
}

static size_t added_bytes(const struct buffer_refs *refs, const struct shared_arena *owner)
{
    for (size_t i = 0; i < refs->count; i++) {
        if (refs->items[i].owner == owner) {
            return 0;
        }
    }
    return owner->bytes;
}

void buffer_refs_append(struct buffer_refs *refs, struct buffer *out, struct slice bytes,
                        struct shared_arena *owner)
{
    if (owner == NULL || bytes.size < REF_BYTES_MIN ||
        refs->held_bytes + added_bytes(refs, owner) > HELD_BYTES_MAX) {
        buffer_append(out, bytes);
        return;
    }
    refs->held_bytes += added_bytes(refs, owner);
    refs->bytes += bytes.size;
    refs->items = mem_resize(refs->items, refs->count + 1, sizeof *refs->items);
    refs->items[refs->count++] = (struct buffer_ref){out->size, bytes, shared_arena_retain(owner)};
}

struct slice buffer_refs_next(const struct buffer_refs *refs, struct slice own)
{
    const struct buffer_ref *ref = &refs->items[refs->first];
    return refs->position < ref->at ? slice_head(own, ref->at - refs->position) : ref->bytes;
}

size_t buffer_refs_consume(struct buffer_refs *refs, size_t size)
{
    struct buffer_ref *ref = &refs->items[refs->first];
    if (refs->position < ref->at) {
        refs->position += size;
        return size;
    }
    ref->bytes = slice_skip(ref->bytes, size);
    refs->first += ref->bytes.size == 0;
    return 0;
}

void buffer_refs_copy(struct buffer_refs *refs, struct slice own, struct buffer *out)
{
    (void)buffer_reserve(out, own.size + refs->bytes);
    while (!buffer_refs_are_consumed(refs)) {
        struct slice next = buffer_refs_next(refs, own);
        buffer_append(out, next);
        own = slice_skip(own, buffer_refs_consume(refs, next.size));
    }
    buffer_append(out, own);
    buffer_refs_fini(refs);
}
