/*
 * What the runner's files about dead letters share. Only shadow/runner includes this.
 *
 *     dead_letters.c            writes a queue's dead letters
 *     dead_letter_count.c       counts those that remain
 *     dead_letter_topic.c       creates and checks their topic
 *     dead_letter_producers.c   the producers, which all queues share
 *     commands_dead_letters.c   lists, redrives and discards them
 */
#pragma once

#include "shadow/queue/dead_letter_topics.h"
#include "shadow/runner/queue_instance.h"

/* dead_letters.c: makes that topic of the list the first, which QUEUE_REDRIVE reads. No redrive and
 * no log check may be under way. */
void dead_letters_turn_to(struct queue_instance *s, size_t index);

/* dead_letter_producers.c */

struct dlq_producers *dlq_producers_new(void);
/* Once the runner's threads have ended. */
void dlq_producers_free(struct dlq_producers *producers);
/* The producer of that style, which is opened if need be. NULL after a failure. */
MUST_USE struct producer *dlq_producers_get(struct runner *runner, enum producer_style style,
                                            producer_delivery_fn *answer, struct failure *failure);
/* Later dead letters get new producers. The old producers are closed once their writes have
 * ended. */
void dlq_producers_retire(struct runner *runner);
void dlq_producers_poll(struct runner *runner);

/* dead_letter_topic.c. These are for a job's thread. */

/* As job_describe(). A name that Kafka does not allow is that of an absent topic. */
MUST_USE bool dlq_topic_describe(struct job *job, const char *name, struct cluster_view *view);
/* Makes the topic ready for the dead letters of the job's queue instance. Unless `refused_bytes` is
 * 0, Kafka has refused a dead letter of that size, uncompressed, as too large. */
MUST_USE bool dlq_topic_prepare(struct job *job, const char *name, size_t refused_bytes);

/* dead_letter_count.c */

struct dlq_counter *dlq_count_new(void);
/* Ends the count that is under way, and forgets how far each topic was counted. */
void dlq_count_reset(struct queue_instance *s);
void dlq_count_step(struct queue_instance *s);
/* While this is true, no dead letter may be sent: the count must know which writes preceded it. */
bool dlq_count_blocks_writes(const struct queue_instance *s);

/* Has every topic counted afresh, for a redrive. */
void dlq_count_refresh(struct queue_instance *s);
bool dlq_count_is_fresh(const struct queue_instance *s);
/* Once the count is fresh: that topic's offsets. False if it could not be counted. */
MUST_USE bool dlq_count_bounds(const struct queue_instance *s, size_t index, int64_t *start,
                               int64_t *end, struct failure *failure);
/* Once the count is fresh: redrives the dead letters that were counted, and sets their number. */
MUST_USE bool dlq_count_redrive(struct queue_instance *s, uint64_t *count, struct failure *failure);
