#include "base/wire/describe_groups.h"

#include "base/wire/metadata.h"

void describe_groups_request_encode(const struct slice *groups, size_t count, int16_t version,
                                    struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_GROUPS, version, out);
    writer_strings(&w, groups, count);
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
