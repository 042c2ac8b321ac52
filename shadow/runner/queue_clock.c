#include "shadow/runner/queue_clock.h"

#include <stdlib.h>

enum {
    BUSY_MS = 250, /* of work, or of waiting for a core, that is no stall yet */
    JUMP_MS = 2000,
    JUMP_SETTLES_MS = 5 * 60 * 1000,
};

void queue_clock_init(struct queue_clock *t, struct time_reading reading)
{
    *t = (struct queue_clock){
        .now_ms = reading.monotonic_ms,
        .unix_ms = reading.unix_ms,
        .monotonic_ms = reading.monotonic_ms,
        .trusted_offset_ms = reading.unix_ms - (int64_t)reading.monotonic_ms,
    };
}

static void follow_wall_clock(struct queue_clock *t, struct time_reading reading)
{
    int64_t offset_ms = reading.unix_ms - (int64_t)reading.monotonic_ms;
    if (!t->doubts_wall_clock) {
        t->doubt_since_ms = reading.monotonic_ms;
    }
    t->doubts_wall_clock = llabs(offset_ms - t->trusted_offset_ms) > JUMP_MS &&
                           reading.monotonic_ms - t->doubt_since_ms < JUMP_SETTLES_MS;
    if (!t->doubts_wall_clock) {
        t->trusted_offset_ms = offset_ms;
    }
    /* Either time may be right, and the earlier one does no harm. */
    int64_t trusted_ms = (int64_t)reading.monotonic_ms + t->trusted_offset_ms;
    t->unix_ms = trusted_ms < reading.unix_ms ? trusted_ms : reading.unix_ms;
}

void queue_clock_update(struct queue_clock *t, struct time_reading reading, uint64_t slept_ms)
{
    uint64_t elapsed_ms = reading.monotonic_ms - t->monotonic_ms;
    uint64_t excess_ms = elapsed_ms > BUSY_MS && elapsed_ms - BUSY_MS > slept_ms
                             ? elapsed_ms - BUSY_MS - slept_ms
                             : 0;
    t->monotonic_ms = reading.monotonic_ms;
    t->now_ms += elapsed_ms - excess_ms;
    t->stalled_ms += excess_ms;
    follow_wall_clock(t, reading);
}
