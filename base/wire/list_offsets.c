#include "base/wire/list_offsets.h"

static void read_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    if (version >= 4) {
        (void)reader_int32(r); /* CurrentLeaderEpoch */
    }
    (void)reader_int64(r); /* Timestamp */
    if (version == 0) {
        (void)reader_int32(r); /* MaxNumOffsets */
    }
    reader_tags(r);
    p->offset = -1;
}

static void write_partition(struct writer *w, int16_t version, const struct partition_entry *p)
{
    writer_int16(w, p->error_code);
    if (version == 0) {
        writer_array(w, 1); /* OldStyleOffsets */
    } else {
        writer_int64(w, -1); /* Timestamp */
    }
    writer_int64(w, p->offset);
    if (version >= 4) {
        writer_int32(w, -1); /* LeaderEpoch */
    }
    writer_tags(w);
}

static const struct partition_format format = {INT16_MAX, read_partition, write_partition};

bool list_offsets_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct topic_list *m)
{
    (void)reader_int32(r); /* ReplicaId */
    if (version >= 2) {
        (void)reader_int8(r); /* IsolationLevel */
    }
    topic_list_read(r, version, &format, arena, m);
    return reader_ok(r);
}

void list_offsets_response_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_LIST_OFFSETS, version, out);
    if (version >= 2) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    topic_list_write(&w, version, &format, m);
    writer_tags(&w);
}
