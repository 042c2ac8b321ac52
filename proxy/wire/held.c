#include "proxy/wire/held.h"

enum {
    FETCH_SESSION_VERSION = 7,
    NO_SESSION_ID = 0,
    NO_SESSION_EPOCH = -1,
    LEAVING_MEMBER_EPOCH = -1,
};

static void read_epoch_query(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)p;
    if (version >= 2) {
        (void)reader_int32(r); /* CurrentLeaderEpoch */
    }
    (void)reader_int32(r); /* LeaderEpoch */
    reader_tags(r);
}

bool epoch_query_decode(struct reader *r, int16_t version, struct arena *arena,
                        struct topic_list *m)
{
    static const struct partition_format format = {INT16_MAX, read_epoch_query, NULL};
    if (version >= 3) {
        (void)reader_int32(r); /* ReplicaId */
    }
    topic_list_read(r, version, &format, arena, m);
    return reader_ok(r);
}

void epoch_refusal_encode(const struct topic_list *m, int16_t version, struct buffer *out)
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

void departure_encode(enum api_key key, struct slice group_id, struct slice member_id,
                      struct buffer *out)
{
    struct writer w = api_writer(key, 0, out);
    writer_string(&w, group_id);
    writer_string(&w, member_id);
    if (key == API_CONSUMER_GROUP_HEARTBEAT) {
        writer_int32(&w, LEAVING_MEMBER_EPOCH);
        writer_nullable_string(&w, SLICE_NULL); /* InstanceId */
        writer_nullable_string(&w, SLICE_NULL); /* RackId */
        writer_int32(&w, -1);                   /* RebalanceTimeoutMs */
        writer_null_array(&w);                  /* SubscribedTopicNames */
        writer_nullable_string(&w, SLICE_NULL); /* ServerAssignor */
        writer_null_array(&w);                  /* TopicPartitions */
        writer_tags(&w);
    }
}

void fetch_keep(int16_t version, struct slice body, const struct topic_list *read,
                const struct topic_list *kept, struct buffer *out)
{
    struct writer w = api_writer(API_FETCH, version, out);
    size_t head_size = (size_t)(read->wire.data - body.data);
    if (version >= FETCH_SESSION_VERSION) {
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

static struct slice take_answer_head(struct reader *r, int16_t version)
{
    size_t size = version >= 1 ? sizeof(int32_t) : 0; /* ThrottleTimeMs */
    if (version >= FETCH_SESSION_VERSION) {
        size += sizeof(int16_t) + sizeof(int32_t); /* ErrorCode, SessionId */
    }
    return reader_take(r, size);
}

bool fetch_merge(int16_t version, struct slice theirs, struct slice ours, struct buffer *out)
{
    struct reader their = api_reader(API_FETCH, version, theirs);
    struct reader our = api_reader(API_FETCH, version, ours);
    struct slice head = take_answer_head(&their, version);
    (void)take_answer_head(&our, version);
    size_t count = reader_array(&their) + reader_array(&our);
    if (!reader_ok(&their)) {
        return false;
    }
    struct writer w = api_writer(API_FETCH, version, out);
    size_t our_tags_size = w.flexible ? 1 : 0;
    writer_raw(&w, head);
    writer_array(&w, count);
    writer_raw(&w, slice_head(our.rest, our.rest.size - our_tags_size));
    writer_raw(&w, their.rest);
    return true;
}
