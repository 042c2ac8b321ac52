/* The Redis store's leases: keys that Redis expires, and an index of their names. */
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

static struct store_lease lease_at(const redisReply *answer, size_t index)
{
    struct slice note = redis_text(answer, index + LEASE_VALUE);
    struct slice holder = slice_split(&note, '\0');
    return store_lease_of(holder, note);
}

enum store_result redis_lease_take(struct store *store, const char *holder,
                                   struct store_lease_request *requests, size_t count,
                                   struct failure *failure)
{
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
        struct slice label = redis_text(call.answer, index + LEASE_LABEL);
        requests[i].result = slice_is(label, "renewed") ? STORE_RENEWED
                             : slice_is(label, "taken") ? STORE_TAKEN
                                                        : STORE_REFUSED;
        requests[i].lease = lease_at(call.answer, index);
    }
    redis_call_end(&call);
    return result;
}

enum store_result redis_lease_release(struct store *store, const char *holder,
                                      const struct slice *names, size_t count,
                                      struct failure *failure)
{
    struct redis_call call = redis_call_start(store, "lease_release");
    redis_arg_text(&call.args, holder);
    for (size_t i = 0; i < count; i++) {
        redis_arg(&call.args, names[i]);
    }
    return redis_call_finish(&call, failure);
}

static bool visit_lease(void *context, const redisReply *page, size_t index)
{
    const struct lease_visitor *visitor = context;
    struct store_lease lease = lease_at(page, index);
    return lease.holder[0] == '\0' ||
           visitor->visit(visitor->context, redis_text(page, index + LEASE_LABEL), &lease);
}

enum store_result redis_lease_list(struct store *store, struct slice prefix, store_lease_fn *visit,
                                   void *context, struct failure *failure)
{
    return redis_list_pages(store, "lease_list", prefix, LEASE_WIDTH, visit_lease,
                            &(struct lease_visitor){visit, context}, failure);
}
