/*
 * backend: what one kind of store implements. Only shadow/store includes this.
 *
 * store.c checks the limits, draws the tokens and counts the commits, so that a backend has only
 * to compare and write atomically. tests/shadow/store/contract.c is what every backend must pass.
 */
#pragma once

#include "shadow/store/store.h"

enum {
    STORE_FORMAT = 1, /* raised when an older holdfast could no longer use the store safely */
    STORE_ID_SIZE = 33,
    STORE_WAIT_MS = 10 * 1000,
};

struct store_visitor {
    store_visit_fn *visit;
    void *context;
};

struct store_backend {
    void (*close)(struct store *store);

    /* Makes `claim` the space's token and commit number, whatever they were. */
    enum store_result (*take)(struct store *store, struct slice space,
                              const struct store_claim *claim, struct failure *failure);

    /* If the space still has `claim`, applies the changes and gives it `next`. */
    enum store_result (*commit)(struct store *store, struct slice space,
                                const struct store_claim *claim, const struct store_claim *next,
                                const struct store_change *changes, size_t count,
                                struct failure *failure);

    enum store_result (*erase)(struct store *store, struct slice space,
                               const struct store_claim *claim, struct failure *failure);

    /* Visits one snapshot. With a `claim`, only if the space has it in that snapshot. */
    enum store_result (*read)(struct store *store, struct slice space,
                              const struct store_claim *claim, struct store_claim *found,
                              struct slice first, struct store_visitor visitor,
                              struct failure *failure);

    enum store_result (*list)(struct store *store, struct slice prefix,
                              struct store_visitor visitor, struct failure *failure);

    enum store_result (*peek)(struct store *store, const struct slice *spaces,
                              struct store_claim *claims, size_t count, struct failure *failure);

    enum store_result (*lease_take)(struct store *store, const char *holder, struct store_bid *bids,
                                    size_t count, struct failure *failure);

    enum store_result (*lease_release)(struct store *store, const char *holder,
                                       const struct slice *names, size_t count,
                                       struct failure *failure);

    /* With `is_exact`, visits only the lease that is named `prefix`. */
    enum store_result (*lease_list)(struct store *store, struct slice prefix, bool is_exact,
                                    store_lease_fn *visit, void *context, struct failure *failure);

    /* NULL if there is never anything to warn of. */
    enum store_result (*inspect)(struct store *store, struct store_warnings *warnings,
                                 struct failure *failure);
};

/* A backend's handle starts with this. */
struct store {
    const struct store_backend *backend;
    char id[STORE_ID_SIZE];
};

/* The embedded store: the file store.db in `folder`. */
MUST_USE struct store *store_open_sqlite(const char *folder, struct failure *failure);

/* Cuts what is too long. */
struct store_lease store_lease_of(struct slice holder, struct slice note, uint64_t left_ms);
