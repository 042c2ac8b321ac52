/*
 * What a worker's commits and fetches say about its deliveries.
 *
 * Some libraries commit a record as soon as the application has polled it. So the last record under
 * a plain commit is accepted only tentatively: it comes back if the worker dies before it shows
 * that it got past it, by settling another record, by leaving, or by outliving the lease.
 *
 * Frameworks retry a failed job by seeking back to it, and many commit it once they give up. So a
 * delivery that is fetched again and again is released before that can happen.
 */
#include "proxy/queues/lanes/assignment_internal.h"
#include "proxy/queues/lanes/lane_topic.h"
#include "proxy/queues/lanes/transaction.h"

enum {
    /* A worker that has turned slow is asked for its records back once it has sat on one for this
     * long, and holds this many windows. */
    HOARD_AGE_MS = 60000,
    HOARD_WINDOWS = 8,

    PROMPT_COMMIT_MS = 250, /* a first commit this soon after its delivery is no timer's */
};

void lane_assignment_watch_tentative(struct lane_assignment *assignment, int64_t offset,
                                     uint64_t sent_ms)
{
    assignment->tentative.offset = offset;
    assignment->tentative.sent_ms = sent_ms;
    runner_timer_set(assignment->tentative.timer,
                     lane_assignment_rule(assignment).lease_ms + LEASE_GRACE_MS);
}

void lane_assignment_confirm(struct lane_assignment *assignment)
{
    if (assignment->tentative.offset != 0) {
        runner_confirm(assignment->worker.consumer);
        runner_timer_cancel(assignment->tentative.timer);
        assignment->tentative.offset = 0;
    }
}

struct commit_acks {
    struct lane_assignment *assignment;
    const struct runner_transaction *transaction; /* or NULL */
    struct slice error;
    size_t records;
    struct prefetch_sent *sent;
    size_t count;
    size_t capacity;
    bool has_renewed;
};

static void acknowledge(void *context, const struct delivery *delivery,
                        enum queue_ack_type ack_type)
{
    struct commit_acks *applied = context;
    struct lane_assignment *assignment = applied->assignment;
    lane_assignment_confirm(assignment);
    if (ack_type == QUEUE_RELEASE || ack_type == QUEUE_REJECT) {
        runner_note_error(assignment->worker.consumer, delivery->held.entry, applied->error);
    }
    if (applied->transaction != NULL && ack_type != QUEUE_RENEW) {
        runner_acknowledge_in_transaction(assignment->worker.consumer, delivery->held.entry,
                                          ack_type, applied->transaction);
    } else {
        runner_acknowledge(assignment->worker.consumer, delivery->held.entry, ack_type);
    }
    if (ack_type == QUEUE_RENEW) {
        applied->has_renewed = true;
        return;
    }
    if (ack_type == QUEUE_ACCEPT_TENTATIVE) {
        lane_assignment_watch_tentative(assignment, delivery->offset, delivery->sent_ms);
    }
    if (applied->count == applied->capacity) {
        applied->capacity = 2 * applied->capacity + PREFETCH_PROBE_MIN;
        applied->sent = mem_resize(applied->sent, applied->capacity, sizeof *applied->sent);
    }
    if (applied->count == 0 || applied->sent[applied->count - 1].sent_ms != delivery->sent_ms) {
        applied->sent[applied->count++] = (struct prefetch_sent){delivery->sent_ms, 0};
    }
    applied->sent[applied->count - 1].records += delivery->count;
    applied->records += delivery->count;
}

/* aiokafka and kafka-go rejoin in the middle of a job, which then runs twice. So a library that is
 * not known to wait is asked only when another worker has nothing to do. */
static bool is_hoarding(const struct lane_assignment *assignment)
{
    bool is_known =
        assignment->library.commits_after_jobs || assignment->library.drops_revoked_records;
    if (!is_known && assignment->worker.handle->fetches.idle == NULL) {
        return false;
    }
    const struct delivery *oldest = lane_seek(&assignment->lane, 0);
    return assignment->prefetch.fixed == 0 &&
           assignment->lane.held > HOARD_WINDOWS * assignment->prefetch.size &&
           lane_assignment_now_ms(assignment) - oldest->sent_ms > HOARD_AGE_MS;
}

static enum auto_commit_kind kind_of(const struct lane_commit *commit,
                                     const struct commit_acks *applied, uint64_t now_ms)
{
    if (commit->acks->form != ACK_METADATA_NONE || applied->transaction != NULL) {
        return AUTO_COMMIT_BY_HAND;
    }
    if (applied->count == 0) {
        return AUTO_COMMIT_REPEATED;
    }
    bool is_prompt = applied->assignment->auto_commit.commits == 0 &&
                     now_ms - applied->sent[0].sent_ms < PROMPT_COMMIT_MS;
    return is_prompt ? AUTO_COMMIT_BY_HAND : AUTO_COMMIT_ADVANCED;
}

static enum plain_commit plain_commit_of(const struct lane_assignment *assignment,
                                         bool is_in_transaction)
{
    if (lane_assignment_rule(assignment).ack_mode == QUEUE_ACK_EXPLICIT) {
        return PLAIN_COMMIT_REFUSED;
    }
    return is_in_transaction || assignment->library.commits_after_jobs ? PLAIN_COMMIT_FINAL
                                                                       : PLAIN_COMMIT_TENTATIVE;
}

enum commit_verdict lane_assignment_commit(struct lane_assignment *assignment, int64_t offset,
                                           const struct ack_metadata *acks,
                                           const struct runner_transaction *transaction)
{
    CHECK(assignment->state != LANE_ASSIGNMENT_ENDED);
    const struct lane_commit commit = {offset, acks,
                                       plain_commit_of(assignment, transaction != NULL)};
    struct commit_acks applied = {assignment, transaction, .error = acks->error};
    uint64_t now_ms = lane_assignment_now_ms(assignment);
    int64_t oldest = lane_ack_point(&assignment->lane);
    enum commit_verdict verdict = lane_commit(&assignment->lane, &commit, acknowledge, &applied);
    if (verdict == COMMIT_APPLIED && acks->form != ACK_METADATA_NONE) {
        assignment->has_had_verb = true;
        lane_assignment_confirm(assignment);
    }
    if (transaction == NULL && acks->form == ACK_METADATA_NONE && applied.records > 0) {
        lane_transactions_note_plain_commit(assignment);
    }
    auto_commit_note(&assignment->auto_commit, kind_of(&commit, &applied, now_ms), now_ms);
    queue_inflight_remove(&assignment->worker.inflight, applied.records);
    if (applied.has_renewed || lane_ack_point(&assignment->lane) != oldest) {
        queue_inflight_restart_lease(&assignment->worker.inflight);
    }
    if (applied.count > 0) {
        assignment->settled_ms = now_ms;
        assignment->long_job = LONG_JOB_NONE;
        prefetch_commit(&assignment->prefetch, applied.sent, applied.count,
                        assignment->lane.held == 0, now_ms);
        lane_assignment_schedule_probe(assignment);
        /* A worker that lists its verbs may well be running all that it holds. */
        if (acks->form != ACK_METADATA_LISTED && is_hoarding(assignment)) {
            lane_assignment_recall(assignment, "the worker has slowed down");
        }
        lane_assignment_offer(assignment);
    }
    free(applied.sent);
    return verdict;
}

static void report_retry(const struct lane_assignment *assignment)
{
    const struct queue_handle *handle = assignment->worker.handle;
    metric_add(assignment->topic->all->seek_failures, 1);
    log_debug(handle->handles->frontend->env->log, "a worker seeks back to a record, so it failed",
              log_text("group", handle->group), log_text("topic", handle->topic),
              log_text("worker", assignment->worker.label));
}

void lane_assignment_note_fetch(struct lane_assignment *assignment, int64_t offset)
{
    lane_transactions_note_position(&assignment->transactions, offset);
    if (offset == assignment->tentative.offset && offset > 0) {
        report_retry(assignment);
        runner_reopen(assignment->worker.consumer);
        lane_assignment_confirm(assignment);
        return;
    }
    int64_t failed = lane_note_fetch(&assignment->lane, offset);
    if (failed > 0 && runner_has_transactions(assignment->worker.handle->queue)) {
        report_retry(assignment);
        lane_transactions_abort_from(assignment, failed);
    } else if (failed > 0) {
        report_retry(assignment);
        const struct ack_metadata release = {ACK_METADATA_LISTED, .count = 1,
                                             .listed = {{failed, QUEUE_RELEASE}}};
        bool has_had_verb = assignment->has_had_verb;
        CHECK(lane_assignment_commit(assignment, offset, &release, NULL) == COMMIT_APPLIED);
        assignment->has_had_verb = has_had_verb; /* this one was not the worker's */
    }
}

static void on_synced(struct queue_sync *stored, bool durable)
{
    struct lane_assignment_sync *sync = CONTAINER_OF(stored, struct lane_assignment_sync, stored);
    if (sync->topic != NULL) {
        lane_topic_release(sync->topic);
    }
    sync->done(sync, durable);
}

bool lane_assignment_sync(struct lane_assignment *assignment, struct lane_assignment_sync *sync)
{
    if (assignment->lane.end == assignment->lane.base) {
        return false;
    }
    sync->topic = assignment->topic;
    sync->topic->references++; /* so that the allocator remembers which lane was freed last */
    sync->stored.done = on_synced;
    queue_handle_sync(assignment->worker.handle, &sync->stored);
    return true;
}

bool lane_assignments_commit_late(struct lane_assignments *assignments, struct former_lane_key key,
                                  int64_t offset, const struct ack_metadata *acks,
                                  struct lane_assignment_sync *sync)
{
    sync->topic = NULL;
    sync->stored.done = on_synced;
    return former_lanes_commit(&assignments->former, key, offset, acks, &sync->stored);
}
