#include "base/wire/describe_topic_partitions.h"

#include "base/wire/errors.h"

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

static void skip_nullable_nodes(struct reader *r)
{
    size_t count_plus_one = reader_uvarint(r);
    (void)reader_take(r, count_plus_one > 0 ? (count_plus_one - 1) * sizeof(int32_t) : 0);
}

static void read_topic(struct reader *r, struct metadata_topic *t)
{
    t->error_code = reader_int16(r);
    t->name = reader_nullable_string(r);
    t->topic_id = reader_uuid(r);
    t->is_internal = reader_bool(r);
    for (size_t partitions = reader_array(r); partitions > 0 && reader_ok(r); partitions--) {
        (void)reader_int16(r);      /* ErrorCode */
        (void)reader_int32(r);      /* PartitionIndex */
        (void)reader_int32(r);      /* LeaderId */
        (void)reader_int32(r);      /* LeaderEpoch */
        (void)reader_int32_list(r); /* ReplicaNodes */
        (void)reader_int32_list(r); /* IsrNodes */
        skip_nullable_nodes(r);     /* EligibleLeaderReplicas */
        skip_nullable_nodes(r);     /* LastKnownElr */
        (void)reader_int32_list(r); /* OfflineReplicas */
        reader_tags(r);
    }
    t->topic_authorized_operations = reader_int32(r);
    reader_tags(r);
}

static void write_topic(struct writer *w, const struct metadata_topic *t)
{
    writer_int16(w, t->error_code);
    writer_nullable_string(w, t->name);
    writer_uuid(w, t->topic_id);
    writer_bool(w, t->is_internal);
    writer_array(w, t->partition_count);
    for (size_t i = 0; i < t->partition_count; i++) {
        const struct metadata_partition *p = &t->partitions[i];
        writer_int16(w, p->error_code);
        writer_int32(w, p->partition_index);
        writer_int32(w, p->leader_id);
        writer_int32(w, p->leader_epoch);
        writer_int32_list(w, p->replica_nodes);
        writer_int32_list(w, p->isr_nodes);
        writer_array(w, 0); /* EligibleLeaderReplicas */
        writer_array(w, 0); /* LastKnownElr */
        writer_int32_list(w, p->offline_replicas);
        writer_tags(w);
    }
    writer_int32(w, t->topic_authorized_operations);
    writer_tags(w);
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
        struct metadata_topic topic = {0};
        read_topic(r, &topic);
        if (reader_ok(r) && topic.error_code != ERROR_NONE && replace(context, &topic)) {
            write_topic(&w, &topic);
        } else {
            writer_raw(&w, reader_since(r, mark));
        }
    }
    writer_raw(&w, r->rest); /* NextCursor */
    return reader_ok(r);
}
