#include "proxy/queues/share/batch_limit.h"

enum {
    BATCH_MS = 60000,
    EXTRA_MS = 250,
};

size_t batch_limit_records(const struct batch_limit *limit)
{
    return limit->records > 0 ? limit->records : 1;
}

size_t batch_limit_extra_records(const struct batch_limit *limit)
{
    return limit->records / (BATCH_MS / EXTRA_MS);
}

void batch_limit_sent(struct batch_limit *limit, size_t held, uint64_t now_ms)
{
    if (limit->timed == 0) {
        limit->timed = limit->left = held;
        limit->began_ms = now_ms;
    }
}

void batch_limit_settled(struct batch_limit *limit, size_t count, uint64_t now_ms)
{
    limit->left -= count < limit->left ? count : limit->left;
    if (limit->timed == 0 || limit->left > 0) {
        return;
    }
    uint64_t took_ms = now_ms > limit->began_ms ? now_ms - limit->began_ms : 1;
    if (limit->timed == 1) {
        limit->one_job_ms = took_ms;
    }
    uint64_t aim_ms = 2 * limit->one_job_ms > BATCH_MS ? 2 * limit->one_job_ms : BATCH_MS;
    limit->records = (size_t)((limit->timed * aim_ms + took_ms / 2) / took_ms);
    limit->timed = 0;
}
