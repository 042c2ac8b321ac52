#include "base/wire/share_fetch.h"

static void read_session(struct reader *r, struct share_request *m)
{
    *m = (struct share_request){0};
    m->group_id = reader_nullable_string(r);
    m->member_id = reader_nullable_string(r);
    m->share_session_epoch = reader_int32(r);
}

static void read_partition(struct reader *r, struct arena *arena, struct share_partition *p)
{
    p->partition_index = reader_int32(r);
    p->acknowledgement_batches =
        reader_items(r, arena, sizeof *p->acknowledgement_batches, &p->batch_count);
    for (size_t i = 0; i < p->batch_count && reader_ok(r); i++) {
        struct acknowledgement_batch *batch = &p->acknowledgement_batches[i];
        batch->first_offset = reader_int64(r);
        batch->last_offset = reader_int64(r);
        batch->acknowledge_types = reader_bytes(r); /* an array of int8 has the same form */
        reader_tags(r);
    }
    reader_tags(r);
}

static void read_topics(struct reader *r, struct arena *arena, struct share_request *m)
{
    m->topics = reader_items(r, arena, sizeof *m->topics, &m->topic_count);
    for (size_t i = 0; i < m->topic_count && reader_ok(r); i++) {
        struct share_topic *t = &m->topics[i];
        t->topic_id = reader_uuid(r);
        t->partitions = reader_items(r, arena, sizeof *t->partitions, &t->partition_count);
        for (size_t j = 0; j < t->partition_count && reader_ok(r); j++) {
            read_partition(r, arena, &t->partitions[j]);
        }
        reader_tags(r);
    }
}

bool share_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct share_request *m)
{
    read_session(r, m);
    m->max_wait_ms = reader_int32(r);
    m->min_bytes = reader_int32(r);
    m->max_bytes = reader_int32(r);
    m->max_records = reader_int32(r);
    (void)reader_int32(r); /* BatchSize */
    if (version >= SHARE_RENEW_VERSION) {
        (void)reader_int8(r); /* ShareAcquireMode: holdfast keeps to the limit in either */
        m->is_renew_ack = reader_bool(r);
    }
    read_topics(r, arena, m);
    m->forgotten_topics_data =
        reader_items(r, arena, sizeof *m->forgotten_topics_data, &m->forgotten_count);
    for (size_t i = 0; i < m->forgotten_count && reader_ok(r); i++) {
        m->forgotten_topics_data[i].topic_id = reader_uuid(r);
        m->forgotten_topics_data[i].partitions = reader_int32_list(r);
        reader_tags(r);
    }
    reader_tags(r);
    return reader_ok(r);
}

bool share_acknowledge_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct share_request *m)
{
    read_session(r, m);
    m->is_renew_ack = version >= SHARE_RENEW_VERSION && reader_bool(r);
    read_topics(r, arena, m);
    reader_tags(r);
    return reader_ok(r);
}

static void write_acknowledged(struct writer *w, const struct share_fetch_response_partition *p)
{
    writer_int16(w, p->acknowledge_error_code);
    writer_nullable_string(w, p->acknowledge_error_message);
    writer_int32(w, -1); /* CurrentLeader: no id and no epoch */
    writer_int32(w, -1);
    writer_tags(w);
}

static void write_fetched(struct writer *w, const struct share_fetch_response_partition *p)
{
    writer_int16(w, p->error_code);
    writer_nullable_string(w, SLICE_NULL);
    write_acknowledged(w, p);
    writer_bytes_from(w, p->records);
    writer_array(w, p->acquired_count);
    for (size_t i = 0; i < p->acquired_count; i++) {
        writer_int64(w, p->acquired_records[i].first_offset);
        writer_int64(w, p->acquired_records[i].last_offset);
        writer_int16(w, p->acquired_records[i].delivery_count);
        writer_tags(w);
    }
}

static void write_response(struct writer w, const struct share_response *m, bool has_timeout,
                           void (*write)(struct writer *w,
                                         const struct share_fetch_response_partition *p))
{
    writer_int32(&w, m->throttle_time_ms);
    writer_int16(&w, m->error_code);
    writer_nullable_string(&w, m->error_message);
    if (has_timeout) {
        writer_int32(&w, m->acquisition_lock_timeout_ms);
    }
    writer_array(&w, m->response_count);
    for (size_t i = 0; i < m->response_count; i++) {
        const struct share_fetch_response_topic *t = &m->responses[i];
        writer_uuid(&w, t->topic_id);
        writer_array(&w, t->partition_count);
        for (size_t j = 0; j < t->partition_count; j++) {
            writer_int32(&w, t->partitions[j].partition_index);
            write(&w, &t->partitions[j]);
            writer_tags(&w);
        }
        writer_tags(&w);
    }
    writer_array(&w, 0); /* NodeEndpoints */
    writer_tags(&w);
}

void share_fetch_response_encode(const struct share_response *m, int16_t version,
                                 struct buffer *out)
{
    write_response(api_writer(API_SHARE_FETCH, version, out), m, true, write_fetched);
}

void share_acknowledge_response_encode(const struct share_response *m, int16_t version,
                                       struct buffer *out)
{
    write_response(api_writer(API_SHARE_ACKNOWLEDGE, version, out), m,
                   version >= SHARE_RENEW_VERSION, write_acknowledged);
}

/* clang-format off */
static const struct schema_field head_topics[] = {
    {TYPE_INLINE, TOPIC_LIST(-1, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_STRUCTS, .name = "AcknowledgementBatches", FIELDS(
            {TYPE_INT64, .name = "FirstOffset"},
            {TYPE_INT64, .name = "LastOffset"},
            {TYPE_BYTES, .name = "AcknowledgeTypes"})})},
    {0},
};
/* clang-format on */

bool share_fetch_head_decode(struct reader *r, int16_t version, struct arena *arena,
                             struct share_fetch_head *m)
{
    m->group_id = reader_nullable_string(r);
    (void)reader_nullable_string(r); /* MemberId */
    m->share_session_epoch = reader_int32(r);
    (void)reader_take(r, 5 * sizeof(int32_t));  /* MaxWaitMs to BatchSize */
    (void)reader_take(r, version >= 2 ? 2 : 0); /* ShareAcquireMode, IsRenewAck */
    return schema_read(r, version, head_topics, arena, &m->list, sizeof m->list);
}
