#include "base/wire/consumer_group_describe.h"

static void skip_assignment(struct reader *r)
{
    for (size_t topics = reader_array(r); topics > 0 && reader_ok(r); topics--) {
        (void)reader_uuid(r);
        (void)reader_string(r);
        (void)reader_int32_list(r);
        reader_tags(r);
    }
    reader_tags(r);
}

static void skip_member(struct reader *r, int16_t version)
{
    (void)reader_string(r);          /* MemberId */
    (void)reader_nullable_string(r); /* InstanceId */
    (void)reader_nullable_string(r); /* RackId */
    (void)reader_int32(r);           /* MemberEpoch */
    (void)reader_string(r);          /* ClientId */
    (void)reader_string(r);          /* ClientHost */
    for (size_t names = reader_array(r); names > 0 && reader_ok(r); names--) {
        (void)reader_string(r);
    }
    (void)reader_nullable_string(r); /* SubscribedTopicRegex */
    skip_assignment(r);
    skip_assignment(r); /* TargetAssignment */
    if (version >= 1) {
        (void)reader_int8(r); /* MemberType */
    }
    reader_tags(r);
}

bool consumer_group_describe_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                             struct consumer_group_describe_response *m)
{
    m->throttle_time_ms = reader_int32(r);
    m->groups = reader_items(r, arena, sizeof *m->groups, &m->group_count);
    for (size_t i = 0; i < m->group_count && reader_ok(r); i++) {
        struct consumer_group_summary *g = &m->groups[i];
        g->error_code = reader_int16(r);
        g->error_message = reader_nullable_string(r);
        g->group_id = reader_string(r);
        struct slice mark = r->rest;
        (void)reader_string(r); /* GroupState */
        (void)reader_int32(r);  /* GroupEpoch */
        (void)reader_int32(r);  /* AssignmentEpoch */
        (void)reader_string(r); /* AssignorName */
        g->member_count = reader_array(r);
        for (size_t j = 0; j < g->member_count && reader_ok(r); j++) {
            skip_member(r, version);
        }
        (void)reader_int32(r); /* AuthorizedOperations */
        reader_tags(r);
        g->rest = reader_since(r, mark);
    }
    reader_tags(r);
    return reader_ok(r);
}

void consumer_group_describe_response_encode(const struct consumer_group_describe_response *m,
                                             int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_CONSUMER_GROUP_DESCRIBE, version, out);
    writer_int32(&w, m->throttle_time_ms);
    writer_array(&w, m->group_count);
    for (size_t i = 0; i < m->group_count; i++) {
        writer_int16(&w, m->groups[i].error_code);
        writer_nullable_string(&w, m->groups[i].error_message);
        writer_string(&w, m->groups[i].group_id);
        writer_raw(&w, m->groups[i].rest);
    }
    writer_tags(&w);
}

void group_state_probe_encode(struct slice group, struct buffer *out)
{
    struct writer w = api_writer(API_CONSUMER_GROUP_DESCRIBE, 0, out);
    writer_array(&w, 1);
    writer_string(&w, group);
    writer_bool(&w, false); /* IncludeAuthorizedOperations */
    writer_tags(&w);
}

bool group_state_probe_decode(struct reader *r, int16_t *error_code, struct slice *state)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    if (reader_array(r) == 0) {
        reader_fail(r, "no group");
    }
    *error_code = reader_int16(r);
    (void)reader_nullable_string(r); /* ErrorMessage */
    (void)reader_string(r);          /* GroupId */
    *state = reader_string(r);
    return reader_ok(r);
}
