/*
 * store: durable state, behind one interface for every backend.
 *
 * State is divided into named spaces, such as the ledger or one queue. A space is an ordered map
 * from bytes to bytes with one owner at a time. The owner keeps a copy in memory and sends its
 * changes as commits.
 *
 * Invariants  A commit is atomic, and durable when it returns STORE_OK.
 *             It lands only if the space still has the owner's token and the number of the
 *             owner's previous commit. So a stale owner, a delayed write and a store that was
 *             rolled back all end in STORE_CONFLICT: drop the copy and claim again.
 *             After STORE_FAILED a commit may or may not have landed: close the handle, open
 *             another and claim again. The new handle may reach another store; see store_id().
 * Limits      A space's name and a key have 1 to STORE_KEY_MAX bytes, a value up to
 *             STORE_VALUE_MAX. A call waits ten seconds for other handles, and then fails.
 * Threads     Calls block. A handle belongs to one thread; any number may be open.
 */
#pragma once

#include "base/failure.h"
#include "base/settings.h"
#include "base/slice.h"

enum {
    STORE_KEY_MAX = 64 * 1024,
    STORE_VALUE_MAX = 64 * 1024 * 1024,
};

enum store_result {
    STORE_OK,
    STORE_CONFLICT,
    STORE_FAILED,
};

struct store_claim {
    uint64_t token;
    uint64_t commit_number;
};

/* A null value deletes the key. */
struct store_change {
    struct slice key;
    struct slice value;
};

/* Is shown entries in key order, valid during the call, and must not use the handle. Returns
 * false to stop. */
typedef bool store_visit_fn(void *context, struct slice key, struct slice value);

/* Creates the store if there is none. Refuses a foreign or newer one, and leaves it untouched. */
MUST_USE struct store *store_open(const struct settings *settings, struct failure *failure);
void store_close(struct store *store); /* takes NULL */

/* A random text, fixed when the store was created. */
const char *store_id(const struct store *store);

/* Takes the space from any earlier owner, creating it if need be, and visits its entries as of
 * that moment (unless `visit` is NULL). */
MUST_USE enum store_result store_claim(struct store *store, struct slice space,
                                       struct store_claim *claim, store_visit_fn *visit,
                                       void *context, struct failure *failure);

/* Applies the changes in order. On STORE_OK, `claim` is ready for the next commit. */
MUST_USE enum store_result store_commit(struct store *store, struct slice space,
                                        struct store_claim *claim,
                                        const struct store_change *changes, size_t count,
                                        struct failure *failure);

/* Visits the entries from key `first` on, without owning the space. A missing space is empty. */
MUST_USE enum store_result store_read(struct store *store, struct slice space, struct slice first,
                                      store_visit_fn *visit, void *context,
                                      struct failure *failure);

/* Removes the space with all its entries, on the same condition as a commit. */
MUST_USE enum store_result store_erase(struct store *store, struct slice space,
                                       const struct store_claim *claim, struct failure *failure);

/* Visits the names of the spaces that start with `prefix`, as keys with empty values. */
MUST_USE enum store_result store_list(struct store *store, struct slice prefix,
                                      store_visit_fn *visit, void *context,
                                      struct failure *failure);
