#include "proxy/queues/lanes/auto_commit.h"

enum {
    JITTER_MS = 100,
    JOIN_MS_MAX = 1000, /* the timer starts with the consumer, a little before its lane */
    CURRENT_MS = 1000,
    PROOF = 2,
};

void auto_commit_init(struct auto_commit *timer, uint64_t now_ms)
{
    *timer = (struct auto_commit){.last_ms = now_ms};
}

void auto_commit_note(struct auto_commit *timer, enum auto_commit_kind kind, uint64_t now_ms)
{
    /* librdkafka lets the timer pass while it has nothing new to commit. */
    uint64_t early_ms = timer->commits == 0 ? JOIN_MS_MAX : JITTER_MS;
    uint64_t gap_ms = now_ms - timer->last_ms + early_ms;
    bool is_on_time = kind != AUTO_COMMIT_BY_HAND && gap_ms >= AUTO_COMMIT_INTERVAL_MS &&
                      gap_ms % AUTO_COMMIT_INTERVAL_MS <= early_ms + JITTER_MS;
    timer->on_time = is_on_time ? timer->on_time + 1 : 0;
    timer->repeats = is_on_time && kind == AUTO_COMMIT_REPEATED ? timer->repeats + 1 : 0;
    timer->commits++;
    timer->last_ms = now_ms;
}

bool auto_commit_is_current(const struct auto_commit *timer, uint64_t now_ms)
{
    uint64_t phase_ms = (now_ms - timer->last_ms) % AUTO_COMMIT_INTERVAL_MS;
    bool is_timed = timer->on_time >= PROOF || (timer->on_time == 1 && timer->commits == 1);
    return is_timed && phase_ms >= JITTER_MS && phase_ms <= JITTER_MS + CURRENT_MS;
}

bool auto_commit_is_certain(const struct auto_commit *timer)
{
    return timer->repeats >= PROOF;
}
