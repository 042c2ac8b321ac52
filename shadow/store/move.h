/*
 * move: takes an embedded store's whole state to Redis: every namespace with its version, and the
 * id, which the queues' mirrors in Kafka name.
 *
 * Invariants  At most one of the two is ever usable. Redis's copy is marked as unfinished, filled
 *             and read back; then the embedded store is marked as moved; then the first mark is
 *             lifted. A move that was cut short at any point is finished by running it again.
 *             A store in Redis that holds anything else is never written to.
 */
#pragma once

#include "shadow/store/store.h"

struct store_move {
    bool copies_again; /* from a store that was moved before, into an empty one */
    void (*show_progress)(size_t spaces_done, size_t spaces);

    /* The result. */
    bool was_done; /* by an earlier run, so nothing was copied */
    char id[64];
    size_t spaces;
    uint64_t entries;
    uint64_t bytes;
};

/* Blocks. The state folder must have a store, and no holdfast running on it. */
MUST_USE bool store_move(const struct settings *settings, struct store_move *move,
                         struct failure *failure);

/* Whether the state folder has an embedded store that was not moved, and a warning if so. */
bool store_is_left_behind(const struct settings *settings, struct failure *warning);
