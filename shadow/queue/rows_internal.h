/* What rows.c, which writes a queue's rows, shares with rows_read.c, which reads them. */
#pragma once

#include "shadow/queue/table_internal.h"

enum {
    FORMAT_VERSION = 2,
    FORMAT_OLDEST_VERSION = 1, /* its partition rows end after the fingerprint */

    /* A key's first byte. They sort in the order in which a load needs them. */
    KEY_HEAD = 'h',
    KEY_IDS = 'i',
    KEY_LEFT_LETTERS = 'k',
    KEY_DLQ_TOPICS = 'l',
    KEY_PARTITION = 'p',
    KEY_TENTATIVE = 't',
    KEY_PAGE = 'u',
    KEY_TRANSACTION = 'v',
    KEY_ERROR = 'x',

    /* One number holds a range's cause, its priority, and whether it is of a backlog. */
    RANGE_PRIORITY_UNIT = 32,
    RANGE_BACKLOG_FLAG = 512,
    /* A first number that is too large for a gap begins a short range: one record that differs from
     * the range before it only in its due time. The number holds that difference, and a small gap.
     * The largest of those says that the gap follows. */
    SHORT_RANGE_BASE = PAGE_OFFSETS + 1,
    SHORT_RANGE_GAPS = 4,

    PARTITION_BYTES = 4,
    OFFSET_BYTES = 8,
    KEY_SIZE_MAX = 1 + PARTITION_BYTES + OFFSET_BYTES,
};

_Static_assert((int)QUEUE_CAUSE_COUNT <= (int)RANGE_PRIORITY_UNIT &&
                   PRIORITY_LEVELS * RANGE_PRIORITY_UNIT <= RANGE_BACKLOG_FLAG,
               "the parts of that number do not overlap");

/* Consecutive offsets that share all else. */
struct range {
    int64_t first;
    int64_t count;
    struct history history;
    uint64_t due_unix_ms; /* 0 when due at once */
    uint64_t key_hash;    /* 0 when not ordered */
    uint8_t priority;
    bool is_backlog;
};

/* Forgets what has changed. */
void rows_mark_stored(struct queue *queue);
