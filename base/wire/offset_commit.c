#include "base/wire/offset_commit.h"

static void read_request_partition(struct reader *r, int16_t version, struct partition_entry *p)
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

static void write_response_partition(struct writer *w, int16_t version,
                                     const struct partition_entry *p)
{
    (void)version;
    writer_int16(w, p->error_code);
    writer_tags(w);
}

static const struct partition_format served_format = {10, read_request_partition,
                                                      write_response_partition};
static const struct partition_format txn_format = {6, read_txn_partition, write_response_partition};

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
    topic_list_read(r, version, &served_format, arena, &m->list);
    reader_tags(r);
    return reader_ok(r);
}

void offset_commit_response_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_COMMIT, version, out);
    if (version >= 3) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    topic_list_write(&w, version, &served_format, m);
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

static void write_request_partition(struct writer *w, int16_t version,
                                    const struct partition_entry *p)
{
    (void)version;
    writer_int64(w, p->offset);
    writer_nullable_string(w, p->metadata);
}

static void read_response_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)version;
    p->error_code = reader_int16(r);
}

static const struct partition_format sent_format = {INT16_MAX, read_response_partition,
                                                    write_request_partition};

void offset_commit_request_encode(struct slice group_id, const struct topic_list *m,
                                  struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_COMMIT, OFFSET_COMMIT_SENT_VERSION, out);
    writer_string(&w, group_id);
    writer_int32(&w, -1);            /* no generation */
    writer_string(&w, slice_of("")); /* and no member */
    writer_int64(&w, -1);            /* RetentionTimeMs: the broker's */
    topic_list_write(&w, OFFSET_COMMIT_SENT_VERSION, &sent_format, m);
}

bool offset_commit_response_decode(struct reader *r, struct arena *arena, struct topic_list *m)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    topic_list_read(r, OFFSET_COMMIT_SENT_VERSION, &sent_format, arena, m);
    return reader_ok(r);
}
