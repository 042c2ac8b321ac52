#include "base/wire/fetch.h"

enum {
    FETCH_SESSION_VERSION = 7,
    CONSUMER_REPLICA_ID = -1,
    READ_COMMITTED = 1,
};

/* clang-format off */
static const struct schema_field request_head[] = {
    {TYPE_INT32, .name = "ReplicaId", .before = 15, .fallback = CONSUMER_REPLICA_ID},
    {TYPE_INT32, MEMBER(fetch_request, max_wait_ms)},
    {TYPE_INT32, .name = "MinBytes", .fallback = 1},
    {TYPE_INT32, MEMBER(fetch_request, max_bytes), .since = 3, .fallback = INT32_MAX},
    {TYPE_INT8, .name = "IsolationLevel", .since = 4, .fallback = READ_COMMITTED},
    {TYPE_INT32, MEMBER(fetch_request, session_id), .since = 7, .fallback = NO_SESSION_ID},
    {TYPE_INT32, MEMBER(fetch_request, session_epoch), .since = 7, .fallback = NO_SESSION_EPOCH},
    {TYPE_INLINE, MEMBER(fetch_request, list), TOPIC_LIST(13, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, MEMBER(partition_entry, current_leader_epoch), .since = 9, .fallback = -1},
        {TYPE_INT64, MEMBER(partition_entry, offset)},
        {TYPE_INT32, .name = "LastFetchedEpoch", .since = 12, .fallback = -1},
        {TYPE_INT64, .name = "LogStartOffset", .since = 5, .fallback = -1},
        {TYPE_INT32, MEMBER(partition_entry, max_bytes)})},
    {0},
};

static const struct schema_field request[] = {
    {TYPE_INLINE, .fields = request_head},
    {TYPE_INLINE, MEMBER(fetch_request, forgotten), .since = 7, TOPIC_LIST(13, TYPE_VALUES,
        {TYPE_INT32, MEMBER(partition_entry, index)})},
    {TYPE_STRING, .name = "RackId", .since = 11},
    {0},
};

static const struct schema_field served_response[] = {
    {TYPE_INT32, MEMBER(fetch_response, throttle_time_ms), .since = 1},
    {TYPE_INT16, MEMBER(fetch_response, error_code), .since = 7},
    {TYPE_INT32, .name = "SessionId", .since = 7, .fallback = NO_SESSION_ID},
    {TYPE_INLINE, MEMBER(fetch_response, list), TOPIC_LIST(13, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT64, MEMBER(partition_entry, high_watermark)},
        {TYPE_INT64, .name = "LastStableOffset", MEMBER(partition_entry, high_watermark),
         .since = 4},
        {TYPE_INT64, .name = "LogStartOffset", .since = 5},
        {TYPE_STRUCTS, .name = "AbortedTransactions", .since = 4},
        {TYPE_INT32, .name = "PreferredReadReplica", .since = 11, .fallback = -1},
        {TYPE_SOURCE, .name = "Records", MEMBER(partition_entry, served_records)})},
    {0},
};

static const struct schema_field received_response[] = {
    {TYPE_INT32, MEMBER(fetch_response, throttle_time_ms)},
    {TYPE_INT16, MEMBER(fetch_response, error_code), .since = 7},
    {TYPE_INT32, MEMBER(fetch_response, session_id), .since = 7, .fallback = NO_SESSION_ID},
    {TYPE_INLINE, MEMBER(fetch_response, list), TOPIC_LIST(13, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT64, MEMBER(partition_entry, high_watermark)},
        {TYPE_INT64, MEMBER(partition_entry, last_stable_offset)},
        {TYPE_INT64, MEMBER(partition_entry, log_start_offset), .since = 5, .fallback = -1},
        {TYPE_STRUCTS, ARRAY(partition_entry, aborted_transactions, aborted_count),
         .nullable = true, FIELDS(
            {TYPE_INT64, MEMBER(fetch_response_aborted, producer_id)},
            {TYPE_INT64, MEMBER(fetch_response_aborted, first_offset)})},
        {TYPE_INT32, .name = "PreferredReadReplica", .since = 11},
        {TYPE_BYTES, MEMBER(partition_entry, records), .nullable = true})},
    {0},
};
/* clang-format on */

bool fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                          struct fetch_request *m)
{
    return schema_read(r, version, request_head, arena, m, sizeof *m);
}

void fetch_response_encode(const struct fetch_response *m, int16_t version, struct buffer *out)
{
    schema_encode(API_FETCH, version, served_response, m, out);
}

void fetch_request_encode(const struct fetch_request *m, int16_t version, struct buffer *out)
{
    schema_encode(API_FETCH, version, request, m, out);
}

bool fetch_response_decode(struct reader *r, int16_t version, struct arena *arena,
                           struct fetch_response *m)
{
    return schema_read(r, version, received_response, arena, m, sizeof *m);
}

void fetch_request_keep_topics(enum api_key key, int16_t version, struct slice body,
                               const struct topic_list *read, const struct topic_list *kept,
                               struct buffer *out)
{
    struct writer w = api_writer(key, version, out);
    size_t head_size = (size_t)(read->wire.data - body.data);
    if (key == API_FETCH && version >= FETCH_SESSION_VERSION) {
        writer_raw(&w, slice_head(body, head_size - 2 * sizeof(int32_t)));
        writer_int32(&w, NO_SESSION_ID);
        writer_int32(&w, NO_SESSION_EPOCH);
    } else {
        writer_raw(&w, slice_head(body, head_size));
    }
    writer_array(&w, kept->topic_count);
    for (size_t i = 0; i < kept->topic_count; i++) {
        writer_raw(&w, kept->topics[i].wire);
    }
    writer_raw(&w, slice_skip(body, head_size + read->wire.size));
}

static struct slice take_response_head(struct reader *r, enum api_key key, int16_t version)
{
    size_t size = version >= (key == API_FETCH ? 1 : 2) ? sizeof(int32_t) : 0; /* ThrottleTimeMs */
    if (key == API_FETCH && version >= FETCH_SESSION_VERSION) {
        size += sizeof(int16_t) + sizeof(int32_t); /* ErrorCode, SessionId */
    }
    return reader_take(r, size);
}

bool fetch_responses_merge(enum api_key key, int16_t version, struct slice theirs,
                           struct slice ours, struct buffer *out)
{
    struct reader their = api_reader(key, version, theirs);
    struct reader our = api_reader(key, version, ours);
    struct slice head = take_response_head(&their, key, version);
    (void)take_response_head(&our, key, version);
    size_t count = reader_array(&their) + reader_array(&our);
    if (!reader_ok(&their)) {
        return false;
    }
    struct writer w = api_writer(key, version, out);
    size_t our_tags_size = w.flexible ? 1 : 0;
    writer_raw(&w, head);
    writer_array(&w, count);
    writer_raw(&w, slice_head(our.rest, our.rest.size - our_tags_size));
    writer_raw(&w, their.rest);
    return true;
}
