/*
 * compacted_topic: a topic of holdfast's own with one partition, used as a map from keys to values.
 *
 * Threads  One, and never a relay loop. Calls block, and give up once `stop_fd` is readable.
 */
#pragma once

#include "base/context.h"
#include "shadow/client/client.h"

struct key_value {
    struct slice key;
    struct slice value;
};

enum compacted_read {
    COMPACTED_READ,    /* to its end */
    COMPACTED_ABSENT,  /* there is no such topic, or holdfast may not describe it */
    COMPACTED_REFUSED, /* the broker will not let holdfast read it */
    COMPACTED_FAILED,
};

struct compacted_topic {
    const struct context *env;
    const struct client *client;
    const char *name;
    int stop_fd;

    /* Sees each record once, in order. NULL says that the log was replaced: forget the others. */
    void (*on_record)(void *context, const struct key_value *record);
    void *context;

    /* Zero at first. */
    struct uuid id;
    int64_t next_offset;
    struct producer *producer;
    bool was_refused; /* the last call failed for want of a right, or by another final error */
};

/* Reads the records that are new since the last call. `cluster` has the topic, if that exists. */
enum compacted_read compacted_topic_read(struct compacted_topic *t,
                                         const struct cluster_view *cluster,
                                         struct failure *failure);

/* With three replicas, or one on each broker if there are fewer. It may exist already. */
MUST_USE bool compacted_topic_create(struct compacted_topic *t, size_t broker_count,
                                     struct failure *failure);

/* Returns once the in-sync replicas have them all. A null value deletes its key. */
MUST_USE bool compacted_topic_write(struct compacted_topic *t, const struct key_value *records,
                                    size_t count, struct failure *failure);

/* Closes the producer, which the next write opens again. */
void compacted_topic_disconnect(struct compacted_topic *t);
