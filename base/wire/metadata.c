#include "base/wire/metadata.h"

static bool has_cluster_operations(int16_t version)
{
    return version >= 8 && version <= 10;
}

bool metadata_request_decode(struct reader *r, int16_t version, struct arena *arena,
                             struct metadata_request *m)
{
    *m = (struct metadata_request){0};
    m->topics = reader_nullable_items(r, arena, sizeof *m->topics, &m->topic_count);
    m->all_topics = m->topics == NULL || (version == 0 && m->topic_count == 0);
    for (size_t i = 0; m->topics != NULL && i < m->topic_count && reader_ok(r); i++) {
        if (version >= 10) {
            m->topics[i].id = reader_uuid(r);
        }
        m->topics[i].name = version >= 10 ? reader_nullable_string(r) : reader_string(r);
        reader_tags(r);
    }
    m->allow_auto_topic_creation = version < 4 || reader_bool(r);
    m->include_cluster_authorized_operations = has_cluster_operations(version) && reader_bool(r);
    m->include_topic_authorized_operations = version >= 8 && reader_bool(r);
    reader_tags(r);
    return reader_ok(r);
}

void metadata_request_encode(const struct metadata_request *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_METADATA, version, out);
    size_t count = m->all_topics ? 0 : m->topic_count;
    if (m->all_topics && version > 0) {
        writer_null_array(&w);
    } else {
        writer_array(&w, count);
    }
    for (size_t i = 0; i < count; i++) {
        if (version >= 10) {
            writer_uuid(&w, m->topics[i].id);
            writer_nullable_string(&w, m->topics[i].name);
        } else {
            writer_string(&w, m->topics[i].name);
        }
        writer_tags(&w);
    }
    if (version >= 4) {
        writer_bool(&w, m->allow_auto_topic_creation);
    }
    if (has_cluster_operations(version)) {
        writer_bool(&w, m->include_cluster_authorized_operations);
    }
    if (version >= 8) {
        writer_bool(&w, m->include_topic_authorized_operations);
    }
    writer_tags(&w);
}

static void decode_topic(struct reader *r, int16_t version, struct arena *arena,
                         struct metadata_topic *t)
{
    t->error_code = reader_int16(r);
    t->name = version >= 12 ? reader_nullable_string(r) : reader_string(r);
    if (version >= 10) {
        t->topic_id = reader_uuid(r);
    }
    t->is_internal = version >= 1 && reader_bool(r);
    t->partitions = reader_items(r, arena, sizeof *t->partitions, &t->partition_count);
    for (size_t i = 0; i < t->partition_count && reader_ok(r); i++) {
        struct metadata_partition *p = &t->partitions[i];
        p->error_code = reader_int16(r);
        p->partition_index = reader_int32(r);
        p->leader_id = reader_int32(r);
        p->leader_epoch = version >= 7 ? reader_int32(r) : -1;
        p->replica_nodes = reader_int32_list(r);
        p->isr_nodes = reader_int32_list(r);
        if (version >= 5) {
            p->offline_replicas = reader_int32_list(r);
        }
        reader_tags(r);
    }
    t->topic_authorized_operations = version >= 8 ? reader_int32(r) : OPERATIONS_OMITTED;
    reader_tags(r);
}

bool metadata_response_decode(struct reader *r, int16_t version, struct arena *arena,
                              struct metadata_response *m)
{
    *m = (struct metadata_response){0};
    m->throttle_time_ms = version >= 3 ? reader_int32(r) : 0;
    m->brokers = reader_items(r, arena, sizeof *m->brokers, &m->broker_count);
    for (size_t i = 0; i < m->broker_count && reader_ok(r); i++) {
        struct broker_entry *b = &m->brokers[i];
        b->node_id = reader_int32(r);
        b->host = reader_string(r);
        b->port = reader_int32(r);
        b->rack = version >= 1 ? reader_nullable_string(r) : SLICE_NULL;
        reader_tags(r);
    }
    m->cluster_id = version >= 2 ? reader_nullable_string(r) : SLICE_NULL;
    m->controller_id = version >= 1 ? reader_int32(r) : -1;
    m->topics = reader_items(r, arena, sizeof *m->topics, &m->topic_count);
    for (size_t i = 0; i < m->topic_count && reader_ok(r); i++) {
        decode_topic(r, version, arena, &m->topics[i]);
    }
    m->cluster_authorized_operations =
        has_cluster_operations(version) ? reader_int32(r) : OPERATIONS_OMITTED;
    if (version >= 13) {
        m->error_code = reader_int16(r);
    }
    reader_tags(r);
    return reader_ok(r);
}

static void encode_topic(struct writer *w, int16_t version, const struct metadata_topic *t)
{
    writer_int16(w, t->error_code);
    if (version >= 12) {
        writer_nullable_string(w, t->name);
    } else {
        writer_string(w, t->name);
    }
    if (version >= 10) {
        writer_uuid(w, t->topic_id);
    }
    if (version >= 1) {
        writer_bool(w, t->is_internal);
    }
    writer_array(w, t->partition_count);
    for (size_t i = 0; i < t->partition_count; i++) {
        const struct metadata_partition *p = &t->partitions[i];
        writer_int16(w, p->error_code);
        writer_int32(w, p->partition_index);
        writer_int32(w, p->leader_id);
        if (version >= 7) {
            writer_int32(w, p->leader_epoch);
        }
        writer_int32_list(w, p->replica_nodes);
        writer_int32_list(w, p->isr_nodes);
        if (version >= 5) {
            writer_int32_list(w, p->offline_replicas);
        }
        writer_tags(w);
    }
    if (version >= 8) {
        writer_int32(w, t->topic_authorized_operations);
    }
    writer_tags(w);
}

void metadata_response_encode(const struct metadata_response *m, int16_t version,
                              struct buffer *out)
{
    struct writer w = api_writer(API_METADATA, version, out);
    if (version >= 3) {
        writer_int32(&w, m->throttle_time_ms);
    }
    writer_array(&w, m->broker_count);
    for (size_t i = 0; i < m->broker_count; i++) {
        writer_int32(&w, m->brokers[i].node_id);
        writer_string(&w, m->brokers[i].host);
        writer_int32(&w, m->brokers[i].port);
        if (version >= 1) {
            writer_nullable_string(&w, m->brokers[i].rack);
        }
        writer_tags(&w);
    }
    if (version >= 2) {
        writer_nullable_string(&w, m->cluster_id);
    }
    if (version >= 1) {
        writer_int32(&w, m->controller_id);
    }
    writer_array(&w, m->topic_count);
    for (size_t i = 0; i < m->topic_count; i++) {
        encode_topic(&w, version, &m->topics[i]);
    }
    if (has_cluster_operations(version)) {
        writer_int32(&w, m->cluster_authorized_operations);
    }
    if (version >= 13) {
        writer_int16(&w, m->error_code);
    }
    writer_tags(&w);
}
