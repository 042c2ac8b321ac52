#include "base/mem.h"
#include "shadow/queue/table_internal.h"

enum {
    GROWTH_SLOTS = 32,
    PAGE_ORDER_BITS = 24,
};

#define DUE_MASK ((UINT64_C(1) << 48) - 1)

struct packed_slot {
    uint64_t due_unix_ms : 48;
    uint64_t index : 9; /* within the page */
    uint64_t priority : 4;
    uint64_t kind : 2;
    uint64_t has_own_timestamp : 1;
    int32_t timestamp_delta_ms;
    uint32_t location;
};

_Static_assert(sizeof(struct packed_slot) == 16 && PAGE_OFFSETS == 1 << 9 &&
                   PRIORITY_LEVELS <= 1 << 4 && CONTROL_HEADERS_TIME_MAX <= DUE_MASK,
               "a slot holds each field");

struct packed_array {
    int64_t timestamp_ms; /* that the slots' are relative to */
    uint32_t count;
    uint32_t capacity;
    struct packed_slot slots[];
};

size_t packed_count(const struct page *page)
{
    return page->packed != NULL ? page->packed->count : 0;
}

struct packed_record packed_at(const struct page *page, size_t at)
{
    const struct packed_slot *slot = &page->packed->slots[at];
    return (struct packed_record){
        .offset = page->first_offset + (int64_t)slot->index,
        .timestamp_ms = page->packed->timestamp_ms + slot->timestamp_delta_ms,
        .due_unix_ms = (int64_t)slot->due_unix_ms,
        .location = slot->location,
        .kind = (enum packed_kind)slot->kind,
        .priority = (uint8_t)slot->priority,
        .has_own_timestamp = slot->has_own_timestamp,
    };
}

uint32_t *packed_location(struct page *page, size_t at)
{
    return &page->packed->slots[at].location;
}

size_t packed_below(const struct page *page, int64_t offset)
{
    size_t low = 0;
    for (size_t high = packed_count(page); low < high;) {
        size_t middle = (low + high) / 2;
        if (page->first_offset + (int64_t)page->packed->slots[middle].index < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool packed_find(const struct page *page, int64_t offset, size_t *at)
{
    *at = packed_below(page, offset);
    return *at < packed_count(page) && packed_at(page, *at).offset == offset;
}

static size_t bytes_for(uint32_t capacity)
{
    return sizeof(struct packed_array) + capacity * sizeof(struct packed_slot);
}

static void resize(struct queue *queue, struct page *page, uint32_t count)
{
    uint32_t capacity = count + (count < GROWTH_SLOTS ? count + 1 : GROWTH_SLOTS);
    capacity = capacity < PAGE_OFFSETS ? capacity : PAGE_OFFSETS;
    queue->packed.bytes -= page->packed != NULL ? bytes_for(page->packed->capacity) : 0;
    queue->packed.bytes += bytes_for(capacity);
    page->packed = mem_resize(page->packed, 1, bytes_for(capacity));
    page->packed->count = count;
    page->packed->capacity = capacity;
}

static void free_array(struct queue *queue, struct page *page)
{
    heap_remove(&queue->packed.delayed, &page->delayed_node);
    heap_remove(&queue->packed.due, &page->due_node);
    queue->packed.bytes -= bytes_for(page->packed->capacity);
    free(page->packed);
    page->packed = NULL;
}

/* A timestamp that is not positive is none. */
static int64_t timestamp_delta(const struct page *page, int64_t timestamp_ms)
{
    timestamp_ms = timestamp_ms > 0 ? timestamp_ms : 0;
    return page->packed != NULL ? timestamp_ms - page->packed->timestamp_ms : 0;
}

static bool fits_slot(int64_t delta_ms)
{
    return delta_ms >= INT32_MIN && delta_ms <= INT32_MAX;
}

void packed_add(struct queue *queue, struct page *page, struct packed_record record)
{
    if (page->packed == NULL) {
        resize(queue, page, 0);
        page->packed->timestamp_ms = record.timestamp_ms > 0 ? record.timestamp_ms : 0;
    } else {
        CHECK(packed_at(page, page->packed->count - 1).offset < record.offset);
        if (page->packed->count == page->packed->capacity) {
            resize(queue, page, page->packed->count);
        }
    }
    int64_t delta_ms = timestamp_delta(page, record.timestamp_ms);
    page->packed->slots[page->packed->count++] = (struct packed_slot){
        .due_unix_ms = (uint64_t)record.due_unix_ms & DUE_MASK,
        .index = (uint64_t)record.offset % PAGE_OFFSETS,
        .priority = record.priority & 15U,
        .kind = record.kind & 3U,
        .has_own_timestamp = record.has_own_timestamp && fits_slot(delta_ms),
        .timestamp_delta_ms = fits_slot(delta_ms) ? (int32_t)delta_ms : 0,
        .location = record.location,
    };
    struct partition *p = page->partition;
    queue->packed.counts[record.kind]++;
    queue->packed.count++;
    queue->unfinished++;
    p->unfinished++;

    struct heap *delayed = &queue->packed.delayed;
    if (record.kind == PACKED_BACKLOG) {
        if (p->backlog.count++ == 0) {
            p->backlog.page = page;
            p->backlog.offset = record.offset;
        }
    } else if (page->delayed_node.slot == 0 ||
               (uint64_t)record.due_unix_ms < heap_key(delayed, &page->delayed_node)) {
        heap_set(delayed, &page->delayed_node, (uint64_t)record.due_unix_ms);
    }
}

void packed_replace_entry(struct queue *queue, struct queue_entry *entry)
{
    struct page *page = entry->page;
    if (entry->state != ENTRY_DELAYED || entry->record != NULL || entry->chain != NULL ||
        !fits_slot(timestamp_delta(page, entry->timestamp_ms))) {
        return;
    }
    struct packed_record record = {
        .offset = entry->offset,
        .timestamp_ms = entry->timestamp_ms,
        .due_unix_ms = (int64_t)heap_key(&queue->delayed, &entry->node),
        .location = entry->location,
        .kind = PACKED_DELAYED,
        .priority = entry->priority,
        .has_own_timestamp = entry->has_own_timestamp,
    };
    entry->location = QUEUE_NOT_CACHED;
    table_remove(queue, entry);
    packed_add(queue, page, record);
}

static void find_backlog(struct partition *p, struct page *page, size_t at)
{
    for (;; page = page->next, at = 0) {
        for (; at < packed_count(page); at++) {
            if (page->packed->slots[at].kind == PACKED_BACKLOG) {
                p->backlog.page = page;
                p->backlog.offset = packed_at(page, at).offset;
                return;
            }
        }
    }
}

static void take_out(struct queue *queue, struct page *page, size_t first, size_t end)
{
    struct packed_array *array = page->packed;
    struct partition *p = page->partition;
    bool had_first_of_backlog = false;
    for (size_t at = first; at < end; at++) {
        queue->packed.counts[array->slots[at].kind]--;
        if (array->slots[at].kind == PACKED_BACKLOG) {
            p->backlog.count--;
            had_first_of_backlog |= packed_at(page, at).offset == p->backlog.offset;
        }
    }
    queue->packed.count -= end - first;
    queue->unfinished -= end - first;
    p->unfinished -= end - first;
    memmove(&array->slots[first], &array->slots[end], (array->count - end) * sizeof *array->slots);
    array->count -= (uint32_t)(end - first);
    if (array->count == 0) {
        free_array(queue, page);
    } else if (array->capacity - array->count > 2 * GROWTH_SLOTS) {
        resize(queue, page, array->count);
    }
    if (had_first_of_backlog && p->backlog.count > 0) {
        find_backlog(p, page, first);
    }
}

struct queue_entry *packed_unpack(struct queue *queue, struct page *page, size_t at)
{
    struct packed_record record = packed_at(page, at);
    take_out(queue, page, at, at + 1);
    struct queue_entry *entry = table_add_to_page(queue, page, record.offset, (struct history){0});
    entry->timestamp_ms = record.timestamp_ms;
    entry->has_own_timestamp = record.has_own_timestamp;
    entry->priority = record.priority;
    entry->location = record.location;
    return entry;
}

void packed_remove(struct queue *queue, struct page *page, size_t first, size_t end)
{
    for (size_t at = first; at < end; at++) {
        cache_drop(queue, packed_location(page, at));
    }
    if (first < end) {
        take_out(queue, page, first, end);
        table_touch_page(queue, page);
    }
}

void packed_free(struct queue *queue, struct page *page)
{
    for (size_t at = 0; at < packed_count(page); at++) {
        cache_drop(queue, packed_location(page, at));
    }
    if (page->packed != NULL) {
        free_array(queue, page);
    }
}

/* Pages that fall due within one second take their turn in log order, which one read serves. */
static void end_delays(struct queue *queue, struct page *page)
{
    struct packed_state *packed = &queue->packed;
    if (page->due_node.slot == 0) {
        uint64_t second = heap_key(&packed->delayed, &page->delayed_node) / 1000;
        uint64_t order = (uint64_t)page->first_offset / PAGE_OFFSETS % (1U << PAGE_ORDER_BITS);
        heap_set(&packed->due, &page->due_node, second << PAGE_ORDER_BITS | order);
    }
    uint64_t next_ms = UINT64_MAX;
    struct packed_slot *end = page->packed->slots + page->packed->count;
    for (struct packed_slot *slot = page->packed->slots; slot < end; slot++) {
        uint64_t due_ms = slot->due_unix_ms;
        if (slot->kind == PACKED_DELAYED && due_ms <= (uint64_t)queue->unix_ms) {
            slot->kind = PACKED_DUE;
            packed->counts[PACKED_DELAYED]--;
            packed->counts[PACKED_DUE]++;
        } else if (slot->kind == PACKED_DELAYED && due_ms < next_ms) {
            next_ms = due_ms;
        }
    }
    if (next_ms != UINT64_MAX) {
        heap_set(&packed->delayed, &page->delayed_node, next_ms);
    } else {
        heap_remove(&packed->delayed, &page->delayed_node);
    }
}

/* Returns false if it ran out of room. */
static bool unpack_due(struct queue *queue, struct page *page)
{
    for (size_t at = 0; page->packed != NULL && at < page->packed->count;) {
        if (page->packed->slots[at].kind != PACKED_DUE) {
            at++;
        } else if (queue->ready_without_payload >= table_spare_entries(queue) ||
                   !table_has_room_to_unpack(queue)) {
            return false;
        } else {
            table_put_due(queue, packed_unpack(queue, page, at));
        }
    }
    heap_remove(&queue->packed.due, &page->due_node);
    return true;
}

uint64_t packed_advance(struct queue *queue)
{
    struct packed_state *packed = &queue->packed;
    while (heap_first_key(&packed->delayed) <= (uint64_t)queue->unix_ms) {
        end_delays(queue, CONTAINER_OF(heap_first(&packed->delayed), struct page, delayed_node));
    }
    while (packed->due.count > 0 &&
           unpack_due(queue, CONTAINER_OF(heap_first(&packed->due), struct page, due_node))) {
    }
    return heap_first_key(&packed->delayed);
}
