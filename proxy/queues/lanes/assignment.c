#include "proxy/queues/lanes/assignment.h"

#include "base/clock.h"
#include "proxy/queues/lanes/lane_topic.h"

enum {
    /* A worker that has turned slow is asked for its records back once it has sat on one for this
     * long, and holds this many windows. */
    HOARD_AGE_MS = 60000,
    HOARD_WINDOWS = 8,

    /* The grace covers one auto-commit interval. A worker that commits only between batches needs a
     * lease for each record, and one that is slow is never sent more than a probe's worth. */
    LEASE_GRACE_MS = 5000,
    LEASES_MAX = PREFETCH_PROBE_MIN,
};

static const struct metric_family recalls = {
    "holdfast_lane_recalls_total",
    METRIC_COUNTER,
    "Lanes that were taken back from a worker that had not left.",
    {NULL},
};

static uint64_t now_ms(const struct lane_assignment *assignment)
{
    return runner_recent_ms(assignment->worker.handle->handles->frontend->runner);
}

struct pace {
    size_t prefetch;
    uint64_t lease_ms;
};

static struct pace pace_of(const struct queue_handle *handle)
{
    const struct settings *settings = settings_acquire(handle->handles->frontend->env->settings);
    const struct queue_rule *rule =
        queue_rule_find(&settings->queues, handle->group, handle->topic);
    struct pace pace = {rule->prefetch, rule->lease_ms};
    settings_release(settings);
    return pace;
}

/* Deliveries and parked fetches. */

static bool may_take(const struct lane_assignment *assignment)
{
    return assignment->state == LANE_ASSIGNMENT_ACTIVE && assignment->worker.consumer != NULL &&
           queue_inflight_may_grow(&assignment->worker.inflight) &&
           assignment->lane.held < prefetch_limit(&assignment->prefetch, now_ms(assignment));
}

const struct delivery *lane_assignment_take(struct lane_assignment *assignment, size_t max_bytes)
{
    struct queue_delivery held;
    if (!may_take(assignment) || !runner_acquire(assignment->worker.consumer, max_bytes, &held)) {
        return NULL;
    }
    struct lane_assignments *all = assignment->topic->all;
    if (all->highest_offset <= assignment->lane.end) {
        all->highest_offset = assignment->lane.end + 1;
    }
    queue_inflight_add(&assignment->worker.inflight,
                       runner_is_isolated(assignment->worker.consumer));
    assignment->sent_ms = now_ms(assignment);
    return lane_append(&assignment->lane, held, assignment->sent_ms);
}

/* Workers that hold nothing are served first, so that a few long jobs spread over workers. */
static void line_up(struct lane_assignment *assignment)
{
    struct delayed_fetches *fetches = &assignment->worker.handle->fetches;
    struct delayed_fetch **list = assignment->lane.held == 0 ? &fetches->idle : &fetches->busy;
    bool is_waiting = assignment->parked != NULL && may_take(assignment);
    delayed_fetch_move(&assignment->delayed, is_waiting ? list : NULL);
}

static void wake(struct lane_assignment *assignment)
{
    struct parked_fetch *parked = assignment->parked;
    if (parked != NULL) {
        parked_fetch_cancel(parked);
        parked->wake(parked);
    }
}

/* Gives an assignment's parked fetch one record, so that workers take turns. The first always fits.
 */
static bool on_offer(struct delayed_fetch *delayed)
{
    struct lane_assignment *assignment = CONTAINER_OF(delayed, struct lane_assignment, delayed);
    struct parked_fetch *parked = assignment->parked;
    const struct delivery *delivery =
        lane_assignment_take(assignment, delayed->is_fed ? parked->room_bytes : SIZE_MAX);
    if (delivery == NULL) {
        return false;
    }
    size_t size = delivery->held.record->size;
    parked->room_bytes -= size < parked->room_bytes ? size : parked->room_bytes;
    line_up(assignment);
    return true;
}

static void on_passed_over(struct delayed_fetch *delayed)
{
    line_up(CONTAINER_OF(delayed, struct lane_assignment, delayed));
}

static void on_fed(struct delayed_fetch *delayed)
{
    wake(CONTAINER_OF(delayed, struct lane_assignment, delayed));
}

/* The assignment's window may have opened. Fetches that are listed already have been offered all
 * there is. */
static void offer(void *context)
{
    struct lane_assignment *assignment = context;
    if (assignment->parked != NULL && on_offer(&assignment->delayed)) {
        wake(assignment);
    } else {
        line_up(assignment);
    }
}

void lane_assignment_park(struct lane_assignment *assignment, struct parked_fetch *parked)
{
    if (assignment->parked != NULL) {
        parked_fetch_cancel(assignment->parked);
    }
    assignment->parked = parked;
    parked->assignment = assignment;
    line_up(assignment);
}

void parked_fetch_cancel(struct parked_fetch *parked)
{
    if (parked->assignment != NULL) {
        delayed_fetch_move(&parked->assignment->delayed, NULL);
        parked->assignment->parked = NULL;
        parked->assignment = NULL;
    }
}

/* Recall and revocation. */

static void leave_queue(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    delayed_fetch_move(&assignment->delayed, NULL);
    queue_worker_leave(&assignment->worker, reason);
}

static void end(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    assignment->state = LANE_ASSIGNMENT_ENDED;
    leave_queue(assignment, reason);
    queue_inflight_remove(&assignment->worker.inflight, assignment->lane.held);
    lane_fini(&assignment->lane);
    lane_topic_give_back(assignment->topic, assignment->number);
    wake(assignment);
    runner_timer_free(assignment->probe_timer);
    queue_worker_fini(&assignment->worker);
    lane_topic_release(assignment->topic);
    assignment->topic = NULL;
}

static void report(const struct lane_assignment *assignment, const char *cause)
{
    const struct queue_handle *handle = assignment->worker.handle;
    const struct context *env = handle->handles->frontend->env;
    metric_add(metrics_series(env->metrics, &recalls, NULL), 1);
    log_warn(env->log, "took a lane back", log_text("group", handle->group),
             log_text("topic", handle->topic), log_text("worker", assignment->worker.label),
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

static void on_lease_expired(void *worker)
{
    struct lane_assignment *assignment = CONTAINER_OF(worker, struct lane_assignment, worker);
    if (queue_inflight_has_expired(&assignment->worker.inflight,
                                   pace_of(assignment->worker.handle).lease_ms, LEASES_MAX,
                                   now_ms(assignment))) {
        lane_assignment_revoke(assignment, QUEUE_EXPIRED, "the lease ran out");
    }
}

static void on_ready(struct queue_worker *worker)
{
    if (worker->consumer == NULL) {
        queue_worker_join(worker);
        line_up(CONTAINER_OF(worker, struct lane_assignment, worker));
    }
}

/* A commit of void deliveries must fail, so a lane that has had any ends. The others can wait. */
static void on_down(struct queue_worker *worker)
{
    struct lane_assignment *assignment = CONTAINER_OF(worker, struct lane_assignment, worker);
    if (assignment->lane.end > assignment->lane.base) {
        lane_assignment_revoke(assignment, QUEUE_RECALLED, "the queue was reloaded");
    } else {
        leave_queue(assignment, QUEUE_RECALLED);
    }
}

void lane_assignments_init(struct lane_assignments *assignments, struct frontend_ctx *frontend,
                           size_t lane_count)
{
    static const struct delayed_fetch_ops fetch_ops = {on_offer, on_passed_over, on_fed};
    static const struct queue_handle_ops ops = {
        {LEASE_GRACE_MS, LEASES_MAX}, on_lease_expired, on_ready, on_down, &fetch_ops};
    *assignments = (struct lane_assignments){
        .handles = {frontend, &ops, NULL},
        .lane_count = lane_count,
        .highest_offset = LANE_ASSIGNMENT_DEAD_OFFSET,
    };
}

/* New assignments. */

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
    queue_worker_init(&assignment->worker, &assignments->handles, terms->member, terms->topic);
    assignment->topic = lane_topic_acquire(assignments, terms->id);
    assignment->number = lane_topic_take_lane(assignment->topic, terms, assignment);
    if (assignment->number < 0) {
        queue_worker_fini(&assignment->worker);
        lane_topic_release(assignment->topic);
        free(assignment);
        return NULL;
    }
    assignment->principal = terms->principal;
    assignment->coordinator = terms->coordinator;
    assignment->fetcher.on_close = terms->coordinator->on_close;
    assignment->fetcher.context = terms->coordinator->context;

    int64_t base = clock_unix_us();
    assignments->highest_offset =
        base > assignments->highest_offset ? base : assignments->highest_offset + 1;
    lane_init(&assignment->lane, assignments->highest_offset);

    assignment->start_ms = now_ms(assignment);
    prefetch_init(&assignment->prefetch, pace_of(assignment->worker.handle).prefetch,
                  assignment->start_ms);
    assignment->probe_timer =
        runner_timer_new(assignments->handles.frontend->runner, offer, assignment);
    schedule_probe(assignment);
    queue_worker_join(&assignment->worker);
    return assignment;
}

void lane_assignment_configure(struct lane_assignment *assignment)
{
    if (assignment->state == LANE_ASSIGNMENT_ACTIVE) {
        assignment->prefetch.fixed = pace_of(assignment->worker.handle).prefetch;
        offer(assignment);
    }
}

struct lane_assignment *lane_assignment_find(const struct lane_assignments *assignments,
                                             struct uuid id, int32_t lane)
{
    const struct lane_topic *topic = lane_topic_find(assignments, id);
    return topic != NULL ? lane_allocator_owner(&topic->allocator, lane) : NULL;
}

/* Commits. */

struct commit_acks {
    struct runner_consumer *consumer;
    uint64_t *sent_ms;
    size_t count;
    size_t capacity;
    bool has_renewed;
};

static void acknowledge(void *context, const struct delivery *delivery,
                        enum queue_ack_type ack_type)
{
    struct commit_acks *applied = context;
    runner_acknowledge(applied->consumer, delivery->held.entry, ack_type);
    if (ack_type == QUEUE_RENEW) {
        applied->has_renewed = true;
        return;
    }
    if (applied->count == applied->capacity) {
        applied->capacity = 2 * applied->capacity + PREFETCH_PROBE_MIN;
        applied->sent_ms =
            mem_resize(applied->sent_ms, applied->capacity, sizeof *applied->sent_ms);
    }
    applied->sent_ms[applied->count++] = delivery->sent_ms;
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
    struct commit_acks applied = {.consumer = assignment->worker.consumer};
    int64_t oldest = lane_ack_point(&assignment->lane);
    enum commit_verdict verdict =
        lane_commit(&assignment->lane, offset, acks, acknowledge, &applied);
    queue_inflight_remove(&assignment->worker.inflight, applied.count);
    if (applied.has_renewed || lane_ack_point(&assignment->lane) != oldest) {
        queue_inflight_restart_lease(&assignment->worker.inflight);
    }
    if (applied.count > 0) {
        prefetch_commit(&assignment->prefetch, applied.sent_ms, applied.count,
                        assignment->lane.held == 0, now_ms(assignment));
        schedule_probe(assignment);
        /* A worker that lists its verbs may well be running all that it holds. */
        if (acks->form != ACK_METADATA_LISTED && is_hoarding(assignment)) {
            lane_assignment_recall(assignment, "the worker has slowed down");
        }
        offer(assignment);
    }
    free(applied.sent_ms);
    return verdict;
}

static void on_synced(struct queue_sync *stored, bool durable)
{
    struct lane_assignment_sync *sync = CONTAINER_OF(stored, struct lane_assignment_sync, stored);
    lane_topic_release(sync->topic);
    sync->done(sync, durable);
}

bool lane_assignment_sync(struct lane_assignment *assignment, struct lane_assignment_sync *sync)
{
    if (assignment->lane.end == assignment->lane.base) {
        return false;
    }
    sync->topic = assignment->topic;
    sync->topic->references++; /* so that the allocator remembers which lane was freed last */
    sync->stored.done = on_synced;
    queue_handle_sync(assignment->worker.handle, &sync->stored);
    return true;
}
