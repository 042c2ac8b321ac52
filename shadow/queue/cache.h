/*
 * cache: a place outside memory for the payloads that wait, which spares reading the log again.
 *
 * The queue puts a payload there when it has no room for it, and keeps only its location. The cache
 * may refuse or lose any payload, which is then read from the log.
 *
 * Invariants  A location belongs to one unfinished record, and is dropped with it. So no payload
 *             outlives a rewind or a load.
 *             A read yields exactly what was last put at that location, or nothing.
 *             A cached payload does not count as a copy: once the log has lost the record, it is
 *             gone.
 */
#pragma once

#include "shadow/queue/queue.h"

enum {
    QUEUE_NOT_CACHED = 0, /* as a location */
    QUEUE_CACHE_READ_RECORDS = 1024,
};

struct queue_cache_room {
    uint64_t bytes; /* that this queue may fill, with what it has there now */
    bool is_full;
};

/* None of these may block, or call the queue. */
struct queue_cache {
    /* Copies the record and returns its location, or refuses it with QUEUE_NOT_CACHED. */
    uint32_t (*put)(void *context, const struct record *record);
    void (*drop)(void *context, uint32_t location);
    struct queue_cache_room (*room)(void *context);
    void *context;
};

/* The reader takes the locations in order, and stops once it has `max_bytes` of records. */
struct queue_cache_read {
    uint32_t locations[QUEUE_CACHE_READ_RECORDS];
    size_t count;
    size_t max_bytes;

    struct record *records[QUEUE_CACHE_READ_RECORDS]; /* the reader's; NULL for one that is lost */
    size_t done;
};

/* Before the queue reads its first record. The cache must last as long as the queue. */
void queue_use_cache(struct queue *queue, struct queue_cache cache);

/* One read is under way at a time. Begin one only when it is wanted. */
bool queue_wants_cache_read(const struct queue *queue);
void queue_begin_cache_read(struct queue *queue, struct queue_cache_read *read);
void queue_end_cache_read(struct queue *queue, const struct queue_cache_read *read);
