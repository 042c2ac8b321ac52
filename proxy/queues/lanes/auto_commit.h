/*
 * auto_commit: tells from the times of a worker's commits whether a timer sends them. Pure.
 *
 * Such a commit is the worker's position: what lies above it has not been polled. Any other commit
 * may lag behind jobs that are running or finished. Only the default interval is recognised.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    AUTO_COMMIT_INTERVAL_MS = 5000
};

struct auto_commit {
    uint64_t last_ms; /* of the latest commit, or of the start */
    uint64_t commits;
    uint64_t on_time; /* the latest commits in a row that were */
    uint64_t repeats; /* the latest of those that settled nothing */
};

enum auto_commit_kind {
    AUTO_COMMIT_ADVANCED,
    AUTO_COMMIT_REPEATED,
    AUTO_COMMIT_BY_HAND, /* it has a verb, or it answers a delivery at once */
};

void auto_commit_init(struct auto_commit *timer, uint64_t now_ms);
void auto_commit_note(struct auto_commit *timer, enum auto_commit_kind kind, uint64_t now_ms);

/* Whether the worker seems to commit on the timer, and that has just fired. */
bool auto_commit_is_current(const struct auto_commit *timer, uint64_t now_ms);
/* Whether it also repeats a position that has not moved, which only auto-commit does. */
bool auto_commit_is_certain(const struct auto_commit *timer);
