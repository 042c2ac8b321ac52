/* The store's leases: keys that Redis expires, and an index of their names. */
#include <stdio.h>

#include "shadow/store/health.h"
#include "shadow/store/redis.h"

/* How the script gives a lease. */
enum {
    LEASE_LABEL, /* its name, or a request's result */
    LEASE_VALUE, /* the holder, a NUL and the note */
    LEASE_WIDTH,
};

struct lease_visitor {
    store_lease_fn *visit;
    void *context;
};

static struct store_lease lease_at(const redisReply *reply, size_t index)
{
    struct slice note = redis_text(reply, index + LEASE_VALUE);
    struct slice holder = slice_split(&note, '\0');
    struct store_lease lease = {0};
    (void)snprintf(lease.holder, sizeof lease.holder, "%.*s", SLICE_ARGS(holder));
    (void)snprintf(lease.note, sizeof lease.note, "%.*s", SLICE_ARGS(note));
    return lease;
}

static bool check_request(const struct store_lease_request *request, struct failure *failure)
{
    if (request->ttl_ms == 0 || request->ttl_ms > STORE_TTL_MAX_MS) {
        return failure_set(failure, "a lease must last from 1 to %d ms", STORE_TTL_MAX_MS);
    }
    if (slice_of(request->note).size >= STORE_NOTE_SIZE) {
        return failure_set(failure, "a lease's note must be under %d bytes", STORE_NOTE_SIZE);
    }
    return store_check_key("a name", request->name, failure);
}

static bool check_holder(const char *holder, struct failure *failure)
{
    return (holder[0] != '\0' && strlen(holder) < INSTANCE_ID_SIZE) ||
           failure_set(failure, "a lease's holder must have 1 to %d bytes", INSTANCE_ID_SIZE - 1);
}

enum store_result store_lease_take(struct store *store, const char *holder,
                                   struct store_lease_request *requests, size_t count,
                                   struct failure *failure)
{
    bool ok = store_check_count(count, failure) && check_holder(holder, failure);
    for (size_t i = 0; i < count; i++) {
        requests[i].result = STORE_REFUSED;
        requests[i].lease = (struct store_lease){0};
        ok = ok && check_request(&requests[i], failure);
    }
    if (!ok) {
        return STORE_FAILED;
    }
    struct redis_call call = redis_call_start(store, "lease_take");
    redis_arg_text(&call.args, holder);
    for (size_t i = 0; i < count; i++) {
        redis_arg(&call.args, requests[i].name);
        redis_arg_text(&call.args, requests[i].note);
        redis_arg_number(&call.args, requests[i].ttl_ms);
        redis_arg_number(&call.args, requests[i].only_renews);
    }
    enum store_result result = redis_call_run(&call, failure);
    for (size_t i = 0; i < count && result == STORE_OK; i++) {
        size_t index = 1 + i * LEASE_WIDTH;
        struct slice label = redis_text(call.reply, index + LEASE_LABEL);
        requests[i].result = slice_is(label, "renewed") ? STORE_RENEWED
                             : slice_is(label, "taken") ? STORE_TAKEN
                                                        : STORE_REFUSED;
        requests[i].lease = lease_at(call.reply, index);
    }
    redis_call_end(&call);
    return health_conclude_call(store, result, failure);
}

enum store_result store_lease_release(struct store *store, const char *holder, struct slice name,
                                      struct failure *failure)
{
    if (!check_holder(holder, failure) || !store_check_key("a name", name, failure)) {
        return STORE_FAILED;
    }
    struct redis_call call = redis_call_start(store, "lease_release");
    redis_arg_text(&call.args, holder);
    redis_arg(&call.args, name);
    return health_conclude_call(store, redis_call_finish(&call, failure), failure);
}

static bool visit_lease(void *context, const redisReply *page, size_t index)
{
    const struct lease_visitor *visitor = context;
    struct store_lease lease = lease_at(page, index);
    return lease.holder[0] == '\0' ||
           visitor->visit(visitor->context, redis_text(page, index + LEASE_LABEL), &lease);
}

enum store_result store_lease_list(struct store *store, struct slice prefix, store_lease_fn *visit,
                                   void *context, struct failure *failure)
{
    enum store_result result =
        redis_list_pages(store, "lease_list", prefix, LEASE_WIDTH, visit_lease,
                         &(struct lease_visitor){visit, context}, failure);
    return health_conclude_call(store, result, failure);
}
