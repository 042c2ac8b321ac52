/*
 * dead_letter_topics: the topics that hold a queue's dead letters, and how many each holds.
 *
 * A queue has one such topic until `dead_letter_topic` changes. An earlier one stays in the list
 * for as long as it has dead letters. The counts are brought up to date from the queue's totals, so
 * the list is stored only when a name changes or a count is corrected, and not for each dead
 * letter.
 *
 * Invariants  QUEUE_REDRIVE reads the first topic, whose id, fetch offset and end the queue itself
 *             keeps.
 *             A list that was never set has no topics, and stands for the default name alone.
 */
#pragma once

#include "shadow/queue/ingest.h"

enum {
    DLQ_TOPICS_MAX = 8,
    DLQ_TOPIC_NAME_SIZE = 256,
};

struct dlq_topic {
    char name[DLQ_TOPIC_NAME_SIZE];
    uint64_t letters; /* of this queue: from the fetch offset on, and left below it */
    struct queue_redrive_source redrive;
    int64_t fetch_offset; /* of the dead letters below it, only the left ones are dead still */
};

struct dlq_topics {
    struct dlq_topic items[DLQ_TOPICS_MAX];
    size_t count;
    size_t current; /* the one that new dead letters go to */

    /* The queue's totals when `letters` were right. */
    uint64_t dead_lettered;
    uint64_t redriven;
};

/* The list as it is now. It has at least one topic. */
void queue_dlq_topics(const struct queue *queue, struct dlq_topics *out);

/* Stores a list that queue_dlq_topics() has just given, with the caller's changes. Which topic is
 * first, and its id and fetch offset, may change only while no redriven record is unfinished and
 * the stream of QUEUE_REDRIVE is stopped. */
void queue_set_dlq_topics(struct queue *queue, const struct dlq_topics *topics);

/* Adds dead letters that their topic no longer has to the total of the gone, or of the skipped. */
void queue_count_missing_dead_letters(struct queue *queue, enum queue_total total, uint64_t count);

/* The dead letters that have been written and not redriven, in all topics. */
uint64_t queue_dead_letter_count(const struct queue *queue);
