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

/* Those that have waited longest may lie all over the log, and every refetch would read it whole.
 * So it takes the first of them and its neighbours. */
static void want_around(struct queue *queue, const struct queue_entry *entry)
{
    enum refetch_reason reason = table_refetch_reason(entry);
    struct page *first = entry->page;
    CHECK(first != NULL);
    size_t count = REFETCH_RECORDS;
    for (struct page *page = first; page != NULL && count > 0; page = page->next) {
        count -= want_page(queue, page, reason, count);
    }
    for (struct page *page = first; page != first->partition->pages && count > 0;) {
        page = page->prev;
        count -= want_page(queue, page, reason, count);
    }
}

/* A run of a partition's cold lists, of which neither end is empty unless all are. */
struct cold_lists {
    struct queue_entry **lowest, **highest;
};

static struct cold_lists cold_lists_of(struct partition *p, enum refetch_reason reason)
{
    struct cold_lists lists = {&p->cold[reason],
                               &p->cold[reason == REFETCH_REASON_WORKER ? COLD_LISTS - 1 : reason]};
    while (lists.lowest < lists.highest && *lists.lowest == NULL) {
        lists.lowest++;
    }
    while (lists.lowest < lists.highest && *lists.highest == NULL) {
        lists.highest--;
    }
    return lists;
}

/* Returns false, and takes none, if they are more than one refetch takes. */
static bool want_all(struct queue *queue, struct cold_lists lists)
{
    size_t count = 0;
    for (struct queue_entry **list = lists.lowest; list <= lists.highest; list++) {
        for (const struct queue_entry *entry = *list; entry != NULL; entry = entry->next) {
            if (++count > REFETCH_RECORDS) {
                return false;
            }
        }
    }
    for (struct queue_entry **list = lists.lowest; list <= lists.highest; list++) {
        while (*list != NULL) {
            want(queue, *list);
        }
    }
    return true;
}

/* When too many are due, the highest priority takes turns with the lowest, which must not starve.
 */
static void choose_wanted(struct queue *queue, struct partition *p, struct cold_lists lists)
{
    if (want_all(queue, lists)) {
        return;
    }
    struct queue_entry **list = p->is_lowest_next ? lists.lowest : lists.highest;
    p->is_lowest_next ^= lists.lowest != lists.highest;
    if (!want_all(queue, (struct cold_lists){list, list})) {
        want_around(queue, *list);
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
    for (enum refetch_reason reason = 0;
         reason < REFETCH_REASON_COUNT && queue->counts[ENTRY_COLD] > 0; reason++) {
        struct cold_lists lists = cold_lists_of(p, reason);
        if (*lists.lowest == NULL || !has_room(queue, reason)) {
            continue;
        }
        if (now_ms < p->next_refetch_ms) {
            return p->next_refetch_ms;
        }
        choose_wanted(queue, p, lists);
    }
    if (p->refetch.count > 0) {
        p->next_refetch_ms = QUEUE_NEVER;
    }
    return QUEUE_NEVER;
}
