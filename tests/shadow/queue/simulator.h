/*
 * simulator: one seeded run of a queue among producers, workers and faults.
 *
 * A seed chooses the queue's settings, its limits and which kinds of fault occur, and then every
 * step. simulator.c and simulator_workers.c act; simulator_checks.c keeps its own account of each
 * record, and aborts with the seed when the queue breaks a promise.
 */
#pragma once

#include "base/random.h"
#include "tests/shadow/queue/world.h"

enum {
    SIM_RECORDS_MAX = 400,
    SIM_KEYS = 5,
    SIM_WORKERS = 4,
    SIM_WINDOW_MAX = 40,
    SIM_LETTERS_MAX = 8,
    SIM_PADDING_BYTES = 200, /* so that a few records make a batch that is worth pinning */
    SIM_RETENTION_MS = 300000,
};

enum sim_fault {
    FAULT_CRASH = 1 << 0, /* and failed commits */
    FAULT_ROLLBACK = 1 << 1,
    FAULT_STORE_LOSS = 1 << 2,
    FAULT_WORKERS = 1 << 3,
    FAULT_POISON = 1 << 4,
    FAULT_ELECTION = 1 << 5,
    FAULT_TRUNCATION = 1 << 6,
    FAULT_COMPACTION = 1 << 7,
    FAULT_RETENTION = 1 << 8,
    FAULT_CLOCK = 1 << 9,
    FAULT_LETTERS = 1 << 10,
    FAULT_REPLAY = 1 << 11,
    FAULT_REDRIVE = 1 << 12,
    FAULT_MARKERS = 1 << 13,
    FAULT_LONG_DELAY = 1 << 14,  /* past retention */
    FAULT_FAILOVER = 1 << 15,    /* to a complete copy */
    FAULT_AUTO_COMMIT = 1 << 16, /* which may cover a running job */
    FAULT_LATE_ACCEPT = 1 << 17,
    FAULT_CACHE = 1 << 18, /* it refuses, loses or corrupts payloads */
    FAULT_END = 1 << 19,
};

/* A record's value is its index among these. */
struct sim_record {
    int32_t partition;
    int64_t offset;
    int key; /* -1 for none, like the next */
    int id;
    int64_t timestamp_ms;
    int64_t deliver_at_ms;
    int64_t expires_at_ms;
    bool is_filtered;
    bool is_poison;
    bool is_malformed;
    bool was_read_early; /* it outlasts retention, and was read well before it was due */
    bool outlasts_retention;

    bool is_held;
    unsigned open_transactions; /* a bit for each that keeps it from workers */
    bool is_accepted;
    bool is_rejected;
    bool is_dead_lettered;
    bool may_return;      /* it has been redriven */
    unsigned failures;    /* that the queue may have counted */
    uint64_t accepted_in; /* the commit that carries its accept; 0 for none */
    bool is_confirmed;
    bool was_tentative;
    bool is_suspect; /* or has been */
};

struct sim_worker {
    struct queue_consumer *consumer; /* NULL until it joins */
    struct queue_delivery held[SIM_WINDOW_MAX];
    size_t count; /* of deliveries, each of which may be a run */
    size_t window;
    struct sim_record *tentative; /* or NULL */
};

/* One for each worker. It outlasts that, and the queue's memory once it is stored. */
struct sim_transaction {
    struct queue_marker marker; /* its id is 0 unless it is open */
    uint64_t stored_in;         /* the commit that carries it */
    bool is_confirmed;          /* only then may it commit */
    bool has_ended;             /* in Kafka, which the queue may have to be told again */
    bool has_committed;
    uint64_t told_in; /* the commit that carries the outcome, or 0 */
    struct {
        struct sim_record *record;
        enum queue_ack_type ack_type;
    } acks[SIM_WINDOW_MAX];
    size_t count;
};

/* A job that its worker goes on with, although it has lost the record. */
struct sim_late_job {
    struct sim_record *record; /* or NULL */
    struct queue_record_id id;
};

/* How often the runs have reached each mechanism. */
struct sim_coverage {
    uint64_t totals[QUEUE_TOTAL_COUNT];
    uint64_t cache_reads;
    uint64_t cache_losses;
    uint64_t steps_with_packed_delays;
    uint64_t steps_with_backlog;
    uint64_t runs_delivered;
    uint64_t transactions[2];       /* aborted and committed */
    uint64_t transactions_restored; /* that committed, and were open in a store that was loaded */
};

struct sim {
    struct world world;
    uint64_t seed;
    struct prng prng;
    unsigned faults;
    unsigned suffered;       /* those that have occurred */
    bool failed_over_unread; /* with a partition of which the queue had read nothing */
    bool has_transactions;
    bool is_steered;   /* records have headers */
    uint64_t slowness; /* workers take one in so many of their turns to fetch */
    int64_t latest_unix_ms;
    struct sim_coverage *coverage;

    struct sim_record records[SIM_RECORDS_MAX];
    size_t record_count;
    struct sim_worker workers[SIM_WORKERS];
    struct sim_transaction transactions[SIM_WORKERS];
    struct sim_late_job late_jobs[SIM_WORKERS];
    struct queue_dead_letter letters[SIM_LETTERS_MAX]; /* being written */
    size_t letter_count;

    uint64_t commits;
    bool is_committing;
    struct queue_rows commit;
    struct queue_position commit_floors[WORLD_PARTITIONS_MAX];
    struct queue_position mirror[WORLD_PARTITIONS_MAX];
    struct queue_rows backup;

    /* For each key: no record of it below this offset may be delivered any more. */
    int64_t delivered_to[WORLD_PARTITIONS_MAX][SIM_KEYS];
    int64_t confirmed_to[WORLD_PARTITIONS_MAX][SIM_KEYS];
};

/* Adds to `coverage`. */
void sim_run(uint64_t seed, struct sim_coverage *coverage);

uint64_t sim_below(struct sim *sim, uint64_t bound);
bool sim_one_in(struct sim *sim, uint64_t odds);
/* Whether the fault occurs now. */
bool sim_strikes(struct sim *sim, enum sim_fault fault, uint64_t odds);

/* simulator_workers.c */

void sim_fetch(struct sim *sim, struct sim_worker *worker);
void sim_work(struct sim *sim, struct sim_worker *worker);
void sim_leave(struct sim *sim, struct sim_worker *worker, enum queue_leave_reason reason);
void sim_accept_late(struct sim *sim, struct sim_late_job *job);

void sim_note_verdict(struct sim *sim, struct sim_record *r, enum queue_ack_type ack_type);

/* simulator_transactions.c */

/* False while the worker's last one is not over. */
bool sim_transaction_begin(struct sim *sim, const struct sim_worker *worker);
void sim_transaction_add(struct sim *sim, const struct sim_worker *worker,
                         const struct queue_delivery *delivery, enum queue_ack_type ack_type);
/* Kafka ends it, or the queue learns that. */
void sim_transaction_step(struct sim *sim, size_t index);
void sim_transactions_confirm(struct sim *sim);
/* The queue has been loaded. */
void sim_transactions_restore(struct sim *sim);

/* simulator_checks.c */

struct sim_record *sim_record_of(struct sim *sim, const struct record *record);
struct sim_record *sim_record_at(struct sim *sim, const struct queue_delivery *run, uint32_t index);
/* Whether it has been accepted late, for another worker. */
bool sim_is_finished(const struct queue_delivery *delivery);
void sim_require(const struct sim *sim, bool condition, const char *promise);
void sim_check_delivery(struct sim *sim, const struct queue_delivery *delivery, uint32_t index);
void sim_check_letter(struct sim *sim, const struct queue_dead_letter *dead);
void sim_check_limits(const struct sim *sim);
/* What is stored loads as the same records. */
void sim_check_store(struct sim *sim);
void sim_check_end(struct sim *sim);
/* The commit under way has landed, and the workers have been told. */
void sim_confirm(struct sim *sim);
/* The queue's memory is lost. */
void sim_forget_unconfirmed(struct sim *sim);
/* It may come once more, although later records of its key have. */
void sim_allow_again(struct sim *sim, const struct sim_record *r);
/* From now on, the partition's records may rightly come again. */
void sim_forgive(struct sim *sim, int32_t partition);
