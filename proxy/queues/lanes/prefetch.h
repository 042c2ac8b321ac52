/*
 * prefetch: how many deliveries a worker may hold. Pure: it is told the time.
 *
 * A worker gets one window's worth for each commit, and by default commits every five seconds. So
 * a small window starves a fast worker, and a large one lets a slow worker hoard. The adaptive
 * window is twice what the worker can do between two commits.
 *
 * Its speed is known only from below, as records acknowledged over the time since they were sent,
 * and that time includes the wait for the next commit. So when a worker has run dry, it is sent a
 * probe: some extra records just before its next commit is due. A fast worker has finished them by
 * then, and shows its speed. "Grow when a commit empties the lane" would not do, since most
 * clients commit only between batches, however slow they are.
 *
 * A worker whose jobs are long gains nothing from a record on its way, and gets one at a time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PREFETCH_NO_PROBE UINT64_MAX

enum {
    PREFETCH_PROBE_MIN = 8, /* the most that a worker holds until it has shown some speed */
    PREFETCH_MAX = 50000,
    PREFETCH_MARKS = 8,
};

struct prefetch {
    size_t fixed; /* 0 when the window adapts */
    size_t size;
    uint64_t probe_ms; /* when the probe opens; it stays open until the next commit */
    uint64_t commit_ms;
    uint64_t commits;
    uint64_t acknowledged;

    /* The oldest delivery of each recent commit. */
    struct prefetch_mark {
        uint64_t sent_ms;
        uint64_t settled_before;
    } marks[PREFETCH_MARKS];
};

void prefetch_init(struct prefetch *prefetch, size_t fixed, uint64_t now_ms);

size_t prefetch_limit(const struct prefetch *prefetch, uint64_t now_ms);

struct prefetch_sent {
    uint64_t sent_ms;
    size_t records;
};

/* A commit has acknowledged these deliveries, which are in the order of their times. */
void prefetch_commit(struct prefetch *prefetch, const struct prefetch_sent *sent, size_t sent_count,
                     bool is_empty, uint64_t now_ms);
