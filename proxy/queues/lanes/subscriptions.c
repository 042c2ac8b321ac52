#include "proxy/queues/lanes/subscriptions.h"
#include "base/wire/consumer_protocol.h"

#include <utlist.h>

enum {
    SUBSCRIPTIONS_MAX = 65536,
    OWNED_TOPICS_MAX = 2 * QUEUE_TOPICS_MAX, /* an old subscription's and a new one's */

    /* Only a group's leader rejoins when a topic comes or goes, and no member here is one. */
    REVIEW_MS = 20000,
    CLOSED_REVIEW_MS = 1000,
};

static struct lane_subscription *lane_subscription_new(struct lane_member *member,
                                                       const struct resolved_name *name)
{
    struct lane_subscription *sub = mem_alloc(sizeof *sub);
    sub->name = slice_to_string(name->text);
    sub->topic = slice_to_string(name->topic);
    sub->id = name->id;
    DL_APPEND(member->subscriptions, sub);
    lane_groups_of(member)->subscription_count++;
    return sub;
}

void lane_subscription_free(struct lane_member *member, struct lane_subscription *sub,
                            enum queue_leave_reason reason)
{
    lane_groups_of(member)->subscription_count--;
    DL_DELETE(member->subscriptions, sub);
    lane_assignment_free(sub->assignment, reason);
    free(sub->name);
    free(sub->topic);
    free(sub);
}

struct lane_subscription *lane_subscription_find(const struct lane_member *member, struct uuid id)
{
    struct lane_subscription *sub = member->subscriptions;
    while (sub != NULL && !uuid_equal(sub->id, id)) {
        sub = sub->next;
    }
    return sub;
}

bool lane_member_subscribe(struct lane_member *member, const struct lanes_request *lanes_req)
{
    struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        sub->is_subscribed = false;
        sub->is_open = false;
    }
    for (size_t i = 0; i < lanes_req->name_count; i++) {
        const struct resolved_name *name = &lanes_req->names[i];
        sub = lane_subscription_find(member, name->id);
        if (sub == NULL && lane_groups_of(member)->subscription_count == SUBSCRIPTIONS_MAX) {
            return false;
        }
        sub = sub != NULL ? sub : lane_subscription_new(member, name);
        sub->is_subscribed = true;
        sub->is_open = name->error_code == ERROR_NONE;
    }
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->assignment != NULL && sub->is_open) {
            lane_assignment_configure(sub->assignment);
        } else if (sub->assignment != NULL) {
            lane_assignment_recall(sub->assignment,
                                   sub->is_subscribed ? "the topic is out of reach" : NULL);
        }
    }
    member->layout = lanes_req->layout;
    member->reviewed_ms = member_now_ms(&member->common);
    return true;
}

struct subscription member_subscription(const struct lane_member *member, struct arena *arena)
{
    const struct lane_subscription *sub;
    size_t count = 0;
    DL_COUNT(member->subscriptions, sub, count);
    struct subscription s = {.topics = arena_array(arena, count, sizeof *s.topics)};
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->is_subscribed) {
            s.topics[s.topic_count++].name = arena_slice(arena, slice_of(sub->name));
        }
    }
    return s;
}

bool lane_member_is_due_for_review(const struct lane_member *member)
{
    uint64_t interval_ms = REVIEW_MS;
    const struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->is_subscribed && !sub->is_open) {
            interval_ms = CLOSED_REVIEW_MS;
        }
    }
    return member_now_ms(&member->common) - member->reviewed_ms >= interval_ms;
}

void lane_member_note_heartbeat(struct lane_member *member)
{
    struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->assignment != NULL) {
            lane_assignment_note_heartbeat(sub->assignment);
        }
    }
}

static bool is_active(const struct lane_subscription *sub)
{
    return sub->assignment != NULL && sub->assignment->state == LANE_ASSIGNMENT_ACTIVE;
}

bool lane_member_is_settled(const struct lane_member *member)
{
    const struct lane_subscription *sub;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->is_open ? !is_active(sub) : sub->assignment != NULL) {
            return false;
        }
    }
    return true;
}

static bool is_owned(const struct lane_subscription *sub, const struct assignment *owned)
{
    for (size_t i = 0; i < owned->topic_count && i < OWNED_TOPICS_MAX; i++) {
        const struct topic_partitions *t = &owned->topics[i];
        if (!uuid_equal(t->ref.id, sub->id) && !slice_is(t->ref.name, sub->name)) {
            continue;
        }
        for (size_t j = 0; j < int32_list_count(t->partitions); j++) {
            if (int32_list_at(t->partitions, j) == sub->assignment->number) {
                return true;
            }
        }
    }
    return false;
}

void lane_member_yield(struct lane_member *member, const struct assignment *owned)
{
    /* Some clients rejoin of their own accord when a handler fails. */
    enum queue_leave_reason reason = lane_member_is_settled(member) ? QUEUE_LEFT : QUEUE_RECALLED;
    struct lane_subscription *sub;
    member->common.inflight.is_closing = true;
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->assignment != NULL && !is_owned(sub, owned) &&
            !lane_assignment_outlasts_rejoin(sub->assignment)) {
            lane_assignment_free(sub->assignment, reason);
            sub->assignment = NULL;
        }
    }
    member->common.inflight.is_closing = false;
}

static bool is_over(const struct lane_subscription *sub, const struct assignment *owned)
{
    const struct lane_assignment *assignment = sub->assignment;
    if (assignment->state != LANE_ASSIGNMENT_RECALLED) {
        return assignment->state == LANE_ASSIGNMENT_ENDED;
    }
    /* Until the member has been told of the recall, what it says of the lane means nothing. */
    return !sub->is_assigned &&
           (assignment->lane.held == 0 || (owned->topics != NULL && !is_owned(sub, owned)));
}

static struct lane_assignment *lane_assignment_for(struct lane_member *member,
                                                   const struct lane_subscription *sub)
{
    struct lane_assignment_terms terms = {
        .member = &member->common,
        .topic = sub->topic,
        .name = sub->name,
        .id = sub->id,
        .principal = member->principal,
        .worker_ids = member->worker_ids,
        .library = member->library,
        .layout = member->layout,
        .coordinator = &member->coordinator,
    };
    return lane_assignment_new(&lane_groups_of(member)->assignments, &terms);
}

bool lane_member_reconcile(struct lane_member *member, const struct assignment *owned)
{
    bool has_changed = false;
    bool has_lanes = true;
    struct lane_subscription *sub;
    struct lane_subscription *next;
    DL_FOREACH_SAFE (member->subscriptions, sub, next) {
        if (sub->assignment != NULL && is_over(sub, owned)) {
            if (!sub->is_subscribed) {
                lane_assignment_confirm(sub->assignment);
            }
            lane_assignment_free(sub->assignment, QUEUE_RECALLED);
            sub->assignment = NULL;
        }
        if (sub->is_assigned && !is_active(sub)) {
            sub->is_assigned = false;
            has_changed = true;
        }
        if (sub->assignment == NULL && sub->is_open) {
            sub->assignment = lane_assignment_for(member, sub);
            sub->is_assigned = sub->assignment != NULL;
            has_changed |= sub->is_assigned;
            has_lanes &= sub->is_assigned;
        } else if (sub->assignment == NULL && !sub->is_subscribed) {
            lane_subscription_free(member, sub, QUEUE_RECALLED);
        }
    }
    if (has_changed) {
        shown_lanes_save(lane_groups_of(member)->assignments.shown);
        lane_member_advance_epoch(member);
    }
    return has_lanes;
}

struct assignment member_assignment(const struct lane_member *member, struct arena *arena)
{
    const struct lane_subscription *sub;
    size_t count = 0;
    DL_COUNT(member->subscriptions, sub, count);
    struct assignment a = {.topics = arena_array(arena, count, sizeof *a.topics)};
    DL_FOREACH (member->subscriptions, sub) {
        if (sub->is_assigned) {
            a.topics[a.topic_count++] = (struct topic_partitions){
                .ref = {arena_slice(arena, slice_of(sub->name)), sub->id},
                .partitions = int32_list_of(arena, &sub->assignment->number, 1),
            };
        }
    }
    return a;
}

struct slice member_assignment_bytes(const struct lane_member *member, struct arena *arena)
{
    struct assignment assignment = member_assignment(member, arena);
    struct buffer bytes = {0};
    assignment_encode(&assignment, &bytes);
    struct slice copy = arena_slice(arena, buffer_slice(&bytes));
    buffer_fini(&bytes);
    return copy;
}
