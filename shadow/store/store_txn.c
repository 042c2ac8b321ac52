#include "shadow/store/store_txn.h"

#include "base/json.h"

void store_txn_fini(struct store_txn *b)
{
    arena_fini(&b->arena);
    *b = (struct store_txn){0};
}

void store_txn_put_bytes(struct store_txn *b, struct slice key, struct slice value)
{
    b->changes = arena_grow(&b->arena, b->changes, b->count, sizeof *b->changes);
    b->changes[b->count++] =
        (struct store_change){arena_slice(&b->arena, key), arena_slice(&b->arena, value)};
}

void store_txn_put(struct store_txn *b, struct slice key, const json_t *value)
{
    char *text = value != NULL ? field_encode(value) : NULL;
    store_txn_put_bytes(b, key, slice_of(text));
    free(text);
}
