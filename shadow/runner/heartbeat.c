/*
 * Shows that idle queues are still served, at a cost that does not grow with their number.
 *
 * A queue that does nothing commits nothing and writes no mirror. Every 10 s, one read of the store
 * shows that all such queues are still as this instance left them. One offset commit, the
 * heartbeat, then tells instances with other stores that this one is alive. It goes to the group
 * holdfast.store.ID, with the offset -1, which lag monitors take for none.
 *
 * Invariants  A queue with workers writes its own mirror unless the heartbeat has gone on without a
 *             break since it last did. After a break another instance may have taken the queue, and
 *             reading the mirror, which precedes each write, shows that.
 */
#include <stdio.h>

#include "base/format.h"
#include "shadow/runner/queue_instance.h"

#define HEARTBEAT_GROUP MIRROR_PREFIX "store.%s"

enum {
    LATE_MS = MIRROR_INTERVAL_MS * 3 / 2,
    BREAK_MS = MIRROR_FRESH_MS - MIRROR_INTERVAL_MS / 2,
};

struct version_job {
    struct job job;
    uint64_t commit; /* the count of those begun */
    struct store_version version;
};

struct heartbeat_job {
    struct job job;
    const char *topic;
    struct mirror_metadata metadata;
};

static void peek_versions(struct job **jobs, size_t count);
static void on_version_read(struct job *job);
static void begin_heartbeat(struct queue_instance *s);
static void write_heartbeat(struct job **jobs, size_t count);
static void on_heartbeat_written(struct job *job);

void heartbeat_init(struct runner *runner)
{
    runner->heartbeat.versions =
        (struct batcher){peek_versions, .executor = runner->store_executor};
    runner->heartbeat.writes.work = write_heartbeat;
}

void heartbeat_step(struct queue_instance *s)
{
    if (s->runner->is_stopping || s->heartbeat.is_checking ||
        !queue_instance_is_due(s, s->heartbeat.due_ms)) {
        return;
    }
    s->heartbeat.due_ms = runner_next_round_ms(s->runner->time.now_ms, MIRROR_INTERVAL_MS);
    if (commit_is_mirrored(s) && s->commit.durable == s->commit.begun) {
        struct version_job *v = job_new(s->runner, s, sizeof *v);
        v->commit = s->commit.begun;
        s->heartbeat.is_checking = true;
        batcher_add(&s->runner->heartbeat.versions, &v->job, on_version_read);
    }
}

static void peek_versions(struct job **jobs, size_t count)
{
    struct slice *names = mem_array(count, sizeof *names);
    struct store_version *versions = mem_array(count, sizeof *versions);
    for (size_t i = 0; i < count; i++) {
        names[i] = slice_of(jobs[i]->instance->store_namespace);
    }
    struct store *store = job_store(jobs[0]);
    bool ok = store != NULL && job_check_store(jobs[0], store_peek(store, names, versions, count,
                                                                   &jobs[0]->failure));
    for (size_t i = 0; i < count; i++) {
        jobs[i]->ok = ok;
        ((struct version_job *)jobs[i])->version = versions[i];
    }
    free(versions);
    free(names);
}

/* When another instance could last see that this one serves the queue. */
static int64_t last_shown_ms(const struct queue_instance *s)
{
    const struct heartbeat *h = &s->runner->heartbeat;
    int64_t written_ms = s->commit.written.written_ms;
    bool is_covered = strcmp(h->last.store, s->commit.store_id) == 0 &&
                      h->unbroken_since_ms < written_ms + BREAK_MS;
    return is_covered && h->last.written_ms > written_ms ? h->last.written_ms : written_ms;
}

static void on_version_read(struct job *job)
{
    const struct version_job *v = (struct version_job *)job;
    struct queue_instance *s = job->instance;
    s->heartbeat.is_checking = false;
    if (s->queue == NULL || s->commit.begun != v->commit || s->runner->is_stopping) {
        return;
    }
    if (!job->ok || !store_versions_equal(v->version, s->commit.version)) {
        s->commit.is_mirror_behind = true; /* its commit will say what is wrong */
        return;
    }
    if (s->commit.is_marked_serving && queue_instance_trusts_cluster(s) && owner_epoch_holds(s)) {
        int64_t late_ms = s->runner->heartbeat.has_failed ? 0 : LATE_MS;
        s->commit.is_mirror_behind |= s->runner->time.unix_ms - last_shown_ms(s) >= late_ms;
        begin_heartbeat(s);
    }
}

/* A commit must name a topic that holdfast may read. The first queue to ask gives its own, unless
 * the last heartbeat failed with that. */
static void begin_heartbeat(struct queue_instance *s)
{
    struct runner *runner = s->runner;
    struct heartbeat *h = &runner->heartbeat;
    if (runner->time.now_ms < h->due_ms || !batcher_is_idle(&h->writes)) {
        return;
    }
    if (h->has_failed && strcmp(h->topic, s->topic) == 0 &&
        runner->time.now_ms < h->due_ms + MIRROR_INTERVAL_MS) {
        return;
    }
    h->due_ms = runner_next_round_ms(runner->time.now_ms, MIRROR_INTERVAL_MS);
    snprintf(h->topic, sizeof h->topic, "%s", s->topic);
    struct heartbeat_job *beat = job_new(runner, NULL, sizeof *beat);
    beat->topic = arena_string(&beat->job.arena, slice_of(s->topic));
    beat->metadata = (struct mirror_metadata){
        .topic_id = queue_identity(s->queue)->topic_id,
        .leader_epoch = QUEUE_NO_EPOCH,
        .written_ms = runner->time.unix_ms > 0 ? runner->time.unix_ms : 0,
        .is_serving = true,
    };
    memcpy(beat->metadata.store, s->commit.store_id, sizeof beat->metadata.store);
    batcher_add(&h->writes, &beat->job, on_heartbeat_written);
}

/* It is batched only to get a thread that no queue's requests hold up. */
static void write_heartbeat(struct job **jobs, size_t count)
{
    CHECK(count == 1);
    struct job *job = jobs[0];
    const struct heartbeat_job *beat = (struct heartbeat_job *)job;
    struct partition_offset item = {0, QUEUE_NO_OFFSET,
                                    mirror_metadata_format(&beat->metadata, &job->arena)};
    struct committed_offsets commit = {
        arena_format(&job->arena, HEARTBEAT_GROUP, beat->metadata.store), beat->topic, &item, 1,
        .arena = &job->arena};
    job->ok = client_commit_offsets(job->runner->client, &commit, &job->failure) &&
              queue_admin_check_code(commit.error_code, &job->failure);
}

static void on_heartbeat_written(struct job *job)
{
    const struct mirror_metadata *written = &((struct heartbeat_job *)job)->metadata;
    struct runner *runner = job->runner;
    struct heartbeat *h = &runner->heartbeat;
    if (!job->ok && !h->has_failed && !runner->is_stopping) {
        log_info(runner->env->log,
                 "cannot write the store's heartbeat, so idle queues write their mirrors instead",
                 log_text("group", arena_format(&job->arena, HEARTBEAT_GROUP, written->store)),
                 log_text("cause", job->failure.cause));
    }
    h->has_failed = !job->ok;
    if (!job->ok) {
        return;
    }
    if (strcmp(h->last.store, written->store) != 0 ||
        runner->time.unix_ms - h->last.written_ms >= BREAK_MS) {
        h->unbroken_since_ms = runner->time.unix_ms;
    }
    h->last = *written;
}

bool heartbeat_read(struct job *job, const char *store, int64_t *written_ms)
{
    struct committed_offsets all = {arena_format(&job->arena, HEARTBEAT_GROUP, store),
                                    .arena = &job->arena};
    struct failure ignored;
    if (!client_fetch_offsets(job->runner->client, &all, &ignored) ||
        !queue_admin_check_code(all.error_code, &ignored)) {
        return false;
    }
    *written_ms = 0;
    for (size_t i = 0; i < all.count; i++) {
        struct mirror_metadata found;
        if (mirror_metadata_parse(all.items[i].metadata, &found) &&
            found.written_ms > *written_ms) {
            *written_ms = found.written_ms;
        }
    }
    return true;
}
