#include "base/wire/classic_group.h"

#include "base/wire/errors.h"

bool join_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                               struct join_group_request *m)
{
    *m = (struct join_group_request){0};
    m->group_id = reader_string(r);
    m->session_timeout_ms = reader_int32(r);
    if (version >= 1) {
        (void)reader_int32(r); /* RebalanceTimeoutMs */
    }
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

bool heartbeat_request_decode(struct reader *r, int16_t version, struct heartbeat_request *m)
{
    m->group_id = reader_string(r);
    m->generation_id = reader_int32(r);
    m->member_id = reader_string(r);
    m->group_instance_id = version >= 3 ? reader_nullable_string(r) : SLICE_NULL;
    return reader_ok(r);
}

static struct writer start_response(enum api_key key, int16_t version, int16_t error_code,
                                    struct buffer *out)
{
    struct writer w = api_writer(key, version, out);
    if (version >= 1) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    writer_int16(&w, error_code);
    return w;
}

void heartbeat_response_encode(int16_t error_code, int16_t version, struct buffer *out)
{
    struct writer w = start_response(API_HEARTBEAT, version, error_code, out);
    writer_tags(&w);
}

void sync_group_response_encode(const struct sync_group_response *m, int16_t version,
                                struct buffer *out)
{
    struct writer w = start_response(API_SYNC_GROUP, version, m->error_code, out);
    if (version >= 5) {
        writer_nullable_string(&w, m->protocol_type);
        writer_nullable_string(&w, m->protocol_name);
    }
    writer_bytes(&w, m->assignment);
    writer_tags(&w);
}

bool leave_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct leave_group *m)
{
    *m = (struct leave_group){.member_count = 1};
    m->group_id = reader_string(r);
    m->members = version >= 3 ? reader_items(r, arena, sizeof *m->members, &m->member_count)
                              : arena_array(arena, 1, sizeof *m->members);
    for (size_t i = 0; i < m->member_count && reader_ok(r); i++) {
        m->members[i].member_id = reader_string(r);
        if (version >= 3) {
            m->members[i].group_instance_id = reader_nullable_string(r);
        }
        if (version >= 5) {
            (void)reader_nullable_string(r); /* Reason */
        }
        reader_tags(r);
    }
    return reader_ok(r);
}

void leave_group_response_encode(const struct leave_group *m, int16_t version, struct buffer *out)
{
    if (version < 3) {
        const int16_t *error_code =
            m->error_code != ERROR_NONE ? &m->error_code : &m->members[0].error_code;
        (void)start_response(API_LEAVE_GROUP, version, *error_code, out);
        return;
    }
    struct writer w = start_response(API_LEAVE_GROUP, version, m->error_code, out);
    size_t count = m->error_code == ERROR_NONE ? m->member_count : 0;
    writer_array(&w, count);
    for (size_t i = 0; i < count; i++) {
        writer_string(&w, m->members[i].member_id);
        writer_nullable_string(&w, m->members[i].group_instance_id);
        writer_int16(&w, m->members[i].error_code);
        writer_tags(&w);
    }
    writer_tags(&w);
}
