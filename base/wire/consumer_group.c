#include "base/wire/consumer_group.h"

#include "base/wire/partitions.h"

/* Only KIP-848's layout is flexible, so that also tells how topics are given. */
static void read_assignment(struct reader *r, struct arena *arena, struct assignment *a)
{
    a->topics = reader_nullable_items(r, arena, sizeof *a->topics, &a->topic_count);
    for (size_t i = 0; i < a->topic_count && reader_ok(r); i++) {
        if (r->flexible) {
            a->topics[i].ref.id = reader_uuid(r);
        } else {
            a->topics[i].ref.name = reader_string(r);
        }
        a->topics[i].partitions = reader_int32_list(r);
        reader_tags(r);
    }
}

static void write_assignment(struct writer *w, const struct assignment *a)
{
    writer_array(w, a->topic_count);
    for (size_t i = 0; i < a->topic_count; i++) {
        if (w->flexible) {
            writer_uuid(w, a->topics[i].ref.id);
        } else {
            writer_string(w, a->topics[i].ref.name);
        }
        writer_int32_list(w, a->topics[i].partitions);
        writer_tags(w);
    }
}

bool subscription_decode(struct reader *r, struct arena *arena, struct subscription *m)
{
    *m = (struct subscription){0};
    int16_t version = reader_int16(r);
    m->topics = topic_names_read(r, arena, &m->topic_count);

    /* The topics alone decide whose request this is, so a flaw past them only voids the rest. */
    struct reader rest = *r;
    (void)reader_nullable_bytes(&rest); /* UserData */
    if (version >= 1) {
        read_assignment(&rest, arena, &m->owned);
    }
    if (!reader_ok(&rest)) {
        m->owned = (struct assignment){0};
    }
    return reader_ok(r);
}

void subscription_encode(const struct subscription *m, struct buffer *out)
{
    struct writer w = {.out = out};
    writer_int16(&w, 0);
    writer_array(&w, m->topic_count);
    for (size_t i = 0; i < m->topic_count; i++) {
        writer_string(&w, m->topics[i].name);
    }
    writer_bytes(&w, SLICE_NULL); /* UserData */
}

void assignment_encode(const struct assignment *m, struct buffer *out)
{
    struct writer w = {.out = out};
    writer_int16(&w, 0);
    write_assignment(&w, m);
    writer_bytes(&w, SLICE_NULL); /* UserData */
}

bool consumer_group_heartbeat_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                             struct consumer_group_heartbeat_request *m)
{
    *m = (struct consumer_group_heartbeat_request){0};
    m->group_id = reader_string(r);
    m->member_id = reader_string(r);
    m->member_epoch = reader_int32(r);
    m->instance_id = reader_nullable_string(r);
    (void)reader_nullable_string(r); /* RackId */
    (void)reader_int32(r);           /* RebalanceTimeoutMs */
    m->subscription.topics = topic_names_read(r, arena, &m->subscription.topic_count);
    if (version >= 1) {
        m->subscribed_topic_regex = reader_nullable_string(r);
    }
    (void)reader_nullable_string(r); /* ServerAssignor */
    read_assignment(r, arena, &m->subscription.owned);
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
        write_assignment(&w, &m->assignment);
        writer_tags(&w);
    }
    writer_tags(&w);
}
