/*
 * queue_clock: the two clocks that queues run on, made from readings of the system's.
 *
 * `now_ms` leaves out the time for which holdfast itself was stalled, so no lease runs out because
 * of that. `unix_ms` follows the wall clock forward only once a jump has lasted five minutes, so a
 * clock that is wrong for a moment neither expires a record nor delivers one early.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct time_reading {
    uint64_t monotonic_ms;
    int64_t unix_ms;
};

struct queue_clock {
    uint64_t now_ms;
    int64_t unix_ms;
    uint64_t stalled_ms; /* left out of now_ms, until the owner clears it */
    bool doubts_wall_clock;

    uint64_t monotonic_ms;
    int64_t trusted_offset_ms; /* of the wall clock from the monotonic one */
    uint64_t doubt_since_ms;
};

void queue_clock_init(struct queue_clock *t, struct time_reading reading);

/* `slept_ms` is the longest that the caller has meant to sleep since the last reading. */
void queue_clock_update(struct queue_clock *t, struct time_reading reading, uint64_t slept_ms);
