/*
 * queue_topics: finds out which of a request's topics are queue topics, and whether its client may
 * read them.
 *
 * `orders.queue` is a queue topic when the broker, asked with the client's rights, shows that
 * client `orders` and no real `orders.queue`. The rights on it are those on `orders`.
 *
 * Limits   A request may name 250,000 topics. Rights are cached in common/topic_authz.h.
 * Threads  The connection's loop. The results may be read on the runner's thread.
 */
#pragma once

#include "base/wire/topic_list.h"
#include "proxy/queues/common/queue_request.h"
#include "proxy/queues/lanes/lane_allocator.h"

enum {
    QUEUE_TOPICS_MAX = 256 /* in one subscription, or one Metadata response */
};

enum name_kind {
    NAME_ORDINARY,
    NAME_QUEUE,
    NAME_ABSENT, /* has the suffix, but the client sees neither topic */
};

struct resolved_name {
    enum name_kind kind;
    struct slice text;  /* orders.queue; null for an id that is not known */
    struct slice topic; /* orders */
    struct uuid id;
    bool was_given_by_id;
    int16_t error_code; /* why the client cannot read it as a queue */
    int32_t operations;
};

/* A request to the lanes front end. */
struct lanes_request {
    struct queue_request req;
    struct lanes *lanes;

    struct resolved_name *names; /* in the order given */
    size_t name_count;
    size_t queue_count;
    size_t ordinary_count;

    /* Set when the broker was asked, which RESOLVE_FRESH does if any name has the suffix. */
    int32_t *node_ids; /* sorted */
    struct lane_layout layout;

    struct runner_timer *reserve_timer; /* while it waits for lanes */
    uint64_t reserve_since_ms;
};

enum resolve_mode {
    RESOLVE_FRESH,
    RESOLVE_CACHED,
    RESOLVE_UNTIL_ORDINARY, /* as RESOLVE_CACHED, but asks nothing if a topic is ordinary */
};

/* Fills in the request's names and calls `next`, or aborts the request if the broker does not
 * answer. */
void queue_topics_resolve(struct lanes_request *lanes_req, const struct topic_ref *topics,
                          size_t count, enum resolve_mode mode, queue_request_fn *next);

/* The same for a request that lists partitions, each of which gets its topic's error. */
void queue_topics_resolve_list(struct lanes_request *lanes_req, struct topic_list *list,
                               enum resolve_mode mode, queue_request_fn *next);

/* Whether a request that lists partitions is ours. One that mixes in ordinary topics goes to the
 * broker, which serves those and knows no others. */
static inline bool names_are_queues(const struct lanes_request *lanes_req)
{
    return lanes_req->queue_count > 0 && lanes_req->ordinary_count == 0;
}

/* Whether a subscription is the broker's. One to a queue whose topic is yet to be made is not. */
static inline bool names_are_ordinary(const struct lanes_request *lanes_req)
{
    return lanes_req->queue_count == 0 &&
           (lanes_req->ordinary_count > 0 || lanes_req->name_count == 0);
}
