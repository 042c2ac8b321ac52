/*
 * batch_limit: how many records a share consumer is sent at once. Pure.
 *
 * Records that have been sent cannot be taken back, and consumers ask for 500. One whose jobs take
 * minutes would sit on those for hours while others had nothing. So a consumer starts with one
 * record, and then gets what it works through in a minute, or in the time of two jobs. One that
 * runs long jobs side by side takes no longer over more of them, and so gets twice as many each
 * time.
 *
 * Ownership  Zeroed, it is that of a new consumer.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct batch_limit {
    size_t records;      /* 0 until a batch has been timed */
    uint64_t one_job_ms; /* the time of the latest batch of one */

    size_t timed; /* the size of the batch that is being timed, or 0 */
    size_t left;
    uint64_t began_ms;
};

size_t batch_limit_records(const struct batch_limit *limit);
/* How many it may be sent beyond those that it asks for: a quarter of a second's work. */
size_t batch_limit_extra_records(const struct batch_limit *limit);

/* A response has been filled, and the consumer now has `held` records. */
void batch_limit_sent(struct batch_limit *limit, size_t held, uint64_t now_ms);
/* So many records have been acknowledged. */
void batch_limit_settled(struct batch_limit *limit, size_t count, uint64_t now_ms);
