#include "base/wire/describe_topic_partitions.h"

#include "base/wire/errors.h"
#include "base/wire/schema.h"

/* clang-format off */
static const struct schema_field response_topic[] = {
    {TYPE_INT16, MEMBER(metadata_topic, error_code)},
    {TYPE_STRING, MEMBER(metadata_topic, name), .nullable = true},
    {TYPE_UUID, MEMBER(metadata_topic, topic_id)},
    {TYPE_BOOL, MEMBER(metadata_topic, is_internal)},
    {TYPE_STRUCTS, ARRAY(metadata_topic, partitions, partition_count), FIELDS(
        {TYPE_INT16, MEMBER(metadata_partition, error_code)},
        {TYPE_INT32, MEMBER(metadata_partition, partition_index)},
        {TYPE_INT32, MEMBER(metadata_partition, leader_id)},
        {TYPE_INT32, MEMBER(metadata_partition, leader_epoch)},
        {TYPE_INT32S, MEMBER(metadata_partition, replica_nodes)},
        {TYPE_INT32S, MEMBER(metadata_partition, isr_nodes)},
        {TYPE_INT32S, .name = "EligibleLeaderReplicas", .null_is_empty = true},
        {TYPE_INT32S, .name = "LastKnownElr", .null_is_empty = true},
        {TYPE_INT32S, MEMBER(metadata_partition, offline_replicas)})},
    {TYPE_INT32, MEMBER(metadata_topic, topic_authorized_operations)},
    {0},
};
/* clang-format on */

bool describe_topic_partitions_request_decode(struct reader *r, struct arena *arena,
                                              struct topic_ref **topics, size_t *count)
{
    *topics = reader_items(r, arena, sizeof **topics, count);
    for (size_t i = 0; i < *count && reader_ok(r); i++) {
        (*topics)[i].name = reader_string(r);
        reader_tags(r);
    }
    return reader_ok(r);
}

bool describe_topic_partitions_response_amend(struct reader *r, topic_replace_fn *replace,
                                              void *context, struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_TOPIC_PARTITIONS, 0, out);
    writer_int32(&w, reader_int32(r)); /* ThrottleTimeMs */
    size_t count = reader_array(r);
    writer_array(&w, count);
    for (size_t i = 0; i < count && reader_ok(r); i++) {
        struct slice mark = r->rest;
        struct arena arena = {0};
        struct metadata_topic topic;
        if (schema_decode(r, 0, response_topic, &arena, &topic, sizeof topic) &&
            topic.error_code != ERROR_NONE && replace(context, &topic)) {
            schema_encode(API_DESCRIBE_TOPIC_PARTITIONS, 0, response_topic, &topic, out);
        } else {
            writer_raw(&w, reader_since(r, mark));
        }
        arena_fini(&arena);
    }
    writer_raw(&w, r->rest); /* NextCursor */
    return reader_ok(r);
}
