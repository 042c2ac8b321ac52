#include "base/wire/describe_groups.h"

#include "base/wire/metadata.h"
#include "base/wire/schema.h"

/* clang-format off */
static const struct schema_field response[] = {
    {TYPE_INT32, MEMBER(describe_groups_response, throttle_time_ms), .since = 1},
    {TYPE_STRUCTS, ARRAY(describe_groups_response, groups, group_count), FIELDS(
        {TYPE_INT16, MEMBER(described_group, error_code)},
        {TYPE_STRING, MEMBER(described_group, error_message), .since = 6, .nullable = true},
        {TYPE_STRING, MEMBER(described_group, group_id)},
        {TYPE_STRING, MEMBER(described_group, group_state)},
        {TYPE_STRING, MEMBER(described_group, protocol_type)},
        {TYPE_STRING, MEMBER(described_group, protocol_data)},
        {TYPE_STRUCTS, ARRAY(described_group, members, member_count), FIELDS(
            {TYPE_STRING, MEMBER(described_member, member_id)},
            {TYPE_STRING, MEMBER(described_member, group_instance_id),
             .since = 4, .nullable = true},
            {TYPE_STRING, MEMBER(described_member, client_id)},
            {TYPE_STRING, MEMBER(described_member, client_host)},
            {TYPE_BYTES, MEMBER(described_member, member_metadata)},
            {TYPE_BYTES, MEMBER(described_member, member_assignment)})},
        {TYPE_INT32, MEMBER(described_group, authorized_operations),
         .since = 3, .fallback = OPERATIONS_OMITTED})},
    {0},
};
/* clang-format on */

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

bool describe_groups_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                     struct describe_groups_response *m)
{
    return schema_decode(r, version, response, arena, m, sizeof *m);
}

void describe_groups_response_encode(const struct describe_groups_response *m, int16_t version,
                                     struct buffer *out)
{
    schema_encode(API_DESCRIBE_GROUPS, version, response, m, out);
}
