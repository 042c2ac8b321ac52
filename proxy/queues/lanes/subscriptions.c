#include "proxy/queues/lanes/subscriptions.h"

#include <utlist.h>

enum {
    SEATS_MAX = 65536,
    OWNED_TOPICS_MAX = 2 * QUEUE_TOPICS_MAX, /* an old subscription's and a new one's */

    /* Only a group's leader rejoins when a topic comes or goes, and no member here is one. */
    REVIEW_MS = 20000,
    CLOSED_LANE_SUBSCRIPTION_REVIEW_MS = 1000,
};

static struct lane_subscription *lane_subscription_new(struct member *member,
                                                       const struct name *name)
{
    struct lane_subscription *seat = mem_alloc(sizeof *seat);
    seat->name = slice_to_string(name->text);
    seat->topic = slice_to_string(name->topic);
    seat->id = name->id;
    DL_APPEND(member->seats, seat);
    member->group->roster->lane_subscription_count++;
    return seat;
}

void lane_subscription_free(struct member *member, struct lane_subscription *seat,
                            enum queue_leave_reason parting)
{
    member->group->roster->lane_subscription_count--;
    DL_DELETE(member->seats, seat);
    lane_assignment_free(seat->grant, parting);
    free(seat->name);
    free(seat->topic);
    free(seat);
}

struct lane_subscription *member_lane_subscription(const struct member *member, struct uuid id)
{
    struct lane_subscription *seat = member->seats;
    while (seat != NULL && !uuid_equal(seat->id, id)) {
        seat = seat->next;
    }
    return seat;
}

bool member_subscribe(struct member *member, const struct lane_call *c)
{
    struct lane_subscription *seat;
    DL_FOREACH (member->seats, seat) {
        seat->is_subscribed = false;
        seat->is_open = false;
    }
    for (size_t i = 0; i < c->name_count; i++) {
        const struct name *name = &c->names[i];
        seat = member_lane_subscription(member, name->id);
        if (seat == NULL && member->group->roster->lane_subscription_count == SEATS_MAX) {
            return false;
        }
        seat = seat != NULL ? seat : lane_subscription_new(member, name);
        seat->is_subscribed = true;
        seat->is_open = name->error_code == ERROR_NONE;
    }
    DL_FOREACH (member->seats, seat) {
        if (seat->grant != NULL && seat->is_open) {
            lane_assignment_configure(seat->grant);
        } else if (seat->grant != NULL) {
            lane_assignment_recall(seat->grant,
                                   seat->is_subscribed ? "the topic is out of reach" : NULL);
        }
    }
    member->layout = c->layout;
    member->reviewed_ms = member_now_ms(member);
    return true;
}

struct subscription member_subscription(const struct member *member, struct arena *arena)
{
    const struct lane_subscription *seat;
    size_t count = 0;
    DL_COUNT(member->seats, seat, count);
    struct subscription s = {.topics = arena_array(arena, count, sizeof *s.topics)};
    DL_FOREACH (member->seats, seat) {
        if (seat->is_subscribed) {
            s.topics[s.topic_count++].name = arena_slice(arena, slice_of(seat->name));
        }
    }
    return s;
}

bool member_is_due_for_review(const struct member *member)
{
    uint64_t interval_ms = REVIEW_MS;
    const struct lane_subscription *seat;
    DL_FOREACH (member->seats, seat) {
        if (seat->is_subscribed && !seat->is_open) {
            interval_ms = CLOSED_LANE_SUBSCRIPTION_REVIEW_MS;
        }
    }
    return member_now_ms(member) - member->reviewed_ms >= interval_ms;
}

static bool is_active(const struct lane_subscription *seat)
{
    return seat->grant != NULL && seat->grant->state == LANE_ASSIGNMENT_ACTIVE;
}

bool member_is_settled(const struct member *member)
{
    const struct lane_subscription *seat;
    DL_FOREACH (member->seats, seat) {
        if (seat->is_open ? !is_active(seat) : seat->grant != NULL) {
            return false;
        }
    }
    return true;
}

static bool is_owned(const struct lane_subscription *seat, const struct assignment *owned)
{
    for (size_t i = 0; i < owned->topic_count && i < OWNED_TOPICS_MAX; i++) {
        const struct topic_partitions *t = &owned->topics[i];
        if (!uuid_equal(t->ref.id, seat->id) && !slice_is(t->ref.name, seat->name)) {
            continue;
        }
        for (size_t j = 0; j < int32_list_count(t->partitions); j++) {
            if (int32_list_at(t->partitions, j) == seat->grant->number) {
                return true;
            }
        }
    }
    return false;
}

void member_yield(struct member *member, const struct assignment *owned)
{
    /* Some clients rejoin of their own accord when a handler fails. */
    enum queue_leave_reason parting = member_is_settled(member) ? QUEUE_LEFT : QUEUE_RECALLED;
    struct lane_subscription *seat;
    member->workload.is_shut = true;
    DL_FOREACH (member->seats, seat) {
        if (seat->grant != NULL && !is_owned(seat, owned)) {
            lane_assignment_free(seat->grant, parting);
            seat->grant = NULL;
        }
    }
    member->workload.is_shut = false;
}

static bool is_over(const struct lane_subscription *seat, const struct assignment *owned)
{
    const struct lane_assignment *grant = seat->grant;
    if (grant->state != LANE_ASSIGNMENT_RECALLED) {
        return grant->state == LANE_ASSIGNMENT_ENDED;
    }
    /* Until the member has been told of the recall, what it says of the lane means nothing. */
    return !seat->is_assigned &&
           (grant->lane.held == 0 || (owned->topics != NULL && !is_owned(seat, owned)));
}

static struct lane_assignment *lane_assignment_for(struct member *member,
                                                   const struct lane_subscription *seat)
{
    struct lane_assignment_terms terms = {
        .group = member->group->id,
        .worker = member->label,
        .topic = seat->topic,
        .name = seat->name,
        .id = seat->id,
        .principal = member->principal,
        .layout = member->layout,
        .workload = &member->workload,
        .coordinator = &member->coordinator,
    };
    return lane_assignment_new(&member->group->roster->grants, &terms);
}

bool member_reconcile(struct member *member, const struct assignment *owned)
{
    bool has_changed = false;
    bool has_lanes = true;
    struct lane_subscription *seat;
    struct lane_subscription *next;
    DL_FOREACH_SAFE (member->seats, seat, next) {
        if (seat->grant != NULL && is_over(seat, owned)) {
            lane_assignment_free(seat->grant, QUEUE_RECALLED);
            seat->grant = NULL;
        }
        if (seat->is_assigned && !is_active(seat)) {
            seat->is_assigned = false;
            has_changed = true;
        }
        if (seat->grant == NULL && seat->is_open) {
            seat->grant = lane_assignment_for(member, seat);
            seat->is_assigned = seat->grant != NULL;
            has_changed |= seat->is_assigned;
            has_lanes &= seat->is_assigned;
        } else if (seat->grant == NULL && !seat->is_subscribed) {
            lane_subscription_free(member, seat, QUEUE_RECALLED);
        }
    }
    if (has_changed) {
        member_advance_epoch(member);
    }
    return has_lanes;
}

struct assignment member_assignment(const struct member *member, struct arena *arena)
{
    const struct lane_subscription *seat;
    size_t count = 0;
    DL_COUNT(member->seats, seat, count);
    struct assignment a = {.topics = arena_array(arena, count, sizeof *a.topics)};
    DL_FOREACH (member->seats, seat) {
        if (seat->is_assigned) {
            a.topics[a.topic_count++] = (struct topic_partitions){
                .ref = {arena_slice(arena, slice_of(seat->name)), seat->id},
                .partitions = int32_list_of(arena, &seat->grant->number, 1),
            };
        }
    }
    return a;
}

struct slice member_assignment_bytes(const struct member *member, struct arena *arena)
{
    struct assignment assignment = member_assignment(member, arena);
    struct buffer bytes = {0};
    assignment_encode(&assignment, &bytes);
    struct slice copy = arena_slice(arena, buffer_slice(&bytes));
    buffer_fini(&bytes);
    return copy;
}
