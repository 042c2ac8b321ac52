#include "base/wire/consumer_protocol.h"

#include "base/wire/topic_list.h"

bool subscription_decode(struct reader *r, struct arena *arena, struct subscription *m)
{
    *m = (struct subscription){0};
    int16_t version = reader_int16(r);
    m->topics = topic_names_read(r, arena, &m->topic_count);

    /* The topics alone decide whose request this is, so a flaw past them only voids the rest. */
    struct reader rest = *r;
    (void)reader_nullable_bytes(&rest); /* UserData */
    if (version >= 1) {
        assignment_topics_read(&rest, arena, &m->owned);
    }
    if (!reader_ok(&rest)) {
        m->owned = (struct assignment){0};
    }
    return reader_ok(r);
}

void subscription_encode(const struct subscription *m, struct buffer *out)
{
    struct writer w = {.out = out};
    writer_int16(&w, 0);
    writer_array(&w, m->topic_count);
    for (size_t i = 0; i < m->topic_count; i++) {
        writer_string(&w, m->topics[i].name);
    }
    writer_bytes(&w, SLICE_NULL); /* UserData */
}

void assignment_encode(const struct assignment *m, struct buffer *out)
{
    struct writer w = {.out = out};
    writer_int16(&w, 0);
    assignment_topics_write(&w, m);
    writer_bytes(&w, SLICE_NULL); /* UserData */
}

void assignment_topics_read(struct reader *r, struct arena *arena, struct assignment *a)
{
    a->topics = reader_nullable_items(r, arena, sizeof *a->topics, &a->topic_count);
    for (size_t i = 0; i < a->topic_count && reader_ok(r); i++) {
        if (r->flexible) {
            a->topics[i].ref.id = reader_uuid(r);
        } else {
            a->topics[i].ref.name = reader_string(r);
        }
        a->topics[i].partitions = reader_int32_list(r);
        reader_tags(r);
    }
}

void assignment_topics_write(struct writer *w, const struct assignment *a)
{
    writer_array(w, a->topic_count);
    for (size_t i = 0; i < a->topic_count; i++) {
        if (w->flexible) {
            writer_uuid(w, a->topics[i].ref.id);
        } else {
            writer_string(w, a->topics[i].ref.name);
        }
        writer_int32_list(w, a->topics[i].partitions);
        writer_tags(w);
    }
}
