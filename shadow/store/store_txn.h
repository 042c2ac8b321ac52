/* store_txn: the changes of one commit, with copies of their bytes. A zeroed one is empty. */
#pragma once

#include <jansson.h>

#include "shadow/store/store.h"

#define LEDGER_NAMESPACE slice_of("ledger")

struct store_txn {
    struct store_change *changes;
    size_t count;
    struct arena arena;
};

void store_txn_fini(struct store_txn *b);

/* A null value deletes the key. */
void store_txn_put_bytes(struct store_txn *b, struct slice key, struct slice value);
void store_txn_put(struct store_txn *b, struct slice key, const json_t *value);
