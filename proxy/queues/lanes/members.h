/*
 * members: the members of groups that read lanes, under either group protocol.
 *
 * Members are independent of each other, so no join or death disturbs the rest. A member is dead
 * when its session ends, or soon after it has closed all its connections.
 *
 * But a long job can silence a worker that lives: kafkajs sends no heartbeat during one, and other
 * libraries leave the group at max.poll.interval.ms. Such a member is overdue. It keeps its job for
 * as long as its connection and its lease last, or until it joins again.
 *
 * Limits   Every member has a subscription, and subscriptions.h limits those.
 * Threads  As common/groups.h.
 */
#pragma once

#include "proxy/queues/lanes/assignment.h"

/* These let a loop tell our members from a broker's, whose ids end in a UUID and whose epochs count
 * from 1. Under KIP-848 the client chooses its id. */
#define MEMBER_ID_MARK "@holdfast"
#define MEMBER_EPOCH_MARK (INT32_C(1) << 30)

struct lane_member {
    struct member common;
    uint64_t principal;
    struct queue_worker_ids worker_ids;
    char *protocol; /* the classic protocol's assignor; NULL under KIP-848 */
    int32_t epoch;  /* under KIP-848, it rises with each change of the assignment */
    struct lane_subscription *subscriptions;
    struct lane_layout layout;
    struct client_library library;

    struct close_watch coordinator;
    uint64_t session_ms;
    uint64_t max_poll_ms;
    uint64_t refreshed_ms;
    uint64_t closed_ms;
    uint64_t reviewed_ms;
    bool is_excused; /* its silence follows a connection that it did not close */
    bool is_overdue;
    bool has_left; /* so no request speaks for it */
};

struct lane_groups {
    struct lane_assignments assignments;
    struct group_table table;
    size_t subscription_count;
    struct metric *workers;
    struct metric *refusals;
};

void lane_groups_init(struct lane_groups *groups, struct frontend_ctx *frontend, size_t lane_count);
void lane_groups_fini(struct lane_groups *groups);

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

/* It leaves its group, at a request on `conn`. Frees it, unless it may still be running a job. */
void lane_member_leave(struct lane_member *member, const struct conn_state *conn);
/* Before a join: frees the member of that group whose long job has ended on this connection. */
void lane_member_end_long_job(struct conn_state *conn, struct slice group_id);

/* It has settled a record, so it has got past those that it committed before `since_ms`. */
void lane_member_confirm_before(struct lane_member *member, uint64_t since_ms);

/* Restarts its session, which must have been set. */
void lane_member_refresh(struct lane_member *member, struct conn_state *conn);

void lane_member_advance_epoch(struct lane_member *member);

/* Takes NULL. */
static inline struct lane_member *lane_member_of(const struct member *member)
{
    return member != NULL ? CONTAINER_OF(member, struct lane_member, common) : NULL;
}

static inline struct lane_groups *lane_groups_of(const struct lane_member *member)
{
    return CONTAINER_OF(member->common.group->table, struct lane_groups, table);
}
