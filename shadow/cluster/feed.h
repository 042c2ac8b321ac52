/*
 * feed: reads a topic's partitions from given offsets, without a group and without blocking.
 *
 * It yields committed records only, checks CRCs, and never moves to another offset by itself.
 * After an error a partition must be stopped: librdkafka would go on behind a corrupt batch.
 *
 * Limits   It fetches until it holds 4 MiB or 50,000 records, plus one response from each broker:
 *          1 MiB before decompression, or one batch if that is larger.
 * Threads  One at a time. feed_close() waits for librdkafka's threads.
 */
#pragma once

#include "base/environment.h"
#include "base/failure.h"
#include "shadow/queue/record.h"

enum {
    FEED_SIDE = -1 /* as a partition: the first one of the side topic */
};

enum feed_event {
    FEED_RECORD,
    FEED_END,          /* all that is committed has been yielded, up to the offset */
    FEED_OUT_OF_RANGE, /* the leader does not have the offset */
    FEED_ERROR,        /* the partition cannot be read at the offset */
    FEED_LOST,         /* the feed does not know the partition, and must be opened again */
    FEED_DISCONNECTED, /* from some broker. It has no partition. */
};

/* Valid until the next call. Of `record`, only the partition and offset are always set. */
struct feed_item {
    enum feed_event event;
    struct record record;
    int32_t broker;
    const char *cause;
};

/* `wake` is called, on any thread, when feed_next() has something again. The names are copied. */
MUST_USE struct feed *feed_open(const struct environment *env, const char *topic,
                                const char *side_topic, void (*wake)(void *context), void *context,
                                struct failure *failure);
/* From now on `wake` is not called. */
void feed_mute(struct feed *feed);
/* Every partition must have been stopped. */
void feed_close(struct feed *feed);

void feed_start(struct feed *feed, int32_t partition, int64_t offset);
void feed_stop(struct feed *feed, int32_t partition);

bool feed_next(struct feed *feed, struct feed_item *item);
