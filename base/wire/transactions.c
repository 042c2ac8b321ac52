#include "base/wire/transactions.h"

enum {
    BATCHED_TRANSACTIONS_VERSION = 4 /* of AddPartitionsToTxn */
};

/* clang-format off */
static const struct schema_field added_partitions[] = {
    {TYPE_INT64, .name = "ProducerId"},
    {TYPE_INT16, .name = "ProducerEpoch"},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_VALUES,
        {TYPE_INT32, MEMBER(partition_entry, index)})},
    {0},
};

static const struct schema_field refused_partitions[] = {
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)})},
    {0},
};
/* clang-format on */

bool transaction_request_decode(struct reader *r, enum api_key key, int16_t version,
                                struct arena *arena, struct transaction_request *m)
{
    *m = (struct transaction_request){0};
    bool adds_partitions = key == API_ADD_PARTITIONS_TO_TXN;
    if (adds_partitions && version >= BATCHED_TRANSACTIONS_VERSION) {
        return reader_ok(r);
    }
    m->transactional_id = reader_nullable_string(r);
    if (adds_partitions) {
        schema_read(r, version, added_partitions, arena, &m->list, sizeof m->list);
    }
    return reader_ok(r);
}

void transaction_refusal_encode(struct transaction_request *m, enum api_key key, int16_t version,
                                int16_t error_code, struct buffer *out)
{
    struct writer w = api_writer(key, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    if (key != API_ADD_PARTITIONS_TO_TXN || version >= BATCHED_TRANSACTIONS_VERSION) {
        writer_int16(&w, error_code);
    }
    if (key == API_ADD_PARTITIONS_TO_TXN) {
        topic_list_fail(&m->list, error_code);
        schema_write(&w, version, refused_partitions, &m->list);
    } else if (key == API_INIT_PRODUCER_ID || (key == API_END_TXN && version >= 5)) {
        writer_int64(&w, -1); /* ProducerId */
        writer_int16(&w, -1); /* ProducerEpoch */
    }
    writer_tags(&w);
}

bool init_producer_id_response_mark(struct reader *r, int64_t bits, struct buffer *out)
{
    struct writer w = {out, r->flexible};
    writer_int32(&w, reader_int32(r)); /* ThrottleTimeMs */
    writer_int16(&w, reader_int16(r)); /* ErrorCode */
    int64_t producer_id = reader_int64(r);
    writer_int64(&w, producer_id >= 0 ? producer_id | bits : producer_id);
    writer_raw(&w, r->rest);
    return reader_ok(r);
}
