/*
 * prefetch: how many deliveries a worker may hold. Pure: it is told the time.
 *
 * A worker gets one window's worth for each commit, and by default commits every five seconds. So
 * a small window starves a fast worker, and a large one lets a slow worker hoard. The adaptive
 * window is twice what the worker can do between two commits.
 *
 * Its speed is known only from below, as records settled over the time since they were sent, and
 * that time includes the wait for the next commit. So when a worker has run dry, it is sent a
 * probe: some extra records just before its next commit is due. A fast worker has finished them by
 * then, and shows its speed. "Grow when a commit empties the lane" would not do, since most
 * clients commit only between batches, however slow they are.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WINDOW_NO_PROBE UINT64_MAX

enum {
    WINDOW_PROBE_MIN = 8, /* the most that a worker holds until it has shown some speed */
    WINDOW_MAX = 50000,
    WINDOW_MARKS = 8,
};

struct window {
    size_t fixed; /* 0 when the window adapts */
    size_t size;
    uint64_t probe_ms; /* when the probe opens; it stays open until the next commit */
    uint64_t commit_ms;
    uint64_t commits;
    uint64_t settled;

    /* The oldest delivery of each recent commit. */
    struct window_mark {
        uint64_t sent_ms;
        uint64_t settled_before;
    } marks[WINDOW_MARKS];
};

void window_init(struct window *window, size_t fixed, uint64_t now_ms);

size_t window_limit(const struct window *window, uint64_t now_ms);

/* A commit has settled `count` deliveries, which were sent at these times, in rising order. */
void window_commit(struct window *window, const uint64_t *sent_ms, size_t count, bool is_empty,
                   uint64_t now_ms);
