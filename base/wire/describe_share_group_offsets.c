#include "base/wire/describe_share_group_offsets.h"

struct share_offsets_response {
    const struct share_offsets_group *groups;
    size_t group_count;
};

/* clang-format off */
static const struct schema_field request[] = {
    {TYPE_STRUCTS, ARRAY(share_offsets_request, groups, group_count), FIELDS(
        {TYPE_STRING, MEMBER(share_offsets_request_group, group_id)},
        {TYPE_STRUCTS, ARRAY(share_offsets_request_group, topics, topic_count),
         .nullable = true, FIELDS(
            {TYPE_STRING, MEMBER(share_offsets_request_topic, topic_name)},
            {TYPE_INT32S, MEMBER(share_offsets_request_topic, partitions)})})},
    {0},
};

static const struct schema_field response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_STRUCTS, ARRAY(share_offsets_response, groups, group_count), FIELDS(
        {TYPE_STRING, MEMBER(share_offsets_group, group_id)},
        {TYPE_STRUCTS, ARRAY(share_offsets_group, topics, topic_count), FIELDS(
            {TYPE_STRING, MEMBER(share_offsets_topic, topic_name)},
            {TYPE_UUID, MEMBER(share_offsets_topic, topic_id)},
            {TYPE_STRUCTS, ARRAY(share_offsets_topic, partitions, partition_count), FIELDS(
                {TYPE_INT32, MEMBER(share_offsets_partition, partition_index)},
                {TYPE_INT64, MEMBER(share_offsets_partition, start_offset)},
                {TYPE_INT32, MEMBER(share_offsets_partition, leader_epoch)},
                {TYPE_INT64, MEMBER(share_offsets_partition, lag), .since = 1},
                {TYPE_INT16, MEMBER(share_offsets_partition, error_code)},
                {TYPE_STRING, MEMBER(share_offsets_partition, error_message), .nullable = true})})},
        {TYPE_INT16, MEMBER(share_offsets_group, error_code)},
        {TYPE_STRING, .name = "ErrorMessage", .nullable = true})},
    {0},
};

static const struct schema_field received_topics[] = {
    {TYPE_STRUCTS, ARRAY(topic_list, topics, topic_count), FIELDS(
        {TYPE_STRING, MEMBER(topic_entry, ref.name)},
        {TYPE_UUID, MEMBER(topic_entry, ref.id)},
        {TYPE_STRUCTS, ARRAY(topic_entry, partitions, partition_count), FIELDS(
            {TYPE_INT32, MEMBER(partition_entry, index)},
            {TYPE_INT64, MEMBER(partition_entry, offset)},
            {TYPE_INT32, .name = "LeaderEpoch"},
            {TYPE_INT16, MEMBER(partition_entry, error_code)},
            {TYPE_STRING, .name = "ErrorMessage", .nullable = true})})},
    {0},
};
/* clang-format on */

bool describe_share_group_offsets_request_decode(struct reader *r, struct arena *arena,
                                                 struct share_offsets_request *m)
{
    return schema_decode(r, 0, request, arena, m, sizeof *m);
}

void describe_share_group_offsets_request_encode(const struct share_offsets_request *m,
                                                 int16_t version, struct buffer *out)
{
    schema_encode(API_DESCRIBE_SHARE_GROUP_OFFSETS, version, request, m, out);
}

void describe_share_group_offsets_response_encode(const struct share_offsets_group *groups,
                                                  size_t group_count, int16_t version,
                                                  struct buffer *out)
{
    schema_encode(API_DESCRIBE_SHARE_GROUP_OFFSETS, version, response,
                  &(struct share_offsets_response){groups, group_count}, out);
}

bool describe_share_group_offsets_first_decode(struct reader *r, struct arena *arena,
                                               struct topic_list *m, int16_t *error_code)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    if (reader_array(r) == 0) {
        reader_fail(r, "no group");
    }
    (void)reader_string(r); /* GroupId */
    schema_read(r, DESCRIBE_SHARE_GROUP_OFFSETS_SENT_VERSION, received_topics, arena, m, sizeof *m);
    *error_code = reader_int16(r);
    if (reader_ok(r)) {
        *error_code = topic_list_first_error(m, *error_code);
    }
    return reader_ok(r);
}
