/*
 * backend_internal: what one kind of store implements. Only shadow/store includes this.
 *
 * store.c checks the limits, draws the tokens and counts the commits, so that a backend has only
 * to compare and write atomically. tests/shadow/store/contract.c is what every backend must pass.
 */
#pragma once

#include "shadow/store/store.h"

#define STORE_FILE "store.db"

enum {
    STORE_FORMAT = 1, /* raised when an older holdfast could no longer use the store safely */
    STORE_ID_SIZE = 33,
    STORE_WAIT_MS = 10 * 1000,
};

struct store_visitor {
    store_visit_fn *visit;
    void *context;
};

/* For each write whose namespace still has `version`, applies the changes and gives it `next`. Sets
 * every `result`. */
typedef void backend_commit_fn(struct store *store, struct store_write *const *writes,
                               size_t count);

typedef enum store_result backend_erase_fn(struct store *store, struct slice ns,
                                           const struct store_version *version,
                                           struct failure *failure);

/* Visits one snapshot, whose version is `found`. */
typedef enum store_result backend_read_fn(struct store *store, struct slice ns,
                                          struct store_version *found, struct slice first,
                                          struct store_visitor visitor, struct failure *failure);

typedef enum store_result backend_list_fn(struct store *store, struct slice prefix,
                                          struct store_visitor visitor, struct failure *failure);

typedef enum store_result backend_peek_fn(struct store *store, const struct slice *spaces,
                                          struct store_version *versions, size_t count,
                                          struct failure *failure);

struct store_backend {
    void (*close)(struct store *store);
    backend_commit_fn *commit;
    backend_erase_fn *erase;
    backend_read_fn *read;
    backend_list_fn *list;
    backend_peek_fn *peek;
};

/* A backend's handle starts with this. */
struct store {
    const struct store_backend *backend;
    char id[STORE_ID_SIZE];

    /* The embedded store has been moved to Redis, or the one in Redis is still being filled.
     * Either way only a move may use it. */
    bool is_in_move;

    struct store_health *health; /* NULL for a command's handle */
    struct address master;       /* the Redis that it reached; unset for the embedded store */
};

/* The embedded store: STORE_FILE in `folder`. */
MUST_USE struct store *store_open_sqlite(const char *folder, struct failure *failure);

/* Marks it as moved. */
MUST_USE bool store_retire_sqlite(struct store *store, struct failure *failure);

/* `master` is where Redis is; with NULL, the settings or their Sentinels say. `health` may be
 * NULL too. Unless it `creates` a store where there is none, the handle can only be inspected. */
MUST_USE struct store *store_open_redis(const struct store_settings *settings,
                                        struct store_health *health, const struct address *master,
                                        bool creates, struct failure *failure);

/* Gives it an id, and marks it as being filled or not. Another id than its own is a conflict,
 * unless the store is empty. */
MUST_USE enum store_result store_restamp_redis(struct store *store, const char *id, bool is_moving,
                                               struct failure *failure);

/* Makes `version` the namespace's token and commit number, whatever they were. For a move. */
MUST_USE enum store_result store_set_version_redis(struct store *store, struct slice ns,
                                                   const struct store_version *version,
                                                   struct failure *failure);

/* Closes a store that is in a move, and says why. Takes NULL. */
MUST_USE struct store *store_unless_in_move(struct store *store, struct failure *failure);

/* The limits on a name or a key, and on the names in one call. `what` begins the failure. */
MUST_USE bool store_check_key(const char *what, struct slice key, struct failure *failure);
MUST_USE bool store_check_count(size_t count, struct failure *failure);

/* Of an entry. Neither SQLite nor Redis notices a damaged value. */
uint32_t store_checksum(struct slice key, struct slice value);
