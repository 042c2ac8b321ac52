/*
 * lanes_internal: what the lanes' handlers share.
 *
 * A handler has the contract of lanes_take. It runs on the connection's loop, apart from its
 * functions named `serve_`, which queue_request_dispatch runs on the runner's thread.
 */
#pragma once

#include "base/wire/consumer_protocol.h"
#include "base/wire/offset_commit.h"
#include "proxy/queues/lanes/lanes.h"
#include "proxy/queues/lanes/subscriptions.h"
#include "proxy/queues/lanes/topic_ids.h"

struct lanes {
    struct frontend_ctx *frontend;
    char *suffix;
    size_t lane_count;
    struct topic_ids *topic_ids;
    struct lane_groups groups;
};

typedef bool lanes_handler(struct lanes *lanes, struct request_ctx *ctx);

lanes_handler lanes_metadata, lanes_describe_partitions;            /* metadata.c */
lanes_handler lanes_topic_admin;                                    /* topic_admin.c */
lanes_handler lanes_join, lanes_sync, lanes_heartbeat, lanes_leave; /* classic_group.c */
lanes_handler lanes_consumer_heartbeat;                             /* consumer_group.c */
lanes_handler lanes_fetch;                                          /* fetch.c */
lanes_handler lanes_commit;                                         /* offset_commit.c */
lanes_handler lanes_txn_commit;                                     /* txn_offset_commit.c */
lanes_handler lanes_offset_fetch, lanes_list_offsets;               /* offsets.c */
lanes_handler lanes_describe_groups, lanes_describe_consumers, lanes_list_groups; /* describe.c */

/* A handler's own struct of `size` bytes, zeroed, which must begin with a lanes_request. */
void *lanes_request_new(struct lanes *lanes, struct request_ctx *ctx, size_t size);

/* Any thread. Logs and counts a refusal whose cause the protocol has no room for. `cause` is a
 * literal, and `group` and `topic` may be null. */
void lanes_report(const struct lanes_request *lanes_req, const char *cause, struct slice group,
                  struct slice topic);

/* queue_request_route, for a request that lists lanes and names no group. */
void lanes_route(struct lanes_request *lanes_req, const struct topic_list *list,
                 struct route_key key, queue_request_fn *next);

/* The runner's thread. False when the request's topics each have a lane to give, or will not get
 * one. Otherwise the request is served again once the fleet has supplied some, or returns with an
 * error. */
MUST_USE bool join_awaits_lanes(struct lanes_request *lanes_req);

/* offset_commit.c. Whether a commit's topics are for the lanes to answer. Reports a worker
 * that commits for none of its own, which the broker will refuse. */
bool lanes_take_commit(const struct lanes_request *lanes_req,
                       const struct offset_commit_request *request);
/* The runner's thread. The error for a commit that a lane has refused, which this reports; or
 * ERROR_NONE for one that is applied or stale. */
int16_t lanes_refuse_commit(const struct lanes_request *lanes_req, struct slice group,
                            const struct resolved_name *name, enum commit_verdict verdict);

/* offsets.c, on the runner's thread. A worker's Fetch may show a new queue where to start. */
void lanes_learn_start(struct lane_assignment *assignment, int64_t fetch_offset);

/* queue_errors.c. All but the first are for the runner's thread. */

/* The error of a JoinGroup, as its client is to get it. */
int16_t lanes_join_error(const struct queue_request *req);
/* What a Fetch on the lane fails with, or ERROR_NONE while its queue serves or soon may. */
int16_t lanes_fetch_error(const struct lane_assignment *assignment);
/* If one of the member's queues is refused, the text for the member; or else null. */
struct slice lanes_refusal(const struct lane_member *member, struct arena *arena);

/* A request to enter a group, under either protocol. */
struct join_attempt {
    struct slice group_id;
    struct slice member_id;
    struct slice instance_id;
    bool has_pattern;  /* it also subscribes by regular expression */
    const char *cause; /* of the request's error */
};

/* The runner's thread. Each returns false once it has given the request an error and the attempt
 * its cause. The first checks the request's names as a subscription. The second subscribes a member
 * to them and gives it lanes, or frees it. */
bool join_check(struct lanes_request *lanes_req, struct join_attempt *attempt);
bool join_subscribe(struct lanes_request *lanes_req, struct join_attempt *attempt,
                    struct lane_member *member, const struct assignment *owned);

/* The runner's thread. Takes up the request's names as a member's subscription. If they are no
 * longer all queue topics it frees the member, which must join again, and returns false. */
bool join_review(struct lanes_request *lanes_req, struct lane_member *member);
