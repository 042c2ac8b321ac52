#include "shadow/store/store.h"

#include <isa-l/crc.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/random.h"
#include "shadow/store/backend_internal.h"
#include "shadow/store/health.h"

struct store *store_unless_in_move(struct store *store, struct failure *failure)
{
    if (store == NULL || !store->is_in_move) {
        return store;
    }
    failure_set(failure, "%s",
                store->master.port != 0
                    ? "the store in Redis is not complete: let holdfast store move finish, or run "
                      "it again"
                    : "the embedded store was moved to Redis: give that as --store");
    store_close(store);
    return NULL;
}

struct store *store_open(const struct settings *settings, struct failure *failure)
{
    return store_unless_in_move(store_is_shared(settings)
                                    ? store_open_redis(&settings->store, NULL, NULL, true, failure)
                                    : store_open_sqlite(settings->state_dir, failure),
                                failure);
}

bool store_is_shared(const struct settings *settings)
{
    return settings->store.redis.address_count > 0;
}

bool store_has_file(const struct settings *settings)
{
    char *path = mem_format("%s/" STORE_FILE, settings->state_dir);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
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

bool store_check_key(const char *what, struct slice key, struct failure *failure)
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
    return store_check_key("a key", change->key, failure);
}

bool store_check_count(size_t count, struct failure *failure)
{
    return count <= STORE_BATCH_MAX ||
           failure_set(failure, "%zu names in one call are above the store's limit of %d", count,
                       STORE_BATCH_MAX);
}

/* Never zero, which stands for a namespace that does not exist. */
static uint64_t draw_token(void)
{
    return random_u64() | 1;
}

static bool check_write(const struct store_write *write)
{
    bool ok = store_check_key("a name", write->ns, write->failure);
    for (size_t i = 0; ok && i < write->count; i++) {
        ok = check_change(&write->changes[i], write->failure);
    }
    return ok;
}

void store_commit_all(struct store *store, struct store_write *writes, size_t count)
{
    struct store_write **valid =
        (struct store_write **)mem_array(count, sizeof(struct store_write *));
    size_t valid_count = 0;
    for (size_t i = 0; i < count; i++) {
        writes[i].result = STORE_FAILED;
        if (check_write(&writes[i])) {
            writes[i].next =
                (struct store_version){draw_token(), writes[i].version.commit_number + 1};
            valid[valid_count++] = &writes[i];
        }
    }
    uint64_t start_us = clock_monotonic_us();
    if (valid_count > 0) {
        store->backend->commit(store, valid, valid_count);
    }
    uint64_t duration_us = clock_monotonic_us() - start_us;
    for (size_t i = 0; i < valid_count; i++) {
        struct store_write *write = valid[i];
        write->result = health_conclude_call(store, write->result, write->failure);
        health_note_commit(store, write->result, duration_us, write->failure);
        if (write->result == STORE_OK) {
            write->version = write->next;
        }
    }
    free((void *)valid);
}

enum store_result store_commit(struct store *store, struct slice ns, struct store_version *version,
                               const struct store_change *changes, size_t count,
                               struct failure *failure)
{
    struct store_write write = {ns, *version, changes, count, .failure = failure};
    store_commit_all(store, &write, 1);
    *version = write.version;
    return write.result;
}

enum store_result store_read(struct store *store, struct slice ns, struct slice first,
                             store_visit_fn *visit, void *context, struct failure *failure)
{
    struct store_version found;
    return store_snapshot(store, ns, first, &found, visit, context, failure);
}

enum store_result store_snapshot(struct store *store, struct slice ns, struct slice first,
                                 struct store_version *version, store_visit_fn *visit,
                                 void *context, struct failure *failure)
{
    if (visit == NULL) {
        return store_peek(store, &ns, version, 1, failure);
    }
    return health_conclude_call(store,
                                store->backend->read(store, ns, version, first,
                                                     (struct store_visitor){visit, context},
                                                     failure),
                                failure);
}

enum store_result store_peek(struct store *store, const struct slice *spaces,
                             struct store_version *versions, size_t count, struct failure *failure)
{
    bool ok = store_check_count(count, failure);
    for (size_t i = 0; ok && i < count; i++) {
        ok = store_check_key("a name", spaces[i], failure);
    }
    if (!ok) {
        return STORE_FAILED;
    }
    return health_conclude_call(
        store, store->backend->peek(store, spaces, versions, count, failure), failure);
}

enum store_result store_erase(struct store *store, struct slice ns,
                              const struct store_version *version, struct failure *failure)
{
    return health_conclude_call(store, store->backend->erase(store, ns, version, failure), failure);
}

enum store_result store_list(struct store *store, struct slice prefix, store_visit_fn *visit,
                             void *context, struct failure *failure)
{
    return health_conclude_call(
        store, store->backend->list(store, prefix, (struct store_visitor){visit, context}, failure),
        failure);
}

bool store_examine(const struct settings *settings, struct store_warnings *warnings,
                   struct failure *failure)
{
    warnings->count = 0;
    if (!store_is_shared(settings) && !store_has_file(settings)) {
        return true;
    }
    struct store *store =
        store_is_shared(settings)
            ? store_unless_in_move(store_open_redis(&settings->store, NULL, NULL, false, failure),
                                   failure)
            : store_open(settings, failure);
    bool ok = store != NULL && store_inspect(store, warnings, failure) == STORE_OK;
    store_close(store);
    return ok;
}

uint32_t store_checksum(struct slice key, struct slice value)
{
    uint32_t sum = crc32_iscsi((uint8_t *)key.data, (int)key.size, UINT32_MAX);
    return crc32_iscsi((uint8_t *)value.data, (int)value.size, sum);
}
