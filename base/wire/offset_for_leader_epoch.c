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

static void read_request_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)p;
    if (version >= 2) {
        (void)reader_int32(r); /* CurrentLeaderEpoch */
    }
    (void)reader_int32(r); /* LeaderEpoch */
    reader_tags(r);
}

bool offset_for_leader_epoch_topics_decode(struct reader *r, int16_t version, struct arena *arena,
                                           struct topic_list *m)
{
    static const struct partition_format format = {INT16_MAX, read_request_partition, NULL};
    if (version >= 3) {
        (void)reader_int32(r); /* ReplicaId */
    }
    topic_list_read(r, version, &format, arena, m);
    return reader_ok(r);
}

void offset_for_leader_epoch_refusal_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FOR_LEADER_EPOCH, version, out);
    if (version >= 2) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    writer_array(&w, m->topic_count);
    for (size_t i = 0; i < m->topic_count; i++) {
        const struct topic_entry *t = &m->topics[i];
        writer_string(&w, t->ref.name);
        writer_array(&w, t->partition_count);
        for (size_t k = 0; k < t->partition_count; k++) {
            writer_int16(&w, t->partitions[k].error_code);
            writer_int32(&w, t->partitions[k].index);
            if (version >= 1) {
                writer_int32(&w, -1); /* LeaderEpoch */
            }
            writer_int64(&w, -1); /* EndOffset */
            writer_tags(&w);
        }
        writer_tags(&w);
    }
    writer_tags(&w);
}
