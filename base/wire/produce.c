#include "base/wire/produce.h"

#include "base/wire/errors.h"

enum {
    FORCED_TIMEOUT_MS_MIN = 5000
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
    if (version >= 13) {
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
        if (version >= 13) {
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

bool records_have_sequence(struct slice records)
{
    struct reader r = reader_of(records, false);
    (void)reader_take(&r, BATCH_PRODUCER_ID_OFFSET);
    return reader_int64(&r) >= 0 && reader_ok(&r);
}
