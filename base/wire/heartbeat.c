#include "base/wire/heartbeat.h"

enum {
    NO_GENERATION = -1
};

bool heartbeat_request_decode(struct reader *r, int16_t version, struct heartbeat_request *m)
{
    m->group_id = reader_string(r);
    m->generation_id = reader_int32(r);
    m->member_id = reader_string(r);
    m->group_instance_id = version >= 3 ? reader_nullable_string(r) : SLICE_NULL;
    return reader_ok(r);
}

struct writer heartbeat_response_start(enum api_key key, int16_t version, int16_t error_code,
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
    struct writer w = heartbeat_response_start(API_HEARTBEAT, version, error_code, out);
    writer_tags(&w);
}

void heartbeat_probe_encode(struct slice group, struct slice member_id, struct buffer *out)
{
    struct writer w = api_writer(API_HEARTBEAT, 0, out);
    writer_string(&w, group);
    writer_int32(&w, NO_GENERATION);
    writer_string(&w, member_id);
}

bool heartbeat_probe_decode(struct reader *r, int16_t *error_code)
{
    *error_code = reader_int16(r);
    return reader_ok(r);
}
