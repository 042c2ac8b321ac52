#include "proxy/queues/lanes/late_commit.h"

#include <utlist.h>

enum {
    LANES_MAX = 4096,
    DELIVERIES_MAX = 1 << 18,
    KEPT_MS_MIN = 30 * 60 * 1000,
    KEPT_AFTER_CLOSE_MS = 60000, /* a client that lives has connected again by then */
};

struct former_lane {
    struct former_lanes *all;
    struct former_lane_key key; /* its group is the handle's */
    struct lane lane;
    size_t weight; /* its share of `deliveries` */
    struct queue_handle *handle;
    enum plain_commit plain;
    struct close_watch watch;
    struct runner_timer *timer;
    struct former_lane *prev;
    struct former_lane *next;
};

static void former_lane_free(void *context)
{
    struct former_lane *former = context;
    DL_DELETE(former->all->oldest, former);
    former->all->count--;
    former->all->deliveries -= former->weight;
    runner_timer_free(former->timer);
    close_watch_move(&former->watch, NULL);
    lane_fini(&former->lane);
    queue_handle_release(former->handle);
    free(former);
}

static void on_close(void *context, bool by_client)
{
    struct former_lane *former = context;
    if (by_client) {
        runner_timer_set(former->timer, KEPT_AFTER_CLOSE_MS);
    }
}

void former_lanes_add(struct former_lanes *all, const struct former_lane_terms *terms)
{
    struct former_lane *former = mem_alloc(sizeof *former);
    *former = (struct former_lane){
        .all = all,
        .key = terms->key,
        .weight = terms->lane->held,
        .handle = terms->handle,
        .plain = terms->plain,
        .watch = {.on_close = on_close, .context = former},
        .timer =
            runner_timer_new(terms->handle->handles->frontend->runner, former_lane_free, former),
    };
    former->handle->references++;
    lane_copy(&former->lane, terms->lane);
    close_watch_move(&former->watch, terms->conn);
    uint64_t kept_ms = terms->lease_ms > KEPT_MS_MIN ? terms->lease_ms : KEPT_MS_MIN;
    runner_timer_set(former->timer, terms->conn != NULL ? kept_ms : KEPT_AFTER_CLOSE_MS);

    all->count++;
    all->deliveries += former->weight;
    DL_APPEND(all->oldest, former);
    while (all->count > LANES_MAX || all->deliveries > DELIVERIES_MAX) {
        former_lane_free(all->oldest);
    }
}

static bool matches(const struct former_lane *former, struct former_lane_key key)
{
    return former->key.number == key.number && former->key.principal == key.principal &&
           uuid_equal(former->key.topic_id, key.topic_id) &&
           slice_equal(former->key.group, key.group);
}

struct late_acks {
    struct runner_queue *queue;
    bool has_accepted;
    bool has_failed;
};

/* A released record is back in the queue already. It is too late to renew or reject one. */
static void acknowledge(void *context, const struct delivery *delivery,
                        enum queue_ack_type ack_type)
{
    struct late_acks *late = context;
    struct queue_record_id id = delivery->id;
    for (uint32_t i = 0; i < delivery->count; i++, id.offset++) {
        if (ack_type == QUEUE_ACCEPT && runner_accept_late(late->queue, id)) {
            late->has_accepted = true;
        } else if (ack_type != QUEUE_RELEASE) {
            late->has_failed = true;
        }
    }
}

bool former_lanes_commit(struct former_lanes *all, struct former_lane_key key, int64_t offset,
                         const struct ack_metadata *acks, struct queue_sync *sync)
{
    struct former_lane *former;
    DL_FOREACH (all->oldest, former) {
        if (!matches(former, key)) {
            continue;
        }
        struct late_acks late = {.queue = former->handle->queue};
        const struct lane_commit commit = {offset, acks, former->plain};
        enum commit_verdict verdict = lane_commit(&former->lane, &commit, acknowledge, &late);
        if (verdict == COMMIT_STALE || verdict == COMMIT_UNSERVED) {
            continue; /* it may belong to another assignment of this lane */
        }
        bool is_confirmed = late.has_accepted && !late.has_failed;
        if (is_confirmed) {
            queue_handle_sync(former->handle, sync);
        }
        bool has_verb = acks->form != ACK_METADATA_NONE;
        if (former->lane.held == 0 || late.has_failed || (has_verb && !is_confirmed)) {
            former_lane_free(former);
        }
        return is_confirmed;
    }
    if (acks->form != ACK_METADATA_NONE) {
        former_lanes_forget(all, key);
    }
    return false;
}

void former_lanes_forget(struct former_lanes *all, struct former_lane_key key)
{
    struct former_lane *former, *next;
    DL_FOREACH_SAFE (all->oldest, former, next) {
        if (matches(former, key)) {
            former_lane_free(former);
        }
    }
}

void former_lanes_forget_queue(struct former_lanes *all, const struct queue_handle *handle)
{
    struct former_lane *former, *next;
    DL_FOREACH_SAFE (all->oldest, former, next) {
        if (former->handle == handle) {
            former_lane_free(former);
        }
    }
}

void former_lanes_forget_group(struct former_lanes *all, struct slice group)
{
    struct former_lane *former, *next;
    DL_FOREACH_SAFE (all->oldest, former, next) {
        if (group.data == NULL || slice_equal(former->key.group, group)) {
            former_lane_free(former);
        }
    }
}
