/*
 * acquired_index: what a share consumer holds, by partition and offset. Pure.
 *
 * Offsets mostly come in runs. So they are kept in cards of 16, and the last card that was looked
 * up is remembered: most records then cost neither a hash nor an allocation.
 *
 * Ownership  Zeroed, it is empty and holds no memory.
 */
#pragma once

#include "base/hash.h"
#include "shadow/queue/types.h"

enum {
    CARD_OFFSETS = 16
};

struct holding {
    struct queue_entry *entry; /* NULL in an unused place of a card */
    const void *taker;         /* NULL once it is abandoned */
};

struct card_key {
    int64_t partition;
    uint64_t number;
};

struct card {
    struct card_key key;
    size_t count;
    UT_hash_handle hh;
    struct holding places[CARD_OFFSETS];
};

struct holdings {
    struct card *cards;
    size_t count;

    bool has_recent;
    struct card_key recent_key;
    struct card *recent; /* NULL when there is no such card */
};

void holdings_clear(struct holdings *h);

/* NULL if it is not held. The result lasts until it is removed. */
struct holding *holdings_find(struct holdings *h, int32_t partition, int64_t offset);
/* It must not be held yet. */
void holdings_add(struct holdings *h, int32_t partition, int64_t offset, struct holding holding);
/* It must be held. */
void holdings_remove(struct holdings *h, int32_t partition, int64_t offset);
