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

static uint64_t now_ms(const struct lane_assignment *assignment)
{
    return runner_recent_ms(assignment->handle->all->frontend->runner);
}

struct pace {
    size_t prefetch;
    uint64_t lease_ms;
};

static struct pace pace_of(const struct queue_handle *handle)
{
    const struct settings *settings = settings_acquire(handle->all->frontend->env->settings);
    const struct queue_rule *rule =
        queue_rule_find(&settings->queues, handle->group, handle->topic->name);
    struct pace pace = {rule->prefetch, rule->lease_ms};
    settings_release(settings);
    return pace;
}

/* Dealing. */

static bool may_take(const struct lane_assignment *assignment)
{
    return assignment->state == LANE_ASSIGNMENT_ACTIVE && assignment->holder != NULL &&
           queue_inflight_may_grow(&assignment->inflight) &&
           assignment->lane.held < prefetch_limit(&assignment->prefetch, now_ms(assignment));
}

const struct delivery *lane_assignment_take(struct lane_assignment *assignment, size_t max_bytes)
{
    struct queue_delivery held;
    if (!may_take(assignment) || !runner_acquire(assignment->holder, max_bytes, &held)) {
        return NULL;
    }
    struct lane_assignments *all = assignment->handle->all;
    if (all->highest_offset <= assignment->lane.end) {
        all->highest_offset = assignment->lane.end + 1;
    }
    queue_inflight_add(&assignment->inflight, runner_is_on_trial(assignment->holder));
    assignment->sent_ms = now_ms(assignment);
    return lane_append(&assignment->lane, held, assignment->sent_ms);
}

static void move_to(struct lane_assignment *assignment, struct lane_assignment **list)
{
    if (assignment->hungry_list != NULL) {
        DL_DELETE2(*assignment->hungry_list, assignment, prev_hungry, next_hungry);
    }
    assignment->hungry_list = list;
    if (list != NULL) {
        DL_APPEND2(*list, assignment, prev_hungry, next_hungry);
    }
}

static void line_up(struct lane_assignment *assignment)
{
    struct queue_handle *handle = assignment->handle;
    if (assignment->waiter == NULL || !may_take(assignment)) {
        move_to(assignment, NULL);
    } else {
        move_to(assignment, assignment->lane.held == 0 ? &handle->idle : &handle->busy);
    }
}

static void wake(struct lane_assignment *assignment)
{
    struct waiter *waiter = assignment->waiter;
    if (waiter != NULL) {
        waiter_cancel(waiter);
        waiter->wake(waiter);
    }
}

/* Gives a waiting assignment one record. The first always fits. */
static bool feed(struct lane_assignment *assignment, struct lane_assignment **fed)
{
    struct waiter *waiter = assignment->waiter;
    const struct delivery *delivery =
        lane_assignment_take(assignment, waiter->is_fed ? waiter->room_bytes : SIZE_MAX);
    if (delivery == NULL) {
        return false;
    }
    size_t size = delivery->held.record->size;
    waiter->room_bytes -= size < waiter->room_bytes ? size : waiter->room_bytes;
    if (!waiter->is_fed) {
        waiter->is_fed = true;
        LL_PREPEND2(*fed, assignment, next_fed);
    }
    return true;
}

/* Deals records one at a time, empty hands first, so that a few long jobs spread over workers. */
static void deal(void *context)
{
    struct queue_handle *handle = context;
    struct lane_assignment *fed = NULL;
    struct lane_assignment *passed_over = NULL;
    while ((handle->idle != NULL || handle->busy != NULL) && runner_has_work(handle->queue)) {
        struct lane_assignment *assignment = handle->idle != NULL ? handle->idle : handle->busy;
        if (feed(assignment, &fed)) {
            line_up(assignment);
        } else {
            move_to(assignment, &passed_over);
        }
    }
    while (passed_over != NULL) {
        line_up(passed_over);
    }
    for (; fed != NULL; fed = fed->next_fed) {
        wake(fed);
    }
}

/* The assignment's window may have opened. Those already in line have been offered all there is. */
static void offer(void *context)
{
    struct lane_assignment *assignment = context;
    struct lane_assignment *fed = NULL;
    if (assignment->waiter != NULL && feed(assignment, &fed)) {
        wake(assignment);
    } else {
        line_up(assignment);
    }
}

void lane_assignment_wait(struct lane_assignment *assignment, struct waiter *waiter)
{
    if (assignment->waiter != NULL) {
        waiter_cancel(assignment->waiter);
    }
    assignment->waiter = waiter;
    waiter->assignment = assignment;
    line_up(assignment);
}

void waiter_cancel(struct waiter *waiter)
{
    if (waiter->assignment != NULL) {
        move_to(waiter->assignment, NULL);
        waiter->assignment->waiter = NULL;
        waiter->assignment = NULL;
    }
}

/* Endings. */

static void drop_holder(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    move_to(assignment, NULL);
    if (assignment->holder != NULL) {
        runner_leave(assignment->holder, reason);
        assignment->holder = NULL;
    }
}

static void end(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    struct queue_handle *handle = assignment->handle;
    assignment->state = LANE_ASSIGNMENT_ENDED;
    drop_holder(assignment, queue_inflight_leave_reason(&assignment->inflight, reason));
    queue_inflight_remove(&assignment->inflight, assignment->lane.held);
    lane_fini(&assignment->lane);
    queue_handle_give_back(handle, assignment->number);
    wake(assignment);
    runner_timer_free(assignment->probe_timer);
    DL_DELETE(handle->assignments, assignment);
    assignment->handle = NULL;
    queue_handle_release(handle);
}

static void report(const struct lane_assignment *assignment, const char *cause)
{
    const struct queue_handle *handle = assignment->handle;
    const struct context *env = handle->all->frontend->env;
    metric_add(metrics_series(env->metrics, &recalls, NULL), 1);
    log_warn(env->log, "took a lane back", log_text("group", handle->group),
             log_text("topic", handle->topic->name), log_text("worker", assignment->worker),
             log_number("lane", assignment->number),
             log_number("held", (int64_t)assignment->lane.held), log_text("cause", cause));
}

void lane_assignment_recall(struct lane_assignment *assignment, const char *cause)
{
    if (assignment->state == LANE_ASSIGNMENT_ACTIVE) {
        if (cause != NULL) {
            report(assignment, cause);
        }
        assignment->state = LANE_ASSIGNMENT_RECALLED;
        wake(assignment);
    }
}

void lane_assignment_revoke(struct lane_assignment *assignment, enum queue_leave_reason reason,
                            const char *cause)
{
    if (assignment->state != LANE_ASSIGNMENT_ENDED) {
        report(assignment, cause);
        end(assignment, reason);
    }
}

void lane_assignment_free(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    if (assignment == NULL) {
        return;
    }
    if (assignment->state != LANE_ASSIGNMENT_ENDED) {
        end(assignment, reason);
    }
    close_watch_move(&assignment->fetcher, NULL);
    free(assignment);
}

/* The queue's events. */

static void on_expired(void *context)
{
    struct lane_assignment *assignment = context;
    if (queue_inflight_has_expired(&assignment->inflight, pace_of(assignment->handle).lease_ms,
                                   lease_shape.max_leases, now_ms(assignment))) {
        lane_assignment_revoke(assignment, QUEUE_EXPIRED, "the lease ran out");
    }
}

static void join_queue(struct lane_assignment *assignment)
{
    if (assignment->holder == NULL && runner_is_ready(assignment->handle->queue)) {
        assignment->holder =
            runner_join(assignment->handle->queue, lease_shape, on_expired, assignment);
        runner_name(assignment->holder, assignment->worker);
        line_up(assignment);
    }
}

static void on_ready(void *context)
{
    struct queue_handle *handle = context;
    struct lane_assignment *assignment;
    DL_FOREACH (handle->assignments, assignment) {
        join_queue(assignment);
    }
    deal(handle);
}

/* A commit of void deliveries must fail, so a lane that has had any ends. The others can wait. */
static void on_down(void *context, enum runner_trouble trouble, const char *cause)
{
    (void)trouble; /* the runner has logged both */
    (void)cause;
    struct queue_handle *handle = context;
    struct lane_assignment *assignment;
    struct lane_assignment *next;
    handle->references++;
    DL_FOREACH_SAFE (handle->assignments, assignment, next) {
        if (assignment->lane.end > assignment->lane.base) {
            lane_assignment_revoke(assignment, QUEUE_RECALLED, "the queue was reloaded");
        } else {
            drop_holder(assignment, QUEUE_RECALLED);
        }
    }
    queue_handle_release(handle);
}

static const struct runner_queue_events queue_events = {on_ready, on_down, deal};

/* Beginnings. */

static void schedule_probe(struct lane_assignment *assignment)
{
    uint64_t now = now_ms(assignment);
    if (assignment->prefetch.probe_ms != PREFETCH_NO_PROBE && assignment->prefetch.probe_ms > now) {
        runner_timer_set(assignment->probe_timer, assignment->prefetch.probe_ms - now);
    }
}

struct lane_assignment *lane_assignment_new(struct lane_assignments *assignments,
                                            const struct lane_assignment_terms *terms)
{
    struct lane_assignment *assignment = mem_alloc(sizeof *assignment);
    struct queue_handle *handle = queue_handle_acquire(assignments, terms, &queue_events);
    assignment->number = queue_handle_take_lane(handle, terms, assignment);
    if (assignment->number < 0) {
        queue_handle_release(handle);
        free(assignment);
        return NULL;
    }
    assignment->worker = terms->worker;
    assignment->principal = terms->principal;
    assignment->inflight.member = terms->inflight;
    assignment->handle = handle;
    DL_APPEND(handle->assignments, assignment);
    assignment->coordinator = terms->coordinator;
    assignment->fetcher.on_close = terms->coordinator->on_close;
    assignment->fetcher.context = terms->coordinator->context;

    int64_t base = clock_unix_us();
    assignments->highest_offset =
        base > assignments->highest_offset ? base : assignments->highest_offset + 1;
    lane_init(&assignment->lane, assignments->highest_offset);

    assignment->start_ms = now_ms(assignment);
    prefetch_init(&assignment->prefetch, pace_of(handle).prefetch, assignment->start_ms);
    assignment->probe_timer = runner_timer_new(assignments->frontend->runner, offer, assignment);
    schedule_probe(assignment);
    join_queue(assignment);
    return assignment;
}

void lane_assignment_configure(struct lane_assignment *assignment)
{
    if (assignment->state == LANE_ASSIGNMENT_ACTIVE) {
        assignment->prefetch.fixed = pace_of(assignment->handle).prefetch;
        offer(assignment);
    }
}

struct lane_assignment *lane_assignment_find(const struct lane_assignments *assignments,
                                             struct uuid id, int32_t lane)
{
    const struct queue_topic *topic = queue_topic_find(assignments, id);
    return topic != NULL ? lane_allocator_owner(&topic->allocator, lane) : NULL;
}

const char *lane_assignment_group(const struct lane_assignment *assignment)
{
    return assignment->handle->group;
}

/* Commits. */

struct commit_acks {
    struct runner_holder *holder;
    uint64_t *sent_ms;
    size_t count;
    size_t capacity;
    bool has_renewed;
};

static void acknowledge(void *context, const struct delivery *delivery,
                        enum queue_ack_type ack_type)
{
    struct commit_acks *s = context;
    runner_settle(s->holder, delivery->held.entry, ack_type);
    if (ack_type == QUEUE_RENEW) {
        s->has_renewed = true;
        return;
    }
    if (s->count == s->capacity) {
        s->capacity = 2 * s->capacity + PREFETCH_PROBE_MIN;
        s->sent_ms = mem_resize(s->sent_ms, s->capacity, sizeof *s->sent_ms);
    }
    s->sent_ms[s->count++] = delivery->sent_ms;
}

static bool is_hoarding(const struct lane_assignment *assignment)
{
    const struct delivery *oldest = lane_seek(&assignment->lane, 0);
    return assignment->prefetch.fixed == 0 &&
           assignment->lane.held > HOARD_WINDOWS * assignment->prefetch.size &&
           now_ms(assignment) - oldest->sent_ms > HOARD_AGE_MS;
}

enum commit_verdict lane_assignment_commit(struct lane_assignment *assignment, int64_t offset,
                                           const struct ack_metadata *acks)
{
    CHECK(assignment->state != LANE_ASSIGNMENT_ENDED);
    struct commit_acks s = {.holder = assignment->holder};
    int64_t oldest = lane_ack_point(&assignment->lane);
    enum commit_verdict verdict = lane_commit(&assignment->lane, offset, acks, acknowledge, &s);
    queue_inflight_remove(&assignment->inflight, s.count);
    if (s.has_renewed || lane_ack_point(&assignment->lane) != oldest) {
        queue_inflight_restart_lease(&assignment->inflight);
    }
    if (s.count > 0) {
        prefetch_commit(&assignment->prefetch, s.sent_ms, s.count, assignment->lane.held == 0,
                        now_ms(assignment));
        schedule_probe(assignment);
        /* A worker that lists its verbs may well be running all that it holds. */
        if (acks->form != ACK_METADATA_LISTED && is_hoarding(assignment)) {
            lane_assignment_recall(assignment, "the worker has slowed down");
        }
        offer(assignment);
    }
    free(s.sent_ms);
    return verdict;
}

static void on_synced(void *context, bool durable)
{
    struct lane_assignment_sync *sync = context;
    queue_handle_release(sync->handle);
    sync->done(sync, durable);
}

bool lane_assignment_sync(struct lane_assignment *assignment, struct lane_assignment_sync *sync)
{
    if (assignment->lane.end == assignment->lane.base) {
        return false;
    }
    sync->handle = assignment->handle;
    sync->handle->references++; /* closing the queue would cancel the wait */
    runner_sync(sync->handle->queue, on_synced, sync);
    return true;
}
