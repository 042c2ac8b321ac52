#include "base/wire/log_bounds.h"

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

static void write_question(struct writer *w, int16_t version, const struct partition_entry *p)
{
    if (version >= LEADER_EPOCH_VERSION) {
        writer_int32(w, ANY_LEADER_EPOCH);
    }
    writer_int64(w, p->offset);
    writer_tags(w);
}

static void read_answer(struct reader *r, int16_t version, struct partition_entry *p)
{
    p->error_code = reader_int16(r);
    p->timestamp_ms = reader_int64(r);
    p->offset = reader_int64(r);
    if (version >= LEADER_EPOCH_VERSION) {
        reader_int32(r);
    }
    reader_tags(r);
}

static const struct partition_format format = {INT16_MAX, read_answer, write_question};

static void encode_request(const struct topic_list *m, int8_t isolation_level, int16_t version,
                           struct buffer *out)
{
    struct writer w = api_writer(API_LIST_OFFSETS, version, out);
    writer_int32(&w, CONSUMER_REPLICA_ID);
    if (version >= ISOLATION_VERSION) {
        writer_int8(&w, isolation_level);
    }
    topic_list_write(&w, version, &format, m);
    if (version >= TIMEOUT_VERSION) {
        writer_int32(&w, TIMEOUT_MS);
    }
    writer_tags(&w);
}

void log_bounds_request_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    encode_request(m, READ_UNCOMMITTED, version, out);
}

void log_bounds_stable_request_encode(const struct topic_list *m, int16_t version,
                                      struct buffer *out)
{
    encode_request(m, READ_COMMITTED, version, out);
}

bool log_bounds_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct topic_list *m)
{
    if (version >= ISOLATION_VERSION) {
        reader_int32(r); /* throttle_time_ms */
    }
    topic_list_read(r, version, &format, arena, m);
    return reader_ok(r);
}
