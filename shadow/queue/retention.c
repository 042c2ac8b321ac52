#include "shadow/queue/retention.h"

#include <utlist.h>

#include "shadow/queue/table_internal.h"

static bool is_past_retention(const struct retention_facts *facts, const struct queue_entry *entry,
                              int64_t unix_ms)
{
    return facts->retention_ms >= 0 && unix_ms - facts->retention_ms >= entry->timestamp_ms;
}

/* 0 for a record that is in neither a delay nor a back-off. */
static int64_t wait_left_ms(const struct queue *queue, const struct queue_entry *entry,
                            uint64_t now_ms)
{
    if (entry->state == ENTRY_DELAYED) {
        return (int64_t)heap_key(&queue->delayed, &entry->node) - queue->unix_ms;
    }
    if (entry->state == ENTRY_WAITING && entry->history.cause == QUEUE_CAUSE_NONE) {
        return (int64_t)(heap_key(&queue->waiting, &entry->node) - now_ms);
    }
    return 0;
}

/* With its payload in memory, a record needs the log again only after a crash. */
static bool depends_on_log(const struct queue_entry *entry, int64_t wait_ms)
{
    return wait_ms > (entry->record != NULL ? RETENTION_NOTICE_MS : SHORT_WAIT_MS);
}

static bool is_doomed(const struct queue *queue, const struct queue_entry *entry,
                      const struct retention_facts *facts, int64_t wait_ms)
{
    if (entry->state == ENTRY_DELAYED && entry->has_own_timestamp && wait_ms > SHORT_WAIT_MS &&
        is_past_retention(facts, entry, queue->unix_ms + wait_ms)) {
        return true;
    }
    int64_t soon_ms =
        queue->unix_ms + (wait_ms < RETENTION_NOTICE_MS ? wait_ms : RETENTION_NOTICE_MS);
    return depends_on_log(entry, wait_ms) &&
           (entry->offset < facts->by_size ||
            (entry->offset < facts->by_time && is_past_retention(facts, entry, soon_ms)));
}

static void check_page(struct queue *queue, struct page *page, const struct retention_facts *facts,
                       uint64_t now_ms)
{
    struct queue_entry *entry, *next;
    DL_FOREACH_SAFE2 (page->entries, entry, next, page_next) {
        int64_t wait_ms = wait_left_ms(queue, entry, now_ms);
        bool is_deleted = entry->offset < facts->start;
        if (is_deleted && entry->record == NULL) {
            continue; /* queue_observe_start() counts it */
        }
        if (is_doomed(queue, entry, facts, wait_ms)) {
            table_dead_letter(queue, entry, QUEUE_CAUSE_RETENTION);
        } else if (is_deleted && depends_on_log(entry, wait_ms)) {
            /* Someone has purged it, and would not want it in another topic. */
            table_count(queue, QUEUE_TOTAL_GONE, 1);
            table_remove(queue, entry);
        }
    }
}

/* Returns false if some have to wait until earlier dead letters have been written. */
static bool check_packed(struct queue *queue, struct page *page,
                         const struct retention_facts *facts)
{
    for (size_t at = packed_below(page, facts->start); at < packed_count(page);) {
        struct packed_record record = packed_at(page, at);
        const struct queue_entry unpacked = {.offset = record.offset,
                                             .timestamp_ms = record.timestamp_ms,
                                             .has_own_timestamp = record.has_own_timestamp,
                                             .state = ENTRY_DELAYED};
        if (record.kind != PACKED_DELAYED ||
            !is_doomed(queue, &unpacked, facts, record.due_unix_ms - queue->unix_ms)) {
            at++;
        } else if (!table_has_room_to_unpack(queue) && queue->dying >= table_spare_entries(queue)) {
            return false;
        } else {
            table_dead_letter(queue, packed_unpack(queue, page, at), QUEUE_CAUSE_RETENTION);
        }
    }
    return true;
}

static int64_t higher(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

size_t queue_observe_retention(struct queue *queue, int32_t partition,
                               const struct retention_facts *facts, uint64_t now_ms)
{
    struct partition *p = table_partition(queue, partition);
    int64_t reach = higher(facts->start, higher(facts->by_time, facts->by_size));
    int64_t unchecked = p->retention_ms == facts->retention_ms ? p->unchecked_delay : 0;
    size_t dying = queue->dying;
    int64_t postponed = INT64_MAX;
    struct page *page;
    DL_FOREACH (p->pages, page) {
        if (page->first_offset < reach || page->first_offset > unchecked - PAGE_OFFSETS) {
            check_page(queue, page, facts, now_ms);
            if (postponed == INT64_MAX && !check_packed(queue, page, facts)) {
                postponed = page->first_offset;
            }
        }
    }
    p->retention_ms = facts->retention_ms;
    p->unchecked_delay = postponed;
    return queue->dying - dying;
}
