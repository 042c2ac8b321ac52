#include "proxy/doors/share/parcel.h"

#include "proxy/doors/batch.h"
#include "proxy/wire/errors.h"

struct parcel_item *parcel_add(struct parcel *parcel, struct uuid topic_id, int32_t partition)
{
    if (parcel->count == parcel->capacity) {
        parcel->capacity = 2 * parcel->capacity + 8;
        parcel->items = mem_resize(parcel->items, parcel->capacity, sizeof *parcel->items);
    }
    struct parcel_item *item = &parcel->items[parcel->count++];
    *item = (struct parcel_item){.topic_id = topic_id, .outcome.partition_index = partition};
    return item;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_partition(const struct parcel_item *a, const struct parcel_item *b)
{
    int order = memcmp(&a->topic_id, &b->topic_id, sizeof a->topic_id);
    return order != 0 ? order
                      : compare_numbers(a->outcome.partition_index, b->outcome.partition_index);
}

static int64_t offset_of(const struct parcel_item *item)
{
    return item->delivery.record != NULL ? item->delivery.record->offset : -1;
}

static int by_offset(const void *left, const void *right)
{
    int order = by_partition(left, right);
    return order != 0 ? order : compare_numbers(offset_of(left), offset_of(right));
}

static void add_acquired(struct share_partition_answer *p, const struct queue_delivery *delivery)
{
    int64_t offset = delivery->record->offset;
    int16_t count = (int16_t)(delivery->deliveries < INT16_MAX ? delivery->deliveries : INT16_MAX);
    struct acquired_records *next = &p->acquired_records[p->acquired_count];
    if (p->acquired_count > 0 && next[-1].last_offset == offset - 1 &&
        next[-1].delivery_count == count) {
        next[-1].last_offset = offset;
    } else {
        *next = (struct acquired_records){offset, offset, count};
        p->acquired_count++;
    }
}

static struct share_partition_answer merge(const struct parcel_item *items, size_t count,
                                           struct arena *arena)
{
    struct share_partition_answer p = {
        .partition_index = items->outcome.partition_index,
        .acquired_records = arena_array(arena, count, sizeof *p.acquired_records),
    };
    struct buffer records = {0};
    struct batch batch = batch_start(&records);
    for (const struct parcel_item *item = items; item < items + count; item++) {
        const struct record *record = item->delivery.record;
        if (item->outcome.error_code != ERROR_NONE) {
            p.error_code = item->outcome.error_code;
        }
        if (item->outcome.acknowledge_error_code != ERROR_NONE) {
            p.acknowledge_error_code = item->outcome.acknowledge_error_code;
            p.acknowledge_error_message = item->outcome.acknowledge_error_message;
        }
        if (record == NULL) {
            continue;
        }
        if (!batch_reaches(&batch, record->offset)) {
            batch_finish(&batch);
            batch = batch_start(&records);
        }
        batch_add(&batch, record->offset, record, NULL, 0);
        add_acquired(&p, &item->delivery);
    }
    batch_finish(&batch);
    p.records = arena_slice(arena, buffer_slice(&records));
    buffer_fini(&records);
    return p;
}

void parcel_write(struct parcel *parcel, struct share_response head, enum api_key key,
                  int16_t version, struct buffer *out)
{
    struct arena arena = {0};
    const struct parcel_item *items = parcel->items;
    struct share_partition_answer *next = arena_array(&arena, parcel->count, sizeof *next);
    struct share_topic_answer *topic = NULL;
    head.responses = arena_array(&arena, parcel->count, sizeof *head.responses);
    if (parcel->count > 0) {
        qsort(parcel->items, parcel->count, sizeof *items, by_offset);
    }
    for (size_t first = 0, end = 0; first < parcel->count; first = end) {
        while (end < parcel->count && by_partition(&items[first], &items[end]) == 0) {
            end++;
        }
        if (topic == NULL || !uuid_equal(topic->topic_id, items[first].topic_id)) {
            topic = &head.responses[head.response_count++];
            *topic = (struct share_topic_answer){items[first].topic_id, next, 0};
        }
        *next++ = merge(&items[first], end - first, &arena);
        topic->partition_count++;
    }
    if (key == API_SHARE_FETCH) {
        share_fetch_response_encode(&head, version, out);
    } else {
        share_acknowledge_response_encode(&head, version, out);
    }
    arena_fini(&arena);
    free(parcel->items);
    *parcel = (struct parcel){0};
}
