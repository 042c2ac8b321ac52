#include "base/wire/share_fetch.h"

/* clang-format off */
static const struct schema_field request_topic[] = {
    {TYPE_UUID, MEMBER(share_topic, topic_id)},
    {TYPE_STRUCTS, ARRAY(share_topic, partitions, partition_count), FIELDS(
        {TYPE_INT32, MEMBER(share_partition, partition_index)},
        {TYPE_STRUCTS, ARRAY(share_partition, acknowledgement_batches, batch_count), FIELDS(
            {TYPE_INT64, MEMBER(acknowledgement_batch, first_offset)},
            {TYPE_INT64, MEMBER(acknowledgement_batch, last_offset)},
            {TYPE_BYTES, MEMBER(acknowledgement_batch, acknowledge_types)})})}, /* int8s */
    {0},
};

static const struct schema_field fetch_request[] = {
    {TYPE_STRING, MEMBER(share_request, group_id), .nullable = true},
    {TYPE_STRING, MEMBER(share_request, member_id), .nullable = true},
    {TYPE_INT32, MEMBER(share_request, share_session_epoch)},
    {TYPE_INT32, MEMBER(share_request, max_wait_ms)},
    {TYPE_INT32, MEMBER(share_request, min_bytes)},
    {TYPE_INT32, MEMBER(share_request, max_bytes)},
    {TYPE_INT32, MEMBER(share_request, max_records)},
    {TYPE_INT32, .name = "BatchSize"},
    {TYPE_INT8, MEMBER(share_request, share_acquire_mode), .since = 2}, /* holdfast keeps to the limit in either */
    {TYPE_BOOL, MEMBER(share_request, is_renew_ack), .since = 2},
    {TYPE_STRUCTS, ARRAY(share_request, topics, topic_count), .fields = request_topic},
    {TYPE_STRUCTS, ARRAY(share_request, forgotten_topics_data, forgotten_count), FIELDS(
        {TYPE_UUID, MEMBER(forgotten_topic, topic_id)},
        {TYPE_INT32S, MEMBER(forgotten_topic, partitions)})},
    {0},
};

static const struct schema_field acknowledge_request[] = {
    {TYPE_STRING, MEMBER(share_request, group_id), .nullable = true},
    {TYPE_STRING, MEMBER(share_request, member_id), .nullable = true},
    {TYPE_INT32, MEMBER(share_request, share_session_epoch)},
    {TYPE_BOOL, MEMBER(share_request, is_renew_ack), .since = 2},
    {TYPE_STRUCTS, ARRAY(share_request, topics, topic_count), .fields = request_topic},
    {0},
};

static const struct schema_field head_topics[] = {
    {TYPE_INLINE, TOPIC_LIST(-1, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_STRUCTS, .name = "AcknowledgementBatches", FIELDS(
            {TYPE_INT64, .name = "FirstOffset"},
            {TYPE_INT64, .name = "LastOffset"},
            {TYPE_BYTES, .name = "AcknowledgeTypes"})})},
    {0},
};

static const struct schema_field acknowledged[] = {
    {TYPE_INT16, MEMBER(share_fetch_response_partition, acknowledge_error_code)},
    {TYPE_STRING, MEMBER(share_fetch_response_partition, acknowledge_error_message),
     .nullable = true},
    {TYPE_STRUCT, .name = "CurrentLeader", FIELDS(
        {TYPE_INT32, .name = "LeaderId", .fallback = -1},
        {TYPE_INT32, .name = "LeaderEpoch", .fallback = -1})},
    {0},
};

/* These two end before NodeEndpoints. */
static const struct schema_field fetch_response[] = {
    {TYPE_INT32, MEMBER(share_response, throttle_time_ms)},
    {TYPE_INT16, MEMBER(share_response, error_code)},
    {TYPE_STRING, MEMBER(share_response, error_message), .nullable = true},
    {TYPE_INT32, MEMBER(share_response, acquisition_lock_timeout_ms), .since = 1},
    {TYPE_STRUCTS, ARRAY(share_response, responses, response_count), FIELDS(
        {TYPE_UUID, MEMBER(share_fetch_response_topic, topic_id)},
        {TYPE_STRUCTS, ARRAY(share_fetch_response_topic, partitions, partition_count), FIELDS(
            {TYPE_INT32, MEMBER(share_fetch_response_partition, partition_index)},
            {TYPE_INT16, MEMBER(share_fetch_response_partition, error_code)},
            {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
            {TYPE_INLINE, .fields = acknowledged},
            {TYPE_SOURCE, MEMBER(share_fetch_response_partition, records), .null_is_empty = true},
            {TYPE_STRUCTS, ARRAY(share_fetch_response_partition, acquired_records, acquired_count),
             FIELDS({TYPE_INT64, MEMBER(acquired_records, first_offset)},
                    {TYPE_INT64, MEMBER(acquired_records, last_offset)},
                    {TYPE_INT16, MEMBER(acquired_records, delivery_count)})})})},
    {0},
};

static const struct schema_field acknowledge_response[] = {
    {TYPE_INT32, MEMBER(share_response, throttle_time_ms)},
    {TYPE_INT16, MEMBER(share_response, error_code)},
    {TYPE_STRING, MEMBER(share_response, error_message), .nullable = true},
    {TYPE_INT32, MEMBER(share_response, acquisition_lock_timeout_ms), .since = 2},
    {TYPE_STRUCTS, ARRAY(share_response, responses, response_count), FIELDS(
        {TYPE_UUID, MEMBER(share_fetch_response_topic, topic_id)},
        {TYPE_STRUCTS, ARRAY(share_fetch_response_topic, partitions, partition_count), FIELDS(
            {TYPE_INT32, MEMBER(share_fetch_response_partition, partition_index)},
            {TYPE_INLINE, .fields = acknowledged})})},
    {0},
};
/* clang-format on */

bool share_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct share_request *m)
{
    return schema_decode(r, version, fetch_request, arena, m, sizeof *m);
}

bool share_acknowledge_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct share_request *m)
{
    return schema_decode(r, version, acknowledge_request, arena, m, sizeof *m);
}

static void write_response(struct writer w, int16_t version, const struct schema_field *fields,
                           const struct share_response *m)
{
    schema_write(&w, version, fields, m);
    writer_array(&w, 0); /* NodeEndpoints */
    writer_tags(&w);
}

void share_fetch_response_encode(const struct share_response *m, int16_t version,
                                 struct buffer *out)
{
    write_response(api_writer(API_SHARE_FETCH, version, out), version, fetch_response, m);
}

void share_acknowledge_response_encode(const struct share_response *m, int16_t version,
                                       struct buffer *out)
{
    write_response(api_writer(API_SHARE_ACKNOWLEDGE, version, out), version, acknowledge_response,
                   m);
}

void share_response_skip_to_endpoints(struct reader *r, enum api_key key, int16_t version)
{
    schema_read(r, version, key == API_SHARE_FETCH ? fetch_response : acknowledge_response, NULL,
                NULL, 0);
}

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
