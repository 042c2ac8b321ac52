#include "base/wire/log_read.h"

enum {
    CONSUMER_REPLICA_ID = -1,
    READ_COMMITTED = 1,
    SESSIONLESS_EPOCH = -1,
};

static void write_place(struct writer *w, int16_t version, const struct log_read_place *p)
{
    writer_int32(w, p->partition);
    if (version >= 9) {
        writer_int32(w, p->current_leader_epoch);
    }
    writer_int64(w, p->fetch_offset);
    if (version >= 12) {
        writer_int32(w, -1); /* LastFetchedEpoch */
    }
    if (version >= 5) {
        writer_int64(w, -1); /* LogStartOffset */
    }
    writer_int32(w, p->partition_max_bytes);
    writer_tags(w);
}

void log_read_request_encode(const struct log_read_request *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_FETCH, version, out);
    writer_int32(&w, CONSUMER_REPLICA_ID);
    writer_int32(&w, m->max_wait_ms);
    writer_int32(&w, 1); /* MinBytes */
    writer_int32(&w, m->max_bytes);
    writer_int8(&w, READ_COMMITTED);
    if (version >= 7) {
        writer_int32(&w, 0); /* SessionId */
        writer_int32(&w, SESSIONLESS_EPOCH);
    }
    writer_array(&w, m->topic_count);
    for (size_t i = 0; i < m->topic_count; i++) {
        writer_string(&w, m->topics[i].topic);
        writer_array(&w, m->topics[i].partition_count);
        for (size_t k = 0; k < m->topics[i].partition_count; k++) {
            write_place(&w, version, &m->topics[i].partitions[k]);
        }
        writer_tags(&w);
    }
    if (version >= 7) {
        writer_array(&w, 0); /* ForgottenTopicsData */
    }
    if (version >= 11) {
        writer_string(&w, slice_of("")); /* RackId */
    }
    writer_tags(&w);
}

static void read_yield(struct reader *r, int16_t version, struct arena *arena,
                       struct log_read_yield *p)
{
    p->partition_index = reader_int32(r);
    p->error_code = reader_int16(r);
    (void)reader_int64(r); /* HighWatermark */
    p->last_stable_offset = reader_int64(r);
    if (version >= 5) {
        (void)reader_int64(r); /* LogStartOffset */
    }
    p->aborted_transactions =
        reader_nullable_items(r, arena, sizeof *p->aborted_transactions, &p->aborted_count);
    for (size_t i = 0; i < p->aborted_count && reader_ok(r); i++) {
        p->aborted_transactions[i].producer_id = reader_int64(r);
        p->aborted_transactions[i].first_offset = reader_int64(r);
        reader_tags(r);
    }
    if (version >= 11) {
        (void)reader_int32(r); /* PreferredReadReplica */
    }
    p->records = reader_nullable_bytes(r);
    reader_tags(r);
}

bool log_read_response_decode(struct reader *r, int16_t version, struct arena *arena,
                              struct log_read_response *m)
{
    *m = (struct log_read_response){.throttle_time_ms = reader_int32(r)};
    if (version >= 7) {
        m->error_code = reader_int16(r);
        (void)reader_int32(r); /* SessionId */
    }
    m->responses = reader_items(r, arena, sizeof *m->responses, &m->response_count);
    for (size_t i = 0; i < m->response_count && reader_ok(r); i++) {
        struct log_read_answer *t = &m->responses[i];
        t->topic = reader_string(r);
        t->partitions = reader_items(r, arena, sizeof *t->partitions, &t->partition_count);
        for (size_t k = 0; k < t->partition_count && reader_ok(r); k++) {
            read_yield(r, version, arena, &t->partitions[k]);
        }
        reader_tags(r);
    }
    return reader_ok(r);
}
