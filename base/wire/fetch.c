#include "base/wire/fetch.h"

static void read_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    if (version >= 9) {
        (void)reader_int32(r); /* CurrentLeaderEpoch */
    }
    p->offset = reader_int64(r);
    if (version >= 12) {
        (void)reader_int32(r); /* LastFetchedEpoch */
    }
    if (version >= 5) {
        (void)reader_int64(r); /* LogStartOffset */
    }
    p->max_bytes = reader_int32(r);
    reader_tags(r);
}

static void write_partition(struct writer *w, int16_t version, const struct partition_entry *p)
{
    writer_int16(w, p->error_code);
    writer_int64(w, p->high_watermark);
    if (version >= 4) {
        writer_int64(w, p->high_watermark); /* LastStableOffset */
    }
    if (version >= 5) {
        writer_int64(w, 0); /* LogStartOffset */
    }
    if (version >= 4) {
        writer_array(w, 0); /* AbortedTransactions */
    }
    if (version >= 11) {
        writer_int32(w, -1); /* PreferredReadReplica */
    }
    writer_bytes(w, p->records);
    writer_tags(w);
}

static const struct partition_format format = {13, read_partition, write_partition};

bool fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                          struct fetch_request *m)
{
    *m = (struct fetch_request){.session_epoch = -1};
    if (version < 15) {
        (void)reader_int32(r); /* ReplicaId */
    }
    m->max_wait_ms = reader_int32(r);
    (void)reader_int32(r); /* MinBytes */
    m->max_bytes = version >= 3 ? reader_int32(r) : INT32_MAX;
    if (version >= 4) {
        (void)reader_int8(r); /* IsolationLevel */
    }
    if (version >= 7) {
        (void)reader_int32(r); /* SessionId */
        m->session_epoch = reader_int32(r);
    }
    topic_list_read(r, version, &format, arena, &m->list);
    return reader_ok(r);
}

void fetch_response_encode(const struct fetch_response *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_FETCH, version, out);
    if (version >= 1) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    if (version >= 7) {
        writer_int16(&w, m->error_code);
        writer_int32(&w, 0); /* SessionId: none was made */
    }
    topic_list_write(&w, version, &format, &m->list);
    writer_tags(&w);
}
