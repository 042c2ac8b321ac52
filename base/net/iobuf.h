/*
 * iobuf: bytes that wait their turn, first in, first out.
 *
 * Invariants  Its capacity is charged to the budget. Consuming the last byte frees the memory, so
 *             an idle connection holds none. A zeroed backlog is empty.
 */
#pragma once

#include "base/net/budget.h"
#include "base/slice.h"

struct backlog {
    uint8_t *data;
    size_t start;
    size_t end;
    size_t capacity;
};

void backlog_fini(struct backlog *b, struct budget *budget);

/* Makes the capacity exactly `size`, which is at least what it holds. */
void backlog_resize(struct backlog *b, struct budget *budget, size_t size);

void backlog_append(struct backlog *b, struct budget *budget, struct slice bytes);
void backlog_consume(struct backlog *b, struct budget *budget, size_t size);

static inline size_t backlog_size(const struct backlog *b)
{
    return b->end - b->start;
}

static inline struct slice backlog_slice(const struct backlog *b)
{
    return b->data != NULL ? (struct slice){b->data + b->start, backlog_size(b)} : SLICE_NULL;
}

/* Leaves `b` empty, and returns what it was. */
static inline struct backlog backlog_move(struct backlog *b)
{
    struct backlog moved = *b;
    *b = (struct backlog){0};
    return moved;
}
