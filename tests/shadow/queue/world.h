/*
 * world: a queue with a log, a store, a cache and a clock in memory. It plays the runner's part,
 * in steps as small as a test likes.
 */
#pragma once

#include "shadow/queue/ingest.h"
#include "shadow/queue/retention.h"
#include "shadow/queue/rows.h"
#include "tests/shadow/queue/world_cache.h"

enum {
    WORLD_PARTITIONS_MAX = 4,
    WORLD_EPOCHS_MAX = 64,
};

#define ONE_RECORD ((struct queue_room){.records = 1, .takes_one = true})
#define WORLD_BEGINS_MS INT64_C(1800000000000)

struct world_log {
    struct record **records; /* by offset; NULL where compaction or a marker left a gap */
    bool *is_marker;
    int64_t start;
    int64_t end;
    size_t capacity;
    int32_t epoch;
    int64_t epoch_starts[WORLD_EPOCHS_MAX]; /* -1 for an epoch that was truncated away */

    int64_t stream;          /* or QUEUE_NO_OFFSET */
    struct log_batch *batch; /* that the stream is in, or NULL */
    struct arena batch_arena;
    bool has_told_epoch;
    bool has_told_end;
    bool has_facts; /* asked for, and on their way */
    struct queue_log_facts facts;
};

struct world {
    uint64_t workers_named;
    struct queue *queue;
    struct queue_config config;
    struct queue_moment time;
    struct world_log logs[1 + WORLD_PARTITIONS_MAX]; /* the dead-letter topic first */
    int32_t partition_count;
    struct queue_rows store; /* in key order */
    struct world_cache cache;
    size_t records_read;
    size_t batch_records; /* the most that a stream yields in one batch; 0 for no batches */
    int64_t retention_ms; /* or QUEUE_NO_RETENTION. Nothing deletes by it but the test. */

    /* Is told before a rewind, and must then make every consumer leave. */
    void (*recall)(struct world *world, int32_t partition);
};

/* Ample limits; 30 s leases, 3 deliveries, and back-offs from 1 s to 1 min. */
struct queue_config world_config(void);
void world_init(struct world *w, int32_t partition_count, struct queue_config config);
void world_fini(struct world *w);

/* The log. `headers` is like "a=1,b=2". It and `key` may be NULL. */
struct world_log *world_log(struct world *w, int32_t partition);
void world_append(struct world *w, int32_t partition, const char *key, const char *value,
                  const char *headers);
void world_append_marker(struct world *w, int32_t partition);
void world_compact(struct world *w, int32_t partition, int64_t offset);
void world_delete_below(struct world *w, int32_t partition, int64_t offset);
/* A new leader, whose log ends at `end`. */
void world_elect(struct world *w, int32_t partition, int64_t end);

/* Reading. Each returns whether there was anything to do. */
void world_stop_stream(struct world *w, int32_t partition);
bool world_read_one(struct world *w, int32_t partition);
/* The first call asks for the facts that validation needs, and the second delivers them. */
bool world_answer_doubt(struct world *w, int32_t partition);
/* What the runner's log check does for a partition that needs no validation. */
void world_survey(struct world *w, int32_t partition);
/* Reads all that the queue wants now. */
void world_settle(struct world *w);
/* Moves both clocks on, and does nothing else. */
void world_tick(struct world *w, uint64_t ms);
/* The same, settling at every moment that the queue asks for. */
void world_pass(struct world *w, uint64_t ms);

/* Appends it to the dead-letter topic. The caller tells the queue. */
void world_write_letter(struct world *w, const struct queue_dead_letter *dead);
/* Takes back the dead letters below `end`. */
void world_redrive(struct world *w, int64_t end);

/* The store. */
void world_apply(struct queue_rows *store, const struct queue_rows *changes);
void world_commit(struct world *w);
/* Drops the queue with its consumers, and loads what the store has. With `starts`, one for each
 * partition, it empties the store and starts a new queue there. */
void world_restart(struct world *w, const struct queue_position *starts);
/* The same from the store, after which the queue finds that its log is another cluster's. */
void world_fail_over(struct world *w);
