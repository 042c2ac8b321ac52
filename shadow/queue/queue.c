/* A queue's life, its clock, and its dead letters. */
#include "shadow/queue/queue.h"

#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

enum {
    MIB = 1024 * 1024,
    UNFINISHED_MAX = 2000000,
    IDS_MAX = 1000000,
    HELD_BYTES_MAX = 128 * MIB,
    CACHE_BYTES_MAX = 8 * MIB,

    /* These parts of the table are kept for the entries that packed records become. */
    SPARE_BYTES_PART = 8,
    SPARE_ENTRIES_PART = 16,
    PINNING_SHARE_BYTES_MIN = 1024 * 1024, /* a smaller share has room for few batches anyway */

    REWRITE_FIRST_MS = 1000,
    REWRITE_DOUBLINGS = 4,
};

static size_t within(size_t share, size_t most)
{
    return share < 1 ? 1 : share < most ? share : most;
}

static size_t entry_bytes(const struct queue_rule *rule)
{
    return TABLE_ENTRY_BYTES + (rule->order == QUEUE_ORDER_KEY ? KEY_CHAIN_BYTES : 0);
}

struct queue_limits queue_limits_within(size_t table_bytes, size_t other_bytes,
                                        const struct queue_rule *rule)
{
    /* Batches are pinned up to half of `held_bytes`, which should cover the read-ahead. */
    size_t read_ahead_bytes = other_bytes / (other_bytes >= PINNING_SHARE_BYTES_MIN ? 8 : 4);
    struct queue_limits limits = {
        .unfinished = within(table_bytes / entry_bytes(rule), UNFINISHED_MAX),
        .table_bytes = table_bytes,
        .read_ahead_bytes = within(read_ahead_bytes, rule->read_ahead_bytes),
        .held_bytes = within(other_bytes / 2 - read_ahead_bytes, HELD_BYTES_MAX),
        .cache_bytes = within(other_bytes / 16, CACHE_BYTES_MAX),
        .ids = within(other_bytes / 4 / sizeof(struct dedup_id), IDS_MAX),
    };
    queue_limits_share_scans(&limits, table_bytes, 0);
    return limits;
}

static size_t left_of(size_t room, size_t taken)
{
    return taken < room ? room - taken : 0;
}

void queue_limits_share_scans(struct queue_limits *limits, size_t table_bytes, size_t others_bytes)
{
    limits->scan_bytes = left_of(table_bytes / 2, others_bytes);
    /* Most such scans find nothing, so they leave room for those that do. */
    limits->first_scan_bytes = left_of(table_bytes / 4, others_bytes) / 2;
}

static size_t records_with_entries(const struct queue *queue)
{
    return queue->unfinished - queue->packed.count + queue->resting.count;
}

static size_t bytes_with_packed(const struct queue *queue)
{
    return records_with_entries(queue) * entry_bytes(&queue->config.rule) + queue->packed.bytes +
           queue->page_count * sizeof(struct page);
}

bool table_has_room_for(const struct queue *queue, size_t count)
{
    const struct queue_limits *limits = &queue->config.limits;
    return records_with_entries(queue) + count <= limits->unfinished &&
           (queue->packed.count == 0 ||
            bytes_with_packed(queue) + (count - 1) * TABLE_ENTRY_BYTES <
                limits->table_bytes - limits->table_bytes / SPARE_BYTES_PART);
}

size_t table_spare_entries(const struct queue *queue)
{
    return queue->config.limits.unfinished / SPARE_ENTRIES_PART + 1;
}

bool table_has_room_to_unpack(const struct queue *queue)
{
    const struct queue_limits *limits = &queue->config.limits;
    size_t spare = table_spare_entries(queue);
    return records_with_entries(queue) < spare ||
           (records_with_entries(queue) < limits->unfinished + spare &&
            bytes_with_packed(queue) < limits->table_bytes);
}

struct queue *queue_new(const struct queue_identity *identity, const struct queue_config *config,
                        uint64_t seed)
{
    struct queue *queue = mem_alloc(sizeof *queue);
    queue->identity = *identity;
    queue->prng.state = seed;
    table_add_partition(queue, QUEUE_REDRIVE, 0, QUEUE_NO_EPOCH);
    queue_configure(queue, config);
    return queue;
}

void queue_free(struct queue *queue)
{
    if (queue == NULL) {
        return;
    }
    struct queue_consumer *consumer, *next;
    DL_FOREACH_SAFE (queue->consumers, consumer, next) {
        struct queue_entry *entry, *next_entry;
        DL_FOREACH_SAFE (consumer->entries, entry, next_entry) {
            if (entry->page == NULL) {
                table_remove(queue, entry);
            }
        }
        free(consumer);
    }
    heap_fini(&queue->leases);
    table_clear(queue);
    queue_rows_fini(&queue->obsolete);
    free(queue);
}

void queue_configure(struct queue *queue, const struct queue_config *config)
{
    queue->has_new_work |= config->limits.held_bytes > queue->config.limits.held_bytes;
    queue->config = *config;
}

const struct queue_identity *queue_identity(const struct queue *queue)
{
    return &queue->identity;
}

/* A few entries that are left over from a burst may keep many slabs. */
static size_t bytes_of_entries(const struct queue *queue)
{
    size_t usual = (queue->unfinished - queue->packed.count) * TABLE_ENTRY_BYTES;
    return usual > queue->slabs.bytes ? usual : queue->slabs.bytes;
}

struct queue_stats queue_stats(const struct queue *queue)
{
    struct queue_stats stats = {
        .held = queue->counts[ENTRY_HELD] - queue->finished_held + queue->counts[ENTRY_PENDING],
        .pending = queue->counts[ENTRY_PENDING],
        .waiting = queue->counts[ENTRY_WAITING] - queue->waiting_to_die,
        .delayed = queue->counts[ENTRY_DELAYED] + queue->packed.counts[PACKED_DELAYED],
        .blocked = queue->blocked,
        .dying = queue->dying,
        .is_paused = queue->is_paused,
        .is_probing = queue->outage.is_on,
        .excuses_failures = outage_excuses_failures(queue),
        .outage_ms = queue->outage.lasted_ms,
        .unfinished = queue->unfinished,
        .packed = queue->packed.count,
        .backlog = queue->packed.counts[PACKED_BACKLOG],
        .table_bytes = bytes_of_entries(queue) + queue->packed.bytes +
                       key_order_memory_bytes(queue) + queue->page_count * sizeof(struct page) +
                       (size_t)queue->partition_count * sizeof(struct partition),
        .table_is_full = queue->packed.count > 0
                             ? !table_has_room_for(queue, 1)
                             : queue->unfinished >= queue->config.limits.unfinished,
        .inflight_is_full = table_held_bytes(queue) >= queue->config.limits.held_bytes,
    };
    memcpy(stats.totals, queue->totals, sizeof stats.totals);
    stats.ready =
        stats.unfinished - stats.held - stats.waiting - stats.delayed - stats.blocked - stats.dying;
    for (size_t state = 0; state < ENTRY_STATE_COUNT; state++) {
        stats.payload_bytes += queue->bytes[state];
    }
    stats.memory_bytes = stats.table_bytes + stats.payload_bytes +
                         pinned_batches_excess_bytes(&queue->pinned) +
                         queue->dedup.chunk_count * sizeof(struct dedup_chunk);
    return stats;
}

int64_t queue_oldest_timestamp(const struct queue *queue)
{
    int64_t oldest_ms = -1;
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        int64_t first_ms = table_first(table_partition(queue, i), 0).timestamp_ms;
        if (first_ms > 0 && (oldest_ms < 0 || first_ms < oldest_ms)) {
            oldest_ms = first_ms;
        }
    }
    return oldest_ms;
}

const char *queue_total_name(enum queue_total total)
{
    static const char *const names[QUEUE_TOTAL_COUNT] = {
        [QUEUE_TOTAL_ACCEPTED] = "accepted",
        [QUEUE_TOTAL_DEAD_LETTERED] = "dead_lettered",
        [QUEUE_TOTAL_GONE] = "gone",
        [QUEUE_TOTAL_EXPIRED] = "expired",
        [QUEUE_TOTAL_FILTERED] = "filtered",
        [QUEUE_TOTAL_DUPLICATES] = "duplicates",
        [QUEUE_TOTAL_REDRIVEN] = "redriven",
        [QUEUE_TOTAL_DELIVERIES] = "deliveries",
        [QUEUE_TOTAL_FAILURES] = "failures",
        [QUEUE_TOTAL_MALFORMED] = "malformed_headers",
        [QUEUE_TOTAL_IDS_EVICTED] = "ids_evicted",
        [QUEUE_TOTAL_REWINDS] = "rewinds",
        [QUEUE_TOTAL_SKIPPED] = "skipped",
        [QUEUE_TOTAL_REOPENED] = "reopened",
        [QUEUE_TOTAL_DISCARDED] = "discarded",
    };
    return names[total];
}

void queue_pause(struct queue *queue, bool is_paused)
{
    queue->is_paused = is_paused;
    queue->head_is_changed = true;
    queue->has_new_work = true;
}

void queue_set_wall_clock(struct queue *queue, int64_t unix_ms)
{
    queue->unix_ms = unix_ms > 0 ? unix_ms : 0;
}

static void end_waits(struct queue *queue, struct heap *heap, uint64_t until_ms)
{
    while (heap_first_key(heap) <= until_ms) {
        struct queue_entry *entry = CONTAINER_OF(heap_first(heap), struct queue_entry, node);
        table_unlink(queue, entry);
        table_put_due(queue, entry);
    }
}

/* Each record is checked as it is acquired. This lets them expire with no worker there, too. */
static void expire_front(struct queue *queue, struct queue_entry *const *list)
{
    while (*list != NULL && table_expire(queue, *list)) {
    }
}

uint64_t queue_advance(struct queue *queue, uint64_t now_ms)
{
    queue->advanced_ms = now_ms;
    uint64_t rejoin_by_ms = tentative_advance(queue, now_ms);
    end_waits(queue, &queue->waiting, now_ms);
    end_waits(queue, &queue->delayed, (uint64_t)queue->unix_ms);
    uint64_t due_unix_ms = packed_advance(queue);
    expire_front(queue, &queue->suspects);
    for (size_t level = 0; level < PRIORITY_LEVELS; level++) {
        expire_front(queue, &queue->fresh[level]);
        expire_front(queue, &queue->retries[level]);
    }
    filter_trim_ids(queue);

    uint64_t next_ms = ingest_plan(queue, now_ms);
    next_ms = rejoin_by_ms < next_ms ? rejoin_by_ms : next_ms;
    uint64_t due_ms = throttle_advance(queue, now_ms);
    next_ms = due_ms < next_ms ? due_ms : next_ms;
    due_ms = heap_first_key(&queue->waiting);
    next_ms = due_ms < next_ms ? due_ms : next_ms;
    due_ms = outage_advance(queue, now_ms);
    next_ms = due_ms < next_ms ? due_ms : next_ms;
    if (heap_first_key(&queue->delayed) < due_unix_ms) {
        due_unix_ms = heap_first_key(&queue->delayed);
    }
    if (due_unix_ms != UINT64_MAX) {
        due_ms = now_ms + (due_unix_ms - (uint64_t)queue->unix_ms);
        next_ms = due_ms < next_ms ? due_ms : next_ms;
    }
    return next_ms;
}

bool queue_take_dead_letter(struct queue *queue, struct queue_dead_letter *out)
{
    struct queue_entry *entry = queue->dead;
    if (entry == NULL) {
        return false;
    }
    table_unlink(queue, entry);
    table_link(queue, entry, ENTRY_WRITING);
    *out = (struct queue_dead_letter){
        .delivery = queue_delivery_of(entry),
        .cause = entry->history.cause,
        .has_failed = entry->failed_writes > 0,
    };
    return true;
}

void queue_dead_letter_done(struct queue *queue, struct queue_entry *entry, bool written,
                            uint64_t now_ms)
{
    CHECK(entry->state == ENTRY_WRITING);
    if (written) {
        table_count(queue, QUEUE_TOTAL_DEAD_LETTERED, 1);
        table_remove(queue, entry);
        return;
    }
    table_unlink(queue, entry);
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
        [QUEUE_CAUSE_EXPIRED] = "expired",
        [QUEUE_CAUSE_MALFORMED_DELIVER_AT] = "malformed-deliver-at",
        [QUEUE_CAUSE_MALFORMED_EXPIRES_AT] = "malformed-expires-at",
        [QUEUE_CAUSE_MALFORMED_PRIORITY] = "malformed-priority",
        [QUEUE_CAUSE_RETENTION] = "retention",
        [QUEUE_CAUSE_ABORTED] = "transaction-aborted",
    };
    return names[cause];
}
