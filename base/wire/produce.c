#include "base/wire/produce.h"

#include <stdlib.h>

#include "base/wire/errors.h"

enum {
    FORCED_TIMEOUT_MS_MIN = 5000,
    BATCH_MAGIC_OFFSET = 16, /* in every format */
    BATCH_COUNT_OFFSET = 57,
};

bool produce_head_decode(struct reader *r, int16_t version, struct produce_head *head)
{
    struct slice start = r->rest;
    head->transactional_id = version >= 3 ? reader_nullable_string(r) : SLICE_NULL;
    head->acks_offset = reader_since(r, start).size;
    head->acks = reader_int16(r);
    head->timeout_ms = reader_int32(r);
    return reader_ok(r);
}

bool produce_first_topic_decode(struct reader *r, int16_t version,
                                struct produce_first_topic *first)
{
    *first = (struct produce_first_topic){.topic_count = reader_array(r)};
    if (version >= PRODUCE_TOPIC_ID_VERSION) {
        first->topic_id = reader_uuid(r);
    } else {
        first->topic = reader_string(r);
    }
    return reader_ok(r) && first->topic_count > 0;
}

void produce_force_acks(uint8_t *body, const struct produce_head *head)
{
    writer_patch_int16(body, head->acks_offset, ACKS_ALL);
    if (head->timeout_ms < FORCED_TIMEOUT_MS_MIN) {
        writer_patch_int32(body, head->acks_offset + sizeof head->acks, FORCED_TIMEOUT_MS_MIN);
    }
}

void produce_forced_head_encode(struct writer *w, int16_t version, int32_t timeout_ms)
{
    if (version >= 3) {
        writer_nullable_string(w, SLICE_NULL); /* TransactionalId */
    }
    writer_int16(w, ACKS_ALL);
    writer_int32(w, timeout_ms > FORCED_TIMEOUT_MS_MIN ? timeout_ms : FORCED_TIMEOUT_MS_MIN);
}

static int compare_topics(const struct topic_ref *a, const struct topic_ref *b)
{
    return a->name.data != NULL ? slice_compare(a->name, b->name)
                                : memcmp(&a->id, &b->id, sizeof a->id);
}

int produce_partition_compare(const void *a, const void *b)
{
    const struct produce_partition *left = a;
    const struct produce_partition *right = b;
    int order = compare_topics(&left->topic, &right->topic);
    return order != 0 ? order : (left->index > right->index) - (left->index < right->index);
}

static bool read_request_topic(struct reader *r, int16_t version, struct produce_partitions *out)
{
    struct produce_partition p = {0};
    if (version >= PRODUCE_TOPIC_ID_VERSION) {
        p.topic.id = reader_uuid(r);
    } else {
        p.topic.name = reader_string(r);
    }
    size_t count = reader_array(r);
    if (count > PRODUCE_PARTITIONS_MAX - out->count || p.topic.name.size > TOPIC_NAME_BYTES_MAX) {
        return false;
    }
    if (out->count + count > out->capacity) {
        out->capacity = 2 * (out->count + count);
        out->items = mem_resize(out->items, out->capacity, sizeof *out->items);
    }
    for (size_t i = 0; i < count; i++) {
        p.index = reader_int32(r);
        p.records = reader_nullable_bytes(r);
        if (reader_tag_count(r) > 0 || p.records.size == 0 || records_have_sequence(p.records)) {
            return false;
        }
        p.record_count = records_count(p.records);
        out->items[out->count++] = p;
    }
    return reader_tag_count(r) == 0 && reader_ok(r);
}

bool produce_partitions_decode(struct reader *r, int16_t version,
                               struct produce_partitions *partitions)
{
    partitions->count = 0;
    for (size_t topics = reader_array(r); topics > 0; topics--) {
        if (!read_request_topic(r, version, partitions)) {
            return false;
        }
    }
    if (reader_tag_count(r) > 0 || !reader_ok(r) || partitions->count == 0) {
        return false;
    }
    struct produce_partition *items = partitions->items;
    qsort(items, partitions->count, sizeof *items, produce_partition_compare);
    for (size_t i = 1; i < partitions->count; i++) {
        if (produce_partition_compare(&items[i - 1], &items[i]) == 0) {
            return false;
        }
    }
    return true;
}

static struct produce_partition *item_at(void *items, size_t item_size, size_t index)
{
    return (void *)((char *)items + index * item_size);
}

/* The index of the first item of another topic than that at `first`. */
static size_t topic_end(void *items, size_t count, size_t item_size, size_t first)
{
    size_t end = first + 1;
    while (end < count && compare_topics(&item_at(items, item_size, first)->topic,
                                         &item_at(items, item_size, end)->topic) == 0) {
        end++;
    }
    return end;
}

void produce_topics_encode(struct writer *w, int16_t version, void *items, size_t count,
                           size_t item_size, produce_item_fn *write_item, void *context)
{
    size_t topics = 0;
    for (size_t i = 0; i < count; i = topic_end(items, count, item_size, i)) {
        topics++;
    }
    writer_array(w, topics);
    for (size_t i = 0; i < count;) {
        size_t end = topic_end(items, count, item_size, i);
        struct topic_ref topic = item_at(items, item_size, i)->topic;
        if (version >= PRODUCE_TOPIC_ID_VERSION) {
            writer_uuid(w, topic.id);
        } else {
            writer_string(w, topic.name);
        }
        writer_array(w, end - i);
        for (; i < end; i++) {
            write_item(context, w, item_at(items, item_size, i));
        }
        writer_tags(w);
    }
}

void produce_partition_encode(struct writer *w, int32_t index, struct slice records)
{
    writer_int32(w, index);
    writer_bytes(w, records);
    writer_tags(w);
}

static void read_partition(struct reader *r, int16_t version, struct produce_outcome *outcome)
{
    struct slice start = r->rest;
    outcome->partition = reader_int32(r);
    outcome->error_code = reader_int16(r);
    (void)reader_int64(r); /* BaseOffset */
    if (version >= 2) {
        (void)reader_int64(r); /* LogAppendTimeMs */
    }
    if (version >= 5) {
        (void)reader_int64(r); /* LogStartOffset */
    }
    if (version >= 8) {
        for (size_t errors = reader_array(r); errors > 0 && reader_ok(r); errors--) {
            (void)reader_int32(r);           /* BatchIndex */
            (void)reader_nullable_string(r); /* BatchIndexErrorMessage */
            reader_tags(r);
        }
        outcome->error_message = reader_nullable_string(r);
    }
    reader_tags(r);
    outcome->wire_bytes = reader_since(r, start).size;
}

bool produce_response_scan(struct reader *r, int16_t version, produce_outcome_fn *visit,
                           void *context)
{
    for (size_t topics = reader_array(r); topics > 0 && reader_ok(r); topics--) {
        struct produce_outcome outcome = {0};
        if (version >= PRODUCE_TOPIC_ID_VERSION) {
            outcome.topic_id = reader_uuid(r);
        } else {
            outcome.topic = reader_string(r);
        }
        for (size_t partitions = reader_array(r); partitions > 0 && reader_ok(r); partitions--) {
            read_partition(r, version, &outcome);
            if (visit != NULL && reader_ok(r)) {
                visit(context, &outcome);
            }
        }
        reader_tags(r);
    }
    if (version >= 1) {
        (void)reader_int32(r); /* ThrottleTimeMs */
    }
    return reader_ok(r);
}

/* The last bytes that have been read. */
static struct slice just_read(const struct reader *r, size_t size)
{
    return (struct slice){r->rest.data - size, size};
}

struct slice produce_outcome_row(const struct reader *r, const struct produce_outcome *outcome)
{
    return just_read(r, outcome->wire_bytes);
}

void produce_row_copy(struct slice row, int64_t records_before, struct buffer *out)
{
    struct reader r = reader_of(row, false);
    struct writer w = {out, false};
    writer_raw(&w, reader_take(&r, sizeof(int32_t) + sizeof(int16_t))); /* Index, ErrorCode */
    int64_t base_offset = reader_int64(&r);
    bool is_known = base_offset >= 0 && base_offset <= INT64_MAX - records_before;
    writer_int64(&w, is_known ? base_offset + records_before : -1);
    writer_raw(&w, r.rest);
}

struct slice produce_response_end(const struct reader *r, int16_t version, int32_t *throttle_ms)
{
    struct slice end = just_read(r, version >= 1 ? sizeof *throttle_ms : 0);
    struct reader throttle = reader_of(end, false);
    *throttle_ms = reader_int32(&throttle);
    end.size += r->rest.size;
    return end;
}

bool produce_error_is_unknown_topic(int16_t code)
{
    return code == ERROR_UNKNOWN_TOPIC_OR_PARTITION || code == ERROR_UNKNOWN_TOPIC_ID;
}

bool produce_error_is_stale_metadata(int16_t code)
{
    return produce_error_is_unknown_topic(code) || code == ERROR_LEADER_NOT_AVAILABLE ||
           code == ERROR_NOT_LEADER_OR_FOLLOWER || code == ERROR_REPLICA_NOT_AVAILABLE ||
           code == ERROR_KAFKA_STORAGE_ERROR || code == ERROR_FENCED_LEADER_EPOCH;
}

bool produce_error_is_lagging_replicas(int16_t code)
{
    return code == ERROR_NOT_ENOUGH_REPLICAS || code == ERROR_NOT_ENOUGH_REPLICAS_AFTER_APPEND ||
           code == ERROR_REQUEST_TIMED_OUT;
}

struct amendment {
    struct reader *reader;
    struct writer writer;
    int16_t version;
    struct slice uncopied;
    produce_amend_fn *amend;
    void *context;
    bool has_changed;
};

static void write_failure(struct writer *w, int16_t version, const struct produce_outcome *outcome)
{
    writer_int32(w, outcome->partition);
    writer_int16(w, outcome->error_code);
    writer_int64(w, -1); /* BaseOffset */
    if (version >= 2) {
        writer_int64(w, -1); /* LogAppendTimeMs */
    }
    if (version >= 5) {
        writer_int64(w, -1); /* LogStartOffset */
    }
    if (version >= 8) {
        writer_array(w, 0); /* RecordErrors */
        writer_nullable_string(w, outcome->error_message);
    }
    writer_tags(w);
}

static void amend_partition(void *context, const struct produce_outcome *outcome)
{
    struct amendment *a = context;
    struct produce_outcome changed = *outcome;
    if (outcome->error_code == ERROR_NONE || !a->amend(a->context, &changed)) {
        return;
    }
    struct slice read = reader_since(a->reader, a->uncopied);
    writer_raw(&a->writer, slice_head(read, read.size - outcome->wire_bytes));
    write_failure(&a->writer, a->version, &changed);
    a->uncopied = a->reader->rest;
    a->has_changed = true;
}

bool produce_response_amend(struct reader *r, int16_t version, produce_amend_fn *amend,
                            void *context, struct buffer *out)
{
    struct amendment a = {
        .reader = r,
        .writer = api_writer(API_PRODUCE, version, out),
        .version = version,
        .uncopied = r->rest,
        .amend = amend,
        .context = context,
    };
    if (!produce_response_scan(r, version, amend_partition, &a) || !a.has_changed) {
        return false;
    }
    writer_raw(&a.writer, a.uncopied);
    return true;
}

static bool are_a_batch(struct slice records)
{
    return records.size > BATCH_MAGIC_OFFSET && records.data[BATCH_MAGIC_OFFSET] >= 2;
}

bool records_have_sequence(struct slice records)
{
    struct reader r = reader_of(records, false);
    (void)reader_take(&r, BATCH_PRODUCER_ID_OFFSET);
    return are_a_batch(records) && reader_int64(&r) >= 0 && reader_ok(&r);
}

uint32_t records_count(struct slice records)
{
    struct reader r = reader_of(records, false);
    int32_t count = 0;
    if (are_a_batch(records)) {
        (void)reader_take(&r, BATCH_COUNT_OFFSET);
        count = reader_int32(&r);
    }
    while (!are_a_batch(records) && r.rest.size > 0 && reader_ok(&r)) {
        (void)reader_int64(&r); /* a message's offset */
        (void)reader_bytes(&r);
        count++;
    }
    return count > 0 ? (uint32_t)count : 1;
}
