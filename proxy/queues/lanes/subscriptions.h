/*
 * subscriptions: what a member subscribes to, and the lanes that it is assigned for that.
 *
 * A member has a subscription for each of its queue topics, with one assignment at a time.
 *
 * Limits   65,536 subscriptions in all. Lanes run out first, unless the topics do not exist.
 * Threads  The runner's.
 */
#pragma once

#include "base/wire/consumer_protocol.h"
#include "proxy/queues/lanes/members.h"
#include "proxy/queues/lanes/queue_topics.h"

struct lane_subscription {
    char *name;  /* orders.queue */
    char *topic; /* orders */
    struct uuid id;
    bool is_subscribed; /* else it stays only until its assignment is given up */
    bool is_open;       /* the topic exists, and the member may read it */
    bool is_assigned;   /* the member's assignment has its lane */
    struct lane_assignment *assignment;
    struct lane_subscription *prev;
    struct lane_subscription *next;
};

void lane_subscription_free(struct lane_member *member, struct lane_subscription *sub,
                            enum queue_leave_reason reason);

struct lane_subscription *lane_subscription_find(const struct lane_member *member, struct uuid id);

/* Replaces the subscription, and recalls lanes that it no longer covers. False past the limit. */
MUST_USE bool lane_member_subscribe(struct lane_member *member,
                                    const struct lanes_request *lanes_req);

/* Whether it is time to look its topics up again, and to subscribe it to the result. */
bool lane_member_is_due_for_review(const struct lane_member *member);

/* Before a heartbeat is answered. It may recall lanes. */
void lane_member_note_heartbeat(struct lane_member *member);

/* Whether the member's assignment is what it should be. */
bool lane_member_is_settled(const struct lane_member *member);

/*
 * Ends the assignments that are over, and fills the open subscriptions. `owned` is what the member
 * says that it has: a recalled lane ends once it is not among them. Returns false if lanes have run
 * out.
 */
bool lane_member_reconcile(struct lane_member *member, const struct assignment *owned);

/* A classic member is rejoining: it has given up whatever is not among `owned`. */
void lane_member_yield(struct lane_member *member, const struct assignment *owned);

struct assignment member_assignment(const struct lane_member *member, struct arena *arena);
struct subscription member_subscription(const struct lane_member *member, struct arena *arena);

/* The assignment as the classic protocol wraps it. */
struct slice member_assignment_bytes(const struct lane_member *member, struct arena *arena);
