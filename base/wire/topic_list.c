#include "base/wire/topic_list.h"

#include "base/wire/errors.h"

void topic_list_read(struct reader *r, int16_t version, const struct partition_format *format,
                     struct arena *arena, struct topic_list *list)
{
    struct slice list_mark = r->rest;
    list->topics = reader_nullable_items(r, arena, sizeof *list->topics, &list->topic_count);
    for (size_t i = 0; i < list->topic_count && reader_ok(r); i++) {
        struct topic_entry *t = &list->topics[i];
        struct slice mark = r->rest;
        if (version >= format->topic_id_version) {
            t->ref.id = reader_uuid(r);
        } else {
            t->ref.name = reader_string(r);
        }
        t->partitions = reader_items(r, arena, sizeof *t->partitions, &t->partition_count);
        for (size_t j = 0; j < t->partition_count && reader_ok(r); j++) {
            t->partitions[j].index = reader_int32(r);
            format->read(r, version, &t->partitions[j]);
        }
        reader_tags(r);
        t->wire = reader_since(r, mark);
    }
    list->wire = reader_since(r, list_mark);
}

void topic_list_write(struct writer *w, int16_t version, const struct partition_format *format,
                      const struct topic_list *list)
{
    writer_array(w, list->topic_count);
    for (size_t i = 0; i < list->topic_count; i++) {
        const struct topic_entry *t = &list->topics[i];
        if (version >= format->topic_id_version) {
            writer_uuid(w, t->ref.id);
        } else {
            writer_string(w, t->ref.name);
        }
        writer_array(w, t->partition_count);
        for (size_t j = 0; j < t->partition_count; j++) {
            writer_int32(w, t->partitions[j].index);
            format->write(w, version, &t->partitions[j]);
        }
        writer_tags(w);
    }
}

void topic_list_fail(struct topic_list *list, int16_t error_code)
{
    for (size_t i = 0; error_code != ERROR_NONE && i < list->topic_count; i++) {
        for (size_t j = 0; j < list->topics[i].partition_count; j++) {
            list->topics[i].partitions[j].error_code = error_code;
        }
    }
}

int16_t topic_list_first_error(const struct topic_list *list, int16_t error_code)
{
    for (size_t i = 0; i < list->topic_count; i++) {
        for (size_t j = 0; j < list->topics[i].partition_count && error_code == ERROR_NONE; j++) {
            error_code = list->topics[i].partitions[j].error_code;
        }
    }
    return error_code;
}

struct topic_ref *topic_names_read(struct reader *r, struct arena *arena, size_t *count)
{
    struct topic_ref *topics = reader_nullable_items(r, arena, sizeof *topics, count);
    for (size_t i = 0; i < *count && reader_ok(r); i++) {
        topics[i].name = reader_string(r);
    }
    return topics;
}
