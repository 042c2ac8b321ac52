#include "shadow/store/store.h"

#include "base/random.h"
#include "shadow/store/backend.h"

struct store *store_open(const struct settings *settings, struct failure *failure)
{
    return store_open_sqlite(settings->state_dir, failure);
}

void store_close(struct store *store)
{
    if (store != NULL) {
        store->backend->close(store);
    }
}

const char *store_id(const struct store *store)
{
    return store->id;
}

static bool check_key(const char *what, struct slice key, struct failure *failure)
{
    if (key.size == 0 || key.size > STORE_KEY_MAX) {
        return failure_set(failure, "%s of %zu bytes is outside the store's limits of 1 to %d",
                           what, key.size, STORE_KEY_MAX);
    }
    return true;
}

static bool check_change(const struct store_change *change, struct failure *failure)
{
    if (change->value.size > STORE_VALUE_MAX) {
        return failure_set(failure, "a value of %zu bytes is above the store's limit of %d",
                           change->value.size, STORE_VALUE_MAX);
    }
    return check_key("a key", change->key, failure);
}

static enum store_result explained(enum store_result result, struct failure *failure)
{
    if (result == STORE_CONFLICT) {
        failure_set(failure, "another owner took this state over, or the store was rolled back");
    }
    return result;
}

enum store_result store_claim(struct store *store, struct slice space, struct store_claim *claim,
                              store_visit_fn *visit, void *context, struct failure *failure)
{
    if (!check_key("a name", space, failure)) {
        return STORE_FAILED;
    }
    *claim = (struct store_claim){.token = random_u64()};
    enum store_result result = store->backend->take(store, space, claim, failure);
    if (result == STORE_OK && visit != NULL) {
        result = store->backend->read(store, space, claim, SLICE_NULL,
                                      (struct store_visitor){visit, context}, failure);
    }
    return explained(result, failure);
}

enum store_result store_commit(struct store *store, struct slice space, struct store_claim *claim,
                               const struct store_change *changes, size_t count,
                               struct failure *failure)
{
    for (size_t i = 0; i < count; i++) {
        if (!check_change(&changes[i], failure)) {
            return STORE_FAILED;
        }
    }
    enum store_result result = store->backend->commit(store, space, claim, changes, count, failure);
    if (result == STORE_OK) {
        claim->commit_number++;
    }
    return explained(result, failure);
}

enum store_result store_read(struct store *store, struct slice space, struct slice first,
                             store_visit_fn *visit, void *context, struct failure *failure)
{
    return store->backend->read(store, space, NULL, first, (struct store_visitor){visit, context},
                                failure);
}

enum store_result store_erase(struct store *store, struct slice space,
                              const struct store_claim *claim, struct failure *failure)
{
    return explained(store->backend->erase(store, space, claim, failure), failure);
}

enum store_result store_list(struct store *store, struct slice prefix, store_visit_fn *visit,
                             void *context, struct failure *failure)
{
    return store->backend->list(store, prefix, (struct store_visitor){visit, context}, failure);
}
