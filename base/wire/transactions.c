#include "base/wire/transactions.h"

enum {
    BATCHED_TRANSACTIONS_VERSION = 4 /* of AddPartitionsToTxn */
};

static void read_nothing(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)r;
    (void)version;
    (void)p;
}

bool transaction_request_decode(struct reader *r, enum api_key key, int16_t version,
                                struct arena *arena, struct transaction_request *m)
{
    static const struct partition_format format = {INT16_MAX, read_nothing, NULL};
    *m = (struct transaction_request){0};
    bool adds_partitions = key == API_ADD_PARTITIONS_TO_TXN;
    if (adds_partitions && version >= BATCHED_TRANSACTIONS_VERSION) {
        return reader_ok(r);
    }
    m->transactional_id = reader_nullable_string(r);
    if (adds_partitions) {
        (void)reader_take(r, sizeof(int64_t) + sizeof(int16_t)); /* ProducerId, ProducerEpoch */
        topic_list_read(r, version, &format, arena, &m->list);
    }
    return reader_ok(r);
}

static void write_error(struct writer *w, int16_t version, const struct partition_entry *p)
{
    (void)version;
    writer_int16(w, p->error_code);
    writer_tags(w);
}

void transaction_refusal_encode(struct transaction_request *m, enum api_key key, int16_t version,
                                int16_t error_code, struct buffer *out)
{
    static const struct partition_format format = {INT16_MAX, NULL, write_error};
    struct writer w = api_writer(key, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    if (key != API_ADD_PARTITIONS_TO_TXN || version >= BATCHED_TRANSACTIONS_VERSION) {
        writer_int16(&w, error_code);
    }
    if (key == API_ADD_PARTITIONS_TO_TXN) {
        topic_list_fail(&m->list, error_code);
        topic_list_write(&w, version, &format, &m->list);
    } else if (key == API_INIT_PRODUCER_ID || (key == API_END_TXN && version >= 5)) {
        writer_int64(&w, -1); /* ProducerId */
        writer_int16(&w, -1); /* ProducerEpoch */
    }
    writer_tags(&w);
}
