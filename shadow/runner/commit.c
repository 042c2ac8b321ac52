/*
 * Commits and the mirror. One commit is under way at a time, and the next takes all that has
 * changed meanwhile. Now and then a commit carries the floors as of its own moment on to the
 * mirror, so the mirror is never ahead of the store, and is written only by the store's owner.
 */
#include "shadow/runner/queue_instance.h"

enum {
    UNHURRIED_MS = 250, /* between commits that nobody waits for */
    EXCUSED_OVERDUE_MS = 4000,
    MIRROR_INTERVAL_MS = 10000,
    MIRROR_RETRY_MS = 1000,
    /* Partitions whose floors are mirrored though they have not moved, each in its turn. That keeps
     * their offsets from expiring, without megabytes of writes for a wide topic each time. */
    MIRROR_REFRESHES = 1000,
    PARTING_LETTERS_MS = 1000,
    PARTING_MIRROR_MS = 3000,
};

struct commit {
    struct job job;
    struct store_claim claim;
    struct queue_rows rows;

    struct group_offset *floors; /* NULL unless it goes on to the mirror */
    size_t floor_count;
    uint64_t term;
    struct mirror_metadata mark;
    struct mirror_metadata predecessor;
    bool has_rival;
};

bool save_is_settled(const struct queue_instance *s)
{
    return s->queue != NULL && s->saving.mirrored_term == s->saving.term;
}

static bool write_mirror(struct job *job)
{
    struct commit *c = (struct commit *)job;
    struct queue_instance *s = job->queue_instance;
    if (runner_stopping_ms(job->runner) > PARTING_MIRROR_MS) {
        return failure_set(&job->failure, "holdfast is stopping");
    }
    struct group_offset first;
    if (!queue_admin_read_group(s->inquiry, s->topic, 1, &first, &job->arena, &job->failure)) {
        return job_blame(job, s->inquiry,
                         "read the offsets of the queue's " MIRROR_PREFIX "* group");
    }
    struct mirror_metadata found;
    if (mirror_metadata_parse(first.metadata, &found) &&
        uuid_equal(found.topic_id, c->mark.topic_id) && strcmp(found.store, c->mark.store) != 0) {
        c->has_rival = !mirror_metadata_is_same(&found, &c->predecessor);
        if (c->has_rival) {
            return failure_set(&job->failure,
                               "another holdfast, with store %s, has taken this queue",
                               found.store);
        }
        if (!c->mark.is_serving && c->mark.era == found.era) {
            return true; /* with no worker here, the queue stays the other's */
        }
    }
    if (!owner_epoch_check(job)) {
        return false;
    }
    return queue_admin_write_group(s->inquiry, s->topic, c->floor_count, c->floors,
                                   &job->failure) ||
           job_blame(job, s->inquiry, "commit offsets for the queue's " MIRROR_PREFIX "* group");
}

static void mirror_ended(struct job *job)
{
    struct commit *c = (struct commit *)job;
    struct queue_instance *s = job->queue_instance;
    s->saving.is_mirroring = false;
    if (s->queue == NULL || c->term != s->saving.term || s->runner->is_stopping) {
        return;
    }
    bool doors_wait = s->doors.all != NULL && !s->saving.is_marked_serving;
    if (!job->ok && (c->has_rival || doors_wait || !save_is_settled(s))) {
        queue_instance_fail(s, job->trouble, job->failure.cause);
        return;
    }
    summary_alarm(s, ALARM_MIRROR, job->ok ? NULL : job->failure.cause);
    s->saving.mirror_ms = s->runner->time.now_ms + (job->ok ? MIRROR_INTERVAL_MS : MIRROR_RETRY_MS);
    if (job->ok) {
        for (size_t i = 0; i < c->floor_count; i++) {
            if (c->floors[i].offset != GROUP_OFFSET_UNCHANGED) {
                queue_instance_track(s, (int32_t)i)->mirrored_floor = c->floors[i].offset;
            }
        }
        s->saving.refresh_turn += MIRROR_REFRESHES;
        s->saving.mirrored_term = c->term;
        s->saving.is_marked_serving = c->mark.is_serving;
        s->saving.mirror_ms = doors_wait && !c->mark.is_serving ? 0 : s->saving.mirror_ms;
        s->failed_loads = 0;
        summary_alarm(s, ALARM_DOWN, NULL);
    }
}

static bool write_rows(struct job *job)
{
    struct commit *c = (struct commit *)job;
    struct store *store = job_store(job);
    bool ok =
        store != NULL && owner_epoch_check(job) &&
        job_check_store(job, store_commit(store, slice_of(job->queue_instance->space), &c->claim,
                                          c->rows.items, c->rows.count, &job->failure));
    queue_rows_fini(&c->rows);
    return ok || failure_wrap(&job->failure, "cannot save the queue");
}

static void commit_ended(struct job *job)
{
    struct commit *c = (struct commit *)job;
    struct queue_instance *s = job->queue_instance;
    if (s->queue != NULL && !job->ok) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, job->failure.cause);
    }
    if (s->queue == NULL) {
        s->saving.is_mirroring &= c->floors == NULL;
        return;
    }
    uint64_t now_ms = queue_instance_now_ms(s);
    s->saving.claim = c->claim;
    s->saving.landed = s->saving.begun;
    queue_changes_landed(s->queue);
    uint64_t overdue_ms = queue_instance_now_ms(s) - now_ms;
    s->saving.overdue_ms += overdue_ms;
    if (overdue_ms > EXCUSED_OVERDUE_MS) {
        log_warn(s->runner->env->log, "the store kept a queue waiting", log_text("group", s->group),
                 log_text("topic", s->topic), log_number("ms", (int64_t)overdue_ms));
        queue_excuse(s->queue, now_ms);
    }
    if (c->floors != NULL) {
        job_run(job, s->executor, write_mirror, mirror_ended);
    }
}

static void add_floors(struct queue_instance *s, struct commit *c)
{
    int64_t unix_ms = s->runner->time.unix_ms;
    c->term = s->saving.term;
    c->predecessor = s->saving.predecessor;
    c->mark = (struct mirror_metadata){
        .topic_id = queue_identity(s->queue)->topic_id,
        .era = (int64_t)queue_era(s->queue),
        .written_ms = unix_ms > 0 ? unix_ms : 0,
        .is_serving = s->doors.all != NULL && !s->runner->is_stopping,
    };
    memcpy(c->mark.store, s->saving.store_id, sizeof c->mark.store);
    c->floor_count = (size_t)queue_partition_count(s->queue);
    c->floors = arena_array(&c->job.arena, c->floor_count, sizeof *c->floors);
    for (size_t i = 0; i < c->floor_count; i++) {
        struct queue_position position = queue_position(s->queue, (int32_t)i);
        size_t turn =
            (i + c->floor_count - s->saving.refresh_turn % c->floor_count) % c->floor_count;
        /* The first partition's mark speaks for the queue. */
        if (i > 0 && turn >= MIRROR_REFRESHES && save_is_settled(s) &&
            position.floor == queue_instance_track(s, (int32_t)i)->mirrored_floor) {
            c->floors[i].offset = GROUP_OFFSET_UNCHANGED;
            continue;
        }
        c->mark.leader_epoch = position.leader_epoch;
        c->floors[i] =
            (struct group_offset){position.floor, mirror_metadata_format(&c->mark, &c->job.arena)};
    }
    s->saving.is_mirroring = true;
    s->saving.is_marked_serving &= c->mark.is_serving;
}

static void begin_commit(struct queue_instance *s, bool mirrors)
{
    struct commit *c = job_new(s->runner, s, sizeof *c);
    c->job.outlasts_stop = true;
    c->claim = s->saving.claim;
    queue_take_changes(s->queue,
                       (struct queue_moment){queue_instance_now_ms(s), s->runner->time.unix_ms},
                       &c->rows);
    if (mirrors) {
        add_floors(s, c);
    }
    s->saving.begun++;
    s->saving.begun_ms = s->runner->time.now_ms;
    job_run(&c->job, s->runner->store_executor, write_rows, commit_ended);
}

static void part(struct queue_instance *s)
{
    bool awaits_letters =
        s->letters.postings != NULL && runner_stopping_ms(s->runner) < PARTING_LETTERS_MS;
    if (!s->saving.has_parted && !s->saving.is_mirroring && !awaits_letters) {
        s->saving.has_parted = true;
        begin_commit(s, true);
    }
}

void save_step(struct queue_instance *s)
{
    if (s->saving.landed < s->saving.begun) {
        return;
    }
    if (s->runner->is_stopping) {
        part(s);
        return;
    }
    bool mirrors = !s->saving.is_mirroring && queue_instance_is_due(s, s->saving.mirror_ms);
    bool is_awaited = s->doors.waits != NULL || s->orders != NULL || s->tenure.is_away ||
                      queue_awaits_commit(s->queue);
    if (mirrors || (queue_has_changes(s->queue) &&
                    (is_awaited || queue_instance_is_due(s, s->saving.begun_ms + UNHURRIED_MS)))) {
        begin_commit(s, mirrors);
    }
}
