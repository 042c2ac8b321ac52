#include "base/wire/share_group_describe.h"

bool share_group_describe_request_decode(struct reader *r, struct arena *arena,
                                         struct share_describe_request *m)
{
    m->group_ids = reader_strings(r, arena, &m->group_count);
    m->include_authorized_operations = reader_bool(r);
    reader_tags(r);
    return reader_ok(r);
}

void share_group_describe_request_encode(const struct share_describe_request *m, int16_t version,
                                         struct buffer *out)
{
    struct writer w = api_writer(API_SHARE_GROUP_DESCRIBE, version, out);
    writer_strings(&w, m->group_ids, m->group_count);
    writer_bool(&w, m->include_authorized_operations);
    writer_tags(&w);
}

static void write_member(struct writer *w, const struct share_described_member *member)
{
    writer_string(w, member->member_id);
    writer_nullable_string(w, SLICE_NULL); /* RackId */
    writer_int32(w, member->member_epoch);
    writer_string(w, member->client_id);
    writer_string(w, member->client_host);
    writer_strings(w, member->subscribed_topic_names, member->topic_count);
    share_assignment_write(w, &member->assignment, true);
    writer_tags(w);
}

void share_group_describe_response_encode(const struct share_described_group *groups,
                                          size_t group_count, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_SHARE_GROUP_DESCRIBE, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    writer_array(&w, group_count);
    for (size_t i = 0; i < group_count; i++) {
        const struct share_described_group *g = &groups[i];
        writer_int16(&w, g->error_code);
        writer_nullable_string(&w, g->error_message);
        writer_string(&w, g->group_id);
        writer_string(&w, g->group_state);
        writer_int32(&w, 0); /* GroupEpoch and AssignmentEpoch: no member waits for another */
        writer_int32(&w, 0);
        writer_string(&w, g->assignor_name);
        writer_array(&w, g->member_count);
        for (size_t j = 0; j < g->member_count; j++) {
            write_member(&w, &g->members[j]);
        }
        writer_int32(&w, g->authorized_operations);
        writer_tags(&w);
    }
    writer_tags(&w);
}

bool share_describe_responses_merge(struct slice ours, struct slice theirs, struct buffer *out)
{
    struct reader first = reader_of(ours, true);
    struct reader second = reader_of(theirs, true);
    struct writer w = {out, true};
    (void)reader_int32(&first);
    writer_int32(&w, reader_int32(&second)); /* ThrottleTimeMs */
    writer_array(&w, reader_array(&first) + reader_array(&second));
    writer_raw(&w, slice_head(first.rest, first.rest.size - 1)); /* less its empty tags */
    writer_raw(&w, second.rest);
    return reader_ok(&second);
}
