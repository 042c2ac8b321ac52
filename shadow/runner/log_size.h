/*
 * log_size: estimates where in a partition's log its bytes lie, from the batches that were read.
 *
 * Kafka tells a log's size only to a client with rights on the cluster, and never by offset. This
 * is how a queue knows which records retention.bytes is coming near. Pure.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    LOG_SIZE_SPANS = 16
};

/* Zeroed, it knows nothing. */
struct log_size {
    struct log_span {
        int64_t first;
        int64_t end;
        uint64_t bytes;
    } spans[LOG_SIZE_SPANS]; /* by offset */
    size_t count;
};

/* The offsets from `first` up to `end` take these bytes. What it has already is ignored. */
void log_size_add(struct log_size *size, int64_t first, int64_t end, uint64_t bytes);

/* Forgets what a log with these bounds does not have. */
void log_size_trim(struct log_size *size, int64_t start, int64_t end);

/* The offset from which the log takes about `bytes` up to its `end`. 0 if it takes fewer, or
 * nothing is known. Offsets that were not read are taken to be like the nearest that were. */
int64_t log_size_find(const struct log_size *size, int64_t end, uint64_t bytes);
