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

struct partition *table_partition_of(const struct queue *queue, struct queue_record_id id)
{
    if (id.offset == QUEUE_NO_OFFSET || id.partition >= queue->partition_count) {
        return NULL;
    }
    struct partition *partition = table_partition(queue, id.partition);
    return partition->generation == id.generation ? partition : NULL;
}

struct queue_entry *table_find(const struct queue *queue, struct queue_record_id id)
{
    const struct partition *partition = table_partition_of(queue, id);
    const struct page *page = partition != NULL ? partition->pages : NULL;
    while (page != NULL && page->first_offset <= id.offset - PAGE_OFFSETS) {
        page = page->next;
    }
    struct queue_entry *entry = page != NULL ? page->entries : NULL;
    while (entry != NULL && entry->offset < id.offset) {
        entry = entry->page_next;
    }
    return entry != NULL && entry->offset == id.offset ? entry : NULL;
}

struct queue_entry *table_first(const struct partition *partition)
{
    const struct page *page = partition->pages;
    while (page != NULL && page->entries == NULL) {
        page = page->next;
    }
    return page != NULL ? page->entries : NULL;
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
    struct page *page = entry->page;
    if (!page->is_changed) {
        page->is_changed = true;
        LL_PREPEND2(queue->changed_pages, page, next_changed);
    }
}

void table_free_page(struct queue *queue, struct page *page)
{
    DL_DELETE(page->partition->pages, page);
    queue->page_count--;
    free(page);
}

static void free_entry(struct queue *queue, struct queue_entry *entry)
{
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
        free(page);
    }
    heap_fini(&partition->refetch);
    free(partition->old_backlog);
    free(partition);
}

void table_clear(struct queue *queue)
{
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        free_partition(queue, table_partition(queue, i));
    }
    pinned_batches_fini(&queue->pinned);
    key_order_clear(queue);
    dedup_fini(&queue->dedup);
    heap_fini(&queue->delayed);
    free(queue->partitions);
    heap_fini(&queue->waiting);
    struct queue kept = {
        .identity = queue->identity,
        .config = queue->config,
        .replay_epoch = queue->replay_epoch,
        .is_paused = queue->is_paused,
        .unix_ms = queue->unix_ms,
        .prng = queue->prng,
        .obsolete = queue->obsolete,
        .dlq_topics = queue->dlq_topics,
        .dlq_topics_are_changed = queue->dlq_topics_are_changed,
    };
    memcpy(kept.totals, queue->totals, sizeof kept.totals);
    *queue = kept;
}

/* It is mostly the last one, or a new one above that. */
static struct page *page_for(struct queue *queue, struct partition *partition, int64_t offset)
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
    struct page *page = page_for(queue, partition, offset);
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
    key_order_remove(queue, entry);
    table_touch(queue, entry);
    DL_DELETE2(entry->page->entries, entry, page_prev, page_next);
    queue->unfinished--;
    entry->page->partition->unfinished--;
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

void table_dead_letter(struct queue *queue, struct queue_entry *entry, enum queue_cause cause)
{
    CHECK(entry->history.cause == QUEUE_CAUSE_NONE);
    table_unlink(queue, entry);
    entry->history.cause = cause;
    queue->dying++;
    key_order_remove(queue, entry);
    table_touch(queue, entry);
    table_put_due(queue, entry);
}

bool table_expire(struct queue *queue, struct queue_entry *entry)
{
    if (entry->page->partition->index == QUEUE_REDRIVE) {
        return false; /* an operator has asked for it */
    }
    const struct queue_rule *rule = &queue->config.rule;
    struct control_headers controls = control_headers_of(entry->record, rule, queue->unix_ms);
    enum queue_cause cause = controls.cause;
    if (cause == QUEUE_CAUSE_NONE) {
        if (controls.expires_at_ms > queue->unix_ms) {
            return false;
        }
        table_count(queue, QUEUE_TOTAL_EXPIRED, 1);
        cause = QUEUE_CAUSE_EXPIRED;
    }
    if (cause == QUEUE_CAUSE_EXPIRED && !rule->dead_letter_expired) {
        table_remove(queue, entry);
    } else {
        table_dead_letter(queue, entry, cause);
    }
    return true;
}

enum refetch_reason table_refetch_reason(const struct queue_entry *entry)
{
    if (entry->is_blocked) {
        return REFETCH_REASON_BLOCKED;
    }
    return entry->history.cause == QUEUE_CAUSE_NONE ? REFETCH_REASON_WORKER
                                                    : REFETCH_REASON_DEAD_LETTER;
}

size_t table_refetch_bytes(const struct queue *queue, enum refetch_reason reason)
{
    switch (reason) {
    case REFETCH_REASON_WORKER:
        return queue->bytes[ENTRY_RETRY] + queue->bytes[ENTRY_SUSPECT];
    case REFETCH_REASON_DEAD_LETTER:
        return queue->bytes[ENTRY_DEAD] + queue->bytes[ENTRY_WRITING];
    default:
        return queue->bytes[ENTRY_BLOCKED];
    }
}

static bool has_list(enum entry_state state)
{
    return state != ENTRY_WAITING && state != ENTRY_DELAYED && state != ENTRY_BLOCKED &&
           state != ENTRY_WRITING;
}

static struct queue_entry **list_of(struct queue *queue, const struct queue_entry *entry)
{
    switch (entry->state) {
    case ENTRY_FRESH:
        return &queue->fresh[entry->priority];
    case ENTRY_RETRY:
        return &queue->retries[entry->priority];
    case ENTRY_SUSPECT:
        return &queue->suspects;
    case ENTRY_DEAD:
        return &queue->dead;
    case ENTRY_HELD:
        return &entry->consumer->entries;
    case ENTRY_COLD:
        return &entry->page->partition->cold[table_refetch_reason(entry)];
    default:
        CHECK(entry->state == ENTRY_WANTED);
        return &entry->page->partition->wanted[table_refetch_reason(entry)];
    }
}

static size_t payload_bytes(const struct queue_entry *entry)
{
    return entry->record != NULL ? entry->record->size : 0;
}

static void count_in(struct queue *queue, struct queue_entry *entry, enum entry_state state)
{
    CHECK(entry->state == ENTRY_NONE);
    if (state != ENTRY_FRESH && state != ENTRY_HELD && entry->record != NULL &&
        entry->record->batch != NULL) {
        struct record *pinned = entry->record;
        entry->record = record_new(pinned);
        pinned_batches_give_back(&queue->pinned, pinned);
    }
    entry->state = (uint8_t)state;
    queue->counts[state]++;
    queue->bytes[state] += payload_bytes(entry);
}

/* The partition must have one above `entry`. */
static struct queue_entry *next_fresh(struct queue_entry *entry)
{
    const struct page *page = entry->page;
    do {
        for (entry = entry->page_next; entry == NULL; entry = page->entries) {
            page = page->next;
        }
    } while (entry->state != ENTRY_FRESH);
    return entry;
}

static void count_fresh_in(struct queue_entry *entry)
{
    struct partition *p = entry->page->partition;
    if (p->fresh_count++ == 0 || entry->offset < p->first_fresh->offset) {
        p->first_fresh = entry;
    }
}

static void count_fresh_out(struct queue_entry *entry)
{
    struct partition *p = entry->page->partition;
    if (--p->fresh_count == 0 || p->first_fresh == entry) {
        p->first_fresh = p->fresh_count > 0 ? next_fresh(entry) : NULL;
    }
}

void table_unlink(struct queue *queue, struct queue_entry *entry)
{
    if (entry->state == ENTRY_NONE) {
        return;
    }
    if (entry->state == ENTRY_FRESH) {
        count_fresh_out(entry);
    }
    if (has_list(entry->state)) {
        struct queue_entry **list = list_of(queue, entry);
        DL_DELETE(*list, entry);
    }
    if (entry->state == ENTRY_DELAYED) {
        heap_remove(&queue->delayed, &entry->node);
    } else if (entry->state == ENTRY_WAITING) {
        heap_remove(&queue->waiting, &entry->node);
        queue->waiting_to_die -= entry->history.cause != QUEUE_CAUSE_NONE;
    } else if (entry->state == ENTRY_WANTED) {
        heap_remove(&entry->page->partition->refetch, &entry->node);
    }
    queue->counts[entry->state]--;
    queue->bytes[entry->state] -= payload_bytes(entry);
    entry->state = ENTRY_NONE;
}

void table_link(struct queue *queue, struct queue_entry *entry, enum entry_state state)
{
    CHECK(state != ENTRY_NONE && state != ENTRY_WAITING && state != ENTRY_DELAYED);
    CHECK(state == ENTRY_BLOCKED ||
          (entry->record == NULL) == (state == ENTRY_COLD || state == ENTRY_WANTED));
    count_in(queue, entry, state);
    if (state == ENTRY_FRESH) {
        count_fresh_in(entry);
    }
    if (has_list(state)) {
        struct queue_entry **list = list_of(queue, entry);
        DL_APPEND(*list, entry);
    }
    if (state == ENTRY_WANTED) {
        heap_set(&entry->page->partition->refetch, &entry->node, (uint64_t)entry->offset);
    }
    queue->has_new_work |= state == ENTRY_FRESH || state == ENTRY_RETRY || state == ENTRY_SUSPECT;
}

static void drop_payload(struct queue *queue, struct queue_entry *entry)
{
    pinned_batches_give_back(&queue->pinned, entry->record);
    entry->record = NULL;
}

void table_set_payload(struct queue *queue, struct queue_entry *entry, const struct record *fetched)
{
    CHECK(entry->state == ENTRY_NONE && entry->record == NULL);
    const struct partition *p = entry->page->partition;
    bool is_fresh = p->index != QUEUE_REDRIVE && entry->offset >= p->fetch_offset;
    entry->record =
        is_fresh ? pinned_batches_take(&queue->pinned, fetched, queue->config.limits.held_bytes / 2)
                 : record_new(fetched);
    look_ahead(entry, sizeof *entry);
    entry->timestamp_ms = fetched->timestamp_ms;
    entry->has_own_timestamp = fetched->timestamp_ms > 0;
    entry->priority = control_headers_of(fetched, &queue->config.rule, queue->unix_ms).priority;
    if (entry->priority > queue->top_priority) {
        queue->top_priority = entry->priority;
    }
}

/* Long waits get half of the room. Their payloads are the last copy if retention comes unseen. */
static void pack_for_wait(struct queue *queue, struct queue_entry *entry, uint64_t wait_ms)
{
    size_t cached = queue->bytes[ENTRY_WAITING] + queue->bytes[ENTRY_DELAYED];
    size_t room = queue->config.limits.cache_bytes;
    if (wait_ms > SHORT_WAIT_MS ? cached + payload_bytes(entry) > room / 2 : cached >= room) {
        drop_payload(queue, entry);
    }
}

void table_put_waiting(struct queue *queue, struct queue_entry *entry, uint64_t now_ms,
                       uint64_t delay_ms)
{
    pack_for_wait(queue, entry, delay_ms);
    count_in(queue, entry, ENTRY_WAITING);
    queue->waiting_to_die += entry->history.cause != QUEUE_CAUSE_NONE;
    heap_set(&queue->waiting, &entry->node, now_ms + delay_ms);
}

void table_put_delayed(struct queue *queue, struct queue_entry *entry, int64_t due_unix_ms)
{
    pack_for_wait(queue, entry, (uint64_t)(due_unix_ms - queue->unix_ms));
    count_in(queue, entry, ENTRY_DELAYED);
    heap_set(&queue->delayed, &entry->node, (uint64_t)due_unix_ms);
    struct partition *p = entry->page->partition;
    p->unchecked_delay = entry->offset < p->unchecked_delay ? entry->offset : p->unchecked_delay;
}

/* Every payload passes here on its way to a worker, so a record is never early, whatever
 * was stored about it. */
static bool delay_if_early(struct queue *queue, struct queue_entry *entry)
{
    if (entry->record == NULL) {
        return false;
    }
    int64_t due_unix_ms =
        control_headers_of(entry->record, &queue->config.rule, queue->unix_ms).deliver_at_ms;
    if (due_unix_ms <= queue->unix_ms) {
        return false;
    }
    table_put_delayed(queue, entry, due_unix_ms);
    table_touch(queue, entry);
    return true;
}

void table_put_new(struct queue *queue, struct queue_entry *entry)
{
    if (entry->is_blocked) {
        /* Most of this room is for the fronts of the chains, and a new record is at the back. */
        if (queue->bytes[ENTRY_BLOCKED] + entry->record->size >
            queue->config.limits.cache_bytes / 4) {
            drop_payload(queue, entry);
        }
        table_link(queue, entry, ENTRY_BLOCKED);
    } else if (!delay_if_early(queue, entry)) {
        table_link(queue, entry, ENTRY_FRESH);
    }
}

void table_put_due(struct queue *queue, struct queue_entry *entry)
{
    enum refetch_reason reason = table_refetch_reason(entry);
    if (reason == REFETCH_REASON_WORKER && delay_if_early(queue, entry)) {
        return;
    }
    if (table_refetch_bytes(queue, reason) >= queue->config.limits.cache_bytes) {
        drop_payload(queue, entry);
    }
    if (reason == REFETCH_REASON_BLOCKED) {
        table_link(queue, entry, ENTRY_BLOCKED);
    } else if (entry->record == NULL) {
        table_link(queue, entry, ENTRY_COLD);
    } else if (reason == REFETCH_REASON_DEAD_LETTER) {
        table_link(queue, entry, ENTRY_DEAD);
    } else {
        table_link(queue, entry, entry->history.isolation_limit > 0 ? ENTRY_SUSPECT : ENTRY_RETRY);
    }
}

void table_cancel_refetch(struct queue *queue, struct partition *partition,
                          enum refetch_reason reason)
{
    /* Last first and to the front, so that they keep their turn. */
    while (partition->wanted[reason] != NULL) {
        struct queue_entry *entry = partition->wanted[reason]->prev;
        table_unlink(queue, entry);
        count_in(queue, entry, ENTRY_COLD);
        DL_PREPEND(partition->cold[reason], entry);
    }
}
