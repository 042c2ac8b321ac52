#include "proxy/relay/topic_index.h"

#include <stdlib.h>

#include "base/wire/errors.h"

static int compare_names(const void *a, const void *b)
{
    return slice_compare((*(const struct metadata_topic *const *)a)->name,
                         (*(const struct metadata_topic *const *)b)->name);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(&(*(const struct metadata_topic *const *)a)->topic_id,
                  &(*(const struct metadata_topic *const *)b)->topic_id, sizeof(struct uuid));
}

struct topic_index topic_index_of(const struct metadata_response *response, bool by_id,
                                  struct arena *arena)
{
    struct topic_index index = {.count = response != NULL ? response->topic_count : 0,
                                .by_id = by_id};
    index.topics = arena_array(arena, index.count, sizeof(struct metadata_topic *));
    for (size_t i = 0; i < index.count; i++) {
        index.topics[i] = &response->topics[i];
    }
    qsort(index.topics, index.count, sizeof(struct metadata_topic *),
          by_id ? compare_ids : compare_names);
    return index;
}

const struct metadata_topic *topic_index_find(const struct topic_index *index, struct topic_ref ref)
{
    const struct metadata_topic *key =
        &(struct metadata_topic){.name = ref.name, .topic_id = ref.id};
    const struct metadata_topic **found =
        bsearch(&key, index->topics, index->count, sizeof(struct metadata_topic *),
                index->by_id ? compare_ids : compare_names);
    return found != NULL ? *found : NULL;
}

const struct metadata_partition *topic_find_partition(const struct metadata_topic *topic,
                                                      int64_t index)
{
    if (index >= 0 && (size_t)index < topic->partition_count &&
        topic->partitions[index].partition_index == index) {
        return &topic->partitions[index];
    }
    for (size_t i = 0; i < topic->partition_count && (size_t)index < topic->partition_count; i++) {
        if (topic->partitions[i].partition_index == index) {
            return &topic->partitions[i];
        }
    }
    return NULL;
}

int16_t topic_error_for(const struct metadata_topic *topic, enum acl_operation operation)
{
    if (topic->error_code != ERROR_NONE) {
        return topic->error_code;
    }
    return acl_allows(topic->topic_authorized_operations, operation)
               ? ERROR_NONE
               : ERROR_TOPIC_AUTHORIZATION_FAILED;
}
