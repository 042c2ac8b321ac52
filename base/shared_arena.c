#include "base/shared_arena.h"

struct shared_arena *shared_arena_new(struct arena *arena)
{
    struct shared_arena *shared = mem_alloc(sizeof *shared);
    *shared = (struct shared_arena){1, *arena, sizeof *shared + arena_bytes(arena)};
    *arena = (struct arena){0};
    return shared;
}

struct shared_arena *shared_arena_retain(struct shared_arena *shared)
{
    shared->references++;
    return shared;
}

void shared_arena_release(struct shared_arena *shared)
{
    if (--shared->references == 0) {
        arena_fini(&shared->arena);
        free(shared);
    }
}
