#include "shadow/client/metadata.h"

#include "base/wire/errors.h"
#include "base/wire/leader_epoch.h"

struct metadata_question {
    const struct metadata_request *request;
    struct arena *arena;
    struct metadata_response *response;
};

struct epoch_question {
    struct leader_epoch_request request;
    struct leader_epoch_response response;
};

static bool ask_metadata(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct metadata_question *q = context;
    int16_t version =
        broker_conn_version(link, API_METADATA, METADATA_NO_AUTO_CREATE_VERSION, attempt);
    if (version < 0) {
        return false;
    }
    struct buffer body = {0};
    struct reader answer;
    metadata_request_encode(q->request, version, &body);
    if (!broker_conn_ask(link, API_METADATA, version, &body, q->arena, &answer, attempt)) {
        return false;
    }
    if (!metadata_response_decode(&answer, version, q->arena, q->response)) {
        return broker_conn_malformed(&answer, attempt);
    }
    if (q->response->error_code != ERROR_NONE) {
        return call_ctx_fail(attempt, ERROR_KIND_OTHER, "Metadata failed with %s",
                             error_name(q->response->error_code));
    }
    return q->response->broker_count > 0 ||
           call_ctx_fail(attempt, ERROR_KIND_OTHER, "the cluster lists no live broker");
}

bool client_metadata(struct broker_pool *pool, const struct address *address,
                     const struct metadata_request *request, struct arena *arena,
                     struct metadata_response *response, struct call_ctx *attempt)
{
    struct metadata_question question = {request, arena, response};
    return broker_pool_ask(pool, address, ask_metadata, &question, attempt);
}

bool client_check_cluster(const struct metadata_response *response, const char *expected,
                          struct failure *failure)
{
    return expected == NULL || slice_is(response->cluster_id, expected) ||
           failure_set(failure,
                       "the cluster's id is \"%.*s\", but upstream.expect_cluster_id is \"%s\"",
                       SLICE_ARGS(response->cluster_id), expected);
}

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

bool client_view(const struct metadata_request *request, struct metadata_response *response,
                 struct arena *arena, struct cluster_view *view, struct failure *failure)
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

static bool ask_epoch_end(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct epoch_question *q = context;
    enum api_key key = API_OFFSET_FOR_LEADER_EPOCH;
    int16_t version = broker_conn_version(link, key, LEADER_EPOCH_OLDEST_VERSION, attempt);
    if (version < 0) {
        return false;
    }
    struct arena arena = {0};
    struct buffer body = {0};
    struct reader answer;
    leader_epoch_request_encode(&q->request, version, &body);
    bool ok = broker_conn_ask(link, key, version, &body, &arena, &answer, attempt) &&
              (leader_epoch_response_decode(&answer, &q->response) ||
               broker_conn_malformed(&answer, attempt));
    arena_fini(&arena);
    return ok;
}

bool client_epoch_end(struct broker_pool *pool, const struct topic_view *topic, int32_t partition,
                      int32_t leader_epoch, struct epoch_end *end, struct call_ctx *attempt)
{
    CHECK(partition >= 0 && (size_t)partition < topic->partition_count);
    const struct partition_view *found = &topic->partitions[partition];
    if (found->leader_address == NULL) {
        return call_ctx_fail(attempt, ERROR_KIND_OTHER, "the partition has no leader");
    }
    /* With the current epoch in the request, a leader that has been replaced cannot answer. */
    struct epoch_question q = {
        .request = {slice_of(topic->name), partition, found->leader_epoch, leader_epoch}};
    if (!broker_pool_ask(pool, found->leader_address, ask_epoch_end, &q, attempt)) {
        return false;
    }
    *end = (struct epoch_end){q.response.leader_epoch, q.response.end_offset};
    return q.response.error_code == ERROR_NONE ||
           call_ctx_fail(attempt, ERROR_KIND_OTHER, "%s", error_name(q.response.error_code));
}

static bool has_later_epoch(const struct topic_view *other, const struct topic_view *topic)
{
    for (size_t i = 0; i < other->partition_count && i < topic->partition_count; i++) {
        if (other->partitions[i].leader_epoch > topic->partitions[i].leader_epoch) {
            return true;
        }
    }
    return false;
}

bool client_confirm(struct broker_pool *pool, const struct cluster_view *view,
                    struct call_ctx *attempt)
{
    struct metadata_request request = {
        .topics = &(struct topic_ref){.name = slice_of(view->topics[0].name)}, .topic_count = 1};
    bool ok = true;
    for (size_t i = 0; ok && i < view->node_count; i++) {
        struct arena arena = {0};
        struct metadata_response response;
        struct cluster_view other;
        ok =
            client_metadata(pool, &view->node_addresses[i], &request, &arena, &response, attempt) &&
            client_view(&request, &response, &arena, &other, &attempt->failure) &&
            (!has_later_epoch(&other.topics[0], &view->topics[0]) ||
             call_ctx_fail(attempt, ERROR_KIND_OTHER, "broker %d knows of a later election",
                           view->node_ids[i]));
        arena_fini(&arena);
    }
    if (!ok) {
        broker_pool_move_on(pool);
    }
    return ok;
}
