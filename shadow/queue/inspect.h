/* inspect: what a queue knows of single records, for operators. It changes nothing. */
#pragma once

#include "shadow/queue/ingest.h"

enum job_state {
    JOB_UNREAD,
    JOB_READY,
    JOB_HELD,
    JOB_IN_TRANSACTION,
    JOB_RETRYING,
    JOB_DELAYED,
    JOB_BLOCKED,
    JOB_DEAD_LETTERING,
    JOB_DEAD_LETTERED, /* only the dead-letter topic can tell */
    JOB_FINISHED,
    JOB_STATE_COUNT,
};

const char *job_state_name(enum job_state state);
MUST_USE bool job_state_parse(const char *name, enum job_state *state);

/* What it points to lasts until the queue next changes. */
struct queue_job {
    int32_t partition; /* these two are the table's own */
    int64_t offset;
    enum job_state state;
    uint32_t deliveries;
    int64_t due_unix_ms;         /* or 0 */
    void *owner;                 /* of the consumer that holds it, or has accepted it tentatively */
    const struct record *record; /* of its run; NULL unless it is in memory */
    uint32_t run_index;
    struct slice error;
    enum queue_cause cause;
    struct queue_record_id ahead; /* of a blocked one; its offset is QUEUE_NO_OFFSET for none */
};

/* Speeds up a run of calls for rising offsets of one partition, between which nothing changes.
 * It starts zeroed. */
struct queue_job_cursor {
    const struct page *page;
};

struct queue_job queue_inspect(const struct queue *queue, struct queue_job_cursor *cursor,
                               int32_t partition, int64_t offset, uint64_t now_ms);

/* Shows `visit` the records in that state, from `offset` on, until it returns false. A call looks
 * at a bounded part of the table. Returns where to go on, or QUEUE_NO_OFFSET. */
int64_t queue_visit_jobs(const struct queue *queue, int32_t partition, int64_t offset,
                         enum job_state state, uint64_t now_ms,
                         bool (*visit)(void *context, const struct queue_job *job), void *context);

/* Why no record is being handed out, as a clause; or NULL. */
const char *queue_obstacle(const struct queue *queue);
