#include "proxy/queues/lanes/groups.h"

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

void lane_groups_init(struct lane_groups *roster, struct frontend_ctx *doorway, size_t lane_count)
{
    roster->grants = (struct lane_assignments){
        .doorway = doorway,
        .lane_count = lane_count,
        .highest_offset = LANE_ASSIGNMENT_DEAD_OFFSET,
    };
    roster->workers = metrics_series(doorway->env->metrics, &workers, NULL);
    roster->refusals = metrics_series(doorway->env->metrics, &refusals, NULL);
}

void lane_groups_fini(struct lane_groups *roster)
{
    while (roster->groups != NULL) {
        member_free(roster->groups->members, QUEUE_RECALLED);
    }
}

struct group *lane_groups_group(const struct lane_groups *roster, struct slice group_id)
{
    struct group *group = NULL;
    HASH_FIND(hh, roster->groups, group_id.data, group_id.size, group);
    return group;
}

struct member *lane_groups_member(const struct lane_groups *roster, struct slice group_id,
                                  struct slice member_id)
{
    struct group *group = lane_groups_group(roster, group_id);
    struct member *member = NULL;
    if (group != NULL && member_id.size > 0) {
        HASH_FIND(hh, group->members, member_id.data, member_id.size, member);
    }
    return member;
}

struct member *lane_groups_instance(const struct lane_groups *roster, struct slice group_id,
                                    struct slice instance_id)
{
    struct group *group = lane_groups_group(roster, group_id);
    struct member *member = NULL;
    if (group != NULL && instance_id.size > 0) {
        HASH_FIND(by_instance, group->instances, instance_id.data, instance_id.size, member);
    }
    return member;
}

struct member *lane_groups_identify(const struct lane_groups *roster, struct queue_request *call,
                                    struct slice group_id, struct slice member_id,
                                    struct slice instance_id)
{
    struct member *member = lane_groups_member(roster, group_id, member_id);
    struct member *instance = lane_groups_instance(roster, group_id, instance_id);
    if (instance != NULL && instance != member) {
        call->error_code = ERROR_FENCED_INSTANCE_ID;
        return NULL;
    }
    if (member == NULL) {
        call->error_code = ERROR_UNKNOWN_MEMBER_ID;
    }
    return member;
}

static bool is_orphaned(const struct member *member)
{
    const struct lane_subscription *seat;
    DL_FOREACH (member->seats, seat) {
        if (seat->grant != NULL && seat->grant->fetcher.caller != NULL) {
            return false;
        }
    }
    return member->coordinator.caller == NULL && !member->is_excused;
}

static uint64_t deadline_ms(const struct member *member)
{
    uint64_t session_end_ms = member->heard_ms + member->session_ms;
    uint64_t orphan_end_ms = member->cut_ms + ORPHAN_MS;
    return orphan_end_ms < session_end_ms && is_orphaned(member) ? orphan_end_ms : session_end_ms;
}

static void schedule(struct member *member)
{
    uint64_t now_ms = member_now_ms(member);
    uint64_t due_ms = deadline_ms(member);
    runner_timer_set(member->timer, due_ms > now_ms ? due_ms - now_ms : 0);
}

static void on_timer(void *context)
{
    struct member *member = context;
    if (member->coordinator.caller != NULL && member->coordinator.caller->awaits_store) {
        member->heard_ms = member_now_ms(member);
    }
    if (member_now_ms(member) < deadline_ms(member)) {
        schedule(member);
        return;
    }
    log_warn(member->group->roster->grants.doorway->env->log, "lost a worker",
             log_text("group", member->group->id), log_text("member", member->id),
             log_text("worker", member->label),
             log_text("cause",
                      is_orphaned(member) ? "its connections closed" : "its session timed out"));
    member_free(member, member->is_excused ? QUEUE_RECALLED : QUEUE_DIED);
}

static void on_cut(void *context, bool by_client)
{
    struct member *member = context;
    member->cut_ms = member_now_ms(member);
    member->is_excused |= !by_client;
    schedule(member);
}

void member_heard(struct member *member, struct conn_state *caller)
{
    member->heard_ms = member_now_ms(member);
    member->is_excused = false;
    close_watch_move(&member->coordinator, caller);
    schedule(member);
}

void member_advance_epoch(struct member *member)
{
    member->epoch = member->epoch < INT32_MAX ? member->epoch + 1 : MEMBER_EPOCH_MARK;
}

static char *new_member_id(void)
{
    char digits[MEMBER_ID_DIGITS + 1];
    random_hex(digits, sizeof digits);
    return mem_format("%s" MEMBER_ID_MARK, digits);
}

struct member *member_new(struct lane_groups *roster, const struct queue_request *call,
                          struct slice group_id, struct slice member_id, struct slice instance_id)
{
    struct group *group = lane_groups_group(roster, group_id);
    if (group == NULL) {
        group = mem_alloc(sizeof *group);
        group->roster = roster;
        group->id = slice_to_string(group_id);
        HASH_ADD_STR(roster->groups, id, group);
    }
    struct member *member = mem_alloc(sizeof *member);
    member->group = group;
    member->epoch = MEMBER_EPOCH_MARK;
    member->id = member_id.size > 0 ? slice_to_string(member_id) : new_member_id();
    HASH_ADD_STR(group->members, id, member);
    if (instance_id.size > 0) {
        member->instance_id = slice_to_string(instance_id);
        HASH_ADD_KEYPTR(by_instance, group->instances, member->instance_id, instance_id.size,
                        member);
    }
    struct slice client_id = call->header->client_id;
    member->client_id = slice_to_string(client_id.size > CLIENT_ID_BYTES_MAX
                                            ? slice_head(client_id, CLIENT_ID_BYTES_MAX)
                                            : client_id);
    snprintf(member->host, sizeof member->host, "%s", call->peer->address);
    member->label = mem_format("%s@%s", member->client_id, member->host);
    member->principal = call->principal;
    member->coordinator = (struct close_watch){.cut = on_cut, .context = member};
    member->timer = runner_timer_new(call->doorway->runner, on_timer, member);
    metric_set(roster->workers, (int64_t)++roster->member_count);
    return member;
}

void member_free(struct member *member, enum queue_leave_reason parting)
{
    struct group *group = member->group;
    struct lane_groups *roster = group->roster;
    member->workload.is_shut = true;
    while (member->seats != NULL) {
        lane_subscription_free(member, member->seats, parting);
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
    metric_set(roster->workers, (int64_t)--roster->member_count);

    if (group->members == NULL) {
        HASH_REMOVE(roster->groups, group);
        free(group->id);
        free(group);
    }
}
