#include "base/wire/join_group.h"

bool join_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                               struct join_group_request *m)
{
    *m = (struct join_group_request){0};
    m->group_id = reader_string(r);
    m->session_timeout_ms = reader_int32(r);
    m->rebalance_timeout_ms = version >= 1 ? reader_int32(r) : m->session_timeout_ms;
    m->member_id = reader_string(r);
    if (version >= 5) {
        m->group_instance_id = reader_nullable_string(r);
    }
    m->protocol_type = reader_string(r);
    m->protocols = reader_items(r, arena, sizeof *m->protocols, &m->protocol_count);
    for (size_t i = 0; i < m->protocol_count && reader_ok(r); i++) {
        m->protocols[i].name = reader_string(r);
        m->protocols[i].metadata = reader_bytes(r);
        reader_tags(r);
    }
    return reader_ok(r);
}

void join_group_response_encode(const struct join_group_response *m, int16_t version,
                                struct buffer *out)
{
    struct writer w = api_writer(API_JOIN_GROUP, version, out);
    if (version >= 2) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    writer_int16(&w, m->error_code);
    writer_int32(&w, m->generation_id);
    if (version >= 7) {
        writer_nullable_string(&w, m->protocol_type);
        writer_nullable_string(&w, m->protocol_name);
    } else {
        writer_string(&w, m->protocol_name);
    }
    writer_string(&w, m->leader);
    if (version >= 9) {
        writer_bool(&w, false); /* SkipAssignment */
    }
    writer_string(&w, m->member_id);
    writer_array(&w, 0); /* Members */
    writer_tags(&w);
}
