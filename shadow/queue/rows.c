#include "shadow/queue/rows.h"

#include <utlist.h>

#include "base/buffer.h"
#include "base/mem.h"
#include "base/wire/varint.h"
#include "shadow/queue/rows_internal.h"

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
    key_append(&key, (uint64_t)(partition - QUEUE_REDRIVE), PARTITION_BYTES);
    return key;
}

static struct key page_key(const struct page *page)
{
    struct key key = partition_key(KEY_PAGE, page->partition->index);
    key_append(&key, (uint64_t)page->first_offset, OFFSET_BYTES);
    return key;
}

static struct key numbered_key(uint8_t kind, uint64_t number)
{
    struct key key = {{kind}, 1};
    key_append(&key, number, OFFSET_BYTES);
    return key;
}

static void add_row(struct queue_rows *rows, struct key key, struct slice value)
{
    queue_rows_add(rows, (struct slice){key.bytes, key.size}, value);
}

static void put(struct buffer *out, uint64_t number)
{
    uint8_t *at = buffer_reserve(out, VARLONG_BYTES_MAX);
    out->size += (size_t)(uvarint_encode(at, number) - at);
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
    put(out, queue->replay_epoch);
    put(out, queue->is_paused);
    buffer_append(
        out, (struct slice){queue->redrive.topic_id.bytes, sizeof queue->redrive.topic_id.bytes});
    put(out, (uint64_t)queue->redrive.end);
    put(out, QUEUE_TOTAL_COUNT);
    for (size_t i = 0; i < QUEUE_TOTAL_COUNT; i++) {
        put(out, queue->totals[i]);
    }
    if (queue->outage.is_on) {
        put(out, queue->outage.lasted_ms);
    }
    return buffer_slice(out);
}

static struct slice encode_ids(struct buffer *out, const struct dedup_chunk *chunk)
{
    put(out, (uint64_t)chunk->read_at_ms);
    for (size_t i = 0; i < chunk->count; i++) {
        put(out, chunk->ids[i].hash[0]);
        put(out, chunk->ids[i].hash[1]);
        put(out, (uint64_t)chunk->ids[i].timestamp_ms);
    }
    return buffer_slice(out);
}

static struct slice encode_dlq_topics(struct buffer *out, const struct dlq_topics *topics)
{
    put(out, topics->dead_lettered);
    put(out, topics->redriven);
    put(out, topics->current);
    for (const struct dlq_topic *t = topics->items; t < topics->items + topics->count; t++) {
        put(out, strlen(t->name));
        buffer_append(out, slice_of(t->name));
        buffer_append(out, (struct slice){t->redrive.topic_id.bytes, sizeof t->redrive.topic_id});
        put(out, t->letters);
        put(out, (uint64_t)t->fetch_offset);
        put(out, (uint64_t)t->redrive.end);
    }
    return buffer_slice(out);
}

static void put_old_backlog(struct buffer *out, const struct old_backlog *old)
{
    put(out, (uint64_t)old->end);
    put(out, (uint64_t)old->fetch_offset);
    put(out, (uint64_t)old->start_offset);
    put(out, old->unfinished);
    put(out, (uint64_t)old->first_ms);
    put(out, (uint64_t)old->last_ms);
    put(out, old->last_fingerprint);
    put(out, old->last_content);
    put(out, old->has_markers);
    put(out, (uint64_t)old->new_end + 1);
    put(out, old->read);
    put(out, old->found);
    put(out, old->has_found_last_record);
}

static struct slice encode_partition(struct buffer *out, const struct partition *partition)
{
    put(out, (uint64_t)partition->fetch_offset);
    put(out, (uint64_t)partition->leader_epoch + 1);
    put(out, partition->epoch_checks_left == 0 ? (uint64_t)partition->last_offset + 1 : 0);
    put(out, partition->last_fingerprint);
    put(out, (uint64_t)partition->last_content.timestamp_ms);
    put(out, partition->last_content.fingerprint);
    put(out, (uint64_t)partition->log_end);
    put(out, (uint64_t)partition->log_end_ms);
    put(out, partition->has_markers);
    put(out, (uint64_t)partition->counted_to);
    put(out, partition->counted_markers);
    put(out, partition->old_backlog != NULL);
    if (partition->old_backlog != NULL) {
        put_old_backlog(out, partition->old_backlog);
    }
    return buffer_slice(out);
}

static inline struct range range_of(const struct queue *queue, const struct queue_entry *entry,
                                    struct queue_moment moment)
{
    struct range range = {.first = entry->offset,
                          .count = entry_count(entry),
                          .history = entry->history,
                          .priority = entry->priority,
                          .key_hash = entry->chain != NULL ? key_order_hash_of(entry->chain) : 0};
    if (entry->state == ENTRY_DELAYED) {
        range.due_unix_ms = heap_key(&queue->delayed, &entry->node);
    } else if (entry->state == ENTRY_WAITING && entry->history.cause == QUEUE_CAUSE_NONE) {
        uint64_t due_ms = heap_key(&queue->waiting, &entry->node);
        if (due_ms > moment.now_ms && moment.unix_ms >= 0) {
            range.due_unix_ms = (uint64_t)moment.unix_ms + (due_ms - moment.now_ms);
        }
    }
    return range;
}

static bool are_alike(const struct range *a, const struct range *b)
{
    return a->history.deliveries == b->history.deliveries &&
           a->history.failures == b->history.failures &&
           a->history.isolation_limit == b->history.isolation_limit &&
           a->history.cause == b->history.cause && a->key_hash == b->key_hash &&
           a->priority == b->priority && a->is_backlog == b->is_backlog;
}

static struct range range_of_packed(const struct page *page, size_t at)
{
    struct packed_record record = packed_at(page, at);
    return (struct range){.first = record.offset,
                          .count = 1,
                          .due_unix_ms = (uint64_t)record.due_unix_ms,
                          .priority = record.priority,
                          .is_backlog = record.kind == PACKED_BACKLOG};
}

struct page_writer {
    struct buffer *out;
    struct range written; /* the last that was. At first both are empty. */
    struct range range;   /* the next, which may still grow */
};

static void put_long_range(struct buffer *out, const struct range *range, uint64_t gap)
{
    const uint64_t numbers[] = {
        gap,
        (uint64_t)range->count,
        range->history.deliveries,
        range->history.failures,
        range->history.isolation_limit,
        range->history.cause + (uint64_t)range->priority * RANGE_PRIORITY_UNIT +
            (range->is_backlog ? RANGE_BACKLOG_FLAG : 0),
        range->due_unix_ms,
        range->key_hash,
    };
    uint8_t *at = buffer_reserve(out, COUNT_OF(numbers) * VARLONG_BYTES_MAX);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        at = uvarint_encode(at, numbers[i]);
    }
    out->size = (size_t)(at - out->data);
}

/* Each record that falls due has its whole page written again, so a page of delays must be small.
 */
static void put_short_range(struct buffer *out, int64_t later_ms, uint64_t gap)
{
    uint64_t small_gap = gap < SHORT_RANGE_GAPS ? gap : SHORT_RANGE_GAPS - 1;
    put(out, SHORT_RANGE_BASE + zigzag_encode(later_ms) * SHORT_RANGE_GAPS + small_gap);
    if (small_gap == SHORT_RANGE_GAPS - 1) {
        put(out, gap);
    }
}

static void write_range(struct page_writer *w)
{
    const struct range *range = &w->range;
    uint64_t gap = (uint64_t)(range->first - w->written.first - w->written.count);
    if (range->count == 1 && w->written.count > 0 && range->due_unix_ms > 0 &&
        are_alike(&w->written, range)) {
        put_short_range(w->out, (int64_t)(range->due_unix_ms - w->written.due_unix_ms), gap);
    } else if (range->count > 0) {
        put_long_range(w->out, range, gap);
    }
    w->written = *range;
}

static inline void add_to_range(struct page_writer *w, struct range next)
{
    if (w->range.first + w->range.count == next.first && w->range.due_unix_ms == next.due_unix_ms &&
        are_alike(&w->range, &next)) {
        w->range.count += next.count;
    } else {
        write_range(w);
        w->range = next;
    }
}

/* The usual case, which needs no range of its own to tell. */
static inline bool extends_plainly(const struct range *range, const struct queue_entry *entry)
{
    return (entry->state == ENTRY_FRESH || entry->state == ENTRY_HELD) && entry->chain == NULL &&
           range->first + range->count == entry->offset && range->due_unix_ms == 0 &&
           range->key_hash == 0 && !range->is_backlog && range->priority == entry->priority &&
           memcmp(&range->history, &entry->history, sizeof entry->history) == 0;
}

static struct slice encode_page(struct buffer *out, const struct queue *queue,
                                const struct page *page, struct queue_moment moment)
{
    int64_t timestamp_ms = table_first_in_page(page, 0).timestamp_ms;
    put(out, timestamp_ms > 0 ? (uint64_t)timestamp_ms : 0);
    struct page_writer w = {out, {.first = page->first_offset}, {.first = page->first_offset}};
    size_t packed = packed_count(page);
    size_t at = 0;
    for (const struct queue_entry *entry = page->entries; entry != NULL; entry = entry->page_next) {
        look_ahead(entry, sizeof *entry);
        for (; at < packed && packed_at(page, at).offset < entry->offset; at++) {
            add_to_range(&w, range_of_packed(page, at));
        }
        if (extends_plainly(&w.range, entry)) {
            w.range.count += entry_count(entry);
        } else {
            add_to_range(&w, range_of(queue, entry, moment));
        }
    }
    for (; at < packed; at++) {
        add_to_range(&w, range_of_packed(page, at));
    }
    write_range(&w);
    return buffer_slice(out);
}

static bool is_empty(const struct page *page)
{
    return page->entries == NULL && page->packed == NULL;
}

static struct slice encode_tentative(struct buffer *out, const struct tentative_accept *accept)
{
    put(out, (uint64_t)(accept->id.partition - QUEUE_REDRIVE));
    put(out, (uint64_t)accept->id.offset);
    put(out, accept->timestamp_ms > 0 ? (uint64_t)accept->timestamp_ms : 0);
    put(out, accept->history.deliveries);
    put(out, accept->history.failures);
    put(out, accept->history.isolation_limit);
    put(out, key_order_hash_of(accept->chain));
    return buffer_slice(out);
}

static bool continues_ack(const struct queue_entry *entry, const struct queue_entry *next)
{
    return next != NULL && next->page == entry->page && next->offset == entry_end(entry) &&
           next->pending_ack == entry->pending_ack;
}

/* Its records are in their pages too, like any that are held. */
static struct slice encode_transaction(struct buffer *out,
                                       const struct queue_transaction *transaction)
{
    put(out, transaction->marker.sequence);
    for (const struct queue_entry *e = transaction->entries; e != NULL; e = e->next) {
        int64_t first = e->offset;
        while (continues_ack(e, e->next)) {
            e = e->next;
        }
        put(out, (uint64_t)(e->page->partition->index - QUEUE_REDRIVE));
        put(out, (uint64_t)first);
        put(out, (uint64_t)(entry_end(e) - first));
        put(out, e->pending_ack);
    }
    return buffer_slice(out);
}

bool queue_has_changes(const struct queue *queue)
{
    return queue->head_is_changed || queue->changed_partitions != NULL ||
           queue->changed_pages != NULL;
}

void rows_mark_stored(struct queue *queue)
{
    queue->head_is_changed = false;
    queue->dlq_topics_are_changed = false;
    for (struct partition *p = queue->changed_partitions; p != NULL; p = p->next_changed) {
        p->is_changed = false;
    }
    queue->changed_partitions = NULL;
    while (queue->changed_pages != NULL) {
        struct page *page = queue->changed_pages;
        queue->changed_pages = page->next_changed;
        page->is_changed = false;
        page->is_stored = true;
        if (is_empty(page)) {
            table_free_page(queue, page);
        }
    }
}

void rows_forget_ids(struct queue *queue, uint64_t chunk_number)
{
    add_row(&queue->obsolete, numbered_key(KEY_IDS, chunk_number), SLICE_NULL);
    queue->head_is_changed = true;
}

void rows_forget_consumer(const struct queue_consumer *consumer)
{
    if (consumer->row_is_stored) {
        add_row(&consumer->queue->obsolete, numbered_key(KEY_TENTATIVE, consumer->worker_id),
                SLICE_NULL);
        consumer->queue->head_is_changed = true;
    }
}

void rows_forget_transaction(struct queue *queue, const struct queue_transaction *transaction)
{
    if (transaction->row_is_stored) {
        add_row(&queue->obsolete, numbered_key(KEY_TRANSACTION, transaction->marker.id),
                SLICE_NULL);
        queue->head_is_changed = true;
    }
}

static void take_transactions(struct queue_transaction *all, struct buffer *value,
                              struct queue_rows *out)
{
    for (struct queue_transaction *t = all; t != NULL; t = t->hh.next) {
        if (t->row_is_changed) {
            add_row(out, numbered_key(KEY_TRANSACTION, t->marker.id),
                    encode_transaction(begin_value(value), t));
            t->row_is_changed = false;
            t->row_is_stored = true;
        }
    }
}

static struct key error_key(const struct job_error *error)
{
    struct key key = partition_key(KEY_ERROR, (int32_t)error->key[0]);
    key_append(&key, (uint64_t)error->key[1], OFFSET_BYTES);
    return key;
}

void rows_forget_error(struct queue *queue, const struct job_error *error)
{
    add_row(&queue->obsolete, error_key(error), SLICE_NULL);
    queue->head_is_changed = true;
}

static void take_errors(struct job_error *errors, struct buffer *value, struct queue_rows *out)
{
    struct job_error *error =
        errors != NULL ? ELMT_FROM_HH(errors->hh.tbl, errors->hh.tbl->tail) : NULL;
    for (; error != NULL && !error->is_stored; error = error->hh.prev) {
        buffer_append(begin_value(value), (struct slice){error->text, error->size});
        add_row(out, error_key(error), buffer_slice(value));
        error->is_stored = true;
    }
}

static void take_left_letters(struct left_letters *left, struct buffer *value,
                              struct queue_rows *out)
{
    size_t kept = 0;
    for (size_t i = 0; i < left->count; i++) {
        struct left_chunk *chunk = left->chunks[i];
        bool is_empty = chunk->is_changed && left_chunk_first(chunk) == QUEUE_NO_OFFSET;
        if (chunk->is_changed) {
            struct key key = {{KEY_LEFT_LETTERS}, 1};
            key_append(&key, chunk->topic, PARTITION_BYTES);
            key_append(&key, (uint64_t)chunk->first_offset, OFFSET_BYTES);
            begin_value(value);
            for (size_t word = 0; word < COUNT_OF(chunk->bits); word++) {
                put(value, chunk->bits[word]);
            }
            add_row(out, key, is_empty ? SLICE_NULL : buffer_slice(value));
            chunk->is_changed = false;
        }
        if (is_empty) {
            free(chunk);
        } else {
            left->chunks[kept++] = chunk;
        }
    }
    left->count = kept;
    left->is_changed = false;
}

static void take_tentatives(struct queue_consumer *list, struct buffer *value,
                            struct queue_rows *out)
{
    struct queue_consumer *c;
    DL_FOREACH (list, c) {
        if (c->row_is_changed && (c->has_tentative || c->row_is_stored)) {
            add_row(out, numbered_key(KEY_TENTATIVE, c->worker_id),
                    c->has_tentative ? encode_tentative(begin_value(value), &c->tentative)
                                     : SLICE_NULL);
            c->row_is_stored = c->has_tentative;
        }
        c->row_is_changed = false;
    }
}

/* Ids come with a fetch offset that has moved, so they need no mention in queue_has_changes(). */
static void take_ids(struct dedup *dedup, struct buffer *value, struct queue_rows *out)
{
    struct dedup_chunk *chunk = dedup->chunks != NULL ? dedup->chunks->prev : NULL;
    for (; chunk != NULL && chunk->is_changed; chunk = chunk->prev) {
        add_row(out, numbered_key(KEY_IDS, chunk->number), encode_ids(begin_value(value), chunk));
        chunk->is_changed = false;
    }
}

void queue_take_changes(struct queue *queue, struct queue_moment moment, struct queue_rows *out)
{
    for (size_t i = 0; i < queue->obsolete.count; i++) {
        queue_rows_add(out, queue->obsolete.items[i].key, SLICE_NULL);
    }
    queue_rows_fini(&queue->obsolete);

    ingest_update_fingerprint(queue);
    key_order_begin_commit(queue);
    struct buffer value = {0};
    if (queue->head_is_changed) {
        add_row(out, (struct key){{KEY_HEAD}, 1}, encode_head(begin_value(&value), queue));
    }
    if (queue->dlq_topics_are_changed) {
        add_row(out, (struct key){{KEY_DLQ_TOPICS}, 1},
                encode_dlq_topics(begin_value(&value), &queue->dlq_topics));
    }
    for (struct partition *p = queue->changed_partitions; p != NULL; p = p->next_changed) {
        add_row(out, partition_key(KEY_PARTITION, p->index),
                encode_partition(begin_value(&value), p));
    }
    for (struct page *page = queue->changed_pages; page != NULL; page = page->next_changed) {
        if (!is_empty(page)) {
            add_row(out, page_key(page), encode_page(begin_value(&value), queue, page, moment));
        } else if (page->is_stored) {
            add_row(out, page_key(page), SLICE_NULL);
        }
    }
    take_ids(&queue->dedup, &value, out);
    if (queue->left.is_changed) {
        take_left_letters(&queue->left, &value, out);
    }
    take_transactions(queue->transactions, &value, out);
    take_errors(queue->errors.by_record, &value, out);
    take_tentatives(queue->absent, &value, out);
    take_tentatives(queue->consumers, &value, out);
    buffer_fini(&value);
    rows_mark_stored(queue);
}

void queue_start_over(struct queue *queue, const struct queue_identity *identity, bool is_replaced,
                      const struct queue_position *starts, size_t count)
{
    CHECK(queue->consumers == NULL);
    filter_forget_ids(queue);
    struct old_backlog **backlogs = mem_array(count + 1, sizeof(struct old_backlog *));
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        struct partition *p = table_partition(queue, i);
        add_row(&queue->obsolete, partition_key(KEY_PARTITION, i), SLICE_NULL);
        struct page *page;
        DL_FOREACH (p->pages, page) {
            add_row(&queue->obsolete, page_key(page), SLICE_NULL);
        }
        if (is_replaced && i == QUEUE_REDRIVE) {
            table_count(queue, QUEUE_TOTAL_GONE, p->unfinished);
        } else if (is_replaced && (size_t)i < count) {
            backlogs[i] = old_backlog_take(queue, p, 0);
        } else if (is_replaced) {
            old_backlog_close(queue, old_backlog_take(queue, p, 0));
        }
    }
    table_count(queue, QUEUE_TOTAL_REWINDS, 1);
    table_clear(queue);
    queue->identity = *identity;
    table_add_partition(queue, QUEUE_REDRIVE, 0, QUEUE_NO_EPOCH);
    for (size_t i = 0; i < count; i++) {
        queue_add_partition(queue, starts[i].fetch_offset, starts[i].leader_epoch);
        table_partition(queue, (int32_t)i)->old_backlog = backlogs[i];
    }
    free(backlogs);
}
