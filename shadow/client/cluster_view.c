#include "shadow/client/cluster_view.h"

#include "base/wire/errors.h"
#include "base/wire/metadata.h"

static bool view_topic(const struct metadata_topic *topic, struct arena *arena,
                       struct topic_view *view, struct failure *failure)
{
    if (topic == NULL || topic->error_code != ERROR_NONE) {
        bool is_absent = topic != NULL && topic->error_code == ERROR_UNKNOWN_TOPIC_OR_PARTITION;
        view->presence = is_absent ? TOPIC_ABSENT : TOPIC_UNKNOWN;
        return true;
    }
    view->presence = TOPIC_PRESENT;
    view->id = topic->topic_id;
    view->is_internal = topic->is_internal || slice_is(topic->name, DELETED_TOPICS_TOPIC);
    view->partition_count = topic->partition_count;
    view->partitions = arena_array(arena, topic->partition_count, sizeof *view->partitions);
    bool *seen = arena_array(arena, topic->partition_count, sizeof *seen);
    for (size_t i = 0; i < topic->partition_count; i++) {
        const struct metadata_partition *p = &topic->partitions[i];
        size_t index = (size_t)p->partition_index;
        if (index >= topic->partition_count || seen[index]) {
            return failure_set(failure, "the broker's list of the partitions of %s has a gap",
                               view->name);
        }
        seen[index] = true;
        view->partitions[index] = (struct partition_view){
            .leader = p->leader_id,
            .leader_epoch = p->leader_epoch,
            .replica_count = int32_list_count(p->replica_nodes),
            .in_sync_count = int32_list_count(p->isr_nodes),
        };
    }
    return true;
}

static void locate_leaders(const struct cluster_view *view, struct topic_view *topic)
{
    for (size_t i = 0; i < topic->partition_count; i++) {
        for (size_t node = 0; node < view->node_count; node++) {
            if (view->node_ids[node] == topic->partitions[i].leader &&
                view->node_addresses[node].port != 0) {
                topic->partitions[i].leader_address = &view->node_addresses[node];
                break;
            }
        }
    }
}

static int compare_topics(const void *a, const void *b)
{
    return slice_compare(((const struct metadata_topic *)a)->name,
                         ((const struct metadata_topic *)b)->name);
}

bool cluster_view_init(struct cluster_view *view, const struct metadata_request *request,
                       struct metadata_response *response, struct arena *arena,
                       struct failure *failure)
{
    size_t count = request->all_topics ? response->topic_count : request->topic_count;
    *view = (struct cluster_view){
        .cluster_id = arena_string(arena, response->cluster_id),
        .node_ids = arena_array(arena, response->broker_count, sizeof *view->node_ids),
        .node_addresses = arena_array(arena, response->broker_count, sizeof *view->node_addresses),
        .node_count = response->broker_count,
        .topics = arena_array(arena, count, sizeof *view->topics),
        .topic_count = count,
    };
    for (size_t i = 0; i < response->broker_count; i++) {
        view->node_ids[i] = response->brokers[i].node_id;
        if (!address_init(&view->node_addresses[i], response->brokers[i].host,
                          response->brokers[i].port)) {
            view->node_addresses[i] = (struct address){0};
        }
    }
    qsort(response->topics, response->topic_count, sizeof *response->topics, compare_topics);
    for (size_t i = 0; i < count; i++) {
        struct metadata_topic key = {.name = request->all_topics ? response->topics[i].name
                                                                 : request->topics[i].name};
        view->topics[i].name = arena_string(arena, key.name);
        if (!view_topic(
                bsearch(&key, response->topics, response->topic_count, sizeof key, compare_topics),
                arena, &view->topics[i], failure)) {
            return false;
        }
        locate_leaders(view, &view->topics[i]);
    }
    return true;
}

static void *copy_array(const void *items, size_t count, size_t size, struct arena *arena)
{
    void *copy = arena_array(arena, count, size);
    return count > 0 ? memcpy(copy, items, count * size) : copy;
}

struct cluster_view cluster_view_copy(const struct cluster_view *view, struct arena *arena)
{
    struct cluster_view copy = *view;
    copy.cluster_id = arena_string(arena, slice_of(view->cluster_id));
    copy.node_ids = copy_array(view->node_ids, view->node_count, sizeof *view->node_ids, arena);
    copy.node_addresses =
        copy_array(view->node_addresses, view->node_count, sizeof *view->node_addresses, arena);
    copy.topics = copy_array(view->topics, view->topic_count, sizeof *view->topics, arena);
    for (size_t i = 0; i < copy.topic_count; i++) {
        struct topic_view *topic = &copy.topics[i];
        topic->name = arena_string(arena, slice_of(topic->name));
        topic->partitions =
            copy_array(topic->partitions, topic->partition_count, sizeof *topic->partitions, arena);
        locate_leaders(&copy, topic);
    }
    return copy;
}
