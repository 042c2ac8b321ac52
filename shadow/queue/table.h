/*
 * table: the engine's own structures. Only shadow/queue includes this.
 *
 * An entry is in one page, which is how it is stored, and in one place, which is what it waits for:
 *
 *     log -> FRESH ----------> HELD -> accepted
 *            RETRY, SUSPECT -> HELD -> WAITING -> RETRY, SUSPECT
 *                              HELD -> DEAD -> WRITING -> dead-lettered, or WAITING -> DEAD
 *
 * Without its payload it reaches RETRY, SUSPECT or DEAD by way of COLD and WANTED.
 */
#pragma once

#include "base/random.h"
#include "shadow/queue/heap.h"
#include "shadow/queue/intake.h"
#include "shadow/queue/state.h"

enum {
    PAGE_OFFSETS = 512
};

enum place {
    PLACE_NONE,    /* between two places */
    PLACE_FRESH,   /* read, and never delivered */
    PLACE_RETRY,   /* to be delivered again */
    PLACE_SUSPECT, /* the same, but in limited company */
    PLACE_DEAD,    /* to be written to the dead-letter topic */
    PLACE_WRITING, /* being written there */
    PLACE_HELD,
    PLACE_WAITING, /* until its due time */
    PLACE_COLD,    /* due, without its payload */
    PLACE_WANTED,  /* the same, and part of the sweep that is under way */
    PLACE_COUNT,
};

/* Who a payload is read again for. Each has its own room, so neither can block the other. */
enum errand {
    ERRAND_WORKER,
    ERRAND_DEAD_LETTER,
    ERRAND_COUNT,
};

/* What is stored about an unfinished record, apart from its due time. */
struct history {
    uint32_t deliveries;
    uint32_t failures; /* those that count towards the limit */
    uint32_t company;  /* the most records that its holder may have; 0 for any number */
    enum queue_cause cause;
};

struct queue_entry {
    int64_t offset;
    struct history history;
    struct record *record;
    struct page *page;
    struct queue_entry *page_prev, *page_next;
    struct queue_entry *prev, *next; /* in its place */
    struct queue_holder *holder;
    struct heap_node node; /* WAITING: by due time. WANTED: by offset. */
    uint8_t place;
    uint8_t failed_writes;
};

struct page {
    struct partition *partition;
    int64_t first_offset;
    struct queue_entry *entries; /* by offset. An empty page lives until its change is taken. */
    struct page *prev, *next;
    struct page *next_changed;
    bool is_changed;
    bool is_stored;
};

enum trust {
    TRUST_FULL,
    TRUST_UNCHECKED,       /* the stream has yet to show the anchor */
    TRUST_DOUBTED,         /* this and the next two wait for facts */
    TRUST_ANCHOR_MISSING,  /* compacted away, or lost in a truncation */
    TRUST_ANCHOR_REPLACED, /* another record has its offset */
};

struct partition {
    int32_t index;
    int64_t cursor;
    int32_t leader_epoch;
    int64_t anchor; /* or QUEUE_NO_OFFSET */
    uint64_t anchor_fingerprint;
    struct page *pages; /* by offset */
    struct partition *next_changed;
    bool is_changed;

    enum trust trust;
    int32_t observed_epoch; /* becomes `leader_epoch` once the anchor is seen */
    int64_t stream;         /* the next offset that it may yield, or QUEUE_NO_OFFSET */
    size_t skipped_bytes;   /* since it last yielded something useful */

    struct queue_entry *cold[ERRAND_COUNT];
    struct queue_entry *wanted[ERRAND_COUNT];
    struct heap sweep;      /* all that are wanted */
    uint64_t next_sweep_ms; /* QUEUE_NEVER from a sweep's start until its end is noticed */
};

struct queue_holder {
    struct queue *queue;
    void *owner;
    struct queue_lease_shape shape;
    struct queue_entry *entries; /* oldest delivery first */
    size_t count;
    size_t bytes;
    size_t peak;      /* of `count`, during this lease */
    uint32_t company; /* the least of what it has taken since its hands were empty */
    uint64_t lease_start_ms;
    uint64_t oldest_since_ms;
    bool is_excused;
    struct heap_node node;
    struct queue_holder *prev, *next;
};

struct queue {
    struct queue_identity identity;
    struct queue_config config;
    struct queue_totals totals;
    uint64_t deliveries;
    uint64_t failures;
    struct prng prng;

    struct partition **partitions;
    int32_t partition_count;
    size_t page_count;
    size_t unfinished;
    size_t dying;

    struct queue_entry *lists[PLACE_HELD]; /* of the places that have one list for the queue */
    struct heap waiting;
    size_t waiting_to_die;
    size_t counts[PLACE_COUNT];
    size_t bytes[PLACE_COUNT];
    bool read_ahead_is_full;

    struct queue_holder *holders;
    size_t holder_count;
    struct heap leases;
    bool has_news;
    bool has_refused; /* a holder was given nothing although there was work */

    bool head_is_changed;
    struct partition *changed_partitions;
    struct page *changed_pages;
    struct queue_rows obsolete; /* deletions that come before all other changes */
};

/* table.c */

struct partition *table_partition(const struct queue *queue, int32_t index);
void table_touch_partition(struct queue *queue, struct partition *partition);
void table_touch(struct queue *queue, struct queue_entry *entry);
void table_free_page(struct queue *queue, struct page *page);
/* Frees all partitions and entries, and records no change. */
void table_clear(struct queue *queue);

/* Adds an entry above all others of the partition, in no place. */
struct queue_entry *table_add(struct queue *queue, struct partition *partition, int64_t offset,
                              struct history history);
/* Frees an entry, wherever it is. The caller counts it. */
void table_remove(struct queue *queue, struct queue_entry *entry);

/* An entry's payload, holder and cause may change only while it is in no place. */
void table_lift(struct queue *queue, struct queue_entry *entry);
void table_put(struct queue *queue, struct queue_entry *entry, enum place place);
void table_put_waiting(struct queue *queue, struct queue_entry *entry, uint64_t now_ms,
                       uint64_t delay_ms);
/* Puts it where its history says that it goes next. */
void table_put_due(struct queue *queue, struct queue_entry *entry);
/* Undoes the move from COLD to WANTED for one errand's entries. */
void table_cool(struct queue *queue, struct partition *partition, enum errand errand);

void table_condemn(struct queue *queue, struct queue_entry *entry, enum queue_cause cause);
enum errand table_errand(const struct queue_entry *entry);
size_t table_errand_bytes(const struct queue *queue, enum errand errand);

/* intake.c */

/* Returns when to call again. */
uint64_t intake_plan(struct queue *queue, uint64_t now_ms);
