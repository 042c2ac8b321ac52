#include "base/wire/own_group.h"

void own_coordinator_request_encode(struct slice key, struct buffer *out)
{
    struct writer w = api_writer(API_FIND_COORDINATOR, OWN_COORDINATOR_VERSION, out);
    writer_string(&w, key);
    writer_int8(&w, 0); /* KeyType: a group */
}

bool own_coordinator_response_decode(struct reader *r, struct own_coordinator *m)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    m->error_code = reader_int16(r);
    (void)reader_nullable_string(r); /* ErrorMessage */
    (void)reader_int32(r);           /* NodeId */
    m->host = reader_string(r);
    m->port = reader_int32(r);
    return reader_ok(r);
}

static void write_nothing(struct writer *w, int16_t version, const struct partition_entry *p)
{
    (void)w, (void)version, (void)p;
}

static void read_offset(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)version;
    p->offset = reader_int64(r);
    p->metadata = reader_nullable_string(r);
    p->error_code = reader_int16(r);
}

static const struct partition_format offsets_format = {INT16_MAX, read_offset, write_nothing};

void own_offsets_request_encode(struct slice group_id, const struct topic_list *m,
                                struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, OWN_OFFSETS_VERSION, out);
    writer_string(&w, group_id);
    topic_list_write(&w, OWN_OFFSETS_VERSION, &offsets_format, m);
}

bool own_offsets_response_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                 int16_t *error_code)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    topic_list_read(r, OWN_OFFSETS_VERSION, &offsets_format, arena, m);
    *error_code = reader_int16(r);
    return reader_ok(r);
}

static void write_offset(struct writer *w, int16_t version, const struct partition_entry *p)
{
    (void)version;
    writer_int64(w, p->offset);
    writer_nullable_string(w, p->metadata);
}

static void read_outcome(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)version;
    p->error_code = reader_int16(r);
}

static const struct partition_format commit_format = {INT16_MAX, read_outcome, write_offset};

void own_commit_request_encode(struct slice group_id, const struct topic_list *m,
                               struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_COMMIT, OWN_COMMIT_VERSION, out);
    writer_string(&w, group_id);
    writer_int32(&w, -1);            /* no generation */
    writer_string(&w, slice_of("")); /* and no member */
    writer_int64(&w, -1);            /* RetentionTimeMs: the broker's */
    topic_list_write(&w, OWN_COMMIT_VERSION, &commit_format, m);
}

bool own_commit_response_decode(struct reader *r, struct arena *arena, struct topic_list *m)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    topic_list_read(r, OWN_COMMIT_VERSION, &commit_format, arena, m);
    return reader_ok(r);
}
