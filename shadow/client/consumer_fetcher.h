/*
 * consumer_fetcher: the thread that reads a consumer's partitions from one leader, and what it
 * shares with consumer.c.
 *
 * A fetcher lasts as long as its connection, and while any partition is routed to it.
 *
 * Threads  The consumer's lock covers all that is not said to be one thread's.
 */
#pragma once

#include <pthread.h>

#include "base/wire/records/record_batch.h"
#include "shadow/client/consumer.h"

struct consumer_partition {
    uint64_t run;   /* counts stops. Only the owner writes it, and so may read it unlocked. */
    bool is_wanted; /* started, and not ended by an event */
    int64_t offset; /* of the next fetch */
    bool has_told_end;
    struct fetcher *fetcher; /* NULL until its leader is known */
    int32_t leader_epoch;
    struct log_passed passed; /* since its last item. The owner's. */
};

/* What one fetch gave one partition: records, and then perhaps an event. */
struct partition_data {
    int32_t partition;
    uint64_t run;
    int32_t leader_epoch;
    int64_t first_offset;
    int64_t next_offset;
    struct log_batch *batches;
    struct log_passed passed;  /* after them */
    enum consumer_event event; /* CONSUMER_RECORD for none */
    const char *cause;
    struct partition_data *next;
};

/* One fetch's data, and the memory behind them. */
struct fetch_buffer {
    struct arena arena;
    size_t bytes; /* counted in the pool */
    struct partition_data *partitions;
    struct fetch_buffer *prev, *next;
};

struct fetcher {
    struct consumer *consumer;
    struct address address;
    bool is_dlq;
    pthread_t thread;
    bool has_ended;
    struct fetcher *next;

    /* Its own thread's. */
    size_t turn; /* the partition that has the first claim on the next response */
    struct decompressor decompressor;
};

struct consumer {
    const struct context *env;
    const struct client *client;
    struct consumer_pool *pool;
    char *topics[2]; /* the main topic, and the dead-letter topic */
    int stop_fd;
    pthread_t router;

    pthread_mutex_t lock;
    pthread_cond_t routes_wanted;
    pthread_cond_t fetches_wanted;
    bool is_closing;
    void (*wake)(void *context); /* NULL once it is muted */
    void *context;
    struct consumer_partition *states; /* CONSUMER_DLQ first. Only the owner resizes it. */
    size_t state_count;
    struct fetcher *fetchers;
    struct fetch_buffer *queued;
    size_t queued_bytes;
    bool wants_room; /* a fetcher waits for that */

    /* The owner's. */
    struct fetch_buffer *current; /* that the last item borrows from */
    struct header_room headers;
};

static inline struct consumer_partition *consumer_state_of(const struct consumer *consumer,
                                                           int32_t partition)
{
    return &consumer->states[partition - CONSUMER_DLQ];
}

/* With the lock. The caller routes a partition to it before letting go. NULL without a thread. */
struct fetcher *fetcher_start(struct consumer *consumer, const struct address *address,
                              bool is_dlq);
/* With the lock: whether a fetch may begin. */
bool consumer_has_room(const struct consumer *consumer);
void fetch_buffer_free(struct consumer *consumer, struct fetch_buffer *buffer); /* takes NULL */
