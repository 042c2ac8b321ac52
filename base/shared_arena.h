/*
 * shared_arena: an arena that lasts until the last of its holders lets go.
 *
 * Threads  Any. It takes no more allocations, and the holders agree on who may write to it.
 */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"

struct shared_arena {
    atomic_size_t references;
    struct arena arena;
    size_t bytes; /* that it holds */
};

/* Takes the arena over, and leaves it empty. */
struct shared_arena *shared_arena_new(struct arena *arena);
struct shared_arena *shared_arena_retain(struct shared_arena *shared);
void shared_arena_release(struct shared_arena *shared);
