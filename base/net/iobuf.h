/*
 * iobuf: bytes that wait their turn, first in, first out.
 *
 * Invariants  Its capacity is charged to the budget. Consuming the last byte frees the memory, so
 *             an idle connection holds none. A zeroed iobuf is empty.
 */
#pragma once

#include "base/buffer.h"
#include "base/net/budget.h"

struct iobuf {
    uint8_t *data;
    size_t start;
    size_t end;
    size_t capacity;
};

void iobuf_fini(struct iobuf *b, struct budget *budget);

/* Takes over the memory of a buffer that has bytes, and leaves that empty. */
struct iobuf iobuf_take_buffer(struct buffer *bytes, struct budget *budget);

/* Makes the capacity exactly `size`, which is at least what it holds. */
void iobuf_resize(struct iobuf *b, struct budget *budget, size_t size);

void iobuf_append(struct iobuf *b, struct budget *budget, struct slice bytes);
void iobuf_consume(struct iobuf *b, struct budget *budget, size_t size);

static inline size_t iobuf_size(const struct iobuf *b)
{
    return b->end - b->start;
}

static inline struct slice iobuf_slice(const struct iobuf *b)
{
    return b->data != NULL ? (struct slice){b->data + b->start, iobuf_size(b)} : SLICE_NULL;
}

/* Leaves `b` empty, and returns what it was. */
static inline struct iobuf iobuf_move(struct iobuf *b)
{
    struct iobuf moved = *b;
    *b = (struct iobuf){0};
    return moved;
}
