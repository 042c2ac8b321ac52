/*
 * dead_letter: a record as it stands in the dead-letter topic.
 *
 * It has the record's key, value and headers, and then seven headers that say whose it is, where
 * it came from and why it is there. They come last, so they can be taken off again. A worker's
 * error, if there is one, is just before them.
 */
#pragma once

#include "base/arena.h"
#include "base/wire/records/record.h"

#define DLQ_SUFFIX ".dlq"

enum {
    DEAD_LETTER_HEADERS = 8
};

struct dead_letter {
    struct record original; /* with its own partition, offset and timestamp */
    struct slice group;
    struct slice topic;
    struct slice cause;
    int64_t deliveries;
    struct slice error; /* or null */
};

/* The record to write. It borrows from the dead letter and the arena. */
struct record dead_letter_encode(const struct dead_letter *letter, struct arena *arena);

/* Returns false for a record that is not a dead letter of this queue. `letter` borrows from
 * `encoded`. */
MUST_USE bool dead_letter_decode(const struct record *encoded, const char *group, const char *topic,
                                 struct dead_letter *letter);
