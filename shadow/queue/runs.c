/* Makes a run of the records of a batch, and splits it when their fates part. */
#include <utlist.h>

#include "shadow/queue/table_internal.h"

bool runs_are_allowed(const struct queue *queue)
{
    const struct queue_rule *rule = &queue->config.rule;
    return rule->delay_ms == 0 && rule->expire_after_ms == 0;
}

/* Whether each of the rest would become FRESH, as `entry` has. The read-ahead may be passed by
 * half, since the batch is in memory already. */
static bool admits_rest(const struct queue *queue, const struct queue_entry *entry)
{
    const struct queue_rule *rule = &queue->config.rule;
    const struct partition *p = entry->page->partition;
    uint32_t count = (uint32_t)(entry->record->batch->last_offset - entry->offset);
    return runs_are_allowed(queue) && rule->order != QUEUE_ORDER_KEY && rule->match_key == NULL &&
           rule->match_header_count == 0 && entry->chain == NULL && p->old_backlog == NULL &&
           p->validation == VALIDATION_PASSED && p->fetch_offset == entry_end(entry) &&
           !queue->read_ahead.is_full && table_has_room_for(queue, count) &&
           record_run_size(entry->record, count + 1) <= queue->config.limits.read_ahead_bytes / 2;
}

/* As far as its batch and its page go. The entry is unlinked. */
static void extend(struct queue *queue, struct queue_entry *entry)
{
    int64_t in_page = entry->page->first_offset + PAGE_OFFSETS - 1 - entry->offset;
    int64_t in_batch = entry->record->batch->last_offset - entry->offset;
    entry->following = (uint16_t)(in_batch < in_page ? in_batch : in_page);
    pinned_batches_extend(&queue->pinned, entry->record, entry_count(entry));
    queue->unfinished += entry->following;
    entry->page->partition->unfinished += entry->following;
    table_link(queue, entry, ENTRY_FRESH);
    table_touch(queue, entry);
}

static void set_record(struct queue_entry *entry, struct record *record)
{
    entry->record = record;
    entry->offset = record->offset;
    entry->following = record->following;
    entry->timestamp_ms = record->timestamp_ms;
    entry->has_own_timestamp = record->timestamp_ms > 0;
}

bool queue_stream_rest_of_batch(struct queue *queue, const struct record *fetched)
{
    if (fetched->batch == NULL || fetched->batch->positions == NULL) {
        return false;
    }
    struct partition *p = table_partition(queue, fetched->partition);
    struct queue_entry *entry = queue->fresh[0] != NULL ? queue->fresh[0]->prev : NULL;
    if (entry == NULL || entry->offset != fetched->offset ||
        !pinned_batches_may_take_rest(&queue->pinned, entry->record, fetched) ||
        !admits_rest(queue, entry)) {
        return false;
    }
    table_unlink(queue, entry);
    extend(queue, entry);
    for (struct record *next; (next = pinned_batches_take_next(&queue->pinned, entry->record));) {
        entry = table_add(queue, p, next->offset, (struct history){0});
        set_record(entry, next);
        extend(queue, entry);
    }
    read_ahead_note_fresh(queue);
    struct run_member room;
    ingest_note_read(queue, p, record_run_at(entry->record, entry->following, &room));
    p->stream = p->fetch_offset;
    return true;
}

/* The records and their bytes stay in their state, so no count changes. */
struct queue_entry *runs_take(struct queue *queue, struct queue_entry *entry, uint32_t count)
{
    if (count > entry->following) {
        return entry;
    }
    struct queue_entry *front = slabs_take(&queue->slabs);
    uint8_t slab_slot = front->slab_slot;
    *front = *entry;
    front->slab_slot = slab_slot;
    front->following = (uint16_t)(count - 1);
    set_record(entry, pinned_batches_split(&queue->pinned, front->record, count));
    entry->delivery += count;

    struct page *page = entry->page;
    DL_PREPEND_ELEM2(page->entries, entry, front, page_prev, page_next);
    if (entry->state != ENTRY_NONE) {
        struct queue_entry **list = table_list_of(queue, entry);
        DL_PREPEND_ELEM(*list, entry, front);
    }
    if (page->partition->first_fresh == entry) {
        page->partition->first_fresh = front;
    }
    return front;
}

void runs_split_at(struct queue *queue, struct partition *p, int64_t offset)
{
    struct queue_entry *entry =
        table_find(queue, (struct queue_record_id){p->index, p->generation, offset});
    if (entry != NULL && entry->offset < offset) {
        (void)runs_take(queue, entry, (uint32_t)(offset - entry->offset));
    }
}
