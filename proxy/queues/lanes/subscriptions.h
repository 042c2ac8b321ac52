/*
 * subscriptions: what a member subscribes to, and the lanes that it is assigned for that.
 *
 * A member has a seat for each of its queue topics, and a seat has one grant at a time.
 *
 * Limits   65,536 seats in all. Lanes run out first, unless the topics do not exist.
 * Threads  The runner's.
 */
#pragma once

#include "base/wire/consumer_group.h"
#include "proxy/queues/lanes/groups.h"
#include "proxy/queues/lanes/topic_authz.h"

struct lane_subscription {
    char *name;  /* orders.queue */
    char *topic; /* orders */
    struct uuid id;
    bool is_subscribed; /* else it stays only until its grant is given up */
    bool is_open;       /* the topic exists, and the member may read it */
    bool is_assigned;   /* the member's assignment has its lane */
    struct lane_assignment *grant;
    struct lane_subscription *prev;
    struct lane_subscription *next;
};

void lane_subscription_free(struct member *member, struct lane_subscription *seat,
                            enum queue_leave_reason parting);

struct lane_subscription *member_lane_subscription(const struct member *member, struct uuid id);

/* Replaces the subscription, and recalls lanes that it no longer covers. False past the limit. */
MUST_USE bool member_subscribe(struct member *member, const struct lane_call *c);

/* Whether it is time to look its topics up again, and to subscribe it to the result. */
bool member_is_due_for_review(const struct member *member);

/* Whether the member's assignment is what it should be. */
bool member_is_settled(const struct member *member);

/*
 * Ends the grants that are over, and fills the open seats. `owned` is what the member says that it
 * has: a recalled lane ends once it is not among them. Returns false if lanes have run out.
 */
bool member_reconcile(struct member *member, const struct assignment *owned);

/* A classic member is rejoining: it has given up whatever is not among `owned`. */
void member_yield(struct member *member, const struct assignment *owned);

struct assignment member_assignment(const struct member *member, struct arena *arena);
struct subscription member_subscription(const struct member *member, struct arena *arena);

/* The assignment as the classic protocol wraps it. */
struct slice member_assignment_bytes(const struct member *member, struct arena *arena);
