/*
 * start_position: where a queue begins that has neither state nor a mirror. Only shadow/runner
 * includes this.
 *
 * A partition in which the plain group has an offset begins there. For the others, the first of
 * these decides: the `start` setting; a share group's share.auto.offset.reset; a topic that is
 * under a day old and whole; the first worker's auto.offset.reset; a share group's default, the
 * end.
 *
 * Invariants  A queue that is known to have run before passes over nothing.
 *             "The end" is where the log ended at the first look, however long the start then
 * takes.
 */
#pragma once

#include "shadow/runner/queue_instance.h"

/* One load's look at the topic. */
struct start_survey {
    struct queue_start choice; /* as known when the load began; it may be unset */
    const char *source;        /* of that choice, for the log */
    bool is_binding;           /* even on a young topic */
    int64_t unix_ms;

    int64_t *log_starts; /* these three by partition, and NULL unless they were needed */
    int64_t *ends;
    int64_t *at_time;
    bool is_young;
    bool has_failed; /* which matters only if the queue turns out to be new */
    enum runner_error error_kind;
    struct failure failure;
};

struct start_survey start_survey_plan(struct queue_instance *s);
/* For a queue that turns out to have run before. */
struct start_survey start_survey_of_known_queue(void);
/* On a cluster thread. `committed` has the plain group's offsets. */
void start_survey_ask(struct start_survey *survey, struct job *job, const struct topic_view *topic,
                      const struct group_offset *committed);
/* Back on the runner's thread. Returns whether it can say where to start. */
bool start_survey_conclude(struct start_survey *survey, struct queue_instance *s,
                           const struct topic_view *topic);
/* Gives a new queue its partitions, at `starts` or further on. Returns the offsets skipped. */
uint64_t start_survey_apply(const struct start_survey *survey, const struct queue_instance *s,
                            struct queue *queue, const struct queue_position *starts, size_t count);

/* Whether the queue is new, and cannot be loaded until somebody says where it starts. */
bool start_is_awaited(struct queue_instance *s);
void start_forget(struct queue_instance *s);

/* An ISO 8601 duration as Java reads it, such as P1DT2H30M0.5S, if it is not negative. */
MUST_USE bool start_parse_duration(struct slice text, uint64_t *ms);
