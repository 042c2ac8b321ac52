/*
 * member_inflight: what one worker holds over all of its lanes, or a share consumer's topics. Pure.
 *
 * Each queue sees only its own lane. Left at that, a record that waits while its worker runs
 * another topic's jobs would outlast its lease, and one that lay beside another topic's poison
 * would be taken for the cause. Either could be dead-lettered without ever having been run.
 */
#pragma once

#include <stdbool.h>

#include "shadow/queue/types.h"

/* Zeroed, it is empty. */
struct member_inflight {
    size_t held;
    uint64_t finished;
    const struct queue_inflight *isolated; /* the part that holds an isolated record */
    bool is_closing; /* its lanes are ending, and must not take each other's records */
};

/* One lane's part. Zeroed but for `member`, it is empty. */
struct queue_inflight {
    struct member_inflight *member;
    size_t held;
    uint64_t finished_mark; /* the member's count is ahead by what other lanes have finished */
    bool is_overdue;
    uint64_t overdue_since_ms;
};

/* False while the member is closing, or another of its lanes has an isolated record. */
bool queue_inflight_may_grow(const struct queue_inflight *inflight);
void queue_inflight_add(struct queue_inflight *inflight, size_t count, bool is_isolated);
void queue_inflight_remove(struct queue_inflight *inflight, size_t count);
void queue_inflight_restart_lease(struct queue_inflight *inflight);

/* The queue says that the lease has run out. It is still good for `lease_ms` more for each record
 * that the worker has had on other lanes meanwhile, up to `most`. */
bool queue_inflight_has_expired(struct queue_inflight *inflight, uint64_t lease_ms, size_t most,
                                uint64_t now_ms);
/* What to tell the queue, so that it blames a lone record only if it was alone. */
enum queue_leave_reason queue_inflight_leave_reason(const struct queue_inflight *inflight,
                                                    enum queue_leave_reason reason);
