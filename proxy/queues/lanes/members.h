/*
 * groups: the groups and members that the lanes front end coordinates, under either group protocol.
 *
 * Members are independent of each other, so no join or death disturbs the rest. A member is dead
 * when its session ends, or soon after it has closed all its connections.
 *
 * Limits   Every member has a subscription, and subscriptions.h limits those.
 * Threads  The runner's, but any may read `member_count`.
 */
#pragma once

#include "base/hash.h"
#include "proxy/queues/lanes/assignment.h"

/* These let a loop tell our members from a broker's, whose ids end in a UUID and whose epochs count
 * from 1. Under KIP-848 the client chooses its id. */
#define MEMBER_ID_MARK "@holdfast"
#define MEMBER_EPOCH_MARK (INT32_C(1) << 30)

struct lane_member {
    struct group *group;
    char *id;
    char *instance_id; /* NULL unless it is static */
    char *client_id;
    char host[PEER_ADDRESS_SIZE];
    char *label; /* both, for operators */
    uint64_t principal;
    char *protocol; /* the classic protocol's assignor; NULL under KIP-848 */
    int32_t epoch;  /* under KIP-848, it rises with each change of the assignment */
    struct lane_subscription *subscriptions;
    struct member_inflight inflight;
    struct lane_layout layout;

    struct close_watch coordinator;
    struct runner_timer *timer;
    uint64_t session_ms;
    uint64_t refreshed_ms;
    uint64_t closed_ms;
    uint64_t reviewed_ms;
    bool is_excused; /* its silence follows a connection that it did not close */
    UT_hash_handle hh;
    UT_hash_handle by_instance;
};

struct group {
    struct lane_groups *groups;
    char *id;
    struct lane_member *members;
    struct lane_member *instances;
    UT_hash_handle hh;
};

struct lane_groups {
    struct lane_assignments assignments;
    struct group *groups;
    size_t subscription_count;
    atomic_size_t member_count;
    struct metric *workers;
    struct metric *refusals;
};

void lane_groups_init(struct lane_groups *groups, struct frontend_ctx *frontend, size_t lane_count);
void lane_groups_fini(struct lane_groups *groups);

struct group *lane_groups_group(const struct lane_groups *groups, struct slice group_id);
struct lane_member *lane_member_find(const struct lane_groups *groups, struct slice group_id,
                                     struct slice member_id);
/* Takes a null `instance_id`. */
struct lane_member *lane_member_find_static(const struct lane_groups *groups, struct slice group_id,
                                            struct slice instance_id);

/* The member that a request speaks for. Otherwise NULL, and the request has an error. */
struct lane_member *lane_member_identify(const struct lane_groups *groups,
                                         struct queue_request *req, struct slice group_id,
                                         struct slice member_id, struct slice instance_id);

/* Neither id may be in use. An empty `member_id` is made up. */
struct lane_member *lane_member_new(struct lane_groups *groups, const struct queue_request *req,
                                    struct slice group_id, struct slice member_id,
                                    struct slice instance_id);
void lane_member_free(struct lane_member *member, enum queue_leave_reason reason);

/* Restarts its session, which must have been set. */
void lane_member_refresh(struct lane_member *member, struct conn_state *conn);

void lane_member_advance_epoch(struct lane_member *member);

static inline uint64_t lane_member_now_ms(const struct lane_member *member)
{
    return runner_now_ms(member->group->groups->assignments.frontend->runner);
}
