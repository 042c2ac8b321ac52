#include "base/wire/offset_commit.h"

static void read_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    p->offset = reader_int64(r);
    if (version >= 6) {
        (void)reader_int32(r); /* CommittedLeaderEpoch */
    }
    if (version == 1) {
        (void)reader_int64(r); /* CommitTimestamp */
    }
    p->metadata = reader_nullable_string(r);
    reader_tags(r);
}

static void read_txn_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    p->offset = reader_int64(r);
    if (version >= 2) {
        (void)reader_int32(r); /* CommittedLeaderEpoch */
    }
    p->metadata = reader_nullable_string(r);
    reader_tags(r);
}

static void write_partition(struct writer *w, int16_t version, const struct partition_entry *p)
{
    (void)version;
    writer_int16(w, p->error_code);
    writer_tags(w);
}

static const struct partition_format format = {10, read_partition, write_partition};
static const struct partition_format txn_format = {6, read_txn_partition, write_partition};

bool offset_commit_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                  struct offset_commit_request *m)
{
    *m = (struct offset_commit_request){.generation_id_or_member_epoch = -1};
    m->group_id = reader_string(r);
    if (version >= 1) {
        m->generation_id_or_member_epoch = reader_int32(r);
        m->member_id = reader_string(r);
    }
    if (version >= 7) {
        m->group_instance_id = reader_nullable_string(r);
    }
    if (version >= 2 && version <= 4) {
        (void)reader_int64(r); /* RetentionTimeMs */
    }
    topic_list_read(r, version, &format, arena, &m->list);
    reader_tags(r);
    return reader_ok(r);
}

void offset_commit_response_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_COMMIT, version, out);
    if (version >= 3) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    topic_list_write(&w, version, &format, m);
    writer_tags(&w);
}

bool txn_offset_commit_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct offset_commit_request *m)
{
    *m = (struct offset_commit_request){.generation_id_or_member_epoch = -1};
    (void)reader_string(r); /* TransactionalId */
    m->group_id = reader_string(r);
    (void)reader_int64(r); /* ProducerId */
    (void)reader_int16(r); /* ProducerEpoch */
    if (version >= TXN_OFFSET_COMMIT_MEMBER_VERSION) {
        m->generation_id_or_member_epoch = reader_int32(r);
        m->member_id = reader_string(r);
        m->group_instance_id = reader_nullable_string(r);
    }
    topic_list_read(r, version, &txn_format, arena, &m->list);
    reader_tags(r);
    return reader_ok(r);
}

void txn_offset_commit_response_encode(const struct topic_list *m, int16_t version,
                                       struct buffer *out)
{
    struct writer w = api_writer(API_TXN_OFFSET_COMMIT, version, out);
    writer_int32(&w, 0); /* ThrottleTimeMs */
    topic_list_write(&w, version, &txn_format, m);
    writer_tags(&w);
}

bool offset_commit_is_from_member(struct reader r, enum api_key key, int16_t version)
{
    (void)reader_string(&r); /* GroupId, or TransactionalId */
    if (key == API_TXN_OFFSET_COMMIT) {
        (void)reader_string(&r); /* GroupId */
        (void)reader_int64(&r);  /* ProducerId */
        (void)reader_int16(&r);  /* ProducerEpoch */
    }
    return version >= (key == API_TXN_OFFSET_COMMIT ? TXN_OFFSET_COMMIT_MEMBER_VERSION : 1) &&
           reader_int32(&r) >= 0 && reader_ok(&r);
}
