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
    struct broker_conn *link;
};

struct broker_pool {
    struct settings_source *source;

    pthread_mutex_t lock;            /* over all below */
    const struct settings *settings; /* those that the idle links were opened with */
    struct idle idle[IDLE_MAX];      /* oldest first */
    size_t idle_count;
    struct address answered_last;
    size_t turn;  /* rounds that have failed since */
    size_t moves; /* so that moving on does not swing between two */
    struct address *brokers;
    size_t broker_count;
};

/* One question on its way round the brokers. */
struct failover {
    struct broker_pool *pool;
    const struct settings *settings;
    broker_pool_question *question;
    void *context;
    struct candidate {
        struct address address;
        struct call_ctx attempt;
        bool was_tried;
    } * candidates;
    size_t first;
    size_t count;
};

static struct broker_conn *remove_idle(struct broker_pool *pool, size_t index)
{
    struct broker_conn *link = pool->idle[index].link;
    pool->idle_count--;
    memmove(&pool->idle[index], &pool->idle[index + 1],
            (pool->idle_count - index) * sizeof *pool->idle);
    return link;
}

static void start_afresh(struct broker_pool *pool)
{
    while (pool->idle_count > 0) {
        broker_conn_close(remove_idle(pool, 0));
    }
    pool->answered_last = (struct address){0};
}

struct broker_pool *broker_pool_new(struct settings_source *settings)
{
    struct broker_pool *pool = mem_alloc(sizeof *pool);
    pool->source = settings;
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
    pool->turn = ++pool->moves;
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
    struct broker_conn *link = NULL;
    pthread_mutex_lock(&pool->lock);
    for (size_t i = pool->idle_count; link == NULL && i-- > 0;) {
        link = address_equal(&pool->idle[i].address, address) ? remove_idle(pool, i) : NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    return link;
}

static void keep_idle(const struct failover *round, const struct address *address,
                      struct broker_conn *link)
{
    struct broker_pool *pool = round->pool;
    pthread_mutex_lock(&pool->lock);
    if (pool->settings != round->settings) {
        broker_conn_close(link);
    } else {
        broker_conn_close(pool->idle_count == IDLE_MAX ? remove_idle(pool, 0) : NULL);
        pool->idle[pool->idle_count++] = (struct idle){*address, link};
        if (round->count > 1) {
            pool->answered_last = *address;
            pool->turn = 0;
        }
    }
    pthread_mutex_unlock(&pool->lock);
}

static bool ask_over(const struct failover *round, struct candidate *candidate,
                     struct broker_conn *link)
{
    if (!round->question(link, round->context, &candidate->attempt)) {
        broker_conn_close(link);
        return false;
    }
    keep_idle(round, &candidate->address, link);
    return true;
}

/* A new link must be logged in by `greeted_ms`, if that is before the attempt's deadline. */
static bool ask_one(const struct failover *round, struct candidate *candidate, uint64_t greeted_ms)
{
    struct call_ctx *attempt = &candidate->attempt;
    struct broker_conn *link = take_idle(round->pool, &candidate->address);
    if (link != NULL) {
        bool ok = ask_over(round, candidate, link);
        /* Brokers close links that idle or outlive their login, which says nothing of a new one. */
        if (ok || attempt->fault != ERROR_KIND_CLOSED) {
            return ok;
        }
    }
    uint64_t deadline_ms = attempt->deadline_ms;
    attempt->deadline_ms = greeted_ms < deadline_ms ? greeted_ms : deadline_ms;
    link = sasl_client_open(round->settings, &candidate->address, attempt);
    attempt->deadline_ms = deadline_ms;
    if (link == NULL) {
        return false;
    }
    if (!ask_over(round, candidate, link)) {
        sasl_client_explain_close(round->settings, &candidate->address, attempt);
        return false;
    }
    return true;
}

static void add_candidates(struct failover *round, const struct address *addresses, size_t count)
{
    round->candidates =
        mem_resize(round->candidates, round->count + count, sizeof *round->candidates);
    size_t earlier = round->count;
    for (size_t i = 0; i < count; i++) {
        bool is_new = addresses[i].port != 0;
        for (size_t j = 0; is_new && j < earlier; j++) {
            is_new = !address_equal(&round->candidates[j].address, &addresses[i]);
        }
        if (is_new) {
            round->candidates[round->count++] = (struct candidate){.address = addresses[i]};
        }
    }
}

static void begin_failover(struct failover *round, const struct address *only)
{
    struct broker_pool *pool = round->pool;
    pthread_mutex_lock(&pool->lock);
    round->settings = settings_acquire(pool->source);
    const struct upstream_settings *upstream = &round->settings->upstream;
    if (round->settings != pool->settings) {
        start_afresh(pool);
        pool->broker_count = 0;
        settings_release(pool->settings);
        pool->settings = settings_retain(round->settings);
    }
    add_candidates(round, only != NULL ? only : &pool->answered_last, 1);
    if (only == NULL) {
        add_candidates(round, upstream->bootstrap, upstream->bootstrap_count);
        add_candidates(round, pool->brokers, pool->broker_count);
        round->first = pool->turn;
    }
    pthread_mutex_unlock(&pool->lock);
}

/* Tries each candidate that has not failed outright. In haste, none gets more than half of the time
 * that is left. */
static bool go_failover(struct failover *round, bool in_haste, const struct call_ctx *whole)
{
    for (size_t i = 0; i < round->count; i++) {
        struct candidate *candidate = &round->candidates[(round->first + i) % round->count];
        uint64_t now_ms = clock_monotonic_ms();
        if (now_ms >= whole->deadline_ms ||
            (candidate->was_tried && candidate->attempt.error_kind != ERROR_KIND_TIMED_OUT)) {
            continue;
        }
        candidate->was_tried = true;
        candidate->attempt = *whole;
        candidate->attempt.deadline_ms -= in_haste ? (whole->deadline_ms - now_ms) / 2 : 0;
        if (ask_one(round, candidate, in_haste ? now_ms + FIRST_TRY_MS : UINT64_MAX)) {
            return true;
        }
    }
    return false;
}

/* Those at the end of a round get little time or none, so the next starts elsewhere. */
static void pass_turn(const struct failover *round)
{
    pthread_mutex_lock(&round->pool->lock);
    round->pool->turn += round->count > 1;
    pthread_mutex_unlock(&round->pool->lock);
}

/* A refusal is the whole story, since it shows that the cluster is there. */
static void explain(const struct failover *round, struct call_ctx *whole)
{
    struct buffer causes = {0};
    enum error_kind fault = ERROR_KIND_OTHER;
    for (size_t i = 0; i < round->count && fault == ERROR_KIND_OTHER; i++) {
        const struct candidate *c = &round->candidates[i];
        if (c->attempt.error_kind == ERROR_KIND_LOCKED_OUT ||
            c->attempt.error_kind == ERROR_KIND_CANCELLED) {
            fault = c->attempt.error_kind;
            causes.size = 0;
        }
        char text[ADDRESS_TEXT_SIZE];
        if (c->was_tried) {
            buffer_format(&causes, "%s%s: %s", causes.size > 0 ? "; " : "",
                          address_format(&c->address, text), c->attempt.failure.cause);
        }
    }
    call_ctx_fail(whole, fault, "%s", causes.size > 0 ? buffer_string(&causes) : "timed out");
    buffer_fini(&causes);
}

static bool old_question(struct broker_conn *conn, void *request, struct call_ctx *ctx)
{
    return broker_conn_request(conn, request, ctx);
}

bool broker_pool_request(struct broker_pool *pool, const struct address *address,
                         struct kafka_request *request, struct call_ctx *ctx)
{
    return broker_pool_ask(pool, address, old_question, request, ctx);
}

bool broker_pool_ask(struct broker_pool *pool, const struct address *address,
                     broker_pool_question *question, void *context, struct call_ctx *attempt)
{
    struct failover round = {.pool = pool, .question = question, .context = context};
    begin_failover(&round, address);
    bool ok = (round.count > 1 && go_failover(&round, true, attempt)) ||
              go_failover(&round, false, attempt);
    if (!ok) {
        pass_turn(&round);
        explain(&round, attempt);
    }
    settings_release(round.settings);
    free(round.candidates);
    return ok;
}
