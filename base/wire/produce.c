#include "base/wire/produce.h"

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

bool produce_lead_decode(struct reader *r, int16_t version, struct produce_lead *lead)
{
    *lead = (struct produce_lead){.topic_count = reader_array(r)};
    if (version >= 13) {
        lead->topic_id = reader_uuid(r);
    } else {
        lead->topic = reader_string(r);
    }
    return reader_ok(r) && lead->topic_count > 0;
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
