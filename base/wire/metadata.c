#include "base/wire/metadata.h"

#include "base/wire/schema.h"

/* clang-format off */
static const struct schema_field request[] = {
    {TYPE_STRUCTS, ARRAY(metadata_request, topics, topic_count), .nullable = true, FIELDS(
        {TYPE_UUID, MEMBER(topic_ref, id), .since = 10},
        {TYPE_STRING, MEMBER(topic_ref, name), .before = 10},
        {TYPE_STRING, MEMBER(topic_ref, name), .since = 10, .nullable = true})},
    {TYPE_BOOL, MEMBER(metadata_request, allow_auto_topic_creation), .since = 4, .fallback = true},
    {TYPE_BOOL, MEMBER(metadata_request, include_cluster_authorized_operations),
     .since = 8, .before = 11},
    {TYPE_BOOL, MEMBER(metadata_request, include_topic_authorized_operations), .since = 8},
    {0},
};

static const struct schema_field response[] = {
    {TYPE_INT32, MEMBER(metadata_response, throttle_time_ms), .since = 3},
    {TYPE_STRUCTS, ARRAY(metadata_response, brokers, broker_count), FIELDS(
        {TYPE_INT32, MEMBER(broker_entry, node_id)},
        {TYPE_STRING, MEMBER(broker_entry, host)},
        {TYPE_INT32, MEMBER(broker_entry, port)},
        {TYPE_STRING, MEMBER(broker_entry, rack), .since = 1, .nullable = true})},
    {TYPE_STRING, MEMBER(metadata_response, cluster_id), .since = 2, .nullable = true},
    {TYPE_INT32, MEMBER(metadata_response, controller_id), .since = 1, .fallback = -1},
    {TYPE_STRUCTS, ARRAY(metadata_response, topics, topic_count), FIELDS(
        {TYPE_INT16, MEMBER(metadata_topic, error_code)},
        {TYPE_STRING, MEMBER(metadata_topic, name), .before = 12},
        {TYPE_STRING, MEMBER(metadata_topic, name), .since = 12, .nullable = true},
        {TYPE_UUID, MEMBER(metadata_topic, topic_id), .since = 10},
        {TYPE_BOOL, MEMBER(metadata_topic, is_internal), .since = 1},
        {TYPE_STRUCTS, ARRAY(metadata_topic, partitions, partition_count), FIELDS(
            {TYPE_INT16, MEMBER(metadata_partition, error_code)},
            {TYPE_INT32, MEMBER(metadata_partition, partition_index)},
            {TYPE_INT32, MEMBER(metadata_partition, leader_id)},
            {TYPE_INT32, MEMBER(metadata_partition, leader_epoch), .since = 7, .fallback = -1},
            {TYPE_INT32S, MEMBER(metadata_partition, replica_nodes)},
            {TYPE_INT32S, MEMBER(metadata_partition, isr_nodes)},
            {TYPE_INT32S, MEMBER(metadata_partition, offline_replicas), .since = 5})},
        {TYPE_INT32, MEMBER(metadata_topic, topic_authorized_operations),
         .since = 8, .fallback = OPERATIONS_OMITTED})},
    {TYPE_INT32, MEMBER(metadata_response, cluster_authorized_operations),
     .since = 8, .before = 11, .fallback = OPERATIONS_OMITTED},
    {TYPE_INT16, MEMBER(metadata_response, error_code), .since = 13},
    {0},
};
/* clang-format on */

bool metadata_request_decode(struct reader *r, int16_t version, struct arena *arena,
                             struct metadata_request *m)
{
    schema_decode(r, version, request, arena, m, sizeof *m);
    m->all_topics = m->topics == NULL || (version == 0 && m->topic_count == 0);
    return reader_ok(r);
}

void metadata_request_encode(const struct metadata_request *m, int16_t version, struct buffer *out)
{
    struct metadata_request sent = *m;
    struct topic_ref none; /* for a list that is empty, and not null */
    sent.topic_count = m->all_topics ? 0 : m->topic_count;
    if (sent.topic_count == 0) {
        sent.topics = m->all_topics && version > 0 ? NULL : &none;
    }
    schema_encode(API_METADATA, version, request, &sent, out);
}

bool metadata_response_decode(struct reader *r, int16_t version, struct arena *arena,
                              struct metadata_response *m)
{
    return schema_decode(r, version, response, arena, m, sizeof *m);
}

void metadata_response_encode(const struct metadata_response *m, int16_t version,
                              struct buffer *out)
{
    schema_encode(API_METADATA, version, response, m, out);
}
