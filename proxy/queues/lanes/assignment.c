#include "proxy/queues/lanes/assignment.h"

#include <utlist.h>

#include "base/clock.h"
#include "proxy/queues/lanes/queue_handle.h"

enum {
    /* A worker that has turned slow is asked for its records back once it has sat on one for this
     * long, and holds this many windows. */
    HOARD_AGE_MS = 60000,
    HOARD_WINDOWS = 8,
};

/* The grace covers one auto-commit interval. A worker that commits only between batches needs a
 * lease for each record, and one that is slow is never sent more than a probe's worth. */
static const struct queue_lease_shape lease_shape = {5000, WINDOW_PROBE_MIN};

static const struct metric_family recalls = {
    "holdfast_lane_recalls_total",
    METRIC_COUNTER,
    "Lanes that were taken back from a worker that had not left.",
    {NULL},
};

static uint64_t now_ms(const struct grant *grant)
{
    return runner_recent_ms(grant->source->all->doorway->runner);
}

struct pace {
    size_t prefetch;
    uint64_t lease_ms;
};

static struct pace pace_of(const struct source *source)
{
    const struct settings *settings = settings_acquire(source->all->doorway->env->settings);
    const struct queue_rule *rule =
        queue_rule_find(&settings->queues, source->group, source->topic->name);
    struct pace pace = {rule->prefetch, rule->lease_ms};
    settings_release(settings);
    return pace;
}

/* Dealing. */

static bool may_take(const struct grant *grant)
{
    return grant->state == GRANT_ACTIVE && grant->holder != NULL &&
           portion_may_grow(&grant->portion) &&
           grant->lane.held < window_limit(&grant->window, now_ms(grant));
}

const struct delivery *grant_take(struct grant *grant, size_t max_bytes)
{
    struct queue_delivery held;
    if (!may_take(grant) || !runner_acquire(grant->holder, max_bytes, &held)) {
        return NULL;
    }
    struct grants *all = grant->source->all;
    if (all->highest_offset <= grant->lane.end) {
        all->highest_offset = grant->lane.end + 1;
    }
    portion_add(&grant->portion, runner_is_on_trial(grant->holder));
    grant->sent_ms = now_ms(grant);
    return lane_append(&grant->lane, held, grant->sent_ms);
}

static void move_to(struct grant *grant, struct grant **list)
{
    if (grant->hungry_list != NULL) {
        DL_DELETE2(*grant->hungry_list, grant, prev_hungry, next_hungry);
    }
    grant->hungry_list = list;
    if (list != NULL) {
        DL_APPEND2(*list, grant, prev_hungry, next_hungry);
    }
}

static void line_up(struct grant *grant)
{
    struct source *source = grant->source;
    if (grant->waiter == NULL || !may_take(grant)) {
        move_to(grant, NULL);
    } else {
        move_to(grant, grant->lane.held == 0 ? &source->idle : &source->busy);
    }
}

static void wake(struct grant *grant)
{
    struct waiter *waiter = grant->waiter;
    if (waiter != NULL) {
        waiter_cancel(waiter);
        waiter->wake(waiter);
    }
}

/* Gives a waiting grant one record. The first always fits. */
static bool feed(struct grant *grant, struct grant **fed)
{
    struct waiter *waiter = grant->waiter;
    const struct delivery *delivery =
        grant_take(grant, waiter->is_fed ? waiter->room_bytes : SIZE_MAX);
    if (delivery == NULL) {
        return false;
    }
    size_t size = delivery->held.record->size;
    waiter->room_bytes -= size < waiter->room_bytes ? size : waiter->room_bytes;
    if (!waiter->is_fed) {
        waiter->is_fed = true;
        LL_PREPEND2(*fed, grant, next_fed);
    }
    return true;
}

/* Deals records one at a time, empty hands first, so that a few long jobs spread over workers. */
static void deal(void *context)
{
    struct source *source = context;
    struct grant *fed = NULL;
    struct grant *passed_over = NULL;
    while ((source->idle != NULL || source->busy != NULL) && runner_has_work(source->queue)) {
        struct grant *grant = source->idle != NULL ? source->idle : source->busy;
        if (feed(grant, &fed)) {
            line_up(grant);
        } else {
            move_to(grant, &passed_over);
        }
    }
    while (passed_over != NULL) {
        line_up(passed_over);
    }
    for (; fed != NULL; fed = fed->next_fed) {
        wake(fed);
    }
}

/* The grant's window may have opened. Those already in line have been offered all there is. */
static void offer(void *context)
{
    struct grant *grant = context;
    struct grant *fed = NULL;
    if (grant->waiter != NULL && feed(grant, &fed)) {
        wake(grant);
    } else {
        line_up(grant);
    }
}

void grant_wait(struct grant *grant, struct waiter *waiter)
{
    if (grant->waiter != NULL) {
        waiter_cancel(grant->waiter);
    }
    grant->waiter = waiter;
    waiter->grant = grant;
    line_up(grant);
}

void waiter_cancel(struct waiter *waiter)
{
    if (waiter->grant != NULL) {
        move_to(waiter->grant, NULL);
        waiter->grant->waiter = NULL;
        waiter->grant = NULL;
    }
}

/* Endings. */

static void drop_holder(struct grant *grant, enum queue_leave_reason parting)
{
    move_to(grant, NULL);
    if (grant->holder != NULL) {
        runner_leave(grant->holder, parting);
        grant->holder = NULL;
    }
}

static void end(struct grant *grant, enum queue_leave_reason parting)
{
    struct source *source = grant->source;
    grant->state = GRANT_ENDED;
    drop_holder(grant, portion_parting(&grant->portion, parting));
    portion_remove(&grant->portion, grant->lane.held);
    lane_fini(&grant->lane);
    source_give_back(source, grant->number);
    wake(grant);
    runner_timer_free(grant->probe_timer);
    DL_DELETE(source->grants, grant);
    grant->source = NULL;
    source_release(source);
}

static void report(const struct grant *grant, const char *cause)
{
    const struct source *source = grant->source;
    const struct context *env = source->all->doorway->env;
    metric_add(metrics_series(env->metrics, &recalls, NULL), 1);
    log_warn(env->log, "took a lane back", log_text("group", source->group),
             log_text("topic", source->topic->name), log_text("worker", grant->worker),
             log_number("lane", grant->number), log_number("held", (int64_t)grant->lane.held),
             log_text("cause", cause));
}

void grant_recall(struct grant *grant, const char *cause)
{
    if (grant->state == GRANT_ACTIVE) {
        if (cause != NULL) {
            report(grant, cause);
        }
        grant->state = GRANT_RECALLED;
        wake(grant);
    }
}

void grant_revoke(struct grant *grant, enum queue_leave_reason parting, const char *cause)
{
    if (grant->state != GRANT_ENDED) {
        report(grant, cause);
        end(grant, parting);
    }
}

void grant_free(struct grant *grant, enum queue_leave_reason parting)
{
    if (grant == NULL) {
        return;
    }
    if (grant->state != GRANT_ENDED) {
        end(grant, parting);
    }
    tie_move(&grant->fetcher, NULL);
    free(grant);
}

/* The queue's events. */

static void on_expired(void *context)
{
    struct grant *grant = context;
    if (portion_has_expired(&grant->portion, pace_of(grant->source).lease_ms,
                            lease_shape.max_leases, now_ms(grant))) {
        grant_revoke(grant, QUEUE_EXPIRED, "the lease ran out");
    }
}

static void join_queue(struct grant *grant)
{
    if (grant->holder == NULL && runner_is_ready(grant->source->queue)) {
        grant->holder = runner_join(grant->source->queue, lease_shape, on_expired, grant);
        runner_name(grant->holder, grant->worker);
        line_up(grant);
    }
}

static void on_ready(void *context)
{
    struct source *source = context;
    struct grant *grant;
    DL_FOREACH (source->grants, grant) {
        join_queue(grant);
    }
    deal(source);
}

/* A commit of void deliveries must fail, so a lane that has had any ends. The others can wait. */
static void on_down(void *context, enum runner_trouble trouble, const char *cause)
{
    (void)trouble; /* the runner has logged both */
    (void)cause;
    struct source *source = context;
    struct grant *grant;
    struct grant *next;
    source->references++;
    DL_FOREACH_SAFE (source->grants, grant, next) {
        if (grant->lane.end > grant->lane.base) {
            grant_revoke(grant, QUEUE_RECALLED, "the queue was reloaded");
        } else {
            drop_holder(grant, QUEUE_RECALLED);
        }
    }
    source_release(source);
}

static const struct runner_queue_events queue_events = {on_ready, on_down, deal};

/* Beginnings. */

static void schedule_probe(struct grant *grant)
{
    uint64_t now = now_ms(grant);
    if (grant->window.probe_ms != WINDOW_NO_PROBE && grant->window.probe_ms > now) {
        runner_timer_set(grant->probe_timer, grant->window.probe_ms - now);
    }
}

struct grant *grant_new(struct grants *grants, const struct grant_terms *terms)
{
    struct grant *grant = mem_alloc(sizeof *grant);
    struct source *source = source_acquire(grants, terms, &queue_events);
    grant->number = source_take_lane(source, terms, grant);
    if (grant->number < 0) {
        source_release(source);
        free(grant);
        return NULL;
    }
    grant->worker = terms->worker;
    grant->principal = terms->principal;
    grant->portion.workload = terms->workload;
    grant->source = source;
    DL_APPEND(source->grants, grant);
    grant->coordinator = terms->coordinator;
    grant->fetcher.cut = terms->coordinator->cut;
    grant->fetcher.context = terms->coordinator->context;

    int64_t base = clock_unix_us();
    grants->highest_offset = base > grants->highest_offset ? base : grants->highest_offset + 1;
    lane_init(&grant->lane, grants->highest_offset);

    grant->start_ms = now_ms(grant);
    window_init(&grant->window, pace_of(source).prefetch, grant->start_ms);
    grant->probe_timer = runner_timer_new(grants->doorway->runner, offer, grant);
    schedule_probe(grant);
    join_queue(grant);
    return grant;
}

void grant_configure(struct grant *grant)
{
    if (grant->state == GRANT_ACTIVE) {
        grant->window.fixed = pace_of(grant->source).prefetch;
        offer(grant);
    }
}

struct grant *grant_find(const struct grants *grants, struct uuid id, int32_t lane)
{
    const struct queue_topic *topic = queue_topic_find(grants, id);
    return topic != NULL ? pool_owner(&topic->pool, lane) : NULL;
}

const char *grant_group(const struct grant *grant)
{
    return grant->source->group;
}

/* Commits. */

struct settling {
    struct runner_holder *holder;
    uint64_t *sent_ms;
    size_t count;
    size_t capacity;
    bool has_renewed;
};

static void settle(void *context, const struct delivery *delivery, enum queue_ack_type verb)
{
    struct settling *s = context;
    runner_settle(s->holder, delivery->held.entry, verb);
    if (verb == QUEUE_RENEW) {
        s->has_renewed = true;
        return;
    }
    if (s->count == s->capacity) {
        s->capacity = 2 * s->capacity + WINDOW_PROBE_MIN;
        s->sent_ms = mem_resize(s->sent_ms, s->capacity, sizeof *s->sent_ms);
    }
    s->sent_ms[s->count++] = delivery->sent_ms;
}

static bool is_hoarding(const struct grant *grant)
{
    const struct delivery *oldest = lane_seek(&grant->lane, 0);
    return grant->window.fixed == 0 && grant->lane.held > HOARD_WINDOWS * grant->window.size &&
           now_ms(grant) - oldest->sent_ms > HOARD_AGE_MS;
}

enum commit_verdict grant_commit(struct grant *grant, int64_t offset, const struct verbs *verbs)
{
    CHECK(grant->state != GRANT_ENDED);
    struct settling s = {.holder = grant->holder};
    int64_t oldest = lane_ack_point(&grant->lane);
    enum commit_verdict verdict = lane_commit(&grant->lane, offset, verbs, settle, &s);
    portion_remove(&grant->portion, s.count);
    if (s.has_renewed || lane_ack_point(&grant->lane) != oldest) {
        portion_restart_lease(&grant->portion);
    }
    if (s.count > 0) {
        window_commit(&grant->window, s.sent_ms, s.count, grant->lane.held == 0, now_ms(grant));
        schedule_probe(grant);
        /* A worker that lists its verbs may well be running all that it holds. */
        if (verbs->form != VERBS_LISTED && is_hoarding(grant)) {
            grant_recall(grant, "the worker has slowed down");
        }
        offer(grant);
    }
    free(s.sent_ms);
    return verdict;
}

static void on_synced(void *context, bool durable)
{
    struct grant_sync *sync = context;
    source_release(sync->source);
    sync->done(sync, durable);
}

bool grant_sync(struct grant *grant, struct grant_sync *sync)
{
    if (grant->lane.end == grant->lane.base) {
        return false;
    }
    sync->source = grant->source;
    sync->source->references++; /* closing the queue would cancel the wait */
    runner_sync(sync->source->queue, on_synced, sync);
    return true;
}
