/*
 * Commits a queue's changes to the store, and mirrors its start offsets to a Kafka group.
 *
 * A queue has one commit in flight at a time, and the next takes all that has changed meanwhile.
 * The commits of all queues that wait go to the store together.
 *
 * While a queue has changes, every 10 s a commit goes on to write those of its own start offsets
 * that have moved to the mirror. So the mirror is never ahead of the store, and only the store's
 * owner writes it. The mirror is read first, so a queue that begins to work after an idle time
 * learns at once if an instance with another store has taken it. See also heartbeat.c.
 */
#include "shadow/runner/queue_instance.h"

enum {
    UNAWAITED_COMMIT_MS = 250, /* between commits that nobody waits for */
    EXCUSED_OVERDUE_MS = 4000,
    MIRROR_RETRY_MS = 1000,
    STOP_DLQ_WRITES_MS = 1000,
    STOP_MIRROR_MS = 3000,
};

struct start_offset {
    int64_t offset;
    int32_t leader_epoch;
    bool has_moved;
};

struct commit_job {
    struct job job;
    struct store_version version;
    struct queue_rows rows;

    struct start_offset *start_offsets; /* NULL unless the commit is mirrored */
    size_t start_offset_count;
    uint64_t generation;
    struct mirror_metadata metadata;
    struct mirror_metadata predecessor;
    struct mirror_metadata last_written;
    bool writes_all;
    bool is_written;
    bool has_other_writer;
};

static bool is_mirror_due(struct queue_instance *s);
static void commit_for_stop(struct queue_instance *s);
static void begin_commit(struct queue_instance *s, bool mirrors);
static void add_start_offsets(struct queue_instance *s, struct commit_job *c);
static void commit_ended(struct job *job);
static bool write_mirror(struct job *job);
static void mirror_ended(struct job *job);

void commit_step(struct queue_instance *s)
{
    if (s->commit.durable < s->commit.begun) {
        return;
    }
    if (s->runner->is_stopping) {
        commit_for_stop(s);
        return;
    }
    bool mirrors = !s->commit.is_mirroring && !s->restart_check.is_pending && is_mirror_due(s);
    bool is_awaited = s->handles.waits != NULL || s->commands != NULL ||
                      s->ownership.is_elsewhere || queue_awaits_commit(s->queue);
    if (mirrors ||
        (commit_has_changes(s) &&
         (is_awaited || queue_instance_is_due(s, s->commit.begun_ms + UNAWAITED_COMMIT_MS)))) {
        begin_commit(s, mirrors);
    }
}

bool commit_has_changes(const struct queue_instance *s)
{
    return queue_has_changes(s->queue) || s->row_is_changed;
}

static bool has_workers(const struct queue_instance *s)
{
    return s->handles.all != NULL && !s->runner->is_stopping;
}

static bool is_mirror_outdated(const struct queue_instance *s)
{
    return s->commit.mirror_ms == 0 || s->commit.is_mirror_behind || commit_has_changes(s) ||
           s->commit.is_marked_serving != has_workers(s);
}

static bool is_mirror_due(struct queue_instance *s)
{
    return (is_mirror_outdated(s) || queue_instance_is_due(s, s->commit.refresh_ms)) &&
           queue_instance_is_due(s, s->commit.mirror_ms);
}

static void commit_for_stop(struct queue_instance *s)
{
    bool awaits_letters =
        s->dlq.writes != NULL && runner_stopping_ms(s->runner) < STOP_DLQ_WRITES_MS;
    if (!s->commit.has_final_commit && !s->commit.is_mirroring && !awaits_letters) {
        s->commit.has_final_commit = true;
        begin_commit(s, !s->restart_check.is_pending && is_mirror_outdated(s));
    }
}

static void begin_commit(struct queue_instance *s, bool mirrors)
{
    struct commit_job *c = job_new(s->runner, s, sizeof *c);
    c->job.outlasts_stop = true;
    c->version = s->commit.version;
    queue_take_changes(s->queue,
                       (struct queue_moment){queue_instance_now_ms(s), s->runner->time.unix_ms},
                       &c->rows);
    if (s->row_is_changed) {
        s->row_is_changed = false;
        runner_row_add(&s->row, &c->rows);
    }
    if (mirrors) {
        add_start_offsets(s, c);
    }
    s->commit.is_mirror_behind = !mirrors;
    s->commit.begun++;
    s->commit.begun_ms = s->runner->time.now_ms;
    batcher_add(&s->runner->commits, &c->job, commit_ended);
}

static void add_start_offsets(struct queue_instance *s, struct commit_job *c)
{
    int64_t unix_ms = s->runner->time.unix_ms;
    c->generation = s->commit.generation;
    c->predecessor = s->commit.predecessor;
    c->last_written = s->commit.written;
    c->writes_all = !commit_is_mirrored(s) || s->runner->time.now_ms >= s->commit.refresh_ms;
    c->metadata = (struct mirror_metadata){
        .topic_id = queue_identity(s->queue)->topic_id,
        .replay_epoch = (int64_t)queue_replay_epoch(s->queue),
        .written_ms = unix_ms > 0 ? unix_ms : 0,
        .is_serving = has_workers(s),
    };
    memcpy(c->metadata.store, s->commit.store_id, sizeof c->metadata.store);
    c->start_offset_count = (size_t)queue_partition_count(s->queue);
    c->start_offsets = arena_array(&c->job.arena, c->start_offset_count, sizeof *c->start_offsets);
    for (size_t i = 0; i < c->start_offset_count; i++) {
        struct queue_position position = queue_position(s->queue, (int32_t)i);
        const struct partition_io *state = queue_instance_partition(s, (int32_t)i);
        c->start_offsets[i] =
            (struct start_offset){position.start_offset, position.leader_epoch,
                                  .has_moved = position.start_offset != state->mirrored_offset ||
                                               position.leader_epoch != state->mirrored_epoch};
    }
    s->commit.is_mirroring = true;
    s->commit.is_marked_serving &= c->metadata.is_serving;
}

void commit_write_all(struct job **jobs, size_t count)
{
    struct store *store = job_store(jobs[0]);
    jobs[0]->ok = store != NULL;
    batch_share_outcome(jobs, count);
    struct store_write *writes = mem_array(count, sizeof *writes);
    size_t write_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct commit_job *c = (struct commit_job *)jobs[i];
        c->job.ok = c->job.ok && owner_epoch_check(&c->job);
        if (c->job.ok) {
            writes[write_count++] =
                (struct store_write){slice_of(c->job.instance->store_namespace), c->version,
                                     c->rows.items, c->rows.count, .failure = &c->job.failure};
        }
    }
    if (write_count > 0) {
        store_commit_all(store, writes, write_count);
    }
    for (size_t i = 0, next = 0; i < count; i++) {
        struct commit_job *c = (struct commit_job *)jobs[i];
        if (c->job.ok) {
            c->version = writes[next].version;
            c->job.ok = job_check_store(&c->job, writes[next++].result);
        }
        if (!c->job.ok) {
            failure_wrap(&c->job.failure, "cannot save the queue");
        }
        queue_rows_fini(&c->rows);
    }
    free(writes);
}

static void commit_ended(struct job *job)
{
    struct commit_job *c = (struct commit_job *)job;
    struct queue_instance *s = job->instance;
    if (s->queue != NULL && !job->ok) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, job->failure.cause);
    }
    if (s->queue == NULL) {
        s->commit.is_mirroring &= c->start_offsets == NULL;
        return;
    }
    uint64_t now_ms = queue_instance_now_ms(s);
    s->commit.version = c->version;
    s->commit.durable = s->commit.begun;
    queue_changes_committed(s->queue);
    uint64_t overdue_ms = queue_instance_now_ms(s) - now_ms;
    s->commit.overdue_ms += overdue_ms;
    if (overdue_ms > EXCUSED_OVERDUE_MS) {
        log_warn(s->runner->env->log, "the store kept a queue waiting", log_text("group", s->group),
                 log_text("topic", s->topic), log_number("ms", (int64_t)overdue_ms));
        queue_excuse_stall(s->queue, now_ms);
    }
    if (c->start_offsets != NULL) {
        job_run(job, s->executor, write_mirror, mirror_ended);
    }
}

/* The first partition is always written: its metadata describes the whole queue. */
static struct group_offset *format_offsets(struct commit_job *c)
{
    struct arena *arena = &c->job.arena;
    struct group_offset *offsets = arena_array(arena, c->start_offset_count, sizeof *offsets);
    for (size_t i = 0; i < c->start_offset_count; i++) {
        const struct start_offset *start = &c->start_offsets[i];
        offsets[i].offset = GROUP_OFFSET_UNCHANGED;
        if (i == 0 || c->writes_all || start->has_moved) {
            c->metadata.leader_epoch = start->leader_epoch;
            offsets[i] =
                (struct group_offset){start->offset, mirror_metadata_format(&c->metadata, arena)};
        }
    }
    return offsets;
}

static bool write_mirror(struct job *job)
{
    struct commit_job *c = (struct commit_job *)job;
    struct queue_instance *s = job->instance;
    if (runner_stopping_ms(job->runner) > STOP_MIRROR_MS) {
        return failure_set(&job->failure, "holdfast is stopping");
    }
    struct group_offset first;
    if (!queue_admin_read_group(s->admin, s->topic, 1, &first, &job->arena, &job->failure)) {
        return job_fail_request(job, s->admin,
                                "read the offsets of the queue's " MIRROR_PREFIX "* group");
    }
    struct mirror_metadata found = {0};
    if (mirror_metadata_parse(first.metadata, &found) &&
        uuid_equal(found.topic_id, c->metadata.topic_id) &&
        strcmp(found.store, c->metadata.store) != 0) {
        c->has_other_writer = !mirror_metadata_is_same(&found, &c->predecessor);
        if (c->has_other_writer) {
            return failure_set(&job->failure,
                               "another holdfast, with store %s, has taken this queue",
                               found.store);
        }
        if (!c->metadata.is_serving && c->metadata.replay_epoch == found.replay_epoch) {
            return true; /* no worker is here, so the other instance keeps the queue */
        }
    }
    if (!owner_epoch_check(job)) {
        return false;
    }
    /* Somebody else has written or deleted the mirror, or the last write failed half way. */
    c->writes_all |= !mirror_metadata_is_same(&found, &c->last_written);
    c->is_written = true;
    return queue_admin_write_group(s->admin, s->topic, c->start_offset_count, format_offsets(c),
                                   &job->failure) ||
           job_fail_request(job, s->admin,
                            "commit offsets for the queue's " MIRROR_PREFIX "* group");
}

static void mirror_ended(struct job *job)
{
    struct commit_job *c = (struct commit_job *)job;
    struct queue_instance *s = job->instance;
    s->commit.is_mirroring = false;
    if (s->queue == NULL || c->generation != s->commit.generation || s->runner->is_stopping) {
        return;
    }
    bool handles_wait = s->handles.all != NULL && !s->commit.is_marked_serving;
    if (!job->ok && (c->has_other_writer || handles_wait || !commit_is_mirrored(s))) {
        queue_instance_fail(s, job->error_kind, job->failure.cause);
        return;
    }
    summary_alarm(s, ALARM_MIRROR, job->ok ? NULL : job->failure.cause);
    s->commit.mirror_ms = s->runner->time.now_ms + (job->ok ? MIRROR_INTERVAL_MS : MIRROR_RETRY_MS);
    s->commit.is_mirror_behind |= !job->ok;
    if (job->ok) {
        for (size_t i = 0; i < c->start_offset_count; i++) {
            struct partition_io *state = queue_instance_partition(s, (int32_t)i);
            state->mirrored_offset = c->start_offsets[i].offset;
            state->mirrored_epoch = c->start_offsets[i].leader_epoch;
        }
        if (c->is_written) {
            s->commit.written = c->metadata;
        }
        if (c->writes_all) {
            s->commit.refresh_ms = s->runner->time.now_ms + MIRROR_REFRESH_MS;
        }
        s->commit.mirrored_generation = c->generation;
        s->commit.is_marked_serving = c->metadata.is_serving;
        s->commit.mirror_ms = handles_wait && !c->metadata.is_serving ? 0 : s->commit.mirror_ms;
        s->failed_loads = 0;
        s->start.has_run = true;
        memset(&s->down, 0, sizeof s->down);
        summary_alarm(s, ALARM_DOWN, NULL);
    }
}

bool commit_is_mirrored(const struct queue_instance *s)
{
    return s->queue != NULL && s->commit.mirrored_generation == s->commit.generation;
}
