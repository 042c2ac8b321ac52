#include "base/clock.h"
#include "proxy/queues/lanes/assignment_internal.h"
#include "proxy/queues/lanes/lane_topic.h"
#include "proxy/queues/lanes/transaction.h"

enum {
    /* A worker that commits only between batches needs a lease for each record, and one that is
     * slow is never sent more than a probe's worth. */
    LEASES_MAX = PREFETCH_PROBE_MIN,
    TURN_PART = 8,
};

static const struct metric_family seek_failures = {
    "holdfast_lane_seek_failures_total",
    METRIC_COUNTER,
    "Deliveries that counted as failed because their worker sought back to them.",
    {NULL},
};

static const struct metric_family recalls = {
    "holdfast_lane_recalls_total",
    METRIC_COUNTER,
    "Lanes that were taken back from a worker that had not left.",
    {NULL},
};

uint64_t lane_assignment_now_ms(const struct lane_assignment *assignment)
{
    return runner_recent_ms(assignment->worker.handle->handles->frontend->runner);
}

struct lane_rule lane_assignment_rule(const struct lane_assignment *assignment)
{
    const struct queue_handle *handle = assignment->worker.handle;
    const struct settings *settings = settings_acquire(handle->handles->frontend->env->settings);
    const struct queue_rule *rule =
        queue_rule_find(&settings->queues, handle->group, handle->topic);
    struct lane_rule copy = {rule->prefetch, rule->lease_ms, rule->ack_mode};
    settings_release(settings);
    return copy;
}

/* Deliveries and parked fetches. */

static size_t room_in_window(const struct lane_assignment *assignment)
{
    if (assignment->state != LANE_ASSIGNMENT_ACTIVE || assignment->worker.consumer == NULL ||
        !queue_inflight_may_grow(&assignment->worker.inflight)) {
        return 0;
    }
    size_t limit = prefetch_limit(&assignment->prefetch, lane_assignment_now_ms(assignment));
    limit = assignment->long_job == LONG_JOB_NONE ? limit : 1;
    return assignment->lane.held < limit ? limit - assignment->lane.held : 0;
}

const struct delivery *lane_assignment_take(struct lane_assignment *assignment,
                                            struct queue_room room)
{
    struct queue_delivery held;
    size_t window = room_in_window(assignment);
    room.records = room.records < window ? room.records : window;
    if (window == 0 || !runner_acquire(assignment->worker.consumer, NULL, room, &held)) {
        return NULL;
    }
    uint32_t count = record_run_count(held.record);
    struct lane_assignments *all = assignment->topic->all;
    if (all->highest_offset < assignment->lane.end + count) {
        all->highest_offset = assignment->lane.end + count;
    }
    queue_inflight_add(&assignment->worker.inflight, count,
                       runner_is_isolated(assignment->worker.consumer));
    assignment->sent_ms = lane_assignment_now_ms(assignment);
    return lane_append(&assignment->lane, held, count, queue_record_id(held.entry),
                       assignment->sent_ms);
}

static struct queue_delivery split(struct lane *lane, struct queue_delivery *run, uint32_t count)
{
    struct lane_assignment *assignment = CONTAINER_OF(lane, struct lane_assignment, lane);
    struct queue_delivery front = runner_split(assignment->worker.consumer, run->entry, count);
    *run = queue_delivery_of(run->entry);
    return front;
}

/* Workers that hold nothing are served first, so that a few long jobs spread over workers. */
static void line_up(struct lane_assignment *assignment)
{
    struct delayed_fetches *fetches = &assignment->worker.handle->fetches;
    bool is_idle = assignment->lane.held == 0 && assignment->long_job == LONG_JOB_NONE;
    struct delayed_fetch **list = is_idle ? &fetches->idle : &fetches->busy;
    bool is_waiting = assignment->parked != NULL && room_in_window(assignment) > 0;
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

/* Gives an assignment's parked fetch one record, so that workers take turns, or a little more if it
 * holds many already. The first always fits. */
static bool on_offer(struct delayed_fetch *delayed)
{
    struct lane_assignment *assignment = CONTAINER_OF(delayed, struct lane_assignment, delayed);
    struct parked_fetch *parked = assignment->parked;
    const struct queue_room room = {1 + assignment->lane.held / TURN_PART, parked->room_bytes,
                                    !delayed->is_fed};
    const struct delivery *delivery = lane_assignment_take(assignment, room);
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

/* Fetches that are listed already have been offered all there is. */
void lane_assignment_offer(struct lane_assignment *assignment)
{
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

static void join_queue(struct lane_assignment *assignment)
{
    queue_worker_join(&assignment->worker);
    if (assignment->worker.consumer != NULL &&
        runner_identify(assignment->worker.consumer, assignment->worker_ids)) {
        lane_assignment_watch_tentative(assignment, -1, lane_assignment_now_ms(assignment));
    }
}

static void leave_queue(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    assignment->tentative.offset = 0;
    delayed_fetch_move(&assignment->delayed, NULL);
    queue_worker_leave(&assignment->worker, reason);
}

void lane_assignment_allow_late_commit(struct lane_assignment *assignment)
{
    if (assignment->allows_late_commit && assignment->lane.held > 0) {
        struct lane_rule rule = lane_assignment_rule(assignment);
        bool needs_verb = rule.ack_mode == QUEUE_ACK_EXPLICIT || assignment->has_had_verb;
        const struct former_lane_terms terms = {
            .key = {slice_of(assignment->worker.handle->group), assignment->topic->id,
                    assignment->number, assignment->principal},
            .lane = &assignment->lane,
            .handle = assignment->worker.handle,
            .conn = assignment->coordinator->conn,
            .lease_ms = rule.lease_ms,
            .plain = needs_verb ? PLAIN_COMMIT_REFUSED : PLAIN_COMMIT_FINAL,
        };
        former_lanes_add(&assignment->topic->all->former, &terms);
    }
    assignment->allows_late_commit = false; /* one copy is enough */
}

void lane_assignment_forbid_late_commit(struct lane_assignment *assignment)
{
    assignment->allows_late_commit = false;
}

static void end(struct lane_assignment *assignment, enum queue_leave_reason reason)
{
    assignment->state = LANE_ASSIGNMENT_ENDED;
    lane_assignment_allow_late_commit(assignment);
    if (reason == QUEUE_LEFT || reason == QUEUE_EXPIRED) {
        lane_assignment_confirm(assignment);
    }
    leave_queue(assignment, reason);
    queue_inflight_remove(&assignment->worker.inflight, assignment->lane.held);
    lane_fini(&assignment->lane);
    lane_transactions_fini(&assignment->transactions);
    lane_topic_give_back(assignment->topic, assignment->number);
    wake(assignment);
    runner_timer_free(assignment->probe_timer);
    runner_timer_free(assignment->tentative.timer);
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
                                   lane_assignment_rule(assignment).lease_ms, LEASES_MAX,
                                   lane_assignment_now_ms(assignment))) {
        lane_assignment_revoke(assignment, QUEUE_EXPIRED, "the lease ran out");
    }
}

static void on_ready(struct queue_worker *worker)
{
    struct lane_assignment *assignment = CONTAINER_OF(worker, struct lane_assignment, worker);
    if (worker->consumer == NULL) {
        join_queue(assignment);
        line_up(assignment);
    }
}

/* A commit of void deliveries must fail, so a lane that has had any ends. The others can wait. */
static void on_down(struct queue_worker *worker)
{
    struct lane_assignment *assignment = CONTAINER_OF(worker, struct lane_assignment, worker);
    if (assignment->lane.end > assignment->lane.base) {
        lane_assignment_forbid_late_commit(assignment);
        lane_assignment_revoke(assignment, QUEUE_RECALLED, "the queue was reloaded");
    } else {
        leave_queue(assignment, QUEUE_RECALLED);
    }
}

static void on_void(struct queue_handle *handle)
{
    struct lane_assignments *all = CONTAINER_OF(handle->handles, struct lane_assignments, handles);
    former_lanes_forget_queue(&all->former, handle);
}

void lane_assignments_init(struct lane_assignments *assignments, struct frontend_ctx *frontend,
                           size_t lane_count)
{
    static const struct delayed_fetch_ops fetch_ops = {on_offer, on_passed_over, on_fed};
    static const struct queue_handle_ops ops = {
        {LEASE_GRACE_MS, LEASES_MAX}, on_lease_expired, on_ready, on_down, &fetch_ops, on_void};
    *assignments = (struct lane_assignments){
        .handles = {frontend, &ops, NULL},
        .lane_count = lane_count,
        .shown = shown_lanes_new(frontend->env),
        .highest_offset = LANE_ASSIGNMENT_DEAD_OFFSET,
        .seek_failures = metrics_series(frontend->env->metrics, &seek_failures, NULL),
    };
}

void lane_assignments_fini(struct lane_assignments *assignments)
{
    former_lanes_forget_group(&assignments->former, SLICE_NULL);
    shown_lanes_free(assignments->shown);
}

/* New assignments. */

static void on_probe(void *assignment)
{
    lane_assignment_offer(assignment);
}

static void on_tentative_outlived(void *assignment)
{
    lane_assignment_confirm(assignment);
}

void lane_assignment_schedule_probe(struct lane_assignment *assignment)
{
    uint64_t now = lane_assignment_now_ms(assignment);
    if (assignment->prefetch.probe_ms != PREFETCH_NO_PROBE && assignment->prefetch.probe_ms > now) {
        runner_timer_set(assignment->probe_timer, assignment->prefetch.probe_ms - now);
    }
}

struct lane_assignment *lane_assignment_new(struct lane_assignments *assignments,
                                            const struct lane_assignment_terms *terms)
{
    struct lane_assignment *assignment = mem_alloc(sizeof *assignment);
    queue_worker_init(&assignment->worker, &assignments->handles, terms->member, terms->topic);
    assignment->topic = lane_topic_acquire(assignments, terms);
    assignment->number = lane_topic_take_lane(assignment->topic, terms, assignment);
    if (assignment->number < 0) {
        queue_worker_fini(&assignment->worker);
        lane_topic_release(assignment->topic);
        free(assignment);
        return NULL;
    }
    assignment->principal = terms->principal;
    assignment->worker_ids = terms->worker_ids;
    assignment->library = terms->library;
    assignment->allows_late_commit = true;
    assignment->coordinator = terms->coordinator;
    assignment->fetcher.on_close = terms->coordinator->on_close;
    assignment->fetcher.context = terms->coordinator->context;

    int64_t base = clock_unix_us();
    assignments->highest_offset =
        base > assignments->highest_offset ? base : assignments->highest_offset + 1;
    lane_init(&assignment->lane, assignments->highest_offset, split);

    assignment->start_ms = lane_assignment_now_ms(assignment);
    prefetch_init(&assignment->prefetch, lane_assignment_rule(assignment).prefetch,
                  assignment->start_ms);
    auto_commit_init(&assignment->auto_commit, assignment->start_ms);
    struct runner *runner = assignments->handles.frontend->runner;
    assignment->probe_timer = runner_timer_new(runner, on_probe, assignment);
    assignment->tentative.timer = runner_timer_new(runner, on_tentative_outlived, assignment);
    lane_assignment_schedule_probe(assignment);
    join_queue(assignment);
    return assignment;
}

void lane_assignment_configure(struct lane_assignment *assignment)
{
    if (assignment->state == LANE_ASSIGNMENT_ACTIVE) {
        assignment->prefetch.fixed = lane_assignment_rule(assignment).prefetch;
        lane_assignment_offer(assignment);
    }
}

struct lane_assignment *lane_assignment_find(const struct lane_assignments *assignments,
                                             struct uuid id, int32_t lane)
{
    const struct lane_topic *topic = lane_topic_find(assignments, id);
    return topic != NULL ? lane_allocator_owner(&topic->allocator, lane) : NULL;
}
