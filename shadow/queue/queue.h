/*
 * queue: what one group has still to do with one topic. Pure: it is told the time, and does no I/O.
 *
 * Each partition has a fetch offset, and a sparse table of the records below it that are
 * unfinished. So state grows with unfinished work and not with distance, and a stuck record stalls
 * nothing. A payload that does not fit in memory goes to a cache (cache.h) or is dropped, and is
 * read from there or from the log when it is due.
 *
 * This header has the workers' side. ingest.h feeds a queue from the log, and rows.h stores it.
 *
 * Invariants  A record leaves the table only when it is accepted, when its dead letter has been
 *             acknowledged, when it expires, or when the log is proven not to have it. Each is
 *             counted, and so is each record that a filter or its id keeps out.
 *             A record has at most one consumer.
 *             Only a tentative accept is ever undone, and that is counted as `reopened`.
 *             While a transaction's outcome is open, its records go to no consumer.
 * Time        Leases and back-offs run on `now_ms`, which never goes back. Delays and expiry run on
 *             the wall clock, as last told.
 * Threads     One.
 */
#pragma once

#include <stdbool.h>

#include "base/queue_settings.h"
#include "base/uuid.h"
#include "shadow/queue/types.h"

#define QUEUE_NEVER UINT64_MAX

enum {
    QUEUE_PARTITIONS_MAX = 100000,
    QUEUE_CLUSTER_ID_SIZE = 128,
    QUEUE_ERROR_BYTES_MAX = 2048,
    /* How long a tentative accept waits for its worker to join again: Kafka's default session. */
    QUEUE_REJOIN_MS = 45000,
};

/* The log that a queue's offsets belong to. */
struct queue_identity {
    char cluster_id[QUEUE_CLUSTER_ID_SIZE];
    struct uuid topic_id;
};

/* Each limit may be passed by one record, so that no record is too large to deliver. */
struct queue_limits {
    size_t unfinished;       /* records that are not packed; at the cap, no new ones are read */
    size_t table_bytes;      /* the same for those and the packed ones together */
    size_t scan_bytes;       /* of the table, for what a scan for priorities has passed */
    size_t first_scan_bytes; /* the same, until the queue has seen a priority */
    size_t read_ahead_bytes; /* never yet delivered; at the cap, reading stops until half is left */
    size_t held_bytes;       /* in flight; above half, only consumers with few get more */
    size_t cache_bytes;      /* each of: retries, waits, blocked, dead; more go to the cache */
    size_t ids;              /* for deduplication; at the cap, the oldest are forgotten */
    bool has_fixed_lease;    /* it does not grow with the records that a consumer holds */
};

struct queue_config {
    struct queue_rule rule; /* with the queue's own names. What it points to is borrowed. */
    struct queue_limits limits;
};

/* Counts over the queue's whole life. Stored, so only append. */
enum queue_total {
    QUEUE_TOTAL_ACCEPTED,
    QUEUE_TOTAL_DEAD_LETTERED,
    QUEUE_TOTAL_GONE,
    QUEUE_TOTAL_EXPIRED,
    QUEUE_TOTAL_FILTERED,
    QUEUE_TOTAL_DUPLICATES,
    QUEUE_TOTAL_REDRIVEN,
    QUEUE_TOTAL_DELIVERIES,
    QUEUE_TOTAL_FAILURES,
    QUEUE_TOTAL_MALFORMED,
    QUEUE_TOTAL_IDS_EVICTED,
    QUEUE_TOTAL_REWINDS,
    QUEUE_TOTAL_SKIPPED,
    QUEUE_TOTAL_REOPENED,
    QUEUE_TOTAL_DISCARDED,
    QUEUE_TOTAL_COUNT,
};

struct queue_stats {
    uint64_t totals[QUEUE_TOTAL_COUNT];
    size_t ready;   /* this and the next five add up to `unfinished` */
    size_t held;    /* by workers, or by their open transactions */
    size_t waiting; /* in back-off */
    size_t delayed;
    size_t blocked; /* behind another record of their key */
    size_t dying;   /* bound for the dead-letter topic */
    size_t unfinished;
    size_t pending; /* of the held ones: those in transactions */
    size_t packed;  /* of those: the ones that take 16 bytes */
    size_t backlog; /* and of these: the ones that a scan has passed */
    size_t table_bytes;
    size_t payload_bytes;
    size_t memory_bytes; /* those two, the rest of pinned batches, and the ids */
    bool table_is_full;
    bool inflight_is_full;
    bool is_paused;
    bool is_probing;       /* because every record fails */
    bool excuses_failures; /* and has done so for less than `max_outage` */
    uint64_t outage_ms;
};

struct queue_dead_letter {
    struct queue_delivery delivery;
    enum queue_cause cause;
    bool has_failed; /* an earlier write of it */
};

/* Limits that keep the table within `table_bytes`, and payloads and ids within `other_bytes`. */
struct queue_limits queue_limits_within(size_t table_bytes, size_t other_bytes,
                                        const struct queue_rule *rule);

/* Scans leave half of a table to other uses, however many queues share it. */
void queue_limits_share_scans(struct queue_limits *limits, size_t table_bytes, size_t others_bytes);

/* A queue with no partitions yet. `seed` drives the jitter. */
struct queue *queue_new(const struct queue_identity *identity, const struct queue_config *config,
                        uint64_t seed);
/* Frees its consumers too. Takes NULL. */
void queue_free(struct queue *queue);

void queue_configure(struct queue *queue, const struct queue_config *config);
const struct queue_identity *queue_identity(const struct queue *queue);
struct queue_stats queue_stats(const struct queue *queue);

/* The earliest timestamp among the partitions' first unfinished records, or -1. */
int64_t queue_oldest_timestamp(const struct queue *queue);
/* Such as "dead_lettered". */
const char *queue_total_name(enum queue_total total);

/* A paused queue hands out nothing. This is stored. */
void queue_pause(struct queue *queue, bool is_paused);

void queue_set_wall_clock(struct queue *queue, int64_t unix_ms);
/* Ends waits, expires records and plans re-reads. Call after any change, and again at the time it
 * returns. */
uint64_t queue_advance(struct queue *queue, uint64_t now_ms);

/* Consumers. The runner's functions of the same names say more. */

struct queue_consumer *queue_join(struct queue *queue, struct queue_lease_shape shape, void *owner);
bool queue_identify(struct queue_consumer *consumer, struct queue_worker_ids ids);
void queue_leave(struct queue_consumer *consumer, enum queue_leave_reason reason, uint64_t now_ms);
bool queue_acquire(struct queue_consumer *consumer, struct queue_filter *filter,
                   struct queue_room room, uint64_t now_ms, struct queue_delivery *out);
/* Makes a delivery of the first `count` records of a run. `entry` then stands for the rest. */
struct queue_delivery queue_split(struct queue_consumer *consumer, struct queue_entry *entry,
                                  uint32_t count);
void queue_acknowledge(struct queue_consumer *consumer, struct queue_entry *entry,
                       enum queue_ack_type ack_type, uint64_t now_ms);
/* Before a release or a reject: what the worker says went wrong. The text is copied, and cut. */
void queue_note_error(struct queue *queue, const struct queue_entry *entry, struct slice text);
/* The last such text, or null. It lasts until the queue next changes. */
struct slice queue_error_of(const struct queue *queue, const struct queue_entry *entry);
/* These two end a tentative accept, if the consumer has one: the worker got past the record, or
 * has gone back to it, which is a failure. */
void queue_confirm(struct queue_consumer *consumer, uint64_t now_ms);
void queue_reopen(struct queue_consumer *consumer, uint64_t now_ms);
/* Accepts a record that its worker no longer holds. False if its dead letter is being written. */
bool queue_accept_late(struct queue *queue, struct queue_record_id id, uint64_t now_ms);

bool queue_is_isolated(const struct queue_consumer *consumer);
/* Fills `out` with up to `most` of its deliveries, oldest first, and leaves the rest as it is.
 * Returns how many records it has. */
size_t queue_inflight(const struct queue_consumer *consumer, struct queue_delivery *out,
                      size_t most);

bool queue_has_work(const struct queue *queue);
/* Whether an acquire that found nothing might succeed now. Asking resets the answer. */
bool queue_take_new_work(struct queue *queue);

/* The owner of a consumer whose lease has run out, or NULL. The same owner is returned again a
 * second later. */
void *queue_take_expired(struct queue *queue, uint64_t now_ms);
uint64_t queue_next_expiry(const struct queue *queue);

/* holdfast has kept its workers waiting. Restarts every lease, and until a consumer next makes
 * progress its death counts against no record: it may only have given up on us. */
void queue_excuse_stall(struct queue *queue, uint64_t now_ms);

/* Dead letters. A record that was taken stays unfinished until its write is reported. */

bool queue_take_dead_letter(struct queue *queue, struct queue_dead_letter *out);
void queue_dead_letter_done(struct queue *queue, struct queue_entry *entry, bool written,
                            uint64_t now_ms);
const char *queue_cause_name(enum queue_cause cause);
