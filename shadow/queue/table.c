#include "shadow/queue/table_internal.h"

#include <utlist.h>

#include "base/mem.h"

struct partition *table_partition(const struct queue *queue, int32_t index)
{
    CHECK(index >= QUEUE_REDRIVE && index < queue->partition_count);
    return queue->partitions[index - QUEUE_REDRIVE];
}

void table_add_partition(struct queue *queue, int32_t index, int64_t fetch_offset,
                         int32_t leader_epoch)
{
    struct partition *partition = mem_alloc(sizeof *partition);
    *partition = (struct partition){
        .index = index,
        .fetch_offset = fetch_offset,
        .leader_epoch = leader_epoch,
        .last_offset = QUEUE_NO_OFFSET,
        .validation = VALIDATION_NEEDS_LEADER,
        .observed_epoch = leader_epoch,
        .stream = QUEUE_NO_OFFSET,
    };
    size_t slot = (size_t)(index - QUEUE_REDRIVE);
    if ((slot & (slot - 1)) == 0) {
        queue->partitions = mem_resize(queue->partitions, 2 * slot + 1, sizeof(struct partition *));
    }
    queue->partitions[slot] = partition;
    queue->partition_count = index + 1;
    queue->head_is_changed = true;
    table_touch_partition(queue, partition);
}

struct queue_record_id queue_record_id(const struct queue_entry *entry)
{
    if (entry->page == NULL) {
        return (struct queue_record_id){.offset = QUEUE_NO_OFFSET};
    }
    int32_t partition = entry->page->partition->index;
    return (struct queue_record_id){partition, entry->page->partition->generation, entry->offset};
}

struct queue_delivery queue_delivery_of(struct queue_entry *entry)
{
    return (struct queue_delivery){entry, entry->record, entry->history.deliveries};
}

struct partition *table_partition_of(const struct queue *queue, struct queue_record_id id)
{
    if (id.offset == QUEUE_NO_OFFSET || id.partition >= queue->partition_count) {
        return NULL;
    }
    struct partition *partition = table_partition(queue, id.partition);
    return partition->generation == id.generation ? partition : NULL;
}

/* The only page that can have the offset, or NULL. */
static const struct page *page_near(const struct partition *partition, int64_t offset)
{
    const struct page *page = partition != NULL ? partition->pages : NULL;
    while (page != NULL && page->first_offset <= offset - PAGE_OFFSETS) {
        page = page->next;
    }
    return page;
}

struct queue_entry *table_find_in_page(const struct page *page, int64_t offset)
{
    struct queue_entry *entry = page != NULL ? page->entries : NULL;
    while (entry != NULL && entry_end(entry) <= offset) {
        entry = entry->page_next;
    }
    return entry != NULL && entry->offset <= offset ? entry : NULL;
}

struct queue_entry *table_find(const struct queue *queue, struct queue_record_id id)
{
    return table_find_in_page(page_near(table_partition_of(queue, id), id.offset), id.offset);
}

bool table_has(const struct partition *partition, int64_t offset)
{
    const struct page *page = page_near(partition, offset);
    size_t at = 0;
    return page != NULL &&
           (table_find_in_page(page, offset) != NULL || packed_find(page, offset, &at));
}

struct first_unfinished table_first_in_page(const struct page *page, int64_t from)
{
    const struct queue_entry *entry = page->entries;
    while (entry != NULL && entry->offset < from) {
        entry = entry->page_next;
    }
    size_t at = packed_below(page, from);
    if (at < packed_count(page)) {
        struct packed_record record = packed_at(page, at);
        if (entry == NULL || record.offset < entry->offset) {
            return (struct first_unfinished){record.offset, record.timestamp_ms};
        }
    }
    return entry != NULL ? (struct first_unfinished){entry->offset, entry->timestamp_ms}
                         : (struct first_unfinished){.offset = QUEUE_NO_OFFSET};
}

struct first_unfinished table_first(const struct partition *partition, int64_t from)
{
    struct first_unfinished first = {.offset = QUEUE_NO_OFFSET};
    const struct page *page = partition->pages;
    for (; page != NULL && first.offset == QUEUE_NO_OFFSET; page = page->next) {
        first = table_first_in_page(page, from);
    }
    return first;
}

void table_count(struct queue *queue, enum queue_total total, uint64_t amount)
{
    queue->totals[total] += amount;
    queue->head_is_changed |= amount > 0;
}

void table_touch_partition(struct queue *queue, struct partition *partition)
{
    if (!partition->is_changed) {
        partition->is_changed = true;
        LL_PREPEND2(queue->changed_partitions, partition, next_changed);
    }
}

void table_touch(struct queue *queue, struct queue_entry *entry)
{
    table_touch_page(queue, entry->page);
}

void table_touch_page(struct queue *queue, struct page *page)
{
    if (!page->is_changed) {
        page->is_changed = true;
        LL_PREPEND2(queue->changed_pages, page, next_changed);
    }
}

void table_free_page(struct queue *queue, struct page *page)
{
    if (page->partition->passed_page == page) {
        page->partition->passed_page = page->next;
    }
    DL_DELETE(page->partition->pages, page);
    queue->page_count--;
    free(page);
}

static void free_entry(struct queue *queue, struct queue_entry *entry)
{
    if (entry->record == NULL) {
        cache_drop(queue, &entry->location);
    }
    pinned_batches_give_back(&queue->pinned, entry->record);
    slabs_give_back(&queue->slabs, entry);
}

static void free_partition(struct queue *queue, struct partition *partition)
{
    struct page *page, *next_page;
    DL_FOREACH_SAFE (partition->pages, page, next_page) {
        struct queue_entry *entry, *next;
        DL_FOREACH_SAFE2 (page->entries, entry, next, page_next) {
            free_entry(queue, entry);
        }
        packed_free(queue, page);
        free(page);
    }
    heap_fini(&partition->refetch);
    free(partition->old_backlog);
    free(partition);
}

void table_clear(struct queue *queue)
{
    tentative_clear(queue);
    job_errors_clear(queue);
    left_letters_fini(&queue->left);
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        free_partition(queue, table_partition(queue, i));
    }
    transaction_clear(queue);
    pinned_batches_fini(&queue->pinned);
    key_order_clear(queue);
    dedup_fini(&queue->dedup);
    heap_fini(&queue->delayed);
    free(queue->partitions);
    heap_fini(&queue->waiting);
    heap_fini(&queue->packed.delayed);
    heap_fini(&queue->packed.due);
    struct queue kept = {
        .identity = queue->identity,
        .config = queue->config,
        .replay_epoch = queue->replay_epoch,
        .is_paused = queue->is_paused,
        .unix_ms = queue->unix_ms,
        .prng = queue->prng,
        .obsolete = queue->obsolete,
        .cache = {.io = queue->cache.io, .wait_max_ms = UINT64_MAX},
        .dlq_topics = queue->dlq_topics,
        .dlq_topics_are_changed = queue->dlq_topics_are_changed,
    };
    memcpy(kept.totals, queue->totals, sizeof kept.totals);
    *queue = kept;
}

/* It is mostly the last one, or a new one above that. */
struct page *table_page_for(struct queue *queue, struct partition *partition, int64_t offset)
{
    int64_t first_offset = offset - offset % PAGE_OFFSETS;
    struct page *below = partition->pages != NULL ? partition->pages->prev : NULL;
    while (below != NULL && below->first_offset > first_offset) {
        below = below != partition->pages ? below->prev : NULL;
    }
    if (below != NULL && below->first_offset == first_offset) {
        return below;
    }
    struct page *page = mem_alloc(sizeof *page);
    page->partition = partition;
    page->first_offset = first_offset;
    DL_APPEND_ELEM(partition->pages, below, page);
    queue->page_count++;
    return page;
}

struct queue_entry *table_add(struct queue *queue, struct partition *partition, int64_t offset,
                              struct history history)
{
    return table_add_to_page(queue, table_page_for(queue, partition, offset), offset, history);
}

struct queue_entry *table_add_to_page(struct queue *queue, struct page *page, int64_t offset,
                                      struct history history)
{
    struct queue_entry *below = page->entries != NULL ? page->entries->page_prev : NULL;
    while (below != NULL && below->offset >= offset) {
        CHECK(below->offset != offset);
        below = below != page->entries ? below->page_prev : NULL;
    }

    struct queue_entry *entry = slabs_take(&queue->slabs);
    entry->offset = offset;
    entry->history = history;
    entry->page = page;
    DL_APPEND_ELEM2(page->entries, below, entry, page_prev, page_next);
    queue->unfinished++;
    page->partition->unfinished++;
    queue->dying += history.cause != QUEUE_CAUSE_NONE;
    return entry;
}

static void leave_page(struct queue *queue, struct queue_entry *entry)
{
    if (queue->errors.by_record != NULL) {
        job_errors_forget(queue, entry);
    }
    key_order_remove(queue, entry);
    table_touch(queue, entry);
    DL_DELETE2(entry->page->entries, entry, page_prev, page_next);
    queue->unfinished -= entry_count(entry);
    struct partition *partition = entry->page->partition;
    partition->unfinished -= entry_count(entry);
    if (partition->passed_entry == entry) {
        partition->passed_entry = NULL;
    }
    queue->dying -= entry->history.cause != QUEUE_CAUSE_NONE;
    entry->page = NULL;
}

void table_remove(struct queue *queue, struct queue_entry *entry)
{
    table_unlink(queue, entry);
    if (entry->page != NULL) {
        leave_page(queue, entry);
    } else {
        queue->finished_held--;
    }
    free_entry(queue, entry);
}

void table_finish_held(struct queue *queue, struct queue_entry *entry)
{
    CHECK(entry->state == ENTRY_HELD);
    leave_page(queue, entry);
    queue->finished_held++;
}
