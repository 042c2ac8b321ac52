#include "base/wire/topic_list.h"

#include "base/wire/errors.h"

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

struct partition_lookup_row {
    struct slice topic;
    const struct partition_entry *partition;
};

static int compare_rows(const void *left, const void *right)
{
    const struct partition_lookup_row *a = left;
    const struct partition_lookup_row *b = right;
    int order = slice_compare(a->topic, b->topic);
    return order != 0 ? order
                      : (a->partition->index > b->partition->index) -
                            (a->partition->index < b->partition->index);
}

struct partition_lookup partition_lookup_of(const struct topic_list *list, struct arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        count += list->topics[i].partition_count;
    }
    struct partition_lookup lookup = {.rows = arena_array(arena, count, sizeof *lookup.rows)};
    for (size_t i = 0; i < list->topic_count; i++) {
        const struct topic_entry *topic = &list->topics[i];
        for (size_t k = 0; k < topic->partition_count; k++) {
            lookup.rows[lookup.count++] =
                (struct partition_lookup_row){topic->ref.name, &topic->partitions[k]};
        }
    }
    qsort(lookup.rows, count, sizeof *lookup.rows, compare_rows);
    return lookup;
}

const struct partition_entry *partition_lookup_find(struct partition_lookup lookup,
                                                    struct slice topic, int32_t index)
{
    struct partition_lookup_row key = {topic, &(struct partition_entry){.index = index}};
    const struct partition_lookup_row *found =
        bsearch(&key, lookup.rows, lookup.count, sizeof key, compare_rows);
    return found != NULL ? found->partition : NULL;
}

struct topic_ref *topic_names_read(struct reader *r, struct arena *arena, size_t *count)
{
    struct topic_ref *topics = reader_nullable_items(r, arena, sizeof *topics, count);
    for (size_t i = 0; i < *count && reader_ok(r); i++) {
        topics[i].name = reader_string(r);
    }
    return topics;
}
