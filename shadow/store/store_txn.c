#include "shadow/store/store_txn.h"

#include "base/json.h"

void store_txn_fini(struct store_txn *b)
{
    free(b->changes);
    arena_fini(&b->arena);
}

void store_txn_put(struct store_txn *b, struct slice key, const json_t *value)
{
    if (b->count == b->capacity) {
        b->capacity = 2 * b->capacity + 16;
        b->changes = mem_resize(b->changes, b->capacity, sizeof *b->changes);
    }
    char *text = value != NULL ? field_encode(value) : NULL;
    b->changes[b->count++] =
        (struct store_change){arena_slice(&b->arena, key), arena_slice(&b->arena, slice_of(text))};
    free(text);
}
