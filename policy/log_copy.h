/*
 * log_copy: finds a place of one log in a copy of it that has other offsets, as MirrorMaker makes.
 *
 * A copy has the source's records in their order, with their timestamps. It may end early, lack
 * records that either side has compacted, and repeat a run where its writer restarted. So all that
 * precedes the first copy of a record precedes that record in the source. A record is known by its
 * timestamp, key and value; of several that are alike the first is taken, which only costs repeats.
 *
 * Invariants  No position that it gives is past the first copy of a record that is still to read.
 * Limits      One question reads LOG_COPY_PAGES_MAX pages at most, and then has no answer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LOG_COPY_PAGES_MAX = 256
};

struct log_entry {
    int64_t offset;
    int64_t timestamp_ms; /* -1 if it has none */
    uint64_t digest;      /* of its key and value */
};

/* Committed records. It may begin before the offset that was asked for. */
struct log_page {
    const struct log_entry *entries; /* valid until the next read of that log */
    size_t count;
    int64_t next_offset; /* not above the offset that was asked for, once the log has no more */
    int64_t stable_end;  /* where the first open transaction begins, or else the log's end */
};

/* One partition. Both functions return false if they cannot tell. */
struct log_access {
    void *context;
    int64_t start_offset;
    int64_t end_offset;
    bool (*read)(void *context, int64_t offset, struct log_page *page);
    /* The first record that has this timestamp or a later one; or -1. */
    bool (*find_time)(void *context, int64_t timestamp_ms, int64_t *offset);
};

enum log_answer {
    LOG_ANSWER_FAILED,
    LOG_ANSWER_NONE,
    LOG_ANSWER_FOUND,
};

/* The last record before `offset`. */
enum log_answer log_last_before(const struct log_access *log, int64_t offset,
                                struct log_entry *entry);

struct log_match {
    int64_t offset; /* in the other log: all before it comes before the place that was given */
    int64_t slack;  /* how far before that place it is, in offsets of the first log */
};

/* Finds the place before `offset` of one log in the other, which may be its source or its copy.
 * There is none if they share no record before it. */
enum log_answer log_match(const struct log_access *log, int64_t offset,
                          const struct log_access *other, struct log_match *match);

struct log_lag {
    int64_t copied_to; /* the source's first offset that the copy is not known to have */
    int64_t since_ms;  /* the timestamp there; or 0 */
};

/* There is none if the copy has records, and its last ones are not in the source. */
enum log_answer log_copy_lag(const struct log_access *source, const struct log_access *copy,
                             struct log_lag *lag);

/* The source's offset of the copy's first record. */
enum log_answer log_copy_first(const struct log_access *source, const struct log_access *copy,
                               int64_t *offset);
