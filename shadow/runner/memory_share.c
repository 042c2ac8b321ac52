#include "shadow/runner/memory_share.h"

enum {
    /* With no worker, a queue reads only enough to know what it has and how old that is. */
    IDLE_READ_AHEAD_BYTES = 64 * 1024,
};

struct memory_use memory_use_of(const struct queue_stats *stats, bool has_workers)
{
    return (struct memory_use){
        .table_bytes = stats->table_bytes,
        .payload_bytes = stats->payload_bytes,
        .working_queues = has_workers && stats->payload_bytes > 0,
        .id_queues = stats->memory_bytes > stats->table_bytes + stats->payload_bytes,
    };
}

void memory_use_update(struct memory_use *total, struct memory_use *part, struct memory_use now)
{
    total->table_bytes += now.table_bytes - part->table_bytes;
    total->payload_bytes += now.payload_bytes - part->payload_bytes;
    total->working_queues += now.working_queues - part->working_queues;
    total->id_queues += now.id_queues - part->id_queues;
    *part = now;
}

/* What is left of `pool`, but at least `least`. */
static size_t left_of(size_t pool, size_t taken, size_t least)
{
    return taken + least < pool ? pool - taken : least;
}

struct queue_limits memory_share_limits(size_t memory_bytes, size_t queue_count,
                                        struct memory_use total, struct memory_use own,
                                        bool has_workers, const struct queue_rule *rule)
{
    struct memory_use others = total;
    memory_use_update(&others, &own, (struct memory_use){0});
    size_t queues = queue_count > others.working_queues ? queue_count : others.working_queues + 1;

    /* One queue may need most of the tables' half, which also pays for the cache's writes. */
    size_t half = memory_bytes / 2;
    size_t reserved = half / 4 - memory_bytes / CACHE_MEMORY_PART;
    size_t tables = half - half / 4;
    size_t table_bytes = left_of(tables, others.table_bytes, reserved / queues);

    /* Payloads take three quarters of a share. A queue keeps what it has read when its share
     * shrinks, so a share is also no more than what the others have left. */
    size_t rest = half - memory_bytes / FETCH_MEMORY_PART;
    size_t least = rest / 4 / queues;
    size_t kept = least * (queues - 1 - others.working_queues);
    size_t left = left_of(rest, kept + others.payload_bytes / 3 * 4, least);
    size_t even = rest / (has_workers ? others.working_queues + 1 : queues);

    struct queue_limits limits = queue_limits_within(table_bytes, even < left ? even : left, rule);
    queue_limits_share_scans(&limits, tables, others.table_bytes);
    limits.ids = queue_limits_within(table_bytes, rest / (others.id_queues + 1), rule).ids;
    if (!has_workers && limits.read_ahead_bytes > IDLE_READ_AHEAD_BYTES) {
        limits.read_ahead_bytes = IDLE_READ_AHEAD_BYTES;
    }
    return limits;
}
