/*
 * consumer: reads a topic's partitions from given offsets, without a group and without blocking.
 *
 * It yields committed records only, checks CRCs, and never moves to another offset by itself. One
 * thread looks leaders up, and each leader has a thread and a connection of its own, so that a slow
 * broker delays only its own partitions.
 *
 * Invariants  From its start on, a partition is read over one connection, from one leader in one
 *             epoch. After any event but a record or the end, it yields nothing more and must be
 *             stopped.
 * Limits      It fetches until it holds 4 MiB, plus one response from each broker: 1 MiB that may
 *             grow to 16 MiB by decompression, or one batch if that is larger. See also the pool.
 * Threads     One at a time. consumer_close() waits for the consumer's own threads.
 */
#pragma once

#include <stdatomic.h>

#include "base/context.h"
#include "base/wire/records/record.h"
#include "base/wire/records/record_batch.h"
#include "shadow/client/client.h"

enum {
    CONSUMER_DLQ = -1,        /* as a partition: the first one of the dead-letter topic */
    CONSUMER_DLQ_HEADERS = 7, /* that a dead letter adds, and so may have above the limit */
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

/*
 * The memory of all consumers. Half goes to whichever comes first. Once that is taken, a consumer
 * fetches only when it has nothing queued, and then an even share of the other half. So none waits
 * for another.
 */
struct consumer_pool {
    atomic_size_t limit_bytes; /* the owner sets this and the next, and zeroes the rest */
    struct metric *cut_fetches;
    atomic_size_t held_bytes;
    atomic_size_t fetcher_count;
};

/* `wake` is called, on any thread, when consumer_next() has something again. It may be NULL. The
 * names are copied. */
MUST_USE struct consumer *consumer_open(const struct context *env, const struct client *client,
                                        struct consumer_pool *pool, const char *topic,
                                        const char *dlq_topic, void (*wake)(void *context),
                                        void *context, struct failure *failure);
/* From now on `wake` is not called. */
void consumer_mute(struct consumer *consumer);
void consumer_close(struct consumer *consumer);

void consumer_start(struct consumer *consumer, int32_t partition, int64_t offset);
void consumer_stop(struct consumer *consumer, int32_t partition);

/* Forgets the partition's leader if that is of an earlier epoch, and returns whether it did. The
 * partition, if it runs, yields nothing more and must be stopped. A leader that is cut off from the
 * controllers never learns that it was replaced, so its own responses would not end the reading. */
MUST_USE bool consumer_observe_epoch(struct consumer *consumer, int32_t partition,
                                     int32_t leader_epoch);

bool consumer_next(struct consumer *consumer, struct consumer_item *item);
