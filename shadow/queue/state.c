#include "shadow/queue/state.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/buffer.h"
#include "base/mem.h"
#include "shadow/queue/table.h"

enum {
    FORMAT_VERSION = 1,

    /* A key's first byte. They sort in the order in which a load needs them. */
    KEY_HEAD = 'h',
    KEY_PARTITION = 'p',
    KEY_PAGE = 'u',

    PARTITION_BYTES = 4,
    OFFSET_BYTES = 8,
    KEY_SIZE_MAX = 1 + PARTITION_BYTES + OFFSET_BYTES,
};

/* Consecutive offsets that share all else. */
struct range {
    int64_t first;
    int64_t count;
    struct history history;
    uint64_t due_unix_ms; /* 0 when due at once */
};

void queue_rows_add(struct queue_rows *rows, struct slice key, struct slice value)
{
    if (rows->count == rows->capacity) {
        rows->capacity = 2 * rows->capacity + 8;
        rows->items = mem_resize(rows->items, rows->capacity, sizeof *rows->items);
    }
    rows->items[rows->count++] = (struct store_change){
        .key = arena_slice(&rows->arena, key),
        .value = arena_slice(&rows->arena, value),
    };
}

void queue_rows_fini(struct queue_rows *rows)
{
    free(rows->items);
    arena_fini(&rows->arena);
    *rows = (struct queue_rows){0};
}

/* Writing. */

struct key {
    uint8_t bytes[KEY_SIZE_MAX];
    size_t size;
};

static void key_append(struct key *key, uint64_t number, size_t size)
{
    while (size-- > 0) {
        key->bytes[key->size++] = (uint8_t)(number >> (8 * size));
    }
}

static struct key partition_key(uint8_t kind, int32_t partition)
{
    struct key key = {{kind}, 1};
    key_append(&key, (uint64_t)partition, PARTITION_BYTES);
    return key;
}

static struct key page_key(const struct page *page)
{
    struct key key = partition_key(KEY_PAGE, page->partition->index);
    key_append(&key, (uint64_t)page->first_offset, OFFSET_BYTES);
    return key;
}

static void add_row(struct queue_rows *rows, struct key key, struct slice value)
{
    queue_rows_add(rows, (struct slice){key.bytes, key.size}, value);
}

static void put(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7) {
        buffer_append_byte(out, (uint8_t)(number | 0x80));
    }
    buffer_append_byte(out, (uint8_t)number);
}

static struct buffer *begin_value(struct buffer *out)
{
    out->size = 0;
    put(out, FORMAT_VERSION);
    return out;
}

static struct slice encode_head(struct buffer *out, const struct queue *queue)
{
    const struct queue_identity *identity = &queue->identity;
    put(out, strlen(identity->cluster_id));
    buffer_append(out, slice_of(identity->cluster_id));
    buffer_append(out, (struct slice){identity->topic_id.bytes, sizeof identity->topic_id.bytes});
    put(out, (uint64_t)queue->partition_count);
    put(out, queue->totals.accepted);
    put(out, queue->totals.dead_lettered);
    put(out, queue->totals.gone);
    return buffer_slice(out);
}

static struct slice encode_partition(struct buffer *out, const struct partition *partition)
{
    put(out, (uint64_t)partition->cursor);
    put(out, (uint64_t)partition->leader_epoch + 1);
    put(out, (uint64_t)partition->anchor + 1);
    put(out, partition->anchor_fingerprint);
    return buffer_slice(out);
}

static struct range range_of(const struct queue *queue, const struct queue_entry *entry,
                             struct queue_moment moment)
{
    struct range range = {.first = entry->offset, .count = 1, .history = entry->history};
    if (entry->place == PLACE_WAITING && entry->history.cause == QUEUE_CAUSE_NONE) {
        uint64_t due_ms = heap_key(&queue->waiting, &entry->node);
        if (due_ms > moment.now_ms && moment.unix_ms >= 0) {
            range.due_unix_ms = (uint64_t)moment.unix_ms + (due_ms - moment.now_ms);
        }
    }
    return range;
}

static bool continues(const struct range *a, const struct range *b)
{
    return a->first + a->count == b->first && a->due_unix_ms == b->due_unix_ms &&
           a->history.deliveries == b->history.deliveries &&
           a->history.failures == b->history.failures && a->history.company == b->history.company &&
           a->history.cause == b->history.cause;
}

static struct slice encode_page(struct buffer *out, const struct queue *queue,
                                const struct page *page, struct queue_moment moment)
{
    int64_t end = page->first_offset;
    for (const struct queue_entry *entry = page->entries; entry != NULL;) {
        struct range range = range_of(queue, entry, moment);
        while ((entry = entry->page_next) != NULL) {
            struct range next = range_of(queue, entry, moment);
            if (!continues(&range, &next)) {
                break;
            }
            range.count++;
        }
        put(out, (uint64_t)(range.first - end));
        put(out, (uint64_t)range.count);
        put(out, range.history.deliveries);
        put(out, range.history.failures);
        put(out, range.history.company);
        put(out, range.history.cause);
        put(out, range.due_unix_ms);
        end = range.first + range.count;
    }
    return buffer_slice(out);
}

bool queue_has_changes(const struct queue *queue)
{
    return queue->head_is_changed || queue->changed_partitions != NULL ||
           queue->changed_pages != NULL;
}

static void mark_stored(struct queue *queue)
{
    queue->head_is_changed = false;
    for (struct partition *p = queue->changed_partitions; p != NULL; p = p->next_changed) {
        p->is_changed = false;
    }
    queue->changed_partitions = NULL;
    while (queue->changed_pages != NULL) {
        struct page *page = queue->changed_pages;
        queue->changed_pages = page->next_changed;
        page->is_changed = false;
        page->is_stored = true;
        if (page->entries == NULL) {
            table_free_page(queue, page);
        }
    }
}

void queue_take_changes(struct queue *queue, struct queue_moment moment, struct queue_rows *out)
{
    for (size_t i = 0; i < queue->obsolete.count; i++) {
        queue_rows_add(out, queue->obsolete.items[i].key, SLICE_NULL);
    }
    queue_rows_fini(&queue->obsolete);

    struct buffer value = {0};
    if (queue->head_is_changed) {
        add_row(out, (struct key){{KEY_HEAD}, 1}, encode_head(begin_value(&value), queue));
    }
    for (struct partition *p = queue->changed_partitions; p != NULL; p = p->next_changed) {
        add_row(out, partition_key(KEY_PARTITION, p->index),
                encode_partition(begin_value(&value), p));
    }
    for (struct page *page = queue->changed_pages; page != NULL; page = page->next_changed) {
        if (page->entries != NULL) {
            add_row(out, page_key(page), encode_page(begin_value(&value), queue, page, moment));
        } else if (page->is_stored) {
            add_row(out, page_key(page), SLICE_NULL);
        }
    }
    buffer_fini(&value);
    mark_stored(queue);
}

void queue_start_over(struct queue *queue, const struct queue_identity *identity)
{
    CHECK(queue->holders == NULL);
    for (int32_t i = 0; i < queue->partition_count; i++) {
        add_row(&queue->obsolete, partition_key(KEY_PARTITION, i), SLICE_NULL);
        struct page *page;
        DL_FOREACH (queue->partitions[i]->pages, page) {
            add_row(&queue->obsolete, page_key(page), SLICE_NULL);
        }
    }
    queue->totals.gone += queue->unfinished;
    table_clear(queue);
    queue->identity = *identity;
    queue->head_is_changed = true;
}

/* Reading. */

/* Its first error sticks, and it then yields zeros. */
struct input {
    struct slice rest;
    const char *error;
};

static void require(struct input *in, bool condition, const char *error)
{
    if (!condition && in->error == NULL) {
        in->error = error;
    }
}

static void get_bytes(struct input *in, void *bytes, size_t size)
{
    require(in, size <= in->rest.size, "it is cut short");
    if (in->error == NULL && size > 0) {
        memcpy(bytes, in->rest.data, size);
        in->rest = slice_skip(in->rest, size);
    }
}

static uint64_t get_fixed(struct input *in, size_t size)
{
    uint64_t number = 0;
    while (size-- > 0) {
        uint8_t byte = 0;
        get_bytes(in, &byte, 1);
        number = number << 8 | byte;
    }
    return number;
}

static uint64_t get(struct input *in, uint64_t most)
{
    uint64_t number = 0;
    uint64_t byte = 0x80;
    for (unsigned shift = 0; byte >= 0x80 && in->error == NULL; shift += 7) {
        byte = get_fixed(in, 1);
        require(in, shift < 63 || byte <= 1, "a number is too long");
        number |= (byte & 0x7f) << shift;
    }
    require(in, number <= most, "a number is out of range");
    return in->error == NULL ? number : 0;
}

struct load {
    struct queue *queue;
    struct queue_moment moment;
    int32_t partition_count; /* as the head has it */
};

static void decode_head(struct load *load, struct input *in)
{
    struct queue *queue = load->queue;
    struct queue_identity *identity = &queue->identity;
    get_bytes(in, identity->cluster_id, get(in, sizeof identity->cluster_id - 1));
    get_bytes(in, identity->topic_id.bytes, sizeof identity->topic_id.bytes);
    load->partition_count = (int32_t)get(in, QUEUE_PARTITIONS_MAX);
    queue->totals.accepted = get(in, UINT64_MAX);
    queue->totals.dead_lettered = get(in, UINT64_MAX);
    queue->totals.gone = get(in, UINT64_MAX);
}

static void decode_partition(struct load *load, uint64_t index, struct input *in)
{
    struct queue *queue = load->queue;
    require(in,
            index == (uint64_t)queue->partition_count && index < (uint64_t)load->partition_count,
            "its partition is out of sequence");
    uint64_t cursor = get(in, INT64_MAX);
    int32_t leader_epoch = (int32_t)((int64_t)get(in, (uint64_t)INT32_MAX + 1) - 1);
    int64_t anchor = (int64_t)get(in, cursor) - 1;
    uint64_t fingerprint = get(in, UINT64_MAX);
    if (in->error == NULL) {
        queue_add_partition(queue, (int64_t)cursor, leader_epoch);
        queue->partitions[index]->anchor = anchor;
        queue->partitions[index]->anchor_fingerprint = fingerprint;
    }
}

static void restore(struct load *load, struct partition *partition, const struct range *range)
{
    struct queue *queue = load->queue;
    uint64_t unix_ms = load->moment.unix_ms > 0 ? (uint64_t)load->moment.unix_ms : 0;
    uint64_t delay_ms = range->due_unix_ms > unix_ms ? range->due_unix_ms - unix_ms : 0;
    /* The wall clock may have been set back. */
    if (delay_ms > queue->config.rule.backoff_max_ms) {
        delay_ms = queue->config.rule.backoff_max_ms;
    }
    for (int64_t i = 0; i < range->count; i++) {
        struct queue_entry *entry = table_add(queue, partition, range->first + i, range->history);
        entry->page->is_stored = true;
        if (delay_ms > 0) {
            table_put_waiting(queue, entry, load->moment.now_ms, delay_ms);
        } else {
            table_put_due(queue, entry);
        }
    }
}

static void decode_page(struct load *load, uint64_t index, uint64_t first, struct input *in)
{
    require(in, index < (uint64_t)load->queue->partition_count, "its partition is missing");
    require(in, first % PAGE_OFFSETS == 0 && first <= INT64_MAX, "it does not start a page");
    require(in, in->rest.size > 0, "it is empty");
    for (uint64_t used = 0; in->error == NULL && in->rest.size > 0;) {
        struct partition *partition = load->queue->partitions[index];
        uint64_t start = used + get(in, PAGE_OFFSETS - used);
        used = start + get(in, PAGE_OFFSETS - start);
        require(in, used > start, "a range is empty");
        require(in, first + used <= (uint64_t)partition->cursor, "a range is past the cursor");

        struct range range = {.first = (int64_t)(first + start), .count = (int64_t)(used - start)};
        range.history.deliveries = (uint32_t)get(in, UINT32_MAX);
        range.history.failures = (uint32_t)get(in, UINT32_MAX);
        range.history.company = (uint32_t)get(in, UINT32_MAX);
        range.history.cause = (enum queue_cause)get(in, QUEUE_CAUSE_COUNT - 1);
        range.due_unix_ms = get(in, UINT64_MAX);
        if (in->error == NULL) {
            restore(load, partition, &range);
        }
    }
}

static bool decode_row(struct load *load, const struct queue_rows *rows, size_t i,
                       struct failure *failure)
{
    struct input key = {.rest = rows->items[i].key};
    struct input in = {.rest = rows->items[i].value};
    uint64_t version = get(&in, UINT64_MAX);
    if (version > FORMAT_VERSION) {
        return failure_set(failure,
                           "the queue's state has format %" PRIu64
                           ", and this holdfast reads only up to %d: upgrade holdfast",
                           version, FORMAT_VERSION);
    }
    uint64_t kind = get_fixed(&key, 1);
    uint64_t partition = kind != KEY_HEAD ? get_fixed(&key, PARTITION_BYTES) : 0;
    uint64_t first = kind == KEY_PAGE ? get_fixed(&key, OFFSET_BYTES) : 0;
    require(&in, version == FORMAT_VERSION, "it has no version");
    require(&in, key.error == NULL && key.rest.size == 0, "its key is malformed");
    require(&in, (kind == KEY_HEAD) == (i == 0), "the head does not come first");
    require(&in, i == 0 || slice_compare(rows->items[i - 1].key, rows->items[i].key) < 0,
            "it is out of order");

    if (kind == KEY_HEAD) {
        decode_head(load, &in);
    } else if (kind == KEY_PARTITION) {
        decode_partition(load, partition, &in);
    } else {
        require(&in, kind == KEY_PAGE, "its key is of no known kind");
        decode_page(load, partition, first, &in);
    }
    require(&in, in.rest.size == 0, "it has bytes left over");
    return in.error == NULL ||
           failure_set(failure, "row %zu of the queue's state is corrupt: %s", i + 1, in.error);
}

struct queue *queue_load(const struct queue_rows *rows, const struct queue_config *config,
                         uint64_t seed, struct queue_moment moment, struct failure *failure)
{
    struct load load = {queue_new(&(struct queue_identity){.cluster_id = ""}, config, seed), moment,
                        0};
    bool ok = true;
    for (size_t i = 0; ok && i < rows->count; i++) {
        ok = decode_row(&load, rows, i, failure);
    }
    if (ok && (rows->count == 0 || load.queue->partition_count != load.partition_count)) {
        ok = failure_set(failure, "the queue's state is corrupt: rows are missing");
    }
    if (!ok) {
        queue_free(load.queue);
        return NULL;
    }
    mark_stored(load.queue);
    return load.queue;
}
