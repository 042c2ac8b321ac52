/* clock: the two kinds of time. Deadlines use the monotonic one, which no operator can step. */
#pragma once

#include <stdint.h>

uint64_t clock_monotonic_ms(void);
uint64_t clock_monotonic_us(void);
int64_t clock_unix_ms(void);
int64_t clock_unix_us(void);

enum {
    CLOCK_TEXT_SIZE = 32
};

/* Writes RFC 3339 in UTC, such as 2026-01-31T08:15:00.250Z, and returns `text`. */
const char *clock_format(int64_t unix_ms, char text[CLOCK_TEXT_SIZE]);
