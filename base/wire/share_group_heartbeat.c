#include "base/wire/share_group_heartbeat.h"

bool share_group_heartbeat_request_decode(struct reader *r, struct arena *arena,
                                          struct share_heartbeat_request *m)
{
    m->group_id = reader_string(r);
    m->member_id = reader_string(r);
    m->member_epoch = reader_int32(r);
    (void)reader_nullable_string(r); /* RackId */
    m->topics = topic_names_read(r, arena, &m->topic_count);
    reader_tags(r);
    return reader_ok(r);
}

void share_group_heartbeat_response_encode(const struct share_heartbeat_response *m,
                                           int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_SHARE_GROUP_HEARTBEAT, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    writer_int16(&w, m->error_code);
    writer_nullable_string(&w, m->error_message);
    writer_nullable_string(&w, m->member_id);
    writer_int32(&w, m->member_epoch);
    writer_int32(&w, m->heartbeat_interval_ms);
    if (m->assignment.topic_partitions != NULL) {
        writer_int8(&w, 1);
        share_assignment_write(&w, &m->assignment, false);
    } else {
        writer_int8(&w, -1);
    }
    writer_tags(&w);
}

void share_assignment_write(struct writer *w, const struct share_assignment *a, bool with_names)
{
    writer_array(w, a->topic_count);
    for (size_t i = 0; i < a->topic_count; i++) {
        writer_uuid(w, a->topic_partitions[i].topic_id);
        if (with_names) {
            writer_string(w, a->topic_partitions[i].topic_name);
        }
        writer_int32_list(w, a->topic_partitions[i].partitions);
        writer_tags(w);
    }
    writer_tags(w);
}
