/* store_txn: the changes of one commit, with copies of their bytes. A zeroed batch is empty. */
#pragma once

#include <jansson.h>

#include "shadow/store/store.h"

#define LEDGER_SPACE slice_of("ledger")

struct batch {
    struct store_change *changes;
    size_t count;
    size_t capacity;
    struct arena arena;
};

void batch_fini(struct batch *b);

/* A NULL value deletes the key. */
void batch_put(struct batch *b, struct slice key, const json_t *value);
