/*
 * transaction: a commit on one lane inside a worker's Kafka transaction.
 *
 * Invariants  A lane has one under way at a time. One that is answered without an error is stored,
 *             and its marker is in the transaction.
 * Threads     The runner's.
 */
#pragma once

#include "proxy/queues/lanes/assignment.h"

struct lane_txn_commit {
    int64_t offset;
    struct slice metadata;
    /* Called once. Without an error, the commit counts if its `verdict` is COMMIT_APPLIED. */
    void (*done)(struct lane_txn_commit *commit, int16_t error_code);

    enum commit_verdict verdict;
    struct lane_assignment *assignment; /* NULL once that has ended */
    struct queue_handle *handle;
    struct runner_transaction *transaction;
    struct lane_assignment_sync sync;
};

/* The caller has set the first three members. If this returns an error, `done` is not called. */
int16_t lane_txn_commit_begin(struct lane_txn_commit *commit, struct lane_assignment *assignment,
                              struct marker_producer producer);

/* The worker fetches from this offset. 0 stands for its asking where to resume. */
void lane_transactions_note_position(struct lane_transactions *all, int64_t offset);
/* A plain commit has settled records. */
void lane_transactions_note_plain_commit(struct lane_assignment *assignment);
/* The worker keeps seeking back to this offset, as after each abort. A transaction may have had any
 * of the records from there on, so they all go back to the queue, which finds the one to blame. */
void lane_transactions_abort_from(struct lane_assignment *assignment, int64_t offset);
void lane_transactions_fini(struct lane_transactions *all);
