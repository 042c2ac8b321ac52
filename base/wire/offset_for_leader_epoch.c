#include "base/wire/offset_for_leader_epoch.h"

enum {
    REPLICA_ID_VERSION = 3,
    CONSUMER_REPLICA_ID = -1,
};

void offset_for_leader_epoch_request_encode(const struct offset_for_leader_epoch_request *m,
                                            int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FOR_LEADER_EPOCH, version, out);
    if (version >= REPLICA_ID_VERSION) {
        writer_int32(&w, CONSUMER_REPLICA_ID);
    }
    writer_array(&w, 1);
    writer_string(&w, m->topic);
    writer_array(&w, 1);
    writer_int32(&w, m->partition);
    writer_int32(&w, m->current_leader_epoch);
    writer_int32(&w, m->leader_epoch);
    writer_tags(&w);
    writer_tags(&w);
    writer_tags(&w);
}

bool offset_for_leader_epoch_response_decode(struct reader *r,
                                             struct offset_for_leader_epoch_response *m)
{
    reader_int32(r); /* throttle_time_ms */
    size_t topic_count = reader_array(r);
    reader_string(r);
    if (topic_count != 1 || reader_array(r) != 1) {
        reader_fail(r, "not about exactly one partition");
    }
    m->error_code = reader_int16(r);
    reader_int32(r); /* partition */
    m->leader_epoch = reader_int32(r);
    m->end_offset = reader_int64(r);
    return reader_ok(r);
}

/* clang-format off */
static const struct schema_field served_request[] = {
    {TYPE_INT32, .name = "ReplicaId", .since = 3},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, .name = "CurrentLeaderEpoch", .since = 2},
        {TYPE_INT32, .name = "LeaderEpoch"})},
    {0},
};

static const struct schema_field refusal[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs", .since = 2},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, .name = "LeaderEpoch", .since = 1, .fallback = -1},
        {TYPE_INT64, .name = "EndOffset", .fallback = -1})},
    {0},
};
/* clang-format on */

bool offset_for_leader_epoch_topics_decode(struct reader *r, int16_t version, struct arena *arena,
                                           struct topic_list *m)
{
    return schema_read(r, version, served_request, arena, m, sizeof *m);
}

void offset_for_leader_epoch_refusal_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out)
{
    schema_encode(API_OFFSET_FOR_LEADER_EPOCH, version, refusal, m, out);
}
