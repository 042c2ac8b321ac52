#include "base/wire/describe_groups.h"

#include <strings.h>

#include "base/wire/metadata.h"

void describe_groups_request_encode(const struct slice *groups, size_t count, int16_t version,
                                    struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_GROUPS, version, out);
    writer_array(&w, count);
    for (size_t i = 0; i < count; i++) {
        writer_string(&w, groups[i]);
    }
    if (version >= 3) {
        writer_bool(&w, false); /* IncludeAuthorizedOperations */
    }
    writer_tags(&w);
}

static void read_group(struct reader *r, int16_t version, struct arena *arena,
                       struct described_group *g)
{
    g->error_code = reader_int16(r);
    g->error_message = version >= 6 ? reader_nullable_string(r) : SLICE_NULL;
    g->group_id = reader_string(r);
    g->group_state = reader_string(r);
    g->protocol_type = reader_string(r);
    g->protocol_data = reader_string(r);
    g->members = reader_items(r, arena, sizeof *g->members, &g->member_count);
    for (size_t i = 0; i < g->member_count && reader_ok(r); i++) {
        struct described_member *m = &g->members[i];
        m->member_id = reader_string(r);
        m->group_instance_id = version >= 4 ? reader_nullable_string(r) : SLICE_NULL;
        m->client_id = reader_string(r);
        m->client_host = reader_string(r);
        m->member_metadata = reader_bytes(r);
        m->member_assignment = reader_bytes(r);
        reader_tags(r);
    }
    g->authorized_operations = version >= 3 ? reader_int32(r) : OPERATIONS_OMITTED;
    reader_tags(r);
}

bool describe_groups_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                     struct describe_groups_response *m)
{
    m->throttle_time_ms = version >= 1 ? reader_int32(r) : 0;
    m->groups = reader_items(r, arena, sizeof *m->groups, &m->group_count);
    for (size_t i = 0; i < m->group_count && reader_ok(r); i++) {
        read_group(r, version, arena, &m->groups[i]);
    }
    reader_tags(r);
    return reader_ok(r);
}

static void write_group(struct writer *w, int16_t version, const struct described_group *g)
{
    writer_int16(w, g->error_code);
    if (version >= 6) {
        writer_nullable_string(w, g->error_message);
    }
    writer_string(w, g->group_id);
    writer_string(w, g->group_state);
    writer_string(w, g->protocol_type);
    writer_string(w, g->protocol_data);
    writer_array(w, g->member_count);
    for (size_t i = 0; i < g->member_count; i++) {
        const struct described_member *m = &g->members[i];
        writer_string(w, m->member_id);
        if (version >= 4) {
            writer_nullable_string(w, m->group_instance_id);
        }
        writer_string(w, m->client_id);
        writer_string(w, m->client_host);
        writer_bytes(w, m->member_metadata);
        writer_bytes(w, m->member_assignment);
        writer_tags(w);
    }
    if (version >= 3) {
        writer_int32(w, g->authorized_operations);
    }
    writer_tags(w);
}

void describe_groups_response_encode(const struct describe_groups_response *m, int16_t version,
                                     struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_GROUPS, version, out);
    if (version >= 1) {
        writer_int32(&w, m->throttle_time_ms);
    }
    writer_array(&w, m->group_count);
    for (size_t i = 0; i < m->group_count; i++) {
        write_group(&w, version, &m->groups[i]);
    }
    writer_tags(&w);
}

static struct slice *read_strings(struct reader *r, struct arena *arena, size_t *count)
{
    struct slice *strings = reader_items(r, arena, sizeof *strings, count);
    for (size_t i = 0; i < *count && reader_ok(r); i++) {
        strings[i] = reader_string(r);
    }
    return strings;
}

bool list_groups_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct list_groups_request *m)
{
    *m = (struct list_groups_request){0};
    if (version >= 4) {
        m->states_filter = read_strings(r, arena, &m->state_count);
    }
    if (version >= 5) {
        m->types_filter = read_strings(r, arena, &m->type_count);
    }
    reader_tags(r);
    return reader_ok(r);
}

bool list_groups_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct list_groups_response *m)
{
    m->throttle_time_ms = version >= 1 ? reader_int32(r) : 0;
    m->error_code = reader_int16(r);
    m->groups = reader_items(r, arena, sizeof *m->groups, &m->group_count);
    for (size_t i = 0; i < m->group_count && reader_ok(r); i++) {
        struct listed_group *g = &m->groups[i];
        g->group_id = reader_string(r);
        g->protocol_type = reader_string(r);
        g->group_state = version >= 4 ? reader_string(r) : SLICE_NULL;
        g->group_type = version >= 5 ? reader_string(r) : SLICE_NULL;
        reader_tags(r);
    }
    reader_tags(r);
    return reader_ok(r);
}

void list_groups_response_encode(const struct list_groups_response *m, int16_t version,
                                 struct buffer *out)
{
    struct writer w = api_writer(API_LIST_GROUPS, version, out);
    if (version >= 1) {
        writer_int32(&w, m->throttle_time_ms);
    }
    writer_int16(&w, m->error_code);
    writer_array(&w, m->group_count);
    for (size_t i = 0; i < m->group_count; i++) {
        writer_string(&w, m->groups[i].group_id);
        writer_string(&w, m->groups[i].protocol_type);
        if (version >= 4) {
            writer_string(&w, m->groups[i].group_state);
        }
        if (version >= 5) {
            writer_string(&w, m->groups[i].group_type);
        }
        writer_tags(&w);
    }
    writer_tags(&w);
}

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

static bool passes(const struct slice *filter, size_t count, const char *value)
{
    for (size_t i = 0; i < count; i++) {
        if (filter[i].size == strlen(value) &&
            strncasecmp((const char *)filter[i].data, value, filter[i].size) == 0) {
            return true;
        }
    }
    return count == 0;
}

bool list_groups_wants(const struct list_groups_request *m, const char *state, const char *type)
{
    return passes(m->states_filter, m->state_count, state) &&
           passes(m->types_filter, m->type_count, type);
}
