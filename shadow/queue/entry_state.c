/* Moves entries from state to state, and decides which keep their payloads in memory. */
#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

void table_dead_letter(struct queue *queue, struct queue_entry *entry, enum queue_cause cause)
{
    CHECK(entry->history.cause == QUEUE_CAUSE_NONE && entry->following == 0);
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
    entry = runs_take(queue, entry, 1);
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

size_t table_held_bytes(const struct queue *queue)
{
    return queue->bytes[ENTRY_HELD] + queue->bytes[ENTRY_PENDING];
}

static bool has_list(enum entry_state state)
{
    return state != ENTRY_WAITING && state != ENTRY_DELAYED && state != ENTRY_BLOCKED &&
           state != ENTRY_WRITING;
}

static size_t cold_list_of(const struct queue_entry *entry)
{
    size_t reason = table_refetch_reason(entry);
    return reason == REFETCH_REASON_WORKER ? reason + entry->priority : reason;
}

struct queue_entry **table_list_of(struct queue *queue, const struct queue_entry *entry)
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
    case ENTRY_PENDING:
        return &entry->transaction->entries;
    case ENTRY_CACHED:
        return &queue->cache.due[entry->history.cause == QUEUE_CAUSE_NONE ? entry->priority
                                                                          : CACHED_DEAD_LETTERS];
    case ENTRY_LOADING:
        return &queue->cache.loading;
    case ENTRY_COLD:
        return &entry->page->partition->cold[cold_list_of(entry)];
    default:
        CHECK(entry->state == ENTRY_WANTED);
        return &entry->page->partition->wanted[table_refetch_reason(entry)];
    }
}

static size_t payload_bytes(const struct queue_entry *entry)
{
    return entry->record != NULL ? entry->record->size : 0;
}

static bool is_ready_without_payload(const struct queue_entry *entry)
{
    return entry->state >= ENTRY_COLD && table_refetch_reason(entry) == REFETCH_REASON_WORKER;
}

static void count_in(struct queue *queue, struct queue_entry *entry, enum entry_state state)
{
    CHECK(entry->state == ENTRY_NONE);
    if (state != ENTRY_FRESH && state != ENTRY_HELD && state != ENTRY_PENDING &&
        entry->record != NULL && entry->record->batch != NULL) {
        struct record *pinned = entry->record;
        entry->record = record_new(pinned);
        pinned_batches_give_back(&queue->pinned, pinned);
    }
    entry->state = (uint8_t)state;
    queue->counts[state] += entry_count(entry);
    queue->ready_without_payload += is_ready_without_payload(entry);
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
    if (p->fresh_count == 0 || entry->offset < p->first_fresh->offset) {
        p->first_fresh = entry;
    }
    p->fresh_count += entry_count(entry);
}

static void count_fresh_out(struct queue_entry *entry)
{
    struct partition *p = entry->page->partition;
    p->fresh_count -= entry_count(entry);
    if (p->fresh_count == 0 || p->first_fresh == entry) {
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
        struct queue_entry **list = table_list_of(queue, entry);
        DL_DELETE(*list, entry);
    }
    if (entry->state == ENTRY_RETRY) {
        queue->retry_bytes[entry->priority] -= payload_bytes(entry);
    } else if (entry->state == ENTRY_DELAYED) {
        heap_remove(&queue->delayed, &entry->node);
    } else if (entry->state == ENTRY_WAITING) {
        heap_remove(&queue->waiting, &entry->node);
        queue->waiting_to_die -= entry->history.cause != QUEUE_CAUSE_NONE;
    } else if (entry->state == ENTRY_WANTED) {
        heap_remove(&entry->page->partition->refetch, &entry->node);
    } else if (entry->state == ENTRY_PENDING) {
        entry->transaction->row_is_changed = queue->head_is_changed = true;
        entry->transaction = NULL;
    }
    queue->counts[entry->state] -= entry_count(entry);
    queue->ready_without_payload -= is_ready_without_payload(entry);
    queue->bytes[entry->state] -= payload_bytes(entry);
    entry->state = ENTRY_NONE;
}

void table_link(struct queue *queue, struct queue_entry *entry, enum entry_state state)
{
    CHECK(state != ENTRY_NONE && state != ENTRY_WAITING && state != ENTRY_DELAYED);
    CHECK(state == ENTRY_BLOCKED || state == ENTRY_PENDING ||
          (entry->record == NULL) == (state >= ENTRY_COLD));
    count_in(queue, entry, state);
    if (state == ENTRY_FRESH) {
        count_fresh_in(entry);
    }
    if (has_list(state)) {
        struct queue_entry **list = table_list_of(queue, entry);
        DL_APPEND(*list, entry);
    }
    if (state == ENTRY_RETRY) {
        queue->retry_bytes[entry->priority] += payload_bytes(entry);
    } else if (state == ENTRY_WANTED) {
        heap_set(&entry->page->partition->refetch, &entry->node, (uint64_t)entry->offset);
    }
    queue->has_new_work |= state == ENTRY_FRESH || state == ENTRY_RETRY || state == ENTRY_SUSPECT;
}

void table_drop_payload(struct queue *queue, struct queue_entry *entry, uint64_t wait_ms)
{
    CHECK(entry->following == 0);
    if (entry->record != NULL) {
        entry->location = cache_put(queue, entry->record, wait_ms);
        pinned_batches_give_back(&queue->pinned, entry->record);
        entry->record = NULL;
    }
}

void table_note_priority(struct queue *queue, uint8_t priority)
{
    queue->priorities |= (uint16_t)(1U << priority);
    if (priority > queue->top_priority) {
        queue->top_priority = priority;
    }
}

/* With no worker it reads little, which must not keep a large batch in memory. */
static size_t pinned_bytes_max(const struct queue *queue)
{
    size_t most = queue->config.limits.held_bytes / 2;
    size_t read_ahead = queue->config.limits.read_ahead_bytes;
    return queue->consumers == NULL && read_ahead < most / 4 ? 4 * read_ahead : most;
}

void table_set_payload(struct queue *queue, struct queue_entry *entry, const struct record *fetched,
                       bool is_fresh)
{
    CHECK(entry->state == ENTRY_NONE && entry->record == NULL);
    if (entry->location != QUEUE_NOT_CACHED) {
        cache_drop(queue, &entry->location);
    }
    entry->record = is_fresh ? pinned_batches_take(&queue->pinned, fetched, pinned_bytes_max(queue))
                             : record_new(fetched);
    look_ahead(entry, sizeof *entry);
    entry->timestamp_ms = fetched->timestamp_ms;
    entry->has_own_timestamp = fetched->timestamp_ms > 0;
    entry->priority = control_headers_of(fetched, &queue->config.rule, queue->unix_ms).priority;
    table_note_priority(queue, entry->priority);
}

/* Long waits get half of the room. Their payloads are the last copy if retention comes unseen. */
static void make_room_for_wait(struct queue *queue, struct queue_entry *entry, uint64_t wait_ms)
{
    size_t cached = queue->bytes[ENTRY_WAITING] + queue->bytes[ENTRY_DELAYED];
    size_t room = queue->config.limits.cache_bytes;
    if (wait_ms > SHORT_WAIT_MS ? cached + payload_bytes(entry) > room / 2 : cached >= room) {
        table_drop_payload(queue, entry, wait_ms);
    }
}

void table_put_waiting(struct queue *queue, struct queue_entry *entry, uint64_t now_ms,
                       uint64_t delay_ms)
{
    make_room_for_wait(queue, entry, delay_ms);
    count_in(queue, entry, ENTRY_WAITING);
    queue->waiting_to_die += entry->history.cause != QUEUE_CAUSE_NONE;
    heap_set(&queue->waiting, &entry->node, now_ms + delay_ms);
}

void table_put_delayed(struct queue *queue, struct queue_entry *entry, int64_t due_unix_ms)
{
    make_room_for_wait(queue, entry, (uint64_t)(due_unix_ms - queue->unix_ms));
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
        if (!read_ahead_keeps_blocked(queue, entry->record)) {
            table_drop_payload(queue, entry, 0);
        }
        table_link(queue, entry, ENTRY_BLOCKED);
    } else if (!delay_if_early(queue, entry)) {
        table_link(queue, entry, ENTRY_FRESH);
    }
}

size_t table_room_of_priority(const struct queue *queue, size_t priority)
{
    size_t room = queue->config.limits.cache_bytes / 4 / PRIORITY_LEVELS + 1;
    return room > queue->retry_bytes[priority] ? room - queue->retry_bytes[priority] : 0;
}

/* The last quarter is divided among the priorities, so that none keeps another out. */
bool table_has_room_when_due(const struct queue *queue, const struct queue_entry *entry)
{
    enum refetch_reason reason = table_refetch_reason(entry);
    size_t used = table_refetch_bytes(queue, reason);
    size_t room = queue->config.limits.cache_bytes;
    if (reason != REFETCH_REASON_WORKER || queue->top_priority == 0 || used < room - room / 4) {
        return used < room;
    }
    return used < room && table_room_of_priority(queue, entry->priority) > 0;
}

void table_put_due(struct queue *queue, struct queue_entry *entry)
{
    enum refetch_reason reason = table_refetch_reason(entry);
    if (reason == REFETCH_REASON_WORKER && delay_if_early(queue, entry)) {
        return;
    }
    if (!table_has_room_when_due(queue, entry)) {
        table_drop_payload(queue, entry, 0);
    }
    if (reason == REFETCH_REASON_BLOCKED) {
        table_link(queue, entry, ENTRY_BLOCKED);
    } else if (entry->record == NULL) {
        table_link(queue, entry, entry->location != QUEUE_NOT_CACHED ? ENTRY_CACHED : ENTRY_COLD);
    } else if (reason == REFETCH_REASON_DEAD_LETTER) {
        table_link(queue, entry, ENTRY_DEAD);
    } else {
        table_link(queue, entry, entry->history.isolation_limit > 0 ? ENTRY_SUSPECT : ENTRY_RETRY);
    }
}

void table_put_back(struct queue *queue, struct queue_entry *const *list, enum entry_state state)
{
    /* Last first and to the front, so that they keep their turn. */
    while (*list != NULL) {
        struct queue_entry *entry = (*list)->prev;
        table_unlink(queue, entry);
        count_in(queue, entry, state);
        struct queue_entry **front = table_list_of(queue, entry);
        DL_PREPEND(*front, entry);
    }
}
