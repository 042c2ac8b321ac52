#include "base/wire/held.h"
#include "base/wire/produce.h"

enum {
    FETCH_SESSION_VERSION = 7,
    NO_SESSION_ID = 0,
    NO_SESSION_EPOCH = -1,
    LEAVING_MEMBER_EPOCH = -1,
    NULL_STRUCT = -1,
    BATCHED_TRANSACTIONS_VERSION = 4, /* of AddPartitionsToTxn */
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

static void read_acknowledgements(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)version;
    (void)p;
    for (size_t i = 0, count = reader_array(r); i < count && reader_ok(r); i++) {
        (void)reader_take(r, 2 * sizeof(int64_t)); /* FirstOffset, LastOffset */
        (void)reader_bytes(r);                     /* AcknowledgeTypes */
        reader_tags(r);
    }
    reader_tags(r);
}

bool share_query_decode(struct reader *r, int16_t version, struct arena *arena,
                        struct share_query *m)
{
    static const struct partition_format format = {0, read_acknowledgements, NULL};
    m->group_id = reader_nullable_string(r);
    (void)reader_nullable_string(r); /* MemberId */
    m->share_session_epoch = reader_int32(r);
    (void)reader_take(r, 5 * sizeof(int32_t));  /* MaxWaitMs to BatchSize */
    (void)reader_take(r, version >= 2 ? 2 : 0); /* ShareAcquireMode, IsRenewAck */
    topic_list_read(r, version, &format, arena, &m->list);
    return reader_ok(r);
}

bool streams_beat_decode(struct reader *r, struct streams_beat *m)
{
    m->group_id = reader_string(r);
    m->member_id = reader_string(r);
    m->member_epoch = reader_int32(r);
    return reader_ok(r);
}

static void write_null_arrays(struct writer *w, int count)
{
    for (int i = 0; i < count; i++) {
        writer_null_array(w);
    }
}

void streams_refusal_encode(int16_t error_code, struct slice message, int16_t version,
                            struct buffer *out)
{
    struct writer w = api_writer(API_STREAMS_GROUP_HEARTBEAT, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    writer_int16(&w, error_code);
    writer_nullable_string(&w, message);
    writer_string(&w, SLICE_NULL); /* MemberId */
    writer_int32(&w, 0);           /* MemberEpoch */
    writer_int32(&w, 0);           /* HeartbeatIntervalMs */
    if (version == 0) {
        writer_int32(&w, 0); /* AcceptableRecoveryLagLegacy */
    }
    writer_int32(&w, 0); /* TaskOffsetIntervalMs */
    if (version >= 1) {
        writer_int64(&w, -1); /* AcceptableRecoveryLag */
    }
    writer_array(&w, 0);      /* Status */
    write_null_arrays(&w, 3); /* ActiveTasks, StandbyTasks, WarmupTasks */
    if (version >= 1) {
        writer_bool(&w, false); /* TopologyDescriptionRequired */
    }
    writer_int32(&w, 0);   /* EndpointInformationEpoch */
    writer_null_array(&w); /* PartitionsByUserEndpoint */
    writer_tags(&w);
}

static void write_consumer_departure(struct writer *w)
{
    writer_nullable_string(w, SLICE_NULL); /* InstanceId */
    writer_nullable_string(w, SLICE_NULL); /* RackId */
    writer_int32(w, -1);                   /* RebalanceTimeoutMs */
    writer_null_array(w);                  /* SubscribedTopicNames */
    writer_nullable_string(w, SLICE_NULL); /* ServerAssignor */
    writer_null_array(w);                  /* TopicPartitions */
}

static void write_streams_departure(struct writer *w)
{
    writer_int32(w, 0);                    /* EndpointInformationEpoch */
    writer_nullable_string(w, SLICE_NULL); /* InstanceId */
    writer_nullable_string(w, SLICE_NULL); /* RackId */
    writer_int32(w, -1);                   /* RebalanceTimeoutMs */
    writer_int8(w, NULL_STRUCT);           /* Topology */
    write_null_arrays(w, 3);               /* ActiveTasks, StandbyTasks, WarmupTasks */
    writer_nullable_string(w, SLICE_NULL); /* ProcessId */
    writer_int8(w, NULL_STRUCT);           /* UserEndpoint */
    write_null_arrays(w, 3);               /* ClientTags, TaskOffsets, TaskEndOffsets */
    writer_bool(w, false);                 /* ShutdownApplication */
}

int16_t departure_version(enum api_key key)
{
    return key == API_SHARE_GROUP_HEARTBEAT ? 1 : 0;
}

void departure_encode(enum api_key key, struct slice group_id, struct slice member_id,
                      struct buffer *out)
{
    struct writer w = api_writer(key, departure_version(key), out);
    writer_string(&w, group_id);
    writer_string(&w, member_id);
    if (key == API_LEAVE_GROUP) {
        return;
    }
    writer_int32(&w, LEAVING_MEMBER_EPOCH);
    if (key == API_CONSUMER_GROUP_HEARTBEAT) {
        write_consumer_departure(&w);
    } else if (key == API_STREAMS_GROUP_HEARTBEAT) {
        write_streams_departure(&w);
    } else {
        writer_nullable_string(&w, SLICE_NULL); /* RackId */
        writer_null_array(&w);                  /* SubscribedTopicNames */
    }
    writer_tags(&w);
}

bool departure_answer_decode(struct reader *r, enum api_key key, int16_t *error_code)
{
    if (key != API_LEAVE_GROUP) {
        (void)reader_int32(r); /* ThrottleTimeMs */
    }
    *error_code = reader_int16(r);
    return reader_ok(r);
}

static void read_nothing(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)r;
    (void)version;
    (void)p;
}

bool transaction_step_decode(struct reader *r, enum api_key key, int16_t version,
                             struct arena *arena, struct transaction_step *m)
{
    static const struct partition_format format = {INT16_MAX, read_nothing, NULL};
    *m = (struct transaction_step){0};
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

void transaction_refusal_encode(struct transaction_step *m, enum api_key key, int16_t version,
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

bool records_have_sequence(struct slice records)
{
    struct reader r = reader_of(records, false);
    (void)reader_take(&r, BATCH_PRODUCER_ID_OFFSET);
    return reader_int64(&r) >= 0 && reader_ok(&r);
}

void held_keep(enum api_key key, int16_t version, struct slice body, const struct topic_list *read,
               const struct topic_list *kept, struct buffer *out)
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

static struct slice take_answer_head(struct reader *r, enum api_key key, int16_t version)
{
    size_t size = version >= (key == API_FETCH ? 1 : 2) ? sizeof(int32_t) : 0; /* ThrottleTimeMs */
    if (key == API_FETCH && version >= FETCH_SESSION_VERSION) {
        size += sizeof(int16_t) + sizeof(int32_t); /* ErrorCode, SessionId */
    }
    return reader_take(r, size);
}

bool held_merge(enum api_key key, int16_t version, struct slice theirs, struct slice ours,
                struct buffer *out)
{
    struct reader their = api_reader(key, version, theirs);
    struct reader our = api_reader(key, version, ours);
    struct slice head = take_answer_head(&their, key, version);
    (void)take_answer_head(&our, key, version);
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
