/*
 * runner_row: the one row of a queue that the runner keeps, beside those of the queue engine.
 * docs/formats.md gives the format. The row is absent while all of it is zero.
 */
#pragma once

#include "shadow/queue/rows.h"

#define RUNNER_ROW_KEY "z"

/* Times are Unix times, and 0 for what has not happened. */
struct runner_row {
    uint64_t skipped; /* offsets that the queue began after, until it is moved back */
    int64_t started_ms;
    int64_t abandoned_ms;
    int64_t retired_ms;
    uint64_t retired_unfinished;
};

void runner_row_add(const struct runner_row *row, struct queue_rows *rows);

/* Takes the row out of rows that were read from the store, and leaves those of the engine. */
MUST_USE bool runner_row_take(struct queue_rows *rows, struct runner_row *row,
                              struct failure *failure);

/* A store_visit_fn, whose context is a struct queue_rows. */
bool runner_row_collect(void *rows, struct slice key, struct slice value);
