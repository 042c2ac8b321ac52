/*
 * buffer_refs: long slices that belong between a buffer's own bytes, and are sent from where they
 * are in place of being copied in.
 *
 * Ownership  Zeroed, it is empty. It holds the arena of each slice.
 * Limits     It holds at most 32 MiB. A slice that is short, or would pass that, is copied.
 */
#pragma once

#include "base/buffer.h"

struct shared_arena;

struct buffer_ref {
    size_t at; /* in the buffer */
    struct slice bytes;
    struct shared_arena *owner;
};

struct buffer_refs {
    struct buffer_ref *items;
    size_t count;
    size_t bytes;      /* of the slices */
    size_t held_bytes; /* of their arenas */
    size_t first;      /* that has yet to be consumed */
    size_t position;   /* of the buffer's first byte that has yet to be */
};

void buffer_refs_fini(struct buffer_refs *refs);

/* `owner` holds the bytes, or is NULL if they must be copied. */
void buffer_refs_append(struct buffer_refs *refs, struct buffer *out, struct slice bytes,
                        struct shared_arena *owner);

static inline bool buffer_refs_are_consumed(const struct buffer_refs *refs)
{
    return refs->first == refs->count;
}

/* Until then: the bytes that come next. `own` is the buffer from `position` on. */
struct slice buffer_refs_next(const struct buffer_refs *refs, struct slice own);
/* Moves past so many of those, and returns how many were the buffer's own. */
size_t buffer_refs_consume(struct buffer_refs *refs, size_t size);

/* Appends all that is left, of the slices and of `own`, and leaves `refs` empty. */
void buffer_refs_copy(struct buffer_refs *refs, struct slice own, struct buffer *out);
