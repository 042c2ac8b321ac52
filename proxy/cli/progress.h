/*
 * progress: a bar on the last line of a terminal, for work that takes a while.
 *
 * It goes to standard error, and only when that is a terminal. A line from terminal.h may be
 * printed at any time: it takes the bar's place until the next call here.
 */
#pragma once

#include <stdint.h>

/* Such as "restoring [#####...............] 25/100". With a `total` of 0 there is only the count.
 */
void progress_show(const char *label, uint64_t done, uint64_t total);

/* For work whose size is not known: a mark that moves, and the seconds so far. */
void progress_show_waiting(const char *label, uint64_t elapsed_ms);

/* Removes the bar. */
void progress_end(void);
