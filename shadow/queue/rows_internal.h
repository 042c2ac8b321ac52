/* What rows.c, which writes a queue's rows, shares with rows_read.c, which reads them. */
#pragma once

#include "shadow/queue/table_internal.h"

enum {
    FORMAT_VERSION = 2,
    FORMAT_OLDEST_VERSION = 1, /* its partition rows end after the fingerprint */

    /* A key's first byte. They sort in the order in which a load needs them. */
    KEY_HEAD = 'h',
    KEY_IDS = 'i',
    KEY_DLQ_TOPICS = 'l',
    KEY_PARTITION = 'p',
    KEY_TENTATIVE = 't',
    KEY_PAGE = 'u',

    PARTITION_BYTES = 4,
    OFFSET_BYTES = 8,
    KEY_SIZE_MAX = 1 + PARTITION_BYTES + OFFSET_BYTES,
};

/* Consecutive offsets that share all else. */
struct range {
    int64_t first;
    int64_t count;
    struct history history;
    uint64_t due_unix_ms; /* 0 when due at once */
    uint64_t key_hash;    /* 0 when not ordered */
};

/* Forgets what has changed. */
void rows_mark_stored(struct queue *queue);
