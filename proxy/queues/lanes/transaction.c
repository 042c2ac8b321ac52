/*
 * A commit on a lane inside a worker's Kafka transaction. shadow/runner/transactions.h has the
 * steps.
 *
 * Its records leave the lane at once, and after an abort they go to any worker. But a commit covers
 * all that lies below its offset, and a worker may send the outputs of an aborted transaction again
 * from memory, as it can on a plain topic. Those jobs would then be done twice. So after an abort
 * the worker must show that it has let go of them, by seeking back or by asking where to resume. If
 * it commits first, it loses its lane, and with that its transaction.
 */
#include "proxy/queues/lanes/transaction.h"

#include "proxy/queues/lanes/assignment_internal.h"

void lane_transactions_fini(struct lane_transactions *all)
{
    if (all->commit != NULL) {
        all->commit->assignment = NULL;
    }
    runner_transaction_release(all->last);
    *all = (struct lane_transactions){0};
}

void lane_transactions_note_position(struct lane_transactions *all, int64_t offset)
{
    all->has_gone_back |= offset < all->last_offset;
}

/* It is not refused, because a worker may well do that with jobs that have no result. */
void lane_transactions_note_plain_commit(struct lane_assignment *assignment)
{
    struct lane_transactions *all = &assignment->transactions;
    const struct queue_handle *handle = assignment->worker.handle;
    if (all->last != NULL && !all->has_accepted_outside) {
        all->has_accepted_outside = true;
        log_warn(handle->handles->frontend->env->log,
                 "a transactional worker accepts jobs outside its transactions",
                 log_text("cause", "if auto-commit is on, turn it off, or an abort can lose jobs"),
                 log_text("group", handle->group), log_text("topic", handle->topic),
                 log_text("worker", assignment->worker.label));
    }
}

struct aborted_deliveries {
    struct queue_entry *first;
    size_t records;
};

static void note_aborted(void *context, const struct delivery *delivery,
                         enum queue_ack_type ack_type)
{
    (void)ack_type;
    struct aborted_deliveries *aborted = context;
    aborted->first = aborted->first != NULL ? aborted->first : delivery->held.entry;
    aborted->records += delivery->count;
}

void lane_transactions_abort_from(struct lane_assignment *assignment, int64_t offset)
{
    struct aborted_deliveries aborted = {0};
    lane_give_back(&assignment->lane, offset, note_aborted, &aborted);
    lane_assignment_confirm(assignment);
    runner_abort_from(assignment->worker.consumer, aborted.first);
    queue_inflight_remove(&assignment->worker.inflight, aborted.records);
}

static void end(struct lane_txn_commit *commit, int16_t error_code)
{
    struct queue_handle *handle = commit->handle;
    runner_transaction_release(commit->transaction);
    commit->done(commit, error_code);
    queue_handle_release(handle);
}

static void on_synced(struct lane_assignment_sync *sync, bool durable)
{
    end(CONTAINER_OF(sync, struct lane_txn_commit, sync),
        durable ? ERROR_NONE : ERROR_ILLEGAL_GENERATION);
}

static bool may_repeat_jobs(const struct lane_assignment *assignment,
                            const struct lane_txn_commit *commit)
{
    const struct lane_transactions *all = &assignment->transactions;
    return all->has_given_back || (all->last != NULL && runner_transaction_has_aborted(all->last) &&
                                   (!all->has_gone_back || commit->offset == all->last_offset));
}

static void on_marked(void *context, int16_t error_code)
{
    struct lane_txn_commit *commit = context;
    struct lane_assignment *assignment = commit->assignment;
    if (assignment == NULL) {
        end(commit, ERROR_ILLEGAL_GENERATION);
        return;
    }
    struct lane_transactions *all = &assignment->transactions;
    all->commit = NULL;
    if (error_code == ERROR_NONE && may_repeat_jobs(assignment, commit)) {
        lane_assignment_forbid_late_commit(assignment);
        lane_assignment_revoke(
            assignment, QUEUE_RECALLED,
            "the worker went on after an aborted transaction without seeking back");
        error_code = ERROR_ILLEGAL_GENERATION;
    }
    if (error_code != ERROR_NONE) {
        end(commit, error_code);
        return;
    }
    struct ack_metadata acks;
    ack_metadata_parse(commit->metadata, &acks);
    uint64_t finished = assignment->worker.inflight.member->finished;
    commit->verdict =
        lane_assignment_commit(assignment, commit->offset, &acks, commit->transaction);
    if (assignment->worker.inflight.member->finished != finished) {
        runner_transaction_release(all->last);
        all->last = commit->transaction;
        all->last_offset = commit->offset;
        all->has_gone_back = false;
        commit->transaction = NULL;
    }
    commit->sync.done = on_synced;
    if (commit->verdict != COMMIT_APPLIED || !lane_assignment_sync(assignment, &commit->sync)) {
        end(commit, ERROR_NONE);
    }
}

int16_t lane_txn_commit_begin(struct lane_txn_commit *commit, struct lane_assignment *assignment,
                              struct marker_producer producer)
{
    struct lane_transactions *all = &assignment->transactions;
    if (all->commit != NULL || assignment->worker.consumer == NULL) {
        return ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    }
    all->commit = commit;
    commit->assignment = assignment;
    commit->handle = assignment->worker.handle;
    commit->handle->references++;
    commit->transaction =
        runner_transaction_begin(commit->handle->queue, producer, all->last, on_marked, commit);
    return ERROR_NONE;
}
