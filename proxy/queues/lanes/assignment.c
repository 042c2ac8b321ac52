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
static const struct queue_lease_shape lease_shape = {5000, PREFETCH_PROBE_MIN};

static const struct metric_family recalls = {
    "holdfast_lane_recalls_total",
    METRIC_COUNTER,
    "Lanes that were taken back from a worker that had not left.",
    {NULL},
};

static uint64_t now_ms(const struct lane_assignment *grant)
{
    return runner_recent_ms(grant->source->all->doorway->runner);
}

struct pace {
    size_t prefetch;
    uint64_t lease_ms;
};

static struct pace pace_of(const struct queue_handle *source)
{
    const struct settings *settings = settings_acquire(source->all->doorway->env->settings);
    const struct queue_rule *rule =
        queue_rule_find(&settings->queues, source->group, source->topic->name);
    struct pace pace = {rule->prefetch, rule->lease_ms};
    settings_release(settings);
    return pace;
}

/* Dealing. */

static bool may_take(const struct lane_assignment *grant)
{
    return grant->state == LANE_ASSIGNMENT_ACTIVE && grant->holder != NULL &&
           queue_inflight_may_grow(&grant->portion) &&
           grant->lane.held < prefetch_limit(&grant->window, now_ms(grant));
}

const struct delivery *lane_assignment_take(struct lane_assignment *grant, size_t max_bytes)
{
    struct queue_delivery held;
    if (!may_take(grant) || !runner_acquire(grant->holder, max_bytes, &held)) {
        return NULL;
    }
    struct lane_assignments *all = grant->source->all;
    if (all->highest_offset <= grant->lane.end) {
        all->highest_offset = grant->lane.end + 1;
    }
    queue_inflight_add(&grant->portion, runner_is_on_trial(grant->holder));
    grant->sent_ms = now_ms(grant);
    return lane_append(&grant->lane, held, grant->sent_ms);
}

static void move_to(struct lane_assignment *grant, struct lane_assignment **list)
{
    if (grant->hungry_list != NULL) {
        DL_DELETE2(*grant->hungry_list, grant, prev_hungry, next_hungry);
    }
    grant->hungry_list = list;
    if (list != NULL) {
        DL_APPEND2(*list, grant, prev_hungry, next_hungry);
    }
}

static void line_up(struct lane_assignment *grant)
{
    struct queue_handle *source = grant->source;
    if (grant->waiter == NULL || !may_take(grant)) {
        move_to(grant, NULL);
    } else {
        move_to(grant, grant->lane.held == 0 ? &source->idle : &source->busy);
    }
}

static void wake(struct lane_assignment *grant)
{
    struct waiter *waiter = grant->waiter;
    if (waiter != NULL) {
        waiter_cancel(waiter);
        waiter->wake(waiter);
    }
}

/* Gives a waiting grant one record. The first always fits. */
static bool feed(struct lane_assignment *grant, struct lane_assignment **fed)
{
    struct waiter *waiter = grant->waiter;
    const struct delivery *delivery =
        lane_assignment_take(grant, waiter->is_fed ? waiter->room_bytes : SIZE_MAX);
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
    struct queue_handle *source = context;
    struct lane_assignment *fed = NULL;
    struct lane_assignment *passed_over = NULL;
    while ((source->idle != NULL || source->busy != NULL) && runner_has_work(source->queue)) {
        struct lane_assignment *grant = source->idle != NULL ? source->idle : source->busy;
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
    struct lane_assignment *grant = context;
    struct lane_assignment *fed = NULL;
    if (grant->waiter != NULL && feed(grant, &fed)) {
        wake(grant);
    } else {
        line_up(grant);
    }
}

void lane_assignment_wait(struct lane_assignment *grant, struct waiter *waiter)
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

static void drop_holder(struct lane_assignment *grant, enum queue_leave_reason parting)
{
    move_to(grant, NULL);
    if (grant->holder != NULL) {
        runner_leave(grant->holder, parting);
        grant->holder = NULL;
    }
}

static void end(struct lane_assignment *grant, enum queue_leave_reason parting)
{
    struct queue_handle *source = grant->source;
    grant->state = LANE_ASSIGNMENT_ENDED;
    drop_holder(grant, queue_inflight_parting(&grant->portion, parting));
    queue_inflight_remove(&grant->portion, grant->lane.held);
    lane_fini(&grant->lane);
    queue_handle_give_back(source, grant->number);
    wake(grant);
    runner_timer_free(grant->probe_timer);
    DL_DELETE(source->grants, grant);
    grant->source = NULL;
    queue_handle_release(source);
}

static void report(const struct lane_assignment *grant, const char *cause)
{
    const struct queue_handle *source = grant->source;
    const struct context *env = source->all->doorway->env;
    metric_add(metrics_series(env->metrics, &recalls, NULL), 1);
    log_warn(env->log, "took a lane back", log_text("group", source->group),
             log_text("topic", source->topic->name), log_text("worker", grant->worker),
             log_number("lane", grant->number), log_number("held", (int64_t)grant->lane.held),
             log_text("cause", cause));
}

void lane_assignment_recall(struct lane_assignment *grant, const char *cause)
{
    if (grant->state == LANE_ASSIGNMENT_ACTIVE) {
        if (cause != NULL) {
            report(grant, cause);
        }
        grant->state = LANE_ASSIGNMENT_RECALLED;
        wake(grant);
    }
}

void lane_assignment_revoke(struct lane_assignment *grant, enum queue_leave_reason parting,
                            const char *cause)
{
    if (grant->state != LANE_ASSIGNMENT_ENDED) {
        report(grant, cause);
        end(grant, parting);
    }
}

void lane_assignment_free(struct lane_assignment *grant, enum queue_leave_reason parting)
{
    if (grant == NULL) {
        return;
    }
    if (grant->state != LANE_ASSIGNMENT_ENDED) {
        end(grant, parting);
    }
    close_watch_move(&grant->fetcher, NULL);
    free(grant);
}

/* The queue's events. */

static void on_expired(void *context)
{
    struct lane_assignment *grant = context;
    if (queue_inflight_has_expired(&grant->portion, pace_of(grant->source).lease_ms,
                                   lease_shape.max_leases, now_ms(grant))) {
        lane_assignment_revoke(grant, QUEUE_EXPIRED, "the lease ran out");
    }
}

static void join_queue(struct lane_assignment *grant)
{
    if (grant->holder == NULL && runner_is_ready(grant->source->queue)) {
        grant->holder = runner_join(grant->source->queue, lease_shape, on_expired, grant);
        runner_name(grant->holder, grant->worker);
        line_up(grant);
    }
}

static void on_ready(void *context)
{
    struct queue_handle *source = context;
    struct lane_assignment *grant;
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
    struct queue_handle *source = context;
    struct lane_assignment *grant;
    struct lane_assignment *next;
    source->references++;
    DL_FOREACH_SAFE (source->grants, grant, next) {
        if (grant->lane.end > grant->lane.base) {
            lane_assignment_revoke(grant, QUEUE_RECALLED, "the queue was reloaded");
        } else {
            drop_holder(grant, QUEUE_RECALLED);
        }
    }
    queue_handle_release(source);
}

static const struct runner_queue_events queue_events = {on_ready, on_down, deal};

/* Beginnings. */

static void schedule_probe(struct lane_assignment *grant)
{
    uint64_t now = now_ms(grant);
    if (grant->window.probe_ms != PREFETCH_NO_PROBE && grant->window.probe_ms > now) {
        runner_timer_set(grant->probe_timer, grant->window.probe_ms - now);
    }
}

struct lane_assignment *lane_assignment_new(struct lane_assignments *grants,
                                            const struct lane_assignment_terms *terms)
{
    struct lane_assignment *grant = mem_alloc(sizeof *grant);
    struct queue_handle *source = queue_handle_acquire(grants, terms, &queue_events);
    grant->number = queue_handle_take_lane(source, terms, grant);
    if (grant->number < 0) {
        queue_handle_release(source);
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
    prefetch_init(&grant->window, pace_of(source).prefetch, grant->start_ms);
    grant->probe_timer = runner_timer_new(grants->doorway->runner, offer, grant);
    schedule_probe(grant);
    join_queue(grant);
    return grant;
}

void lane_assignment_configure(struct lane_assignment *grant)
{
    if (grant->state == LANE_ASSIGNMENT_ACTIVE) {
        grant->window.fixed = pace_of(grant->source).prefetch;
        offer(grant);
    }
}

struct lane_assignment *lane_assignment_find(const struct lane_assignments *grants, struct uuid id,
                                             int32_t lane)
{
    const struct queue_topic *topic = queue_topic_find(grants, id);
    return topic != NULL ? lane_allocator_owner(&topic->pool, lane) : NULL;
}

const char *lane_assignment_group(const struct lane_assignment *grant)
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
        s->capacity = 2 * s->capacity + PREFETCH_PROBE_MIN;
        s->sent_ms = mem_resize(s->sent_ms, s->capacity, sizeof *s->sent_ms);
    }
    s->sent_ms[s->count++] = delivery->sent_ms;
}

static bool is_hoarding(const struct lane_assignment *grant)
{
    const struct delivery *oldest = lane_seek(&grant->lane, 0);
    return grant->window.fixed == 0 && grant->lane.held > HOARD_WINDOWS * grant->window.size &&
           now_ms(grant) - oldest->sent_ms > HOARD_AGE_MS;
}

enum commit_verdict lane_assignment_commit(struct lane_assignment *grant, int64_t offset,
                                           const struct ack_metadata *verbs)
{
    CHECK(grant->state != LANE_ASSIGNMENT_ENDED);
    struct settling s = {.holder = grant->holder};
    int64_t oldest = lane_ack_point(&grant->lane);
    enum commit_verdict verdict = lane_commit(&grant->lane, offset, verbs, settle, &s);
    queue_inflight_remove(&grant->portion, s.count);
    if (s.has_renewed || lane_ack_point(&grant->lane) != oldest) {
        queue_inflight_restart_lease(&grant->portion);
    }
    if (s.count > 0) {
        prefetch_commit(&grant->window, s.sent_ms, s.count, grant->lane.held == 0, now_ms(grant));
        schedule_probe(grant);
        /* A worker that lists its verbs may well be running all that it holds. */
        if (verbs->form != ACK_METADATA_LISTED && is_hoarding(grant)) {
            lane_assignment_recall(grant, "the worker has slowed down");
        }
        offer(grant);
    }
    free(s.sent_ms);
    return verdict;
}

static void on_synced(void *context, bool durable)
{
    struct lane_assignment_sync *sync = context;
    queue_handle_release(sync->source);
    sync->done(sync, durable);
}

bool lane_assignment_sync(struct lane_assignment *grant, struct lane_assignment_sync *sync)
{
    if (grant->lane.end == grant->lane.base) {
        return false;
    }
    sync->source = grant->source;
    sync->source->references++; /* closing the queue would cancel the wait */
    runner_sync(sync->source->queue, on_synced, sync);
    return true;
}
