#include "base/wire/describe_share_group_offsets.h"

enum {
    LAG_VERSION = 1
};

bool describe_share_group_offsets_request_decode(struct reader *r, struct arena *arena,
                                                 struct share_offsets_request *m)
{
    m->groups = reader_items(r, arena, sizeof *m->groups, &m->group_count);
    for (size_t i = 0; i < m->group_count && reader_ok(r); i++) {
        struct share_offsets_request_group *g = &m->groups[i];
        g->group_id = reader_string(r);
        g->topics = reader_nullable_items(r, arena, sizeof *g->topics, &g->topic_count);
        for (size_t j = 0; j < g->topic_count && reader_ok(r); j++) {
            g->topics[j].topic_name = reader_string(r);
            g->topics[j].partitions = reader_int32_list(r);
            reader_tags(r);
        }
        reader_tags(r);
    }
    reader_tags(r);
    return reader_ok(r);
}

void describe_share_group_offsets_request_encode(const struct share_offsets_request *m,
                                                 int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_SHARE_GROUP_OFFSETS, version, out);
    writer_array(&w, m->group_count);
    for (size_t i = 0; i < m->group_count; i++) {
        const struct share_offsets_request_group *g = &m->groups[i];
        writer_string(&w, g->group_id);
        if (g->topics != NULL) {
            writer_array(&w, g->topic_count);
        } else {
            writer_null_array(&w);
        }
        for (size_t j = 0; g->topics != NULL && j < g->topic_count; j++) {
            writer_string(&w, g->topics[j].topic_name);
            writer_int32_list(&w, g->topics[j].partitions);
            writer_tags(&w);
        }
        writer_tags(&w);
    }
    writer_tags(&w);
}

static void write_topic(struct writer *w, int16_t version, const struct share_offsets_topic *t)
{
    writer_string(w, t->topic_name);
    writer_uuid(w, t->topic_id);
    writer_array(w, t->partition_count);
    for (size_t i = 0; i < t->partition_count; i++) {
        const struct share_offsets_partition *p = &t->partitions[i];
        writer_int32(w, p->partition_index);
        writer_int64(w, p->start_offset);
        writer_int32(w, p->leader_epoch);
        if (version >= LAG_VERSION) {
            writer_int64(w, p->lag);
        }
        writer_int16(w, p->error_code);
        writer_nullable_string(w, p->error_message);
        writer_tags(w);
    }
    writer_tags(w);
}

void describe_share_group_offsets_response_encode(const struct share_offsets_group *groups,
                                                  size_t group_count, int16_t version,
                                                  struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_SHARE_GROUP_OFFSETS, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    writer_array(&w, group_count);
    for (size_t i = 0; i < group_count; i++) {
        writer_string(&w, groups[i].group_id);
        writer_array(&w, groups[i].topic_count);
        for (size_t j = 0; j < groups[i].topic_count; j++) {
            write_topic(&w, version, &groups[i].topics[j]);
        }
        writer_int16(&w, groups[i].error_code);
        writer_nullable_string(&w, SLICE_NULL);
        writer_tags(&w);
    }
    writer_tags(&w);
}

static void read_response_topic(struct reader *r, struct arena *arena, struct topic_entry *t)
{
    t->ref.name = reader_string(r);
    t->ref.id = reader_uuid(r);
    t->partitions = reader_items(r, arena, sizeof *t->partitions, &t->partition_count);
    for (size_t i = 0; i < t->partition_count && reader_ok(r); i++) {
        t->partitions[i].index = reader_int32(r);
        t->partitions[i].offset = reader_int64(r);
        (void)reader_int32(r); /* LeaderEpoch */
        t->partitions[i].error_code = reader_int16(r);
        (void)reader_nullable_string(r); /* ErrorMessage */
        reader_tags(r);
    }
    reader_tags(r);
}

bool describe_share_group_offsets_first_decode(struct reader *r, struct arena *arena,
                                               struct topic_list *m, int16_t *error_code)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    if (reader_array(r) == 0) {
        reader_fail(r, "no group");
    }
    (void)reader_string(r); /* GroupId */
    m->topics = reader_items(r, arena, sizeof *m->topics, &m->topic_count);
    for (size_t i = 0; i < m->topic_count && reader_ok(r); i++) {
        read_response_topic(r, arena, &m->topics[i]);
    }
    *error_code = reader_int16(r);
    if (reader_ok(r)) {
        *error_code = topic_list_first_error(m, *error_code);
    }
    return reader_ok(r);
}
