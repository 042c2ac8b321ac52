#include "proxy/queues/share/members.h"

#include "base/wire/share_group_heartbeat.h"
#include "proxy/queues/share/liveness.h"

enum {
    MEMBERS_MAX = 1 << 16
};

static const struct metric_family members = {
    .name = "holdfast_share_members",
    .type = METRIC_GAUGE,
    .help = "Members of the share groups that holdfast runs.",
};

void share_groups_init(struct share_groups *groups, struct frontend_ctx *frontend)
{
    groups->table.frontend = frontend;
    groups->handles = (struct queue_handles){frontend, &acquired_queue_ops, NULL};
    groups->members = metrics_series(frontend->env->metrics, &members, NULL);
    groups->refusals = metrics_limit(frontend->env->metrics, "share.members");
}

void share_group_end_one(const struct group *group)
{
    struct share_member *member = share_member_of(group->members);
    if (member->sessions != NULL) {
        session_close(member->sessions, QUEUE_RECALLED);
    } else {
        share_member_leave(member);
    }
}

bool share_group_is_active(const struct group *group)
{
    const struct member *member = group != NULL ? group->members : NULL;
    while (member != NULL && share_member_of(member)->epoch == 0) {
        member = member->hh.next;
    }
    return member != NULL;
}

struct share_member *share_member_find(const struct share_groups *groups, struct slice group_id,
                                       struct slice member_id)
{
    return share_member_of(member_find(group_find(&groups->table, group_id), member_id));
}

bool share_member_id_is_usable(struct slice member_id)
{
    return member_id.size > 0 && member_id.size <= SHARE_MEMBER_ID_BYTES_MAX &&
           !slice_contains(member_id, '\0');
}

struct share_member *share_member_get(struct share_groups *groups, const struct queue_request *req,
                                      struct slice group_id, struct slice member_id)
{
    struct share_member *member = share_member_find(groups, group_id, member_id);
    if (member == NULL && groups->table.member_count < MEMBERS_MAX) {
        member = mem_alloc(sizeof *member);
        member_init(&member->common, &groups->table, req,
                    (struct member_ids){group_id, member_id, SLICE_NULL}, liveness_on_timeout);
    }
    return member;
}

void share_member_free_if_unused(struct share_member *member)
{
    if (member->epoch == 0 && member->sessions == NULL) {
        member_fini(&member->common);
        free(member);
    }
}

static void unsubscribe(struct share_member *member)
{
    share_groups_of(member)->topic_count -= member->topic_count;
    for (size_t i = 0; i < member->topic_count; i++) {
        free(member->topics[i].name);
    }
    free(member->topics);
    member->topics = NULL;
    member->topic_count = 0;
}

static bool is_subscribed(const struct share_member *member,
                          const struct metadata_topic *const *topics, size_t count)
{
    bool is_same = member->epoch != 0 && member->topic_count == count;
    for (size_t i = 0; is_same && i < count; i++) {
        const struct share_subscription *had = &member->topics[i];
        is_same = slice_is(topics[i]->name, had->name) &&
                  uuid_equal(topics[i]->topic_id, had->id) &&
                  topics[i]->partition_count == had->partition_count;
    }
    return is_same;
}

bool share_member_subscribe(struct share_member *member, const struct metadata_topic *const *topics,
                            size_t count)
{
    struct share_groups *groups = share_groups_of(member);
    member->reviewed_ms = member_now_ms(&member->common);
    if (is_subscribed(member, topics, count)) {
        return true;
    }
    if (groups->topic_count - member->topic_count + count > SHARE_TOPICS_IN_ALL_MAX) {
        return false;
    }
    unsubscribe(member);
    member->topics = mem_array(count, sizeof *member->topics);
    member->topic_count = count;
    groups->topic_count += count;
    for (size_t i = 0; i < count; i++) {
        member->topics[i] = (struct share_subscription){
            slice_to_string(topics[i]->name), topics[i]->topic_id, topics[i]->partition_count};
    }
    if (member->epoch == 0) {
        metric_add(groups->members, 1);
    }
    bool starts_over = member->epoch == 0 || member->epoch == SHARE_MEMBER_EPOCH_LAST;
    member->epoch = starts_over ? SHARE_MEMBER_EPOCH_FIRST : member->epoch + 1;
    return true;
}

void share_member_leave(struct share_member *member)
{
    if (member->epoch != 0) {
        metric_add(share_groups_of(member)->members, -1);
    }
    member->epoch = 0;
    unsubscribe(member);
    close_watch_move(&member->heartbeats, NULL);
    runner_timer_cancel(member->common.timer);
    share_member_free_if_unused(member);
}

struct share_assignment share_member_assignment(const struct share_member *member,
                                                struct arena *arena)
{
    struct share_assignment assignment = {
        arena_array(arena, member->topic_count, sizeof *assignment.topic_partitions), 0};
    for (const struct share_subscription *t = member->topics;
         t < member->topics + member->topic_count; t++) {
        if (t->partition_count == 0) {
            continue;
        }
        int32_t *indexes = mem_array(t->partition_count, sizeof *indexes);
        for (size_t i = 0; i < t->partition_count; i++) {
            indexes[i] = (int32_t)i;
        }
        assignment.topic_partitions[assignment.topic_count++] =
            (struct share_assigned_topic){t->id, arena_slice(arena, slice_of(t->name)),
                                          int32_list_of(arena, indexes, t->partition_count)};
        free(indexes);
    }
    return assignment;
}
