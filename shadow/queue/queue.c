/* A queue's life, its clock, and its dead letters. */
#include "shadow/queue/queue.h"

#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table.h"

enum {
    MIB = 1024 * 1024,
    UNFINISHED_MAX = 2000000,
    READ_AHEAD_BYTES_MAX = 8 * MIB,
    HELD_BYTES_MAX = 128 * MIB,
    CACHE_BYTES_MAX = 8 * MIB,

    REWRITE_FIRST_MS = 1000,
    REWRITE_DOUBLINGS = 4,
};

static size_t within(size_t share, size_t most)
{
    return share < 1 ? 1 : share < most ? share : most;
}

struct queue_limits queue_limits_within(size_t memory_bytes)
{
    return (struct queue_limits){
        .unfinished = within(memory_bytes / 2 / sizeof(struct queue_entry), UNFINISHED_MAX),
        .read_ahead_bytes = within(memory_bytes / 10, READ_AHEAD_BYTES_MAX),
        .held_bytes = within(memory_bytes / 4, HELD_BYTES_MAX),
        .cache_bytes = within(memory_bytes / 20, CACHE_BYTES_MAX),
    };
}

struct queue *queue_new(const struct queue_identity *identity, const struct queue_config *config,
                        uint64_t seed)
{
    struct queue *queue = mem_alloc(sizeof *queue);
    queue->identity = *identity;
    queue->prng.state = seed;
    queue->head_is_changed = true;
    queue_configure(queue, config);
    return queue;
}

void queue_free(struct queue *queue)
{
    if (queue == NULL) {
        return;
    }
    struct queue_holder *holder, *next;
    DL_FOREACH_SAFE (queue->holders, holder, next) {
        free(holder);
    }
    heap_fini(&queue->leases);
    table_clear(queue);
    queue_rows_fini(&queue->obsolete);
    free(queue);
}

void queue_configure(struct queue *queue, const struct queue_config *config)
{
    queue->has_news |= config->limits.held_bytes > queue->config.limits.held_bytes;
    queue->config = *config;
    queue->config.rule.group = NULL;
    queue->config.rule.topic = NULL;
}

const struct queue_identity *queue_identity(const struct queue *queue)
{
    return &queue->identity;
}

struct queue_stats queue_stats(const struct queue *queue)
{
    struct queue_stats stats = {
        .totals = queue->totals,
        .deliveries = queue->deliveries,
        .failures = queue->failures,
        .held = queue->counts[PLACE_HELD],
        .waiting = queue->counts[PLACE_WAITING] - queue->waiting_to_die,
        .dying = queue->dying,
        .unfinished = queue->unfinished,
        .memory_bytes = queue->unfinished * sizeof(struct queue_entry) +
                        queue->page_count * sizeof(struct page) +
                        (size_t)queue->partition_count * sizeof(struct partition),
        .table_is_full = queue->unfinished >= queue->config.limits.unfinished,
        .hands_are_full = queue->bytes[PLACE_HELD] >= queue->config.limits.held_bytes,
    };
    stats.ready = stats.unfinished - stats.held - stats.waiting - stats.dying;
    for (size_t place = 0; place < PLACE_COUNT; place++) {
        stats.memory_bytes += queue->bytes[place];
    }
    return stats;
}

uint64_t queue_advance(struct queue *queue, uint64_t now_ms)
{
    while (heap_first_key(&queue->waiting) <= now_ms) {
        struct queue_entry *entry =
            CONTAINER_OF(heap_first(&queue->waiting), struct queue_entry, node);
        table_lift(queue, entry);
        table_put_due(queue, entry);
    }
    uint64_t plan_ms = intake_plan(queue, now_ms);
    uint64_t due_ms = heap_first_key(&queue->waiting);
    return plan_ms < due_ms ? plan_ms : due_ms;
}

bool queue_take_dead_letter(struct queue *queue, struct queue_dead_letter *out)
{
    struct queue_entry *entry = queue->lists[PLACE_DEAD];
    if (entry == NULL) {
        return false;
    }
    table_lift(queue, entry);
    table_put(queue, entry, PLACE_WRITING);
    *out = (struct queue_dead_letter){
        .delivery = {entry, entry->record, entry->history.deliveries},
        .cause = entry->history.cause,
        .has_failed = entry->failed_writes > 0,
    };
    return true;
}

void queue_dead_letter_done(struct queue *queue, struct queue_entry *entry, bool written,
                            uint64_t now_ms)
{
    CHECK(entry->place == PLACE_WRITING);
    if (written) {
        queue->totals.dead_lettered++;
        table_remove(queue, entry);
        return;
    }
    table_lift(queue, entry);
    table_put_waiting(queue, entry, now_ms, (uint64_t)REWRITE_FIRST_MS << entry->failed_writes);
    if (entry->failed_writes < REWRITE_DOUBLINGS) {
        entry->failed_writes++;
    }
}

const char *queue_cause_name(enum queue_cause cause)
{
    static const char *const names[QUEUE_CAUSE_COUNT] = {
        [QUEUE_CAUSE_NONE] = "none",
        [QUEUE_CAUSE_REJECTED] = "rejected",
        [QUEUE_CAUSE_RELEASED] = "released",
        [QUEUE_CAUSE_WORKER_LEFT] = "worker-left",
        [QUEUE_CAUSE_WORKER_DIED] = "worker-died",
        [QUEUE_CAUSE_LEASE_EXPIRED] = "lease-expired",
    };
    return names[cause];
}
