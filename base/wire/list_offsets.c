#include "base/wire/list_offsets.h"

enum {
    ISOLATION_VERSION = 2,
    LEADER_EPOCH_VERSION = 4,
    TIMEOUT_VERSION = 10,

    CONSUMER_REPLICA_ID = -1,
    READ_UNCOMMITTED = 0,
    READ_COMMITTED = 1,
    ANY_LEADER_EPOCH = -1,
    TIMEOUT_MS = 5000, /* for tiered storage */
};

static void read_request_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    if (version >= LEADER_EPOCH_VERSION) {
        (void)reader_int32(r); /* CurrentLeaderEpoch */
    }
    (void)reader_int64(r); /* Timestamp */
    if (version == 0) {
        (void)reader_int32(r); /* MaxNumOffsets */
    }
    reader_tags(r);
    p->offset = -1;
}

static void write_response_partition(struct writer *w, int16_t version,
                                     const struct partition_entry *p)
{
    writer_int16(w, p->error_code);
    if (version == 0) {
        writer_array(w, 1); /* OldStyleOffsets */
    } else {
        writer_int64(w, -1); /* Timestamp */
    }
    writer_int64(w, p->offset);
    if (version >= LEADER_EPOCH_VERSION) {
        writer_int32(w, -1); /* LeaderEpoch */
    }
    writer_tags(w);
}

static const struct partition_format served_format = {INT16_MAX, read_request_partition,
                                                      write_response_partition};

bool list_offsets_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct topic_list *m)
{
    (void)reader_int32(r); /* ReplicaId */
    if (version >= ISOLATION_VERSION) {
        (void)reader_int8(r); /* IsolationLevel */
    }
    topic_list_read(r, version, &served_format, arena, m);
    return reader_ok(r);
}

void list_offsets_response_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_LIST_OFFSETS, version, out);
    if (version >= ISOLATION_VERSION) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    topic_list_write(&w, version, &served_format, m);
    writer_tags(&w);
}

static void write_request_partition(struct writer *w, int16_t version,
                                    const struct partition_entry *p)
{
    if (version >= LEADER_EPOCH_VERSION) {
        writer_int32(w, ANY_LEADER_EPOCH);
    }
    writer_int64(w, p->offset);
    writer_tags(w);
}

static void read_response_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    p->error_code = reader_int16(r);
    p->timestamp_ms = reader_int64(r);
    p->offset = reader_int64(r);
    if (version >= LEADER_EPOCH_VERSION) {
        (void)reader_int32(r); /* LeaderEpoch */
    }
    reader_tags(r);
}

static const struct partition_format sent_format = {INT16_MAX, read_response_partition,
                                                    write_request_partition};

static void encode_request(const struct topic_list *m, int8_t isolation_level, int16_t version,
                           struct buffer *out)
{
    struct writer w = api_writer(API_LIST_OFFSETS, version, out);
    writer_int32(&w, CONSUMER_REPLICA_ID);
    if (version >= ISOLATION_VERSION) {
        writer_int8(&w, isolation_level);
    }
    topic_list_write(&w, version, &sent_format, m);
    if (version >= TIMEOUT_VERSION) {
        writer_int32(&w, TIMEOUT_MS);
    }
    writer_tags(&w);
}

void list_offsets_request_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    encode_request(m, READ_UNCOMMITTED, version, out);
}

void list_offsets_stable_request_encode(const struct topic_list *m, int16_t version,
                                        struct buffer *out)
{
    encode_request(m, READ_COMMITTED, version, out);
}

bool list_offsets_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                  struct topic_list *m)
{
    if (version >= ISOLATION_VERSION) {
        (void)reader_int32(r); /* ThrottleTimeMs */
    }
    topic_list_read(r, version, &sent_format, arena, m);
    return reader_ok(r);
}
