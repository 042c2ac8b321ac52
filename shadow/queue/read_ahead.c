/*
 * How far a queue reads ahead of its workers.
 *
 * It keeps `read_ahead_bytes` of fresh records ready. While the workers are slow to take those, it
 * scans on, so that it finds the records of a higher priority. The others are packed as the
 * partition's backlog, and the stream comes back for their payloads when there is room. Fast
 * workers never leave the read-ahead full for long, so their log is read once.
 *
 * Likewise it waits once the records that are blocked by their keys near their room's end, and
 * scans on for other keys if they are slow to move. Fast workers then need no payload cache, and
 * their acks fall into few pages. With no worker it does not wait, since unread records would count
 * as ready, and have workers started for them.
 */
#include "base/bounds.h"
#include "shadow/queue/table_internal.h"

enum {
    /* How long the read-ahead stays full before a scan. */
    SCAN_AFTER_MS = 1000,
    SCAN_WITH_PRIORITIES_AFTER_MS = 100,
    SCAN_FOR_KEYS_AFTER_MS = 100,
    SCAN_WITHOUT_DELIVERIES_AFTER_MS = 10000, /* the workers may only be starting */
    PACKED_RECORD_BYTES = 16,
};

static bool has_priorities(const struct queue *queue)
{
    return queue->top_priority > 0;
}

static bool may_scan_on(const struct queue *queue)
{
    size_t bytes = queue->packed.counts[PACKED_BACKLOG] * PACKED_RECORD_BYTES +
                   queue->ready_without_payload * TABLE_ENTRY_BYTES;
    const struct queue_limits *limits = &queue->config.limits;
    return bytes < (has_priorities(queue) ? limits->scan_bytes : limits->first_scan_bytes);
}

bool read_ahead_takes_new(const struct queue *queue, bool may_scan)
{
    const struct read_ahead *ahead = &queue->read_ahead;
    return (!ahead->is_full || (may_scan && ahead->is_scanning && may_scan_on(queue))) &&
           (!queue->blocked_ahead.is_full || queue->blocked_ahead.is_scanning ||
            queue->consumers == NULL) &&
           table_has_room_for(queue, 1);
}

bool read_ahead_takes_backlog(const struct queue *queue)
{
    return !queue->read_ahead.is_full && table_has_room_to_unpack(queue);
}

bool read_ahead_needs_backlog(const struct queue *queue, const struct partition *p)
{
    /* Under a new leader it may be another log, which the last record is quickest to show. */
    return p->backlog.count > 0 && !queue->read_ahead.is_scanning &&
           p->observed_epoch == p->leader_epoch;
}

void read_ahead_note_fresh(struct queue *queue)
{
    queue->read_ahead.is_full |= queue->bytes[ENTRY_FRESH] >= queue->config.limits.read_ahead_bytes;
}

/* The other half is for the fronts of the chains, since a new record is at the back. */
static size_t blocked_room_bytes(const struct queue *queue)
{
    return queue->config.limits.cache_bytes / 2;
}

bool read_ahead_keeps_blocked(struct queue *queue, const struct record *record)
{
    size_t bytes = queue->bytes[ENTRY_BLOCKED] + record->size;
    queue->blocked_ahead.is_full |= bytes > blocked_room_bytes(queue) / 4 * 3;
    return bytes <= blocked_room_bytes(queue);
}

/* `wait_ms` counts from when the workers have begun, or have nothing to begin with. */
static uint64_t plan_scan(const struct queue *queue, struct read_ahead *ahead, uint64_t wait_ms,
                          uint64_t now_ms)
{
    if (!ahead->is_full || wait_ms == QUEUE_NEVER || queue->consumers == NULL || queue->is_paused) {
        *ahead = (struct read_ahead){.is_full = ahead->is_full};
        return QUEUE_NEVER;
    }
    uint64_t deliveries = queue->totals[QUEUE_TOTAL_DELIVERIES];
    if (ahead->scan_ms == 0) {
        ahead->scan_ms = now_ms + SCAN_WITHOUT_DELIVERIES_AFTER_MS;
        ahead->deliveries = deliveries;
    }
    if (queue->counts[ENTRY_HELD] > 0 || deliveries != ahead->deliveries ||
        queue->counts[ENTRY_FRESH] == 0) {
        ahead->scan_ms = smaller(now_ms + wait_ms, ahead->scan_ms);
    }
    ahead->is_scanning = now_ms >= ahead->scan_ms;
    return ahead->is_scanning ? QUEUE_NEVER : ahead->scan_ms;
}

uint64_t read_ahead_plan(struct queue *queue, uint64_t now_ms)
{
    const size_t *bytes = queue->bytes;
    queue->read_ahead.is_full &= bytes[ENTRY_FRESH] > queue->config.limits.read_ahead_bytes / 2;
    queue->blocked_ahead.is_full &= bytes[ENTRY_BLOCKED] > blocked_room_bytes(queue) / 2;
    /* A packed record has no place in its key's chain. */
    uint64_t wait_ms = queue->config.rule.order == QUEUE_ORDER_KEY ? QUEUE_NEVER
                       : has_priorities(queue)                     ? SCAN_WITH_PRIORITIES_AFTER_MS
                                                                   : SCAN_AFTER_MS;
    return smaller(plan_scan(queue, &queue->read_ahead, wait_ms, now_ms),
                   plan_scan(queue, &queue->blocked_ahead, SCAN_FOR_KEYS_AFTER_MS, now_ms));
}

bool read_ahead_defer(struct queue *queue, struct partition *p, const struct record *record)
{
    struct control_headers controls =
        control_headers_of(record, &queue->config.rule, queue->unix_ms);
    table_note_priority(queue, controls.priority);
    bool passes_others = (queue->priorities & ((1U << controls.priority) - 1)) != 0;
    if (passes_others || controls.deliver_at_ms > queue->unix_ms) {
        return false;
    }
    struct page *page = table_page_for(queue, p, record->offset);
    packed_add(queue, page,
               (struct packed_record){.offset = record->offset,
                                      .timestamp_ms = record->timestamp_ms,
                                      .kind = PACKED_BACKLOG,
                                      .priority = controls.priority});
    table_touch_page(queue, page);
    return true;
}

void read_ahead_make_room(struct queue *queue, uint8_t priority)
{
    while (queue->fresh[priority] != NULL) {
        struct queue_entry *entry = runs_take(queue, queue->fresh[priority], 1);
        table_unlink(queue, entry);
        if (queue->cache.due[priority] != NULL) {
            table_drop_payload(queue, entry, 0); /* or it would pass those */
        }
        table_put_due(queue, entry);
    }
}

static struct queue_entry *unpack_first(struct queue *queue, struct partition *p)
{
    struct page *page = p->backlog.page;
    return packed_unpack(queue, page, packed_below(page, p->backlog.offset));
}

void read_ahead_take_backlog(struct queue *queue, struct partition *p, const struct record *fetched)
{
    struct queue_entry *entry = unpack_first(queue, p);
    table_set_payload(queue, entry, fetched, true);
    table_put_new(queue, entry);
    table_touch(queue, entry);
    read_ahead_note_fresh(queue);
}

void read_ahead_step_over(struct queue *queue, struct partition *p, int64_t offset)
{
    while (p->backlog.count > 0 && p->backlog.offset >= p->stream && p->backlog.offset < offset) {
        table_count(queue, QUEUE_TOTAL_GONE, 1);
        table_remove(queue, unpack_first(queue, p));
    }
}
