/* Chooses the records whose payloads a partition's next refetch reads again. */
#include "shadow/queue/table_internal.h"

enum {
    /* Between two refetches, so that a trickle of retries cannot starve reading. */
    REFETCH_PAUSE_MS = 250,
};

static bool has_room(const struct queue *queue, enum refetch_reason reason)
{
    return table_refetch_bytes(queue, reason) <= queue->config.limits.cache_bytes / 2;
}

static void want(struct queue *queue, struct queue_entry *entry)
{
    table_unlink(queue, entry);
    table_link(queue, entry, ENTRY_WANTED);
}

static size_t want_page(struct queue *queue, struct page *page, enum refetch_reason reason,
                        size_t most)
{
    size_t count = 0;
    for (struct queue_entry *e = page->entries; e != NULL && count < most; e = e->page_next) {
        if (e->state == ENTRY_COLD && table_refetch_reason(e) == reason) {
            want(queue, e);
            count++;
        }
    }
    return count;
}

/* When more are due than one refetch takes, those that have waited longest may lie all over the
 * log, and every refetch would read it whole. So it takes the first of them and its neighbours. */
static void choose_wanted(struct queue *queue, struct partition *p, enum refetch_reason reason)
{
    size_t count = 0;
    struct queue_entry *entry = p->cold[reason];
    for (; entry != NULL && count < REFETCH_RECORDS; entry = entry->next) {
        count++;
    }
    if (entry == NULL) {
        while (p->cold[reason] != NULL) {
            want(queue, p->cold[reason]);
        }
        return;
    }
    struct page *first = p->cold[reason]->page;
    for (struct page *page = first; page != NULL && count > 0; page = page->next) {
        count -= want_page(queue, page, reason, count);
    }
    for (struct page *page = first; page != p->pages && count > 0;) {
        page = page->prev;
        count -= want_page(queue, page, reason, count);
    }
}

uint64_t refetch_plan(struct queue *queue, struct partition *p, uint64_t now_ms)
{
    if (p->refetch.count > 0) {
        return QUEUE_NEVER;
    }
    if (p->next_refetch_ms == QUEUE_NEVER) {
        p->next_refetch_ms = now_ms + REFETCH_PAUSE_MS;
    }
    for (enum refetch_reason reason = 0; reason < REFETCH_REASON_COUNT; reason++) {
        if (p->cold[reason] == NULL || !has_room(queue, reason)) {
            continue;
        }
        if (now_ms < p->next_refetch_ms) {
            return p->next_refetch_ms;
        }
        choose_wanted(queue, p, reason);
    }
    if (p->refetch.count > 0) {
        p->next_refetch_ms = QUEUE_NEVER;
    }
    return QUEUE_NEVER;
}
