#include "base/wire/fetch.h"

enum {
    FETCH_SESSION_VERSION = 7,
    CONSUMER_REPLICA_ID = -1,
    READ_COMMITTED = 1,
    NO_SESSION_ID = 0,
    NO_SESSION_EPOCH = -1,
};

static void read_request_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    if (version >= 9) {
        (void)reader_int32(r); /* CurrentLeaderEpoch */
    }
    p->offset = reader_int64(r);
    if (version >= 12) {
        (void)reader_int32(r); /* LastFetchedEpoch */
    }
    if (version >= 5) {
        (void)reader_int64(r); /* LogStartOffset */
    }
    p->max_bytes = reader_int32(r);
    reader_tags(r);
}

static void write_response_partition(struct writer *w, int16_t version,
                                     const struct partition_entry *p)
{
    writer_int16(w, p->error_code);
    writer_int64(w, p->high_watermark);
    if (version >= 4) {
        writer_int64(w, p->high_watermark); /* LastStableOffset */
    }
    if (version >= 5) {
        writer_int64(w, 0); /* LogStartOffset */
    }
    if (version >= 4) {
        writer_array(w, 0); /* AbortedTransactions */
    }
    if (version >= 11) {
        writer_int32(w, -1); /* PreferredReadReplica */
    }
    writer_bytes(w, p->records);
    writer_tags(w);
}

static const struct partition_format format = {13, read_request_partition,
                                               write_response_partition};

bool fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                          struct fetch_request *m)
{
    *m = (struct fetch_request){.session_epoch = -1};
    if (version < 15) {
        (void)reader_int32(r); /* ReplicaId */
    }
    m->max_wait_ms = reader_int32(r);
    (void)reader_int32(r); /* MinBytes */
    m->max_bytes = version >= 3 ? reader_int32(r) : INT32_MAX;
    if (version >= 4) {
        (void)reader_int8(r); /* IsolationLevel */
    }
    if (version >= 7) {
        (void)reader_int32(r); /* SessionId */
        m->session_epoch = reader_int32(r);
    }
    topic_list_read(r, version, &format, arena, &m->list);
    return reader_ok(r);
}

void fetch_response_encode(const struct fetch_response *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_FETCH, version, out);
    if (version >= 1) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    if (version >= 7) {
        writer_int16(&w, m->error_code);
        writer_int32(&w, 0); /* SessionId: none was made */
    }
    topic_list_write(&w, version, &format, &m->list);
    writer_tags(&w);
}

static void write_request_partition(struct writer *w, int16_t version,
                                    const struct fetch_request_partition *p)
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

void fetch_request_encode(const struct consumer_fetch_request *m, int16_t version,
                          struct buffer *out)
{
    struct writer w = api_writer(API_FETCH, version, out);
    writer_int32(&w, CONSUMER_REPLICA_ID);
    writer_int32(&w, m->max_wait_ms);
    writer_int32(&w, 1); /* MinBytes */
    writer_int32(&w, m->max_bytes);
    writer_int8(&w, READ_COMMITTED);
    if (version >= 7) {
        writer_int32(&w, NO_SESSION_ID);
        writer_int32(&w, NO_SESSION_EPOCH);
    }
    writer_array(&w, m->topic_count);
    for (size_t i = 0; i < m->topic_count; i++) {
        writer_string(&w, m->topics[i].topic);
        writer_array(&w, m->topics[i].partition_count);
        for (size_t k = 0; k < m->topics[i].partition_count; k++) {
            write_request_partition(&w, version, &m->topics[i].partitions[k]);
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

static void read_response_partition(struct reader *r, int16_t version, struct arena *arena,
                                    struct fetch_response_partition *p)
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

bool fetch_response_decode(struct reader *r, int16_t version, struct arena *arena,
                           struct consumer_fetch_response *m)
{
    *m = (struct consumer_fetch_response){.throttle_time_ms = reader_int32(r)};
    if (version >= 7) {
        m->error_code = reader_int16(r);
        (void)reader_int32(r); /* SessionId */
    }
    m->responses = reader_items(r, arena, sizeof *m->responses, &m->response_count);
    for (size_t i = 0; i < m->response_count && reader_ok(r); i++) {
        struct fetch_response_topic *t = &m->responses[i];
        t->topic = reader_string(r);
        t->partitions = reader_items(r, arena, sizeof *t->partitions, &t->partition_count);
        for (size_t k = 0; k < t->partition_count && reader_ok(r); k++) {
            read_response_partition(r, version, arena, &t->partitions[k]);
        }
        reader_tags(r);
    }
    return reader_ok(r);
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
