#include "shadow/runner/runner_row.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    VERSION = 1,
    NUMBERS = 6, /* with the version */
    NUMBER_BYTES = 21,
};

void runner_row_add(const struct runner_row *row, struct queue_rows *rows)
{
    char text[NUMBERS * NUMBER_BYTES];
    snprintf(text, sizeof text, "%d %" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRIu64,
             VERSION, row->skipped, row->started_ms, row->abandoned_ms, row->retired_ms,
             row->retired_unfinished);
    bool is_empty = row->skipped == 0 && row->abandoned_ms == 0 && row->retired_ms == 0;
    queue_rows_add(rows, slice_of(RUNNER_ROW_KEY), is_empty ? SLICE_NULL : slice_of(text));
}

bool runner_row_take(struct queue_rows *rows, struct runner_row *row, struct failure *failure)
{
    *row = (struct runner_row){0};
    if (rows->count == 0 || !slice_is(rows->items[rows->count - 1].key, RUNNER_ROW_KEY)) {
        return true;
    }
    struct slice rest = rows->items[--rows->count].value;
    int64_t numbers[NUMBERS] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < NUMBERS; i++) {
        ok = slice_to_int64(slice_split(&rest, ' '), &numbers[i]) && numbers[i] >= 0;
    }
    if (numbers[0] > VERSION) {
        return failure_set(failure, "the queue's state has a newer format: upgrade holdfast");
    }
    if (!ok || numbers[0] != VERSION || rest.size > 0) {
        return failure_set(failure, "the last row of the queue's state is corrupt");
    }
    *row = (struct runner_row){(uint64_t)numbers[1], numbers[2], numbers[3], numbers[4],
                               (uint64_t)numbers[5]};
    return true;
}

bool runner_row_collect(void *rows, struct slice key, struct slice value)
{
    queue_rows_add(rows, key, value.data != NULL ? value : slice_of(""));
    return true;
}
