#include "base/wire/offset_fetch.h"

static void read_request_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)r; /* the request has only the index */
    (void)version;
    p->offset = -1;
}

static void write_response_partition(struct writer *w, int16_t version,
                                     const struct partition_entry *p)
{
    writer_int64(w, p->offset);
    if (version >= 5) {
        writer_int32(w, -1); /* CommittedLeaderEpoch */
    }
    writer_string(w, p->metadata);
    writer_int16(w, p->error_code);
    writer_tags(w);
}

static const struct partition_format served_format = {10, read_request_partition,
                                                      write_response_partition};

bool offset_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct offset_fetch *m)
{
    *m = (struct offset_fetch){0};
    if (version >= 8 && reader_array(r) != 1) {
        return reader_ok(r);
    }
    m->group_id = reader_string(r);
    if (version >= 9) {
        (void)reader_nullable_string(r); /* MemberId */
        (void)reader_int32(r);           /* MemberEpoch */
    }
    topic_list_read(r, version, &served_format, arena, &m->list);
    return reader_ok(r);
}

void offset_fetch_response_encode(const struct offset_fetch *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, version, out);
    if (version >= 3) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    if (version >= 8) {
        writer_array(&w, 1);
        writer_string(&w, m->group_id);
    }
    topic_list_write(&w, version, &served_format, &m->list);
    if (version >= 2) {
        writer_int16(&w, m->error_code);
    }
    if (version >= 8) {
        writer_tags(&w);
    }
    writer_tags(&w);
}

struct admin_list offset_fetch_groups(struct admin_part *message, int16_t version)
{
    return version >= 8 ? message->items : (struct admin_list){message, 1};
}

const struct slice *offset_fetch_whole_groups(struct reader *r, int16_t version,
                                              struct arena *arena, size_t *count)
{
    *count = 0;
    struct arena scratch = {0};
    struct admin_part request;
    struct admin_list groups = {0};
    if (version >= 2 && admin_request_decode(r, API_OFFSET_FETCH, version, &scratch, &request)) {
        groups = offset_fetch_groups(&request, version);
    }
    struct slice *names = arena_array(arena, groups.count, sizeof *names);
    for (size_t i = 0; i < groups.count; i++) {
        if (groups.parts[i].items.parts == NULL) {
            names[(*count)++] = groups.parts[i].name;
        }
    }
    arena_fini(&scratch);
    return names;
}

static void write_request_partition(struct writer *w, int16_t version,
                                    const struct partition_entry *p)
{
    (void)w, (void)version, (void)p; /* the request has only the index */
}

static void read_response_partition(struct reader *r, int16_t version, struct partition_entry *p)
{
    (void)version;
    p->offset = reader_int64(r);
    p->metadata = reader_nullable_string(r);
    p->error_code = reader_int16(r);
}

static const struct partition_format sent_format = {INT16_MAX, read_response_partition,
                                                    write_request_partition};

void offset_fetch_request_encode(struct slice group_id, const struct topic_list *m,
                                 struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION, out);
    writer_string(&w, group_id);
    topic_list_write(&w, OFFSET_FETCH_SENT_VERSION, &sent_format, m);
}

bool offset_fetch_response_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                  int16_t *error_code)
{
    (void)reader_int32(r); /* ThrottleTimeMs */
    topic_list_read(r, OFFSET_FETCH_SENT_VERSION, &sent_format, arena, m);
    *error_code = reader_int16(r);
    return reader_ok(r);
}

void offset_fetch_all_encode(struct slice group_id, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION, out);
    writer_string(&w, group_id);
    writer_null_array(&w);
}

bool offset_fetch_all_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                             int16_t *error_code)
{
    if (offset_fetch_response_decode(r, arena, m, error_code)) {
        *error_code = topic_list_first_error(m, *error_code);
    }
    return reader_ok(r);
}
