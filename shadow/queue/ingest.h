/*
 * ingest: feeds a queue from the log, and checks that the log is still the one that it was reading.
 *
 * A partition has one stream of records. It normally runs at the fetch offset, and goes back to
 * refetch records whose payloads are needed again. The caller starts and stops the stream as it is
 * told, and reports all that the stream yields, in order.
 *
 * A log that was truncated or restored, and has regrown, may look like any other. So a partition
 * keeps the offset and fingerprint of the last record that it read. A stream that restarts must
 * yield that record again before anything new is admitted. Where it cannot, the partition needs
 * validation, and waits for facts from its leader.
 *
 * Invariants  The caller stops a stream whenever it may have changed logs: on a new leader, and
 *             after a lost connection.
 *             The caller reports a stream's leader epoch before its first record. Otherwise the
 *             fetch offset could pass the end of the position's epoch, and a clean election would
 *             look like a truncation.
 *             A record is gone only when a stream steps over it, or the log starts past it, or the
 *             log that replaced its own has been read without it.
 */
#pragma once

#include "shadow/queue/queue.h"

enum {
    QUEUE_NO_OFFSET = -1,
    QUEUE_NO_EPOCH = -1,
    /* A partition that every queue has: the dead-letter topic, as far as it has been redriven. */
    QUEUE_REDRIVE = -1,
};

struct queue_redrive_source {
    struct uuid topic_id; /* of the dead-letter topic */
    int64_t end;          /* nothing from here on has been redriven */
};

struct queue_position {
    int64_t start_offset; /* the lowest unfinished offset, or else the fetch offset */
    int64_t fetch_offset; /* the next offset to read */
    int32_t leader_epoch; /* under which the log below the fetch offset was last checked */
};

/* What a partition's leader said while the partition needed validation. */
struct queue_log_facts {
    int64_t start;
    int64_t end;
    int32_t leader_epoch;
    /* Needed only when that is not the position's epoch: where the position's epoch ends
     * (QUEUE_NO_OFFSET if unknown), and whether the leader has that very epoch. */
    int64_t epoch_end;
    bool knows_epoch;
};

/* Adds the next partition, which needs validation. With fetch offset 0 and no epoch, it begins at
 * the log start offset. */
void queue_add_partition(struct queue *queue, int64_t fetch_offset, int32_t leader_epoch);
int32_t queue_partition_count(const struct queue *queue);
struct queue_position queue_position(const struct queue *queue, int32_t partition);

/* Unfinished records below `offset`. The cost grows with the result. */
size_t queue_unfinished_below(const struct queue *queue, int32_t partition, int64_t offset);

/* Operators' commands. Before any, every consumer must have left and every dead-letter write have
 * ended. */

/* Delivers again from `offset` on. A fetch offset never moves forward this way. */
void queue_replay(struct queue *queue, int32_t partition, int64_t offset);
/* The same in either direction, and all below `offset` is finished. It must be within the log. */
void queue_seek(struct queue *queue, int32_t partition, int64_t offset);
/* Skips the redriven records that are unfinished. Letters that it has yet to read stay dead. */
void queue_drop_redriven(struct queue *queue);
/* The dead-letter topic was replaced: what was being redriven from the old one is gone. */
void queue_reset_redrive(struct queue *queue, struct uuid topic_id);

struct queue_redrive_source queue_redrive_source(const struct queue *queue);
bool queue_is_redriving(const struct queue *queue);

/* Grows with each replay, so that state from before one can be told from its mirror. */
uint64_t queue_replay_epoch(const struct queue *queue);
void queue_set_replay_epoch(struct queue *queue, uint64_t replay_epoch);

/* Streams. When a call returns false, the caller stops the stream and says so. */

/* While this is false, running streams are best left unread. */
bool queue_wants_records(const struct queue *queue);
/* Where a stopped stream should start, or QUEUE_NO_OFFSET. */
int64_t queue_stream_wanted(const struct queue *queue, int32_t partition);
/* False when a running stream is past what is needed. */
bool queue_stream_is_useful(const struct queue *queue, int32_t partition);
void queue_stream_started(struct queue *queue, int32_t partition, int64_t offset);
void queue_stream_stopped(struct queue *queue, int32_t partition);

/* Before the next record or the end, the stream has passed so many offsets of transaction markers
 * and aborted records. Any other offset that it steps over was a record that compaction took. */
void queue_stream_markers(struct queue *queue, int32_t partition, uint64_t count);
/* The next record, which is copied if it is needed. */
MUST_USE bool queue_stream_record(struct queue *queue, const struct record *fetched);
/* After that has returned true: takes all later records of its batch at once, or else none. */
MUST_USE bool queue_stream_rest_of_batch(struct queue *queue, const struct record *fetched);
/* The stream has yielded all that is committed, up to `offset`. */
MUST_USE bool queue_stream_end(struct queue *queue, int32_t partition, int64_t offset);
/* The leader does not have the stream's offset. The caller stops the stream. */
void queue_stream_out_of_range(struct queue *queue, int32_t partition);
/* The partition's epoch according to the cluster's metadata, or to a stream's leader. */
MUST_USE bool queue_observe_epoch(struct queue *queue, int32_t partition, int32_t leader_epoch);
/* The log start offset, according to the leader. */
void queue_observe_start(struct queue *queue, int32_t partition, int64_t start);
/* The last stable offset. If the log is replaced, the unread records below it are accounted for
 * too. */
void queue_observe_end(struct queue *queue, int32_t partition, int64_t end);

/* Validation. The facts must have been requested after the partition came to need it. */

bool queue_needs_validation(const struct queue *queue, int32_t partition);
/* Where these facts would take the fetch offset back to, or QUEUE_NO_OFFSET. */
int64_t queue_rewind_target(const struct queue *queue, int32_t partition,
                            const struct queue_log_facts *facts);
/* Validates the partition. Before a rewind, every consumer must have left and every dead-letter
 * write have ended. */
void queue_validate(struct queue *queue, int32_t partition, const struct queue_log_facts *facts);
