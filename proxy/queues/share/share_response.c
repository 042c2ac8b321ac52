#include "proxy/queues/share/share_response.h"

#include <stdio.h>

#include "base/bounds.h"
#include "base/wire/errors.h"
#include "base/wire/records/record_batch_writer.h"

/* What a response has beside its records' own bytes, as a rule. Then its buffer is not moved. */
enum {
    ITEM_BYTES = 160,
    RECORD_BYTES = 16,
    COPIED_BYTES = 64 << 10, /* of batches that are too few in a row for a reference */
    UNACQUIRED_PART = 8,     /* at most one in so many records of a stored batch is sent in vain */
};

/* One partition's items. */
struct partition_items {
    const struct share_builder *builder;
    const struct share_builder_item *first;
    const struct share_builder_item *end;
};

struct share_builder_item *share_builder_add(struct share_builder *builder, struct uuid topic_id,
                                             int32_t partition)
{
    if (builder->count == builder->capacity) {
        builder->capacity = 2 * builder->capacity + 8;
        builder->items = mem_resize(builder->items, builder->capacity, sizeof *builder->items);
    }
    struct share_builder_item *item = &builder->items[builder->count++];
    *item = (struct share_builder_item){.topic_id = topic_id, .outcome.partition_index = partition};
    return item;
}

void share_builder_deliver(struct share_builder *builder, struct uuid topic_id, int32_t partition,
                           const struct queue_delivery *delivery)
{
    const struct record *record = delivery->record;
    int16_t count = (int16_t)(delivery->deliveries < INT16_MAX ? delivery->deliveries : INT16_MAX);
    struct share_builder_item *item =
        builder->count > 0 ? &builder->items[builder->count - 1] : NULL;
    if (builder->count == 0 || item->record_count == 0 ||
        item->run.last_offset != record->offset - 1 || item->run.delivery_count != count ||
        item->outcome.partition_index != partition || !uuid_equal(item->topic_id, topic_id)) {
        item = share_builder_add(builder, topic_id, partition);
        item->run = (struct acquired_records){record->offset, record->offset, count};
        item->first_record = builder->record_count;
    }
    item->run.last_offset = record->offset + record->following;
    item->record_count++;
    size_t bytes = record_run_payload_bytes(record) + RECORD_BYTES;
    item->record_bytes += bytes;
    builder->shared_bytes += record->batch != NULL && record->batch->memory != NULL ? bytes : 0;
    if (builder->record_count == builder->record_capacity) {
        builder->record_capacity = 2 * builder->record_capacity + 8;
        builder->records =
            mem_resize(builder->records, builder->record_capacity, sizeof(struct record *));
    }
    builder->records[builder->record_count++] = record;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_partition(const struct share_builder_item *a, const struct share_builder_item *b)
{
    int order = memcmp(&a->topic_id, &b->topic_id, sizeof a->topic_id);
    return order != 0 ? order
                      : compare_numbers(a->outcome.partition_index, b->outcome.partition_index);
}

static int64_t offset_of(const struct share_builder_item *item)
{
    return item->record_count > 0 ? item->run.first_offset : -1;
}

static int by_offset(const void *left, const void *right)
{
    int order = by_partition(left, right);
    return order != 0 ? order : compare_numbers(offset_of(left), offset_of(right));
}

static void add_acquired(struct share_fetch_response_partition *p, struct acquired_records run)
{
    struct acquired_records *next = &p->acquired_records[p->acquired_count];
    if (p->acquired_count > 0 && next[-1].last_offset == run.first_offset - 1 &&
        next[-1].delivery_count == run.delivery_count) {
        next[-1].last_offset = run.last_offset;
    } else {
        *next = run;
        p->acquired_count++;
    }
}

static bool has_id(const struct record *record)
{
    return control_headers_may_have_any(record) && control_headers_has_id(record);
}

/* A record with an id says that it is a delivery, so that a copy which its worker publishes with
 * the same headers is not dropped as a duplicate. */
static void add_record(struct batch_writer *batch, const struct record *record,
                       int16_t delivery_count)
{
    if (!has_id(record)) {
        batch_writer_add(batch, record->offset, record, NULL, 0);
        for (uint32_t i = 1; i <= record->following; i++) {
            batch_writer_copy(batch, record->offset + i, record, i, (struct encoded_headers){0});
        }
        return;
    }
    char count[sizeof "-32768"];
    snprintf(count, sizeof count, "%d", delivery_count);
    const struct record_header header = {slice_of("holdfast-deliveries"), slice_of(count)};
    batch_writer_add(batch, record->offset, record, &header, 1);
}

/* A batch has one type of timestamp, and one timestamp if that is the broker's. */
static bool shares_timestamp_type(const struct batch_writer *batch, const struct record *record)
{
    return batch->is_log_append_time == record->is_log_append_time &&
           (!record->is_log_append_time || batch->max_timestamp_ms == record->timestamp_ms);
}

/* A place among one partition's records. */
struct cursor {
    const struct partition_items *of;
    const struct share_builder_item *item;
    size_t index;
};

/* NULL at the end. */
static const struct record *record_at(struct cursor *at)
{
    while (at->item < at->of->end && at->index == at->item->record_count) {
        *at = (struct cursor){at->of, at->item + 1, 0};
    }
    return at->item < at->of->end ? at->of->builder->records[at->item->first_record + at->index]
                                  : NULL;
}

/* Moves past the records that point into the same batch as the next one, and returns whether the
 * batch can stand for them. No other record of the response may lie within it. */
static bool take_stored(struct cursor *at, int64_t written_offset)
{
    const struct stored_batch *stored = record_at(at)->batch;
    const struct record *record;
    size_t count = 0;
    bool is_unchanged = true;
    for (; (record = record_at(at)) != NULL && record->batch == stored; at->index++) {
        count += record_run_count(record);
        is_unchanged = is_unchanged && !has_id(record);
    }
    return stored != NULL && is_unchanged && stored->base_offset > written_offset &&
           (record == NULL || record->offset > stored->last_offset) &&
           stored->record_count - count <= stored->record_count / UNACQUIRED_PART;
}

/* Stored batches that follow each other in memory, and have yet to be written. */
struct stored_span {
    struct slice bytes;
    struct shared_arena *memory;
};

static void write_span(struct stored_span *span, struct buffer_refs *refs, struct buffer *out)
{
    buffer_refs_append(refs, out, span->bytes, span->memory);
    *span = (struct stored_span){0};
}

static void add_to_span(struct stored_span *span, const struct stored_batch *stored,
                        struct buffer_refs *refs, struct buffer *out)
{
    if (span->memory != NULL && span->memory == stored->memory &&
        &span->bytes.data[span->bytes.size] == stored->bytes.data) {
        span->bytes.size += stored->bytes.size;
    } else {
        write_span(span, refs, out);
        *span = (struct stored_span){stored->bytes, stored->memory};
    }
}

static void append_batches(const void *context, struct buffer *out)
{
    const struct partition_items *items = context;
    struct batch_writer batch = batch_writer_start(out);
    batch.compressor = items->builder->compressor;
    struct stored_span span = {0};
    int64_t written_offset = -1;
    struct cursor at = {items, items->first, 0};
    for (const struct record *record; (record = record_at(&at)) != NULL;) {
        struct cursor end = at;
        if (take_stored(&end, written_offset)) {
            batch_writer_finish(&batch);
            add_to_span(&span, record->batch, items->builder->refs, out);
            written_offset = record->batch->last_offset;
            at = end;
            continue;
        }
        write_span(&span, items->builder->refs, out);
        for (; (record = record_at(&at)) != record_at(&end); at.index++) {
            if (!batch_writer_reaches(&batch, record->offset + record->following) ||
                !shares_timestamp_type(&batch, record)) {
                batch_writer_finish(&batch);
            }
            batch.is_log_append_time = record->is_log_append_time;
            add_record(&batch, record, at.item->run.delivery_count);
            written_offset = record->offset + record->following;
        }
    }
    write_span(&span, items->builder->refs, out);
    batch_writer_finish(&batch);
}

static struct share_fetch_response_partition merge(const struct share_builder *builder,
                                                   size_t first, size_t end, struct arena *arena)
{
    struct partition_items *partition_items = arena_array(arena, 1, sizeof *partition_items);
    *partition_items =
        (struct partition_items){builder, &builder->items[first], &builder->items[end]};
    struct share_fetch_response_partition p = {
        .partition_index = partition_items->first->outcome.partition_index,
        .records = {append_batches, partition_items, 0, builder->refs},
        .acquired_records = arena_array(arena, end - first, sizeof *p.acquired_records),
    };
    for (const struct share_builder_item *item = partition_items->first;
         item < partition_items->end; item++) {
        if (item->outcome.error_code != ERROR_NONE) {
            p.error_code = item->outcome.error_code;
        }
        if (item->outcome.acknowledge_error_code != ERROR_NONE) {
            p.acknowledge_error_code = item->outcome.acknowledge_error_code;
            p.acknowledge_error_message = item->outcome.acknowledge_error_message;
        }
        if (item->record_count > 0) {
            p.records.likely_size += item->record_bytes;
            add_acquired(&p, item->run);
        }
    }
    return p;
}

void share_builder_write(struct share_builder *builder, struct share_response head,
                         enum api_key key, int16_t version, struct buffer *out)
{
    struct arena arena = {0};
    const struct share_builder_item *items = builder->items;
    struct share_fetch_response_partition *next = arena_array(&arena, builder->count, sizeof *next);
    struct share_fetch_response_topic *topic = NULL;
    head.responses = arena_array(&arena, builder->count, sizeof *head.responses);
    if (builder->count > 0) {
        qsort(builder->items, builder->count, sizeof *items, by_offset);
    }
    size_t likely_size = (builder->count + 1) * ITEM_BYTES;
    for (size_t first = 0, end = 0; first < builder->count; first = end) {
        while (end < builder->count && by_partition(&items[first], &items[end]) == 0) {
            end++;
        }
        if (topic == NULL || !uuid_equal(topic->topic_id, items[first].topic_id)) {
            topic = &head.responses[head.response_count++];
            *topic = (struct share_fetch_response_topic){items[first].topic_id, next, 0};
        }
        *next = merge(builder, first, end, &arena);
        likely_size += next->records.likely_size;
        next++;
        topic->partition_count++;
    }
    likely_size -= builder->shared_bytes - smaller(builder->shared_bytes, COPIED_BYTES);
    (void)buffer_reserve(out, likely_size);
    if (key == API_SHARE_FETCH) {
        share_fetch_response_encode(&head, version, out);
    } else {
        share_acknowledge_response_encode(&head, version, out);
    }
    arena_fini(&arena);
    free(builder->items);
    free(builder->records);
    *builder = (struct share_builder){0};
}
