/* The commands that move a queue's position: replay, seek, purge, eject and delete. */
#include <inttypes.h>

#include "shadow/runner/command_internal.h"

/* Finds the log start offset of every partition, and fails if any is unknown. */
static bool find_starts(struct queue_command_job *j)
{
    struct job *job = &j->job;
    if (!job_describe(job, job->instance->topic, &j->view)) {
        return false;
    }
    const struct topic_view *topic = &j->view.topics[0];
    if (topic->presence == TOPIC_ABSENT) {
        return failure_set(&job->failure, "the topic %s does not exist", topic->name);
    }
    j->offsets = job_list_offsets(job, topic, topic->partition_count, QUEUE_ADMIN_START);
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
    const struct queue_command *cmd = j->cmd;
    if (!find_starts(j)) {
        return false;
    }
    size_t count = j->view.topics[0].partition_count;
    if (cmd->partition != QUEUE_COMMAND_ALL_PARTITIONS && (size_t)cmd->partition >= count) {
        job->error_kind = RUNNER_REFUSED;
        return failure_set(&job->failure, "%s has no partition %" PRId32, cmd->topic,
                           cmd->partition);
    }
    const int64_t *by_time = NULL;
    if (cmd->time_ms >= 0 &&
        (by_time = job_list_offsets(job, &j->view.topics[0], count, cmd->time_ms)) == NULL) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t target = by_time != NULL ? by_time[i] : cmd->offset;
        bool is_meant =
            cmd->partition == QUEUE_COMMAND_ALL_PARTITIONS || (size_t)cmd->partition == i;
        j->offsets[i] = !is_meant || target < 0  ? INT64_MAX
                        : target > j->offsets[i] ? target
                                                 : j->offsets[i];
    }
    return true;
}

/* On false, the command has failed, or will be resumed once the queue is loaded. */
static bool is_same_queue(struct queue_command_job *job)
{
    if (!queue_command_has_queue(job->cmd)) {
        return false;
    }
    if (!queue_instance_is_same_log(job->cmd->instance->queue, &job->view)) {
        queue_command_fail(job->cmd, COMMAND_UNAVAILABLE, "the topic has just been replaced");
        return false;
    }
    return true;
}

/* An operator who moves a queue back needs no more telling of what it skipped when it began. */
static void forget_skipped(struct queue_instance *s)
{
    s->row_is_changed |= s->row.skipped > 0;
    s->row.skipped = 0;
    s->row.started_ms = 0;
}

static void targets_found(struct queue_command_job *job)
{
    struct queue_command *cmd = job->cmd;
    struct queue_instance *s = cmd->instance;
    if (!is_same_queue(job)) {
        return;
    }
    size_t count = job->view.topics[0].partition_count;
    for (int32_t i = 0; i < queue_partition_count(s->queue) && (size_t)i < count; i++) {
        int64_t fetch_offset = queue_position(s->queue, i).fetch_offset;
        if (job->offsets[i] >= fetch_offset) {
            continue;
        }
        if (cmd->count == 0) {
            queue_instance_recall(s, RUNNER_UNAVAILABLE, "the queue is being replayed");
        }
        cmd->count += (uint64_t)(fetch_offset - job->offsets[i]);
        queue_replay(s->queue, i, job->offsets[i]);
        forget_skipped(s);
    }
    queue_command_end_when_saved(cmd);
}

void queue_command_replay(struct queue_command *cmd)
{
    if (queue_command_has_queue(cmd)) {
        queue_command_run(cmd, cmd->instance->executor, find_targets, targets_found);
    }
}

/* A position past the log's end would be taken for a truncation, so targets stay within the log. */
static bool bound_targets(struct job *job)
{
    struct queue_command_job *j = (struct queue_command_job *)job;
    const struct queue_command *cmd = j->cmd;
    if (!find_starts(j)) {
        return false;
    }
    size_t count = j->view.topics[0].partition_count;
    const int64_t *ends = job_list_offsets(job, &j->view.topics[0], count, QUEUE_ADMIN_END);
    for (size_t i = 0; ends != NULL && i < count; i++) {
        int64_t target = i < cmd->target_count ? cmd->targets[i] : QUEUE_NO_OFFSET;
        target = cmd->kind == QUEUE_COMMAND_PURGE ? INT64_MAX : target;
        if (ends[i] < 0) {
            return failure_set(&job->failure, "partition %zu of %s has no leader", i, cmd->topic);
        }
        if (target < 0 || target > j->offsets[i]) {
            j->offsets[i] = target < ends[i] ? target : ends[i];
        }
    }
    return ends != NULL;
}

/* What the queue has read since the ends were looked up came after the command, and stays. */
static void purge(struct queue_command *cmd, const int64_t *ends, size_t count)
{
    struct queue_instance *s = cmd->instance;
    uint64_t skipped = queue_stats(s->queue).totals[QUEUE_TOTAL_SKIPPED];
    queue_instance_recall(s, RUNNER_UNAVAILABLE, "the queue is being purged");
    queue_drop_redriven(s->queue);
    for (int32_t i = 0; (size_t)i < count; i++) {
        if (queue_position(s->queue, i).start_offset < ends[i]) {
            queue_seek(s->queue, i, ends[i]);
        }
    }
    cmd->count = queue_stats(s->queue).totals[QUEUE_TOTAL_SKIPPED] - skipped;
    queue_command_end_when_saved(cmd);
}

static void targets_bounded(struct queue_command_job *job)
{
    struct queue_command *cmd = job->cmd;
    struct queue_instance *s = cmd->instance;
    if (!is_same_queue(job)) {
        return;
    }
    size_t count = job->view.topics[0].partition_count;
    if (s->handles.consumer_count > 0 && cmd->kind != QUEUE_COMMAND_PURGE) {
        queue_command_fail(cmd, COMMAND_CONFLICT, "the queue has %zu workers: stop them first",
                           s->handles.consumer_count);
        return;
    }
    if (count > (size_t)queue_partition_count(s->queue)) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE,
                           "the topic has just been given more partitions");
        return;
    }
    if (cmd->kind == QUEUE_COMMAND_PURGE) {
        purge(cmd, job->offsets, count);
        return;
    }
    queue_instance_recall(s, RUNNER_UNAVAILABLE, "the queue is being moved");
    for (int32_t i = 0; (size_t)i < count; i++) {
        if (job->offsets[i] >= 0) {
            if (job->offsets[i] < queue_position(s->queue, i).fetch_offset) {
                forget_skipped(s);
            }
            queue_seek(s->queue, i, job->offsets[i]);
            cmd->count++;
        }
    }
    queue_command_end_when_saved(cmd);
}

static void seek_when_loaded(struct queue_command *cmd)
{
    if (queue_command_has_queue(cmd)) {
        queue_command_run(cmd, cmd->instance->executor, bound_targets, targets_bounded);
    }
}

/* A queue that is down is loaded again, because this command may load a queue that the recovery
 * gate holds. */
void queue_command_seek(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    if (s->queue == NULL) {
        summary_alarm(s, ALARM_DOWN, NULL);
        s->load_ms = 0;
    }
    cmd->resume = seek_when_loaded;
    seek_when_loaded(cmd);
}

/*
 * Removal goes from the least binding position to the most: it commits the plain group's offsets,
 * deletes the mirror, and then erases the stored state. So a removal that is interrupted leaves the
 * queue whole.
 */

static bool commit_to_plain_group(struct queue_command_job *j)
{
    struct job *job = &j->job;
    const struct queue_command *cmd = j->cmd;
    if (!find_starts(j) || !owner_epoch_check(job)) {
        return false;
    }
    /* An offset that is missing or below the log start offset would let auto.offset.reset skip the
     * backlog. */
    size_t count = j->view.topics[0].partition_count;
    struct group_offset *start_offsets = arena_array(&job->arena, count, sizeof *start_offsets);
    for (size_t i = 0; i < count; i++) {
        int64_t start_offset =
            i < cmd->partition_count ? cmd->partitions[i].position.start_offset : 0;
        start_offsets[i].offset = start_offset > j->offsets[i] ? start_offset : j->offsets[i];
    }
    struct queue_admin *plain = queue_admin_new(job->runner->client, cmd->group);
    bool ok = queue_admin_write_group(plain, cmd->topic, count, start_offsets, &job->failure) ||
              job_fail_request(job, plain,
                               "commit offsets for the plain group, which must have no members");
    queue_admin_free(plain);
    return ok;
}

static bool remove_from_cluster(struct job *job)
{
    struct queue_command_job *j = (struct queue_command_job *)job;
    struct queue_instance *s = job->instance;
    bool ok = j->cmd->kind == QUEUE_COMMAND_EJECT ? commit_to_plain_group(j)
                                                  : job_describe(job, s->topic, &j->view);
    if (!ok || !owner_epoch_check(job)) {
        return false;
    }
    const struct topic_view *topic = &j->view.topics[0];
    return topic->presence == TOPIC_ABSENT ||
           queue_admin_erase_group(s->admin, s->topic, topic->partition_count, &job->failure) ||
           job_fail_request(job, s->admin,
                            "delete the offsets of the queue's " MIRROR_PREFIX "* group");
}

static bool remove_from_store(struct job *job)
{
    struct slice store_namespace = slice_of(job->instance->store_namespace);
    struct store *store = job_store(job);
    struct store_version version;
    if (store == NULL) {
        return false;
    }
    enum store_result peeked = store_peek(store, &store_namespace, &version, 1, &job->failure);
    if (!job_check_store(job, peeked) || !owner_epoch_check(job)) {
        return false;
    }
    if (version.token == 0) {
        return true;
    }
    return job_check_store(job, store_erase(store, store_namespace, &version, &job->failure));
}

static void on_removed_from_store(struct queue_command_job *job)
{
    queue_instance_forget(job->cmd->instance);
    queue_command_end(job->cmd);
}

static void on_removed_from_cluster(struct queue_command_job *job)
{
    queue_command_run(job->cmd, job->job.runner->store_executor, remove_from_store,
                      on_removed_from_store);
}

static void note_position(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    summary_publish(s);
    cmd->count = s->summary.stats.unfinished + s->summary.unread;
    if (cmd->kind != QUEUE_COMMAND_EJECT) {
        return;
    }
    cmd->count = 0;
    cmd->partition_count = (size_t)queue_partition_count(s->queue);
    cmd->partitions = arena_array(&cmd->arena, cmd->partition_count, sizeof *cmd->partitions);
    for (int32_t i = 0; (size_t)i < cmd->partition_count; i++) {
        struct queue_position position = cmd->partitions[i].position = queue_position(s->queue, i);
        cmd->count += (uint64_t)(position.fetch_offset - position.start_offset);
    }
    cmd->count -= s->summary.stats.unfinished;
}

static void await_idle(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    if (s->queue != NULL) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "the queue is being removed");
    }
    if (s->jobs == 0) {
        queue_command_run(cmd, s->executor, remove_from_cluster, on_removed_from_cluster);
    }
}

void queue_command_remove(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    if (cmd->kind == QUEUE_COMMAND_EJECT && !queue_command_has_queue(cmd)) {
        return;
    }
    if (s->handles.consumer_count > 0) {
        queue_command_fail(cmd, COMMAND_CONFLICT, "the queue has %zu workers: stop them first",
                           s->handles.consumer_count);
    } else if (cmd->kind == QUEUE_COMMAND_EJECT && queue_is_redriving(s->queue)) {
        queue_command_fail(
            cmd, COMMAND_CONFLICT,
            "the plain group would not get the redriven records that are still unfinished: "
            "let a worker finish them first");
    } else {
        note_position(cmd);
        s->is_being_removed = true;
        cmd->resume = await_idle;
        await_idle(cmd);
    }
}
