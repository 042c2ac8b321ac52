/*
 * entry_internal: what the table knows of an unfinished record. Only shadow/queue includes this.
 *
 * An entry is in one page, which is how it is stored, and in one state, which is what it waits for:
 *
 *     log -> FRESH ----------> HELD -> accepted
 *            RETRY, SUSPECT -> HELD -> WAITING -> RETRY, SUSPECT
 *                              HELD -> DEAD -> WRITING -> dead-lettered, or WAITING -> DEAD
 *                              HELD -> PENDING -> as from HELD
 *
 *     log -> BLOCKED, DELAYED -> RETRY
 *
 * Without its payload it reaches RETRY, SUSPECT or DEAD by way of CACHED and LOADING if the cache
 * has that, and otherwise by way of COLD and WANTED. A record that has never been delivered may be
 * packed, and have no entry until it is due.
 *
 * An entry that is accepted late, while another consumer holds it, leaves its page at once. It
 * stays HELD, and is otherwise finished, until that consumer lets go of it.
 *
 * An entry stands for a run of records (record_run.h) for as long as they share one fate, which is
 * while they are FRESH, HELD or PENDING for the first time. All counts are of records. Only its
 * consumer splits a run that is held.
 */
#pragma once

#include "base/heap.h"
#include "shadow/queue/types.h"

enum entry_state {
    ENTRY_NONE,    /* unlinked, between two states */
    ENTRY_FRESH,   /* read, and never delivered */
    ENTRY_RETRY,   /* to be delivered again, or after a wait */
    ENTRY_SUSPECT, /* the same, but with an isolation limit */
    ENTRY_DEAD,    /* to be written to the dead-letter topic */
    ENTRY_WRITING, /* being written there */
    ENTRY_HELD,
    ENTRY_PENDING, /* acknowledged in a transaction whose outcome is open */
    ENTRY_WAITING, /* until its back-off ends */
    ENTRY_DELAYED, /* until its time on the wall clock */
    ENTRY_BLOCKED, /* until it is first of its key */
    ENTRY_COLD,    /* due, without its payload, like all that follow */
    ENTRY_WANTED,  /* part of the refetch that is under way */
    ENTRY_CACHED,  /* the cache has it */
    ENTRY_LOADING, /* part of the read from the cache that is under way */
    ENTRY_STATE_COUNT,
};

/* Why a payload is fetched again. Each reason has its own room, so none can block another. */
enum refetch_reason {
    REFETCH_REASON_DEAD_LETTER,
    REFETCH_REASON_BLOCKED,
    REFETCH_REASON_WORKER,
    REFETCH_REASON_COUNT,
};

enum {
    /* One for each reason, and for the last reason one for each priority. */
    COLD_LISTS = REFETCH_REASON_WORKER + PRIORITY_LEVELS
};

/* What is stored about an unfinished record, apart from its due time. */
struct history {
    uint32_t deliveries;
    uint32_t failures;        /* those that count towards the limit */
    uint32_t isolation_limit; /* the most records that its consumer may have; 0 for any number */
    enum queue_cause cause;
};

struct queue_entry {
    int64_t offset;
    int64_t timestamp_ms; /* until its payload is read, that of its page's first entry */
    struct history history;
    struct record *record;
    struct page *page; /* NULL once it is finished */
    struct queue_entry *page_prev, *page_next;
    struct queue_entry *prev, *next; /* in the list of its state */
    union {
        struct queue_consumer *consumer; /* while it is HELD */
        uint32_t location;               /* in the cache, while it has no `record` */
    };
    struct key_chain *chain; /* NULL unless it is ordered by key */
    struct queue_entry *chain_prev, *chain_next;
    union {
        struct heap_node node; /* WAITING, DELAYED: by due time. WANTED: by offset. */
        struct queue_transaction *transaction; /* while it is PENDING */
    };
    uint32_t delivery;  /* the number of its latest delivery among all of the queue's */
    uint16_t streak;    /* the mark of the streak in which it first failed, or 0 */
    uint16_t following; /* further records of its run */
    uint8_t state;
    uint8_t pending_ack; /* an enum queue_ack_type, while it is PENDING */
    uint8_t priority;
    bool is_blocked;
    bool has_own_timestamp;
    uint8_t failed_writes;
    uint8_t slab_slot;
};

static inline uint32_t entry_count(const struct queue_entry *entry)
{
    return entry->following + 1U;
}

/* The offset after its last record. */
static inline int64_t entry_end(const struct queue_entry *entry)
{
    return entry->offset + entry_count(entry);
}

static inline void history_count_up(uint32_t *count)
{
    *count += *count < UINT32_MAX;
}
