#include "base/clock.h"

#include <stdio.h>
#include <time.h>

#include "base/check.h"

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

uint64_t clock_monotonic_ms(void)
{
    return clock_monotonic_us() / 1000;
}

uint64_t clock_monotonic_us(void)
{
    return (uint64_t)read_us(CLOCK_MONOTONIC);
}

int64_t clock_unix_ms(void)
{
    return clock_unix_us() / 1000;
}

int64_t clock_unix_us(void)
{
    return read_us(CLOCK_REALTIME);
}

const char *clock_format(int64_t unix_ms, char text[CLOCK_TEXT_SIZE])
{
    unix_ms = unix_ms > 0 ? unix_ms : 0;
    time_t seconds = unix_ms / 1000;
    struct tm parts = {0};
    (void)gmtime_r(&seconds, &parts);
    size_t used = strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(text + used, CLOCK_TEXT_SIZE - used, ".%03dZ", (int)(unix_ms % 1000));
    return text;
}
