#include "proxy/queues/lanes/members.h"

#include <stdio.h>
#include <utlist.h>

#include "base/random.h"
#include "proxy/queues/lanes/subscriptions.h"

enum {
    ORPHAN_MS = 2000, /* most clients are back within this after a connection is lost */
    CLIENT_ID_BYTES_MAX = 255,
    MEMBER_ID_DIGITS = 32,
};

static const struct metric_family workers = {
    "holdfast_lane_workers", METRIC_GAUGE, "Members of groups on the lanes door.", {NULL}};

static const struct metric_family refusals = {
    "holdfast_lane_refusals_total",
    METRIC_COUNTER,
    "Requests that the lanes door refused for a mistake of the client's, or at a limit.",
    {NULL}};

void lane_groups_init(struct lane_groups *groups, struct frontend_ctx *frontend, size_t lane_count)
{
    groups->assignments = (struct lane_assignments){
        .frontend = frontend,
        .lane_count = lane_count,
        .highest_offset = LANE_ASSIGNMENT_DEAD_OFFSET,
    };
    groups->workers = metrics_series(frontend->env->metrics, &workers, NULL);
    groups->refusals = metrics_series(frontend->env->metrics, &refusals, NULL);
}

void lane_groups_fini(struct lane_groups *groups)
{
    while (groups->groups != NULL) {
        lane_member_free(groups->groups->members, QUEUE_RECALLED);
    }
}

struct group *lane_groups_group(const struct lane_groups *groups, struct slice group_id)
{
    struct group *group = NULL;
    HASH_FIND(hh, groups->groups, group_id.data, group_id.size, group);
    return group;
}

struct lane_member *lane_member_find(const struct lane_groups *groups, struct slice group_id,
                                     struct slice member_id)
{
    struct group *group = lane_groups_group(groups, group_id);
    struct lane_member *member = NULL;
    if (group != NULL && member_id.size > 0) {
        HASH_FIND(hh, group->members, member_id.data, member_id.size, member);
    }
    return member;
}

struct lane_member *lane_member_find_static(const struct lane_groups *groups, struct slice group_id,
                                            struct slice instance_id)
{
    struct group *group = lane_groups_group(groups, group_id);
    struct lane_member *member = NULL;
    if (group != NULL && instance_id.size > 0) {
        HASH_FIND(by_instance, group->instances, instance_id.data, instance_id.size, member);
    }
    return member;
}

struct lane_member *lane_member_identify(const struct lane_groups *groups,
                                         struct queue_request *req, struct slice group_id,
                                         struct slice member_id, struct slice instance_id)
{
    struct lane_member *member = lane_member_find(groups, group_id, member_id);
    struct lane_member *instance = lane_member_find_static(groups, group_id, instance_id);
    if (instance != NULL && instance != member) {
        req->error_code = ERROR_FENCED_INSTANCE_ID;
        return NULL;
    }
    if (member == NULL) {
        req->error_code = ERROR_UNKNOWN_MEMBER_ID;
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
    uint64_t orphan_end_ms = member->closed_ms + ORPHAN_MS;
    return orphan_end_ms < session_end_ms && is_orphaned(member) ? orphan_end_ms : session_end_ms;
}

static void schedule(struct lane_member *member)
{
    uint64_t now_ms = lane_member_now_ms(member);
    uint64_t due_ms = deadline_ms(member);
    runner_timer_set(member->timer, due_ms > now_ms ? due_ms - now_ms : 0);
}

static void on_timer(void *context)
{
    struct lane_member *member = context;
    if (member->coordinator.conn != NULL && member->coordinator.conn->awaits_store) {
        member->refreshed_ms = lane_member_now_ms(member);
    }
    if (lane_member_now_ms(member) < deadline_ms(member)) {
        schedule(member);
        return;
    }
    log_warn(member->group->groups->assignments.frontend->env->log, "lost a worker",
             log_text("group", member->group->id), log_text("member", member->id),
             log_text("worker", member->label),
             log_text("cause",
                      is_orphaned(member) ? "its connections closed" : "its session timed out"));
    lane_member_free(member, member->is_excused ? QUEUE_RECALLED : QUEUE_DIED);
}

static void on_conn_closed(void *context, bool by_client)
{
    struct lane_member *member = context;
    member->closed_ms = lane_member_now_ms(member);
    member->is_excused |= !by_client;
    schedule(member);
}

void lane_member_refresh(struct lane_member *member, struct conn_state *conn)
{
    member->refreshed_ms = lane_member_now_ms(member);
    member->is_excused = false;
    close_watch_move(&member->coordinator, conn);
    schedule(member);
}

void lane_member_advance_epoch(struct lane_member *member)
{
    member->epoch = member->epoch < INT32_MAX ? member->epoch + 1 : MEMBER_EPOCH_MARK;
}

static char *new_member_id(void)
{
    char digits[MEMBER_ID_DIGITS + 1];
    random_hex(digits, sizeof digits);
    return mem_format("%s" MEMBER_ID_MARK, digits);
}

struct lane_member *lane_member_new(struct lane_groups *groups, const struct queue_request *req,
                                    struct slice group_id, struct slice member_id,
                                    struct slice instance_id)
{
    struct group *group = lane_groups_group(groups, group_id);
    if (group == NULL) {
        group = mem_alloc(sizeof *group);
        group->groups = groups;
        group->id = slice_to_string(group_id);
        HASH_ADD_STR(groups->groups, id, group);
    }
    struct lane_member *member = mem_alloc(sizeof *member);
    member->group = group;
    member->epoch = MEMBER_EPOCH_MARK;
    member->id = member_id.size > 0 ? slice_to_string(member_id) : new_member_id();
    HASH_ADD_STR(group->members, id, member);
    if (instance_id.size > 0) {
        member->instance_id = slice_to_string(instance_id);
        HASH_ADD_KEYPTR(by_instance, group->instances, member->instance_id, instance_id.size,
                        member);
    }
    struct slice client_id = req->header->client_id;
    member->client_id = slice_to_string(client_id.size > CLIENT_ID_BYTES_MAX
                                            ? slice_head(client_id, CLIENT_ID_BYTES_MAX)
                                            : client_id);
    snprintf(member->host, sizeof member->host, "%s", req->peer->address);
    member->label = mem_format("%s@%s", member->client_id, member->host);
    member->principal = req->principal;
    member->coordinator = (struct close_watch){.on_close = on_conn_closed, .context = member};
    member->timer = runner_timer_new(req->frontend->runner, on_timer, member);
    metric_set(groups->workers, (int64_t)++groups->member_count);
    return member;
}

void lane_member_free(struct lane_member *member, enum queue_leave_reason reason)
{
    struct group *group = member->group;
    struct lane_groups *groups = group->groups;
    member->inflight.is_closing = true;
    while (member->subscriptions != NULL) {
        lane_subscription_free(member, member->subscriptions, reason);
    }
    close_watch_move(&member->coordinator, NULL);
    runner_timer_free(member->timer);
    HASH_REMOVE(group->members, member);
    if (member->instance_id != NULL) {
        HASH_DELETE(by_instance, group->instances, member);
    }
    free(member->id);
    free(member->instance_id);
    free(member->client_id);
    free(member->label);
    free(member->protocol);
    free(member);
    metric_set(groups->workers, (int64_t)--groups->member_count);

    if (group->members == NULL) {
        HASH_REMOVE(groups->groups, group);
        free(group->id);
        free(group);
    }
}
