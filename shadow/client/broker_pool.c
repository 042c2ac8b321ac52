#include "shadow/client/broker_pool.h"

#include <pthread.h>

#include "base/clock.h"
#include "shadow/client/sasl_client.h"

enum {
    IDLE_MAX = 64,
    FIRST_TRY_MS = 1500,
};

struct idle {
    struct address address;
    struct broker_conn *conn;
};

struct broker_pool {
    struct settings_source *source;
    struct logins *logins;

    pthread_mutex_t lock;            /* over all below */
    const struct settings *settings; /* those that the idle connections were opened with */
    struct idle idle[IDLE_MAX];      /* oldest first */
    size_t idle_count;
    struct address answered_last;
    size_t turn;      /* requests that have failed since */
    size_t rotations; /* so that rotating does not swing between two */
    struct address *brokers;
    size_t broker_count;
};

/* One request on its way round the brokers. */
struct failover {
    struct broker_pool *pool;
    const struct settings *settings;
    struct kafka_request *request;
    struct candidate {
        struct address address;
        struct call_ctx ctx;
        bool was_tried;
    } * candidates;
    size_t first;
    size_t count;
};

static struct broker_conn *remove_idle(struct broker_pool *pool, size_t index)
{
    struct broker_conn *conn = pool->idle[index].conn;
    pool->idle_count--;
    memmove(&pool->idle[index], &pool->idle[index + 1],
            (pool->idle_count - index) * sizeof *pool->idle);
    return conn;
}

static void start_afresh(struct broker_pool *pool)
{
    while (pool->idle_count > 0) {
        broker_conn_close(remove_idle(pool, 0));
    }
    pool->answered_last = (struct address){0};
}

struct broker_pool *broker_pool_new(struct settings_source *settings, struct logins *logins)
{
    struct broker_pool *pool = mem_alloc(sizeof *pool);
    pool->source = settings;
    pool->logins = logins;
    pool->settings = settings_acquire(settings);
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

void broker_pool_free(struct broker_pool *pool)
{
    start_afresh(pool);
    settings_release(pool->settings);
    pthread_mutex_destroy(&pool->lock);
    free(pool->brokers);
    free(pool);
}

void broker_pool_set_brokers(struct broker_pool *pool, const struct address *brokers, size_t count)
{
    pthread_mutex_lock(&pool->lock);
    free(pool->brokers);
    pool->brokers = mem_array(count, sizeof *brokers);
    pool->broker_count = count;
    if (count > 0) {
        memcpy(pool->brokers, brokers, count * sizeof *brokers);
    } else {
        start_afresh(pool);
    }
    pthread_mutex_unlock(&pool->lock);
}

void broker_pool_rotate(struct broker_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->turn = ++pool->rotations;
    pthread_mutex_unlock(&pool->lock);
}

void broker_pool_prefer(struct broker_pool *pool, const struct address *address)
{
    pthread_mutex_lock(&pool->lock);
    pool->answered_last = *address;
    pool->turn = 0;
    pthread_mutex_unlock(&pool->lock);
}

static struct broker_conn *take_idle(struct broker_pool *pool, const struct address *address)
{
    struct broker_conn *conn = NULL;
    pthread_mutex_lock(&pool->lock);
    for (size_t i = pool->idle_count; conn == NULL && i-- > 0;) {
        conn = address_equal(&pool->idle[i].address, address) ? remove_idle(pool, i) : NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    return conn;
}

static void keep_idle(const struct failover *failover, const struct address *address,
                      struct broker_conn *conn)
{
    struct broker_pool *pool = failover->pool;
    pthread_mutex_lock(&pool->lock);
    if (pool->settings != failover->settings) {
        broker_conn_close(conn);
    } else {
        broker_conn_close(pool->idle_count == IDLE_MAX ? remove_idle(pool, 0) : NULL);
        pool->idle[pool->idle_count++] = (struct idle){*address, conn};
        if (failover->count > 1) {
            pool->answered_last = *address;
            pool->turn = 0;
        }
    }
    pthread_mutex_unlock(&pool->lock);
}

static bool send_over(const struct failover *failover, struct candidate *candidate,
                      struct broker_conn *conn)
{
    if (!broker_conn_request(conn, failover->request, &candidate->ctx)) {
        broker_conn_close(conn);
        return false;
    }
    keep_idle(failover, &candidate->address, conn);
    return true;
}

/* A new connection must be logged in by `login_deadline_ms`, if that is before the call's deadline.
 */
static bool try_broker(const struct failover *failover, struct candidate *candidate,
                       uint64_t login_deadline_ms)
{
    struct call_ctx *ctx = &candidate->ctx;
    struct broker_conn *conn = take_idle(failover->pool, &candidate->address);
    if (conn != NULL) {
        bool ok = send_over(failover, candidate, conn);
        /* Brokers close connections that idle or outlive their login, which says nothing of a new
         * one. */
        if (ok || ctx->error_kind != ERROR_KIND_CLOSED) {
            return ok;
        }
    }
    uint64_t deadline_ms = ctx->deadline_ms;
    ctx->deadline_ms = login_deadline_ms < deadline_ms ? login_deadline_ms : deadline_ms;
    conn = sasl_client_open(failover->settings, failover->pool->logins, &candidate->address, ctx);
    ctx->deadline_ms = deadline_ms;
    if (conn == NULL) {
        return false;
    }
    if (!send_over(failover, candidate, conn)) {
        sasl_client_explain_close(failover->settings, &candidate->address, ctx);
        return false;
    }
    return true;
}

static void add_candidates(struct failover *failover, const struct address *addresses, size_t count)
{
    failover->candidates =
        mem_resize(failover->candidates, failover->count + count, sizeof *failover->candidates);
    size_t earlier = failover->count;
    for (size_t i = 0; i < count; i++) {
        bool is_new = addresses[i].port != 0;
        for (size_t j = 0; is_new && j < earlier; j++) {
            is_new = !address_equal(&failover->candidates[j].address, &addresses[i]);
        }
        if (is_new) {
            failover->candidates[failover->count++] = (struct candidate){.address = addresses[i]};
        }
    }
}

static void begin_failover(struct failover *failover, const struct address *only)
{
    struct broker_pool *pool = failover->pool;
    pthread_mutex_lock(&pool->lock);
    failover->settings = settings_acquire(pool->source);
    const struct upstream_settings *upstream = &failover->settings->upstream;
    if (failover->settings != pool->settings) {
        start_afresh(pool);
        pool->broker_count = 0;
        settings_release(pool->settings);
        pool->settings = settings_retain(failover->settings);
    }
    add_candidates(failover, only != NULL ? only : &pool->answered_last, 1);
    if (only == NULL) {
        add_candidates(failover, upstream->bootstrap, upstream->bootstrap_count);
        add_candidates(failover, pool->brokers, pool->broker_count);
        failover->first = pool->turn;
    }
    pthread_mutex_unlock(&pool->lock);
}

/* Tries each candidate that has not failed outright. On the first pass, none gets more than half of
 * the time that is left. */
static bool try_candidates(struct failover *failover, bool is_first_pass,
                           const struct call_ctx *whole)
{
    for (size_t i = 0; i < failover->count; i++) {
        struct candidate *candidate =
            &failover->candidates[(failover->first + i) % failover->count];
        uint64_t now_ms = clock_monotonic_ms();
        if (now_ms >= whole->deadline_ms ||
            (candidate->was_tried && candidate->ctx.error_kind != ERROR_KIND_TIMED_OUT)) {
            continue;
        }
        candidate->was_tried = true;
        candidate->ctx = *whole;
        candidate->ctx.deadline_ms -= is_first_pass ? (whole->deadline_ms - now_ms) / 2 : 0;
        if (try_broker(failover, candidate, is_first_pass ? now_ms + FIRST_TRY_MS : UINT64_MAX)) {
            return true;
        }
    }
    return false;
}

/* The last candidates get little time or none, so the next request starts elsewhere. */
static void pass_turn(const struct failover *failover)
{
    pthread_mutex_lock(&failover->pool->lock);
    failover->pool->turn += failover->count > 1;
    pthread_mutex_unlock(&failover->pool->lock);
}

/* A refusal is the whole story, since it shows that the cluster is there. */
static void explain(const struct failover *failover, struct call_ctx *whole)
{
    struct buffer causes = {0};
    enum error_kind error_kind = ERROR_KIND_OTHER;
    for (size_t i = 0; i < failover->count && error_kind == ERROR_KIND_OTHER; i++) {
        const struct candidate *c = &failover->candidates[i];
        if (c->ctx.error_kind == ERROR_KIND_LOCKED_OUT ||
            c->ctx.error_kind == ERROR_KIND_CANCELLED) {
            error_kind = c->ctx.error_kind;
            causes.size = 0;
        }
        char text[ADDRESS_TEXT_SIZE];
        if (c->was_tried) {
            buffer_format(&causes, "%s%s: %s", causes.size > 0 ? "; " : "",
                          address_format(&c->address, text), c->ctx.failure.cause);
        }
    }
    call_ctx_fail(whole, error_kind, "%s", causes.size > 0 ? buffer_string(&causes) : "timed out");
    buffer_fini(&causes);
}

bool broker_pool_request(struct broker_pool *pool, const struct address *address,
                         struct kafka_request *request, struct call_ctx *ctx)
{
    struct failover failover = {.pool = pool, .request = request};
    begin_failover(&failover, address);
    bool ok = (failover.count > 1 && try_candidates(&failover, true, ctx)) ||
              try_candidates(&failover, false, ctx);
    if (!ok) {
        pass_turn(&failover);
        explain(&failover, ctx);
    }
    settings_release(failover.settings);
    free(failover.candidates);
    return ok;
}
