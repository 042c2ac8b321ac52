/*
 * consumer: reads a topic's partitions from given offsets, without a group and without blocking.
 *
 * It yields committed records only, checks CRCs, and never moves to another offset by itself. The
 * consumers of a pool share one thread that looks leaders up, two threads and connections for each
 * broker, and the batches that those have fetched. So a slow broker delays only its own partitions,
 * and a slow consumer only itself.
 *
 * Invariants  From its start on, a partition is read from one leader in one epoch, over connections
 *             that were never lost. It yields nothing before that leader has answered a request
 *             that was made after the start. After any event but a record or the end, it yields
 *             nothing more and must be stopped.
 * Limits      A consumer is fetched for until 4 MiB wait for it. The pool holds what its limit
 *             allows, and beyond that a response on each connection, and what one response grows to
 *             by decompression: 16 MiB and a batch.
 * Threads     One at a time for each consumer. The pool's functions may be called from any.
 */
#pragma once

#include "base/context.h"
#include "base/wire/records/record.h"
#include "base/wire/records/record_batch.h"
#include "shadow/client/client.h"

enum {
    CONSUMER_DLQ = -1,        /* as a partition: the first one of the dead-letter topic */
    CONSUMER_DLQ_HEADERS = 8, /* that a dead letter adds, and so may have above the limit */
};

enum consumer_event {
    CONSUMER_RECORD,
    CONSUMER_END,          /* all that is committed has been yielded, up to the offset */
    CONSUMER_OUT_OF_RANGE, /* the leader does not have the offset */
    CONSUMER_ERROR,        /* the partition cannot be read at the offset */
    CONSUMER_BROKEN, /* its leader or its connection is lost. It may be started again at once. */
};

/* Valid until the next call. Of `record`, only the partition and offset are always set. */
struct consumer_item {
    enum consumer_event event;
    struct record record;
    int32_t leader_epoch; /* the partition's, or -1 if the cluster has none */
    const char *cause;
    struct log_passed passed; /* since the last item. A batch's bytes come with its first record. */
    int64_t batch_end;        /* the offset after the record's batch */
};

/* `limit_hits` counts the fetches that were cut, or that waited, for lack of memory. */
struct consumer_pool *consumer_pool_new(const struct context *env, const struct client *client,
                                        size_t limit_bytes, struct metric *limit_hits);
/* Waits for its threads to end, after which it leaves `client` alone. Takes NULL, like the next. */
void consumer_pool_stop(struct consumer_pool *pool);
/* Once it is stopped and its consumers are closed. */
void consumer_pool_free(struct consumer_pool *pool);
/* After a reload. Every running partition breaks, and new connections use the newest settings. */
void consumer_pool_reconfigure(struct consumer_pool *pool, size_t limit_bytes);
size_t consumer_pool_held_bytes(struct consumer_pool *pool);

/* `wake` is called, on any thread, when consumer_next() has something again. It may be NULL. The
 * owner must then read on or pause, because others may be waiting for the memory. The names are
 * copied. */
struct consumer *consumer_open(struct consumer_pool *pool, const char *topic, const char *dlq_topic,
                               void (*wake)(void *context), void *context);
/* From now on `wake` is not called. Takes NULL. */
void consumer_close(struct consumer *consumer);

void consumer_start(struct consumer *consumer, int32_t partition, int64_t offset);
void consumer_stop(struct consumer *consumer, int32_t partition);

/* Forgets the partition's leader if that is of an earlier epoch, and returns whether it did. The
 * partition, if it runs, yields nothing more and must be stopped. A leader that is cut off from the
 * controllers never learns that it was replaced, so its own responses would not end the reading. */
MUST_USE bool consumer_observe_epoch(struct consumer *consumer, int32_t partition,
                                     int32_t leader_epoch);

bool consumer_next(struct consumer *consumer, struct consumer_item *item);
/* The owner has taken the rest of the last record's batch by itself. */
void consumer_skip_batch(struct consumer *consumer);
/* The owner wants nothing until its next consumer_next(). Meanwhile the pool may take back what it
 * has fetched, which breaks the partitions that this was for. */
void consumer_pause(struct consumer *consumer);
