#include "base/wire/consumer_group_heartbeat.h"

#include "base/wire/topic_list.h"

bool consumer_group_heartbeat_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                             struct consumer_group_heartbeat_request *m)
{
    *m = (struct consumer_group_heartbeat_request){0};
    m->group_id = reader_string(r);
    m->member_id = reader_string(r);
    m->member_epoch = reader_int32(r);
    m->instance_id = reader_nullable_string(r);
    (void)reader_nullable_string(r); /* RackId */
    m->rebalance_timeout_ms = reader_int32(r);
    m->subscription.topics = topic_names_read(r, arena, &m->subscription.topic_count);
    if (version >= 1) {
        m->subscribed_topic_regex = reader_nullable_string(r);
    }
    (void)reader_nullable_string(r); /* ServerAssignor */
    assignment_topics_read(r, arena, &m->subscription.owned);
    reader_tags(r);
    return reader_ok(r);
}

void consumer_group_heartbeat_response_encode(const struct consumer_group_heartbeat_response *m,
                                              int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_CONSUMER_GROUP_HEARTBEAT, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    writer_int16(&w, m->error_code);
    writer_nullable_string(&w, m->error_message);
    writer_nullable_string(&w, m->member_id);
    writer_int32(&w, m->member_epoch);
    writer_int32(&w, m->heartbeat_interval_ms);
    if (m->assignment.topics == NULL) {
        writer_int8(&w, -1);
    } else {
        writer_int8(&w, 1);
        assignment_topics_write(&w, &m->assignment);
        writer_tags(&w);
    }
    writer_tags(&w);
}
