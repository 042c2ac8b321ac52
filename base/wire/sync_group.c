#include "base/wire/sync_group.h"

void sync_group_response_encode(const struct sync_group_response *m, int16_t version,
                                struct buffer *out)
{
    struct writer w = heartbeat_response_start(API_SYNC_GROUP, version, m->error_code, out);
    if (version >= 5) {
        writer_nullable_string(&w, m->protocol_type);
        writer_nullable_string(&w, m->protocol_name);
    }
    writer_bytes(&w, m->assignment);
    writer_tags(&w);
}
