/* The orders that move a queue's position: replay, seek, eject and delete. */
#include <inttypes.h>

#include "shadow/runner/command_internal.h"

/* The start of every partition, and none may be unknown. */
static bool find_starts(struct queue_command_job *j)
{
    struct job *job = &j->job;
    if (!job_describe(job, job->queue_instance->topic, &j->view)) {
        return false;
    }
    const struct topic_view *topic = &j->view.topics[0];
    if (topic->presence == TOPIC_ABSENT) {
        return failure_set(&job->failure, "the topic %s does not exist", topic->name);
    }
    j->offsets = job_find_offsets(job, topic, topic->partition_count, QUEUE_ADMIN_START);
    for (size_t i = 0; j->offsets != NULL && i < topic->partition_count; i++) {
        if (j->offsets[i] < 0) {
            return failure_set(&job->failure, "partition %zu of %s has no leader", i, topic->name);
        }
    }
    return j->offsets != NULL;
}

static bool find_targets(struct job *job)
{
    struct queue_command_job *j = (struct queue_command_job *)job;
    const struct queue_command *order = j->order;
    if (!find_starts(j)) {
        return false;
    }
    size_t count = j->view.topics[0].partition_count;
    if (order->partition != QUEUE_COMMAND_ALL_PARTITIONS && (size_t)order->partition >= count) {
        job->trouble = RUNNER_REFUSED;
        return failure_set(&job->failure, "%s has no partition %" PRId32, order->topic,
                           order->partition);
    }
    const int64_t *by_time = NULL;
    if (order->time_ms >= 0 &&
        (by_time = job_find_offsets(job, &j->view.topics[0], count, order->time_ms)) == NULL) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t target = by_time != NULL ? by_time[i] : order->offset;
        bool is_meant =
            order->partition == QUEUE_COMMAND_ALL_PARTITIONS || (size_t)order->partition == i;
        j->offsets[i] = !is_meant || target < 0  ? INT64_MAX
                        : target > j->offsets[i] ? target
                                                 : j->offsets[i];
    }
    return true;
}

/* If not, the order has been failed, or will look again once the queue is loaded. */
static bool is_still_apt(struct queue_command_job *job)
{
    if (!queue_command_has_queue(job->order)) {
        return false;
    }
    if (!queue_instance_is_same_log(job->order->queue_instance->queue, &job->view)) {
        queue_command_fail(job->order, COMMAND_UNAVAILABLE, "the topic has just been replaced");
        return false;
    }
    return true;
}

static void targets_found(struct queue_command_job *job)
{
    struct queue_command *order = job->order;
    struct queue_instance *s = order->queue_instance;
    if (!is_still_apt(job)) {
        return;
    }
    size_t count = job->view.topics[0].partition_count;
    for (int32_t i = 0; i < queue_partition_count(s->queue) && (size_t)i < count; i++) {
        int64_t cursor = queue_position(s->queue, i).cursor;
        if (job->offsets[i] >= cursor) {
            continue;
        }
        if (order->count == 0) {
            queue_instance_recall(s, RUNNER_UNAVAILABLE, "the queue is being replayed");
        }
        order->count += (uint64_t)(cursor - job->offsets[i]);
        queue_replay(s->queue, i, job->offsets[i]);
    }
    queue_command_end_when_saved(order);
}

void queue_command_replay(struct queue_command *order)
{
    if (queue_command_has_queue(order)) {
        queue_command_run(order, order->queue_instance->executor, find_targets, targets_found);
    }
}

/* A position past the log's end would be taken for a truncation, so targets stay within the log. */
static bool bound_targets(struct job *job)
{
    struct queue_command_job *j = (struct queue_command_job *)job;
    const struct queue_command *order = j->order;
    if (!find_starts(j)) {
        return false;
    }
    size_t count = j->view.topics[0].partition_count;
    const int64_t *ends = job_find_offsets(job, &j->view.topics[0], count, QUEUE_ADMIN_END);
    for (size_t i = 0; ends != NULL && i < count; i++) {
        int64_t target = i < order->target_count ? order->targets[i] : QUEUE_NO_OFFSET;
        if (ends[i] < 0) {
            return failure_set(&job->failure, "partition %zu of %s has no leader", i, order->topic);
        }
        if (target < 0 || target > j->offsets[i]) {
            j->offsets[i] = target < ends[i] ? target : ends[i];
        }
    }
    return ends != NULL;
}

static void targets_bounded(struct queue_command_job *job)
{
    struct queue_command *order = job->order;
    struct queue_instance *s = order->queue_instance;
    if (!is_still_apt(job)) {
        return;
    }
    size_t count = job->view.topics[0].partition_count;
    if (s->doors.holder_count > 0) {
        queue_command_fail(order, COMMAND_CONFLICT, "the queue has %zu workers: stop them first",
                           s->doors.holder_count);
        return;
    }
    if (count > (size_t)queue_partition_count(s->queue)) {
        queue_command_fail(order, COMMAND_UNAVAILABLE,
                           "the topic has just been given more partitions");
        return;
    }
    queue_instance_recall(s, RUNNER_UNAVAILABLE, "the queue is being moved");
    for (int32_t i = 0; (size_t)i < count; i++) {
        if (job->offsets[i] >= 0) {
            queue_seek(s->queue, i, job->offsets[i]);
            order->count++;
        }
    }
    queue_command_end_when_saved(order);
}

static void seek_when_loaded(struct queue_command *order)
{
    if (queue_command_has_queue(order)) {
        queue_command_run(order, order->queue_instance->executor, bound_targets, targets_bounded);
    }
}

/* A queue that is down gets another try, since the recovery gate thaws one for this order. */
void queue_command_seek(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    if (s->queue == NULL) {
        summary_alarm(s, ALARM_DOWN, NULL);
        s->load_ms = 0;
    }
    order->resume = seek_when_loaded;
    seek_when_loaded(order);
}

/*
 * Removal goes from the least binding position to the most: the plain group is given its offsets,
 * then the mirror goes, then the state. So a queue that is cut off half way is still whole.
 */

static bool hand_back(struct queue_command_job *j)
{
    struct job *job = &j->job;
    const struct queue_command *order = j->order;
    if (!find_starts(j) || !owner_epoch_check(job)) {
        return false;
    }
    /* An offset that is missing or below the start would let auto.offset.reset skip the backlog. */
    size_t count = j->view.topics[0].partition_count;
    struct group_offset *floors = arena_array(&job->arena, count, sizeof *floors);
    for (size_t i = 0; i < count; i++) {
        int64_t floor = i < order->partition_count ? order->partitions[i].position.floor : 0;
        floors[i].offset = floor > j->offsets[i] ? floor : j->offsets[i];
    }
    struct queue_admin *plain =
        queue_admin_new(job->runner->env, job->runner->topology, order->group);
    bool ok =
        queue_admin_write_group(plain, order->topic, count, floors, &job->failure) ||
        job_blame(job, plain, "commit offsets for the plain group, which must have no members");
    queue_admin_free(plain);
    return ok;
}

static bool leave_cluster(struct job *job)
{
    struct queue_command_job *j = (struct queue_command_job *)job;
    struct queue_instance *s = job->queue_instance;
    if (!(j->order->kind == QUEUE_COMMAND_EJECT ? hand_back(j)
                                                : job_describe(job, s->topic, &j->view)) ||
        !owner_epoch_check(job)) {
        return false;
    }
    const struct topic_view *topic = &j->view.topics[0];
    return topic->presence == TOPIC_ABSENT ||
           queue_admin_erase_group(s->inquiry, s->topic, topic->partition_count, &job->failure) ||
           job_blame(job, s->inquiry, "delete the offsets of the queue's " MIRROR_PREFIX "* group");
}

static bool leave_store(struct job *job)
{
    struct slice space = slice_of(job->queue_instance->space);
    struct store *store = job_store(job);
    struct store_claim claim;
    return store != NULL &&
           job_check_store(job, store_peek(store, &space, &claim, 1, &job->failure)) &&
           owner_epoch_check(job) &&
           (claim.token == 0 ||
            job_check_store(job, store_erase(store, space, &claim, &job->failure)));
}

static void store_left(struct queue_command_job *job)
{
    struct queue_instance *s = job->order->queue_instance;
    s->is_stored = false;
    s->reported_gone = 0;
    queue_command_end(job->order);
}

static void cluster_left(struct queue_command_job *job)
{
    queue_command_run(job->order, job->job.runner->store_executor, leave_store, store_left);
}

static void note_position(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    summary_publish(s);
    order->count = s->summary.stats.unfinished + s->summary.unread;
    if (order->kind != QUEUE_COMMAND_EJECT) {
        return;
    }
    order->count = 0;
    order->partition_count = (size_t)queue_partition_count(s->queue);
    order->partitions =
        arena_array(&order->arena, order->partition_count, sizeof *order->partitions);
    for (int32_t i = 0; (size_t)i < order->partition_count; i++) {
        struct queue_position position = order->partitions[i].position =
            queue_position(s->queue, i);
        order->count += (uint64_t)(position.cursor - position.floor);
    }
    order->count -= s->summary.stats.unfinished;
}

static void await_quiet(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    if (s->queue != NULL) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "the queue is being removed");
    }
    if (s->jobs == 0) {
        queue_command_run(order, s->executor, leave_cluster, cluster_left);
    }
}

void queue_command_remove(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    if (order->kind == QUEUE_COMMAND_EJECT && !queue_command_has_queue(order)) {
        return;
    }
    if (s->doors.holder_count > 0) {
        queue_command_fail(order, COMMAND_CONFLICT, "the queue has %zu workers: stop them first",
                           s->doors.holder_count);
    } else if (order->kind == QUEUE_COMMAND_EJECT && queue_is_redriving(s->queue)) {
        queue_command_fail(
            order, COMMAND_CONFLICT,
            "the plain group would not get the redriven records that are still unfinished: "
            "let a worker finish them first");
    } else {
        note_position(order);
        s->is_held = true;
        order->resume = await_quiet;
        await_quiet(order);
    }
}
