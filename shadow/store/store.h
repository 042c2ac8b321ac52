/*
 * store: durable state, behind one interface for every backend.
 *
 * State is divided into namespaces, such as the ledger or one queue. A namespace is an ordered map
 * from bytes to bytes. A writer keeps a copy in memory, with the copy's version, and sends its
 * changes as commits. It gets that version from store_snapshot(). Of writers with the same version
 * only the first to commit succeeds, and that commit fences the others out. In what is stored, and
 * in redis.lua, a namespace is called a space and a version a claim.
 *
 * Invariants  A commit is atomic, and durable when it returns STORE_OK.
 *             It lands only if the namespace still has the writer's version. Each commit draws a
 *             new token, so no version ever names two states, even across a rollback. A stale
 *             owner, a delayed write and a store that was rolled back all end in STORE_CONFLICT:
 *             drop the copy and read again.
 *             After STORE_FAILED a commit may or may not have landed: close the handle, open
 *             another and read again. The new handle may reach another store; see store_id(). A
 *             handle whose store was wiped or replaced only fails.
 * Limits      A namespace's name and a key have 1 to STORE_KEY_MAX bytes, a value up to
 *             STORE_VALUE_MAX. A call fails after waiting ten seconds for other handles of the
 *             embedded store, or store.timeout for an answer from Redis.
 *             A read of Redis can end in STORE_CONFLICT too: when its namespace is erased
 *             meanwhile, or is being read in more than 32 versions at once.
 * Threads     Calls block. A handle belongs to one thread; any number may be open.
 */
#pragma once

#include "base/context.h"
#include "base/failure.h"
#include "base/slice.h"

enum {
    STORE_KEY_MAX = 64 * 1024,
    STORE_VALUE_MAX = 64 * 1024 * 1024,
    STORE_BATCH_MAX = 4096, /* namespaces or lease requests in one call */
    STORE_NOTE_SIZE = 512,
    STORE_TTL_MAX_MS = 24 * 60 * 60 * 1000,
    STORE_WARNINGS_MAX = 8,
};

enum store_result {
    STORE_OK,
    STORE_CONFLICT,
    STORE_FAILED,
};

/* All zero for a namespace that does not exist. A commit on that creates the namespace. */
struct store_version {
    uint64_t token;
    uint64_t commit_number; /* since the namespace was created */
};

static inline bool store_versions_equal(struct store_version a, struct store_version b)
{
    return a.token == b.token && a.commit_number == b.commit_number;
}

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

/* The same for a service. The handle counts in the metrics, and while Redis cannot be reached the
 * process backs off as a whole: most calls then fail at once, with the last cause. */
MUST_USE struct store *store_connect(const struct context *env, struct failure *failure);

void store_close(struct store *store); /* takes NULL */

/* Whether other processes may be using the same store. */
bool store_is_shared(const struct settings *settings);

/* Whether the state folder has an embedded store, in use or not. */
bool store_has_file(const struct settings *settings);

/* A random text, fixed when the store was created. */
const char *store_id(const struct store *store);

/* Applies the changes in order. On STORE_OK, `version` is ready for the next commit. */
MUST_USE enum store_result store_commit(struct store *store, struct slice ns,
                                        struct store_version *version,
                                        const struct store_change *changes, size_t count,
                                        struct failure *failure);

/* One commit of several. The caller sets the first five. */
struct store_write {
    struct slice ns;
    struct store_version version; /* on STORE_OK, it becomes that for the next commit */
    const struct store_change *changes;
    size_t count;
    struct failure *failure; /* its own */

    enum store_result result;
    struct store_version next;
};

/* As store_commit() for each, in one transaction of the embedded store or, but for large ones, one
 * round trip to Redis. Each has a namespace of its own, and a conflict fails only that one. */
void store_commit_all(struct store *store, struct store_write *writes, size_t count);

/* Visits the entries from key `first` on. A missing namespace is empty. */
MUST_USE enum store_result store_read(struct store *store, struct slice ns, struct slice first,
                                      store_visit_fn *visit, void *context,
                                      struct failure *failure);

/* The same, and gives the version that was visited, on which the caller may commit.
 * It takes nothing from anyone. `visit` may be NULL. */
MUST_USE enum store_result store_snapshot(struct store *store, struct slice ns, struct slice first,
                                          struct store_version *version, store_visit_fn *visit,
                                          void *context, struct failure *failure);

/* Gives the version that each namespace has now, in one round trip. A namespace is unchanged for
 * as long as its version is. */
MUST_USE enum store_result store_peek(struct store *store, const struct slice *spaces,
                                      struct store_version *versions, size_t count,
                                      struct failure *failure);

/* Removes the namespace with all its entries, on the same condition as a commit. */
MUST_USE enum store_result store_erase(struct store *store, struct slice ns,
                                       const struct store_version *version,
                                       struct failure *failure);

/* Visits the names of the namespaces that start with `prefix`, as keys with empty values. */
MUST_USE enum store_result store_list(struct store *store, struct slice prefix,
                                      store_visit_fn *visit, void *context,
                                      struct failure *failure);

/*
 * Leases say who should do a job, for a time on the store's clock. They do not fence: a clock step,
 * a pause or a failover can leave two that believe they hold one, and only versions make that safe.
 * A holder counts a lease's time on its own monotonic clock, from before it asked. Only a shared
 * store has leases: the embedded one serves one process.
 */
struct store_lease {
    char holder[INSTANCE_ID_SIZE]; /* empty if nobody holds it */
    char note[STORE_NOTE_SIZE];
};

enum store_lease_result {
    STORE_REFUSED,
    STORE_TAKEN,   /* it was free, so another may have held it since this holder last did */
    STORE_RENEWED, /* this holder still had it */
};

struct store_lease_request {
    struct slice name;
    const char *note; /* for others to see, such as an address; may be NULL */
    uint64_t ttl_ms;
    bool only_renews; /* a free lease is refused too */

    enum store_lease_result result;
    struct store_lease lease; /* as it is afterwards, whoever holds it */
};

/* Must not use the handle. Returns false to stop. */
typedef bool store_lease_fn(void *context, struct slice name, const struct store_lease *lease);

/* Takes or renews each lease that is free or the holder's, in one round trip. A refusal is still
 * STORE_OK. */
MUST_USE enum store_result store_lease_take(struct store *store, const char *holder,
                                            struct store_lease_request *requests, size_t count,
                                            struct failure *failure);

/* Frees the lease if the holder has it. */
MUST_USE enum store_result store_lease_release(struct store *store, const char *holder,
                                               struct slice name, struct failure *failure);

/* Visits the held leases whose names start with `prefix`, in name order. */
MUST_USE enum store_result store_lease_list(struct store *store, struct slice prefix,
                                            store_lease_fn *visit, void *context,
                                            struct failure *failure);

/* How the store is set up in ways that could lose what it confirmed. */
struct store_warnings {
    struct failure items[STORE_WARNINGS_MAX];
    size_t count;
};

MUST_USE enum store_result store_inspect(struct store *store, struct store_warnings *warnings,
                                         struct failure *failure);

/* Whether the store could be opened, and its warnings. It creates none where there is none. */
MUST_USE bool store_examine(const struct settings *settings, struct store_warnings *warnings,
                            struct failure *failure);
