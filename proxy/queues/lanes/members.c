#include "proxy/queues/lanes/members.h"

#include <utlist.h>

#include "base/random.h"
#include "proxy/queues/lanes/subscriptions.h"

enum {
    ORPHAN_MS = 2000,  /* most clients are back within this after a connection is lost */
    CLOSING_MS = 5000, /* a worker that shuts down has closed its connections by then */
    OVERDUE_CHECK_MS = 1000,
    MEMBER_ID_DIGITS = 32,
};

static const struct metric_family workers = {
    "holdfast_lane_workers", METRIC_GAUGE, "Workers that are members of a group on lanes.", {NULL}};

static const struct metric_family refusals = {
    "holdfast_lane_refusals_total",
    METRIC_COUNTER,
    "Requests for lanes that were refused for a client's mistake, or at a limit.",
    {NULL}};

void lane_groups_init(struct lane_groups *groups, struct frontend_ctx *frontend, size_t lane_count)
{
    groups->table.frontend = frontend;
    lane_assignments_init(&groups->assignments, frontend, lane_count);
    groups->workers = metrics_series(frontend->env->metrics, &workers, NULL);
    groups->refusals = metrics_series(frontend->env->metrics, &refusals, NULL);
}

void lane_groups_fini(struct lane_groups *groups)
{
    while (groups->table.groups != NULL) {
        lane_member_free(lane_member_of(groups->table.groups->members), QUEUE_RECALLED);
    }
    lane_assignments_fini(&groups->assignments);
}

struct lane_member *lane_member_find(const struct lane_groups *groups, struct slice group_id,
                                     struct slice member_id)
{
    return lane_member_of(member_find(group_find(&groups->table, group_id), member_id));
}

struct lane_member *lane_member_find_static(const struct lane_groups *groups, struct slice group_id,
                                            struct slice instance_id)
{
    return lane_member_of(member_find_static(group_find(&groups->table, group_id), instance_id));
}

struct lane_member *lane_member_identify(const struct lane_groups *groups,
                                         struct queue_request *req, struct slice group_id,
                                         struct slice member_id, struct slice instance_id)
{
    struct lane_member *member = lane_member_find(groups, group_id, member_id);
    struct lane_member *instance = lane_member_find_static(groups, group_id, instance_id);
    if (instance != NULL && instance != member && !instance->has_left) {
        req->error_code = ERROR_FENCED_INSTANCE_ID;
        return NULL;
    }
    if (member == NULL || member->has_left) {
        req->error_code = ERROR_UNKNOWN_MEMBER_ID;
        return NULL;
    }
    return member;
}

static bool is_orphaned(const struct lane_member *member)
{
    const struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->assignment != NULL && sub->assignment->fetcher.conn != NULL) {
            return false;
        }
    }
    return member->coordinator.conn == NULL && !member->is_excused;
}

static uint64_t deadline_ms(const struct lane_member *member)
{
    uint64_t session_end_ms = member->refreshed_ms + member->session_ms;
    uint64_t orphan_end_ms = member->closed_ms + (member->has_left ? 0 : ORPHAN_MS);
    return orphan_end_ms < session_end_ms && is_orphaned(member) ? orphan_end_ms : session_end_ms;
}

static void schedule(struct lane_member *member)
{
    uint64_t now_ms = member_now_ms(&member->common);
    uint64_t due_ms = deadline_ms(member);
    runner_timer_set(member->common.timer, due_ms > now_ms ? due_ms - now_ms : 0);
}

static uint64_t busy_ms(const struct lane_member *member)
{
    uint64_t now_ms = member_now_ms(&member->common);
    uint64_t longest_ms = 0;
    const struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        uint64_t ms =
            sub->assignment != NULL ? lane_assignment_busy_ms(sub->assignment, now_ms) : 0;
        longest_ms = ms > longest_ms ? ms : longest_ms;
    }
    return longest_ms;
}

/* Half, because the client's timer starts with the poll that waits for the record. */
static bool may_have_overrun(const struct lane_member *member)
{
    return busy_ms(member) > member->max_poll_ms / 2;
}

/* A broker closes a connection that has been idle for ten minutes, which says nothing of the job.
 */
static bool may_be_in_long_job(const struct lane_member *member)
{
    if (member->is_overdue) {
        return !is_orphaned(member) && busy_ms(member) > 0;
    }
    return member->coordinator.conn != NULL &&
           (member->library.heartbeats_during_jobs ? may_have_overrun(member)
                                                   : busy_ms(member) > 0);
}

static void on_timer(void *context)
{
    struct lane_member *member = lane_member_of(context);
    if (member->coordinator.conn != NULL && member->coordinator.conn->awaits_store) {
        member->refreshed_ms = member_now_ms(&member->common);
    }
    if (member_now_ms(&member->common) < deadline_ms(member)) {
        schedule(member);
        return;
    }
    struct log *log = lane_groups_of(member)->table.frontend->env->log;
    const struct member *common = &member->common;
    if (may_be_in_long_job(member)) {
        if (!member->is_overdue && member->library.heartbeats_during_jobs) {
            log_warn(log, "a job outlasts max.poll.interval.ms: raise that, or it may run again",
                     log_text("group", common->group->id), log_text("member", common->id),
                     log_text("worker", common->label));
        }
        member->is_overdue = true;
        runner_timer_set(member->common.timer, OVERDUE_CHECK_MS);
    } else if (member->has_left && !member->is_overdue) {
        lane_member_free(member, QUEUE_LEFT);
    } else {
        log_warn(log, "lost a worker", log_text("group", common->group->id),
                 log_text("member", common->id), log_text("worker", common->label),
                 log_text("cause", is_orphaned(member) ? "its connections closed"
                                                       : "its session timed out"));
        lane_member_free(member, member->is_excused ? QUEUE_RECALLED : QUEUE_DIED);
    }
}

static void on_conn_closed(void *context, bool by_client)
{
    struct lane_member *member = context;
    member->closed_ms = member_now_ms(&member->common);
    member->is_excused |= !by_client;
    schedule(member);
}

void lane_member_leave(struct lane_member *member, const struct conn_state *conn)
{
    bool may_be_working = conn == member->coordinator.conn && may_have_overrun(member);
    struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->assignment != NULL && may_be_working) {
            lane_assignment_abandon(sub->assignment);
        } else if (sub->assignment != NULL && conn == member->coordinator.conn) {
            lane_assignment_forbid_late_commit(sub->assignment);
        }
    }
    if (!may_be_working) {
        lane_member_free(member, QUEUE_LEFT);
        return;
    }
    member->has_left = true;
    member->is_overdue = false;
    member->refreshed_ms = member_now_ms(&member->common);
    member->session_ms = CLOSING_MS;
    schedule(member);
}

void lane_member_end_long_job(struct conn_state *conn, struct slice group_id)
{
    const struct close_watch *watch;
    DL_FOREACH (conn->watches, watch) {
        struct lane_member *member = watch->on_close == on_conn_closed ? watch->context : NULL;
        if (member != NULL && watch == &member->coordinator &&
            (member->has_left || member->is_overdue) &&
            slice_is(group_id, member->common.group->id)) {
            lane_member_free(member, QUEUE_LEFT);
            return;
        }
    }
}

void lane_member_confirm_before(struct lane_member *member, uint64_t since_ms)
{
    struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->assignment != NULL && sub->assignment->settled_ms < since_ms) {
            lane_assignment_confirm(sub->assignment);
        }
    }
}

void lane_member_refresh(struct lane_member *member, struct conn_state *conn)
{
    member->refreshed_ms = member_now_ms(&member->common);
    member->is_excused = false;
    member->is_overdue = false;
    close_watch_move(&member->coordinator, conn);
    schedule(member);
}

void lane_member_advance_epoch(struct lane_member *member)
{
    member->epoch = member->epoch < INT32_MAX ? member->epoch + 1 : MEMBER_EPOCH_MARK;
}

struct lane_member *lane_member_new(struct lane_groups *groups, const struct queue_request *req,
                                    struct slice group_id, struct slice member_id,
                                    struct slice instance_id)
{
    char new_id[MEMBER_ID_DIGITS + sizeof MEMBER_ID_MARK];
    if (member_id.size == 0) {
        random_hex(new_id, MEMBER_ID_DIGITS + 1);
        memcpy(&new_id[MEMBER_ID_DIGITS], MEMBER_ID_MARK, sizeof MEMBER_ID_MARK);
        member_id = slice_of(new_id);
    }
    struct lane_member *member = mem_alloc(sizeof *member);
    member_init(&member->common, &groups->table, req,
                (struct member_ids){group_id, member_id, instance_id}, on_timer);
    member->epoch = MEMBER_EPOCH_MARK;
    member->principal = req->principal;
    member->worker_ids =
        (struct queue_worker_ids){queue_request_worker_id(member_id), req->former_worker_id};
    member->coordinator = (struct close_watch){.on_close = on_conn_closed, .context = member};
    metric_add(groups->workers, 1);
    return member;
}

void lane_member_free(struct lane_member *member, enum queue_leave_reason reason)
{
    member->common.inflight.is_closing = true;
    while (member->subscriptions != NULL) {
        lane_subscription_free(member, member->subscriptions, reason);
    }
    close_watch_move(&member->coordinator, NULL);
    metric_add(lane_groups_of(member)->workers, -1);
    member_fini(&member->common);
    free(member->protocol);
    free(member);
}
