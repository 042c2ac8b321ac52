#include "base/wire/group_offsets.h"

#include "base/wire/errors.h"

void group_offsets_encode(struct slice group_id, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, GROUP_OFFSETS_VERSION, out);
    writer_string(&w, group_id);
    writer_null_array(&w);
}

static void take_first_error(const struct topic_list *m, int16_t *error_code)
{
    for (size_t i = 0; i < m->topic_count; i++) {
        for (size_t k = 0; k < m->topics[i].partition_count && *error_code == ERROR_NONE; k++) {
            *error_code = m->topics[i].partitions[k].error_code;
        }
    }
}

bool group_offsets_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                          int16_t *error_code)
{
    if (own_offsets_response_decode(r, arena, m, error_code)) {
        take_first_error(m, error_code);
    }
    return reader_ok(r);
}

static void read_starts(struct reader *r, struct arena *arena, struct topic_entry *t)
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

bool share_starts_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                         int16_t *error_code)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    if (reader_array(r) == 0) {
        reader_fail(r, "no group");
    }
    (void)reader_string(r); /* GroupId */
    m->topics = reader_items(r, arena, sizeof *m->topics, &m->topic_count);
    for (size_t i = 0; i < m->topic_count && reader_ok(r); i++) {
        read_starts(r, arena, &m->topics[i]);
    }
    *error_code = reader_int16(r);
    if (reader_ok(r)) {
        take_first_error(m, error_code);
    }
    return reader_ok(r);
}
