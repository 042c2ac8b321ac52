#include "base/wire/leader_epoch.h"

enum {
    REPLICA_ID_VERSION = 3,
    CONSUMER_REPLICA_ID = -1,
};

void leader_epoch_request_encode(const struct leader_epoch_request *m, int16_t version,
                                 struct buffer *out)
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

bool leader_epoch_response_decode(struct reader *r, struct leader_epoch_response *m)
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
