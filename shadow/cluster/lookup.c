#include <ctype.h>

#include "base/hash.h"
#include "shadow/cluster/lookup_client.h"

enum {
    TOPIC_NAME_MAX = 249,
    /* librdkafka's work on a list of partitions grows with the square of its length. */
    OFFSETS_PER_REQUEST = 500,
};

static const struct property tuning[] = {
    {"isolation.level", "read_uncommitted"}, /* the high watermark, not the last stable offset */
    {"topic.metadata.refresh.interval.ms", "-1"},
    {"metadata.max.age.ms", "1000"}, /* forget leaders soon: a topic may be re-created */
    {NULL, NULL},
};

struct lookup *lookup_new(const struct environment *env, const struct topology *topology)
{
    struct lookup *l = mem_alloc(sizeof *l);
    l->env = env;
    l->topology = topology;
    return l;
}

void lookup_free(struct lookup *l)
{
    lookup_rest(l);
    free(l);
}

void lookup_abort(struct lookup *l)
{
    l->aborted = true;
}

void lookup_rest(struct lookup *l)
{
    if (l->client != NULL) {
        rd_kafka_destroy(l->client);
        settings_release(l->settings);
        l->client = NULL;
    }
}

rd_kafka_t *lookup_client(struct lookup *l, const struct survey *survey, struct failure *failure)
{
    if (l->aborted) {
        failure_set(failure, "holdfast is stopping");
        return NULL;
    }
    uint64_t digest = 0;
    for (size_t i = 0; i < survey->node_count; i++) {
        digest += hash_bytes(&survey->node_ids[i], sizeof survey->node_ids[i]);
    }
    const struct settings *settings = settings_acquire(l->env->settings);
    if (settings != l->settings || digest != l->nodes_digest) {
        lookup_rest(l);
    }
    if (l->client == NULL) {
        l->client =
            client_open(RD_KAFKA_PRODUCER, client_configure(l->env, tuning, failure), failure);
        l->settings = l->client != NULL ? settings_retain(settings) : NULL;
        l->nodes_digest = digest;
    }
    settings_release(settings);
    if (l->client != NULL) {
        rd_kafka_poll(l->client, 0); /* renews an OAUTHBEARER token that is due */
    }
    return l->client;
}

bool lookup_is_topic_name(struct slice name)
{
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        if (!isascii(c) || (!isalnum(c) && c != '.' && c != '_' && c != '-')) {
            return false;
        }
    }
    return name.size > 0 && name.size <= TOPIC_NAME_MAX && !slice_is(name, ".") &&
           !slice_is(name, "..");
}

static struct sighting sighting_of(const struct topic_view *view, struct arena *arena)
{
    struct sighting s = {.presence = view->presence, .facts = {.name = view->name}};
    if (view->presence == TOPIC_UNKNOWN) {
        s.cause = "the broker would not describe it: holdfast's own user (upstream.credentials) "
                  "needs Describe and DescribeConfigs on it";
    } else if (view->presence == TOPIC_PRESENT && view->partition_count == 0) {
        s.presence = TOPIC_UNKNOWN;
        s.cause = "it has no partitions yet";
    }
    if (s.presence != TOPIC_PRESENT) {
        return s;
    }
    s.is_internal = view->is_internal;
    s.facts.id = view->id;
    s.facts.partition_count = (int32_t)view->partition_count;
    s.facts.partitions = arena_array(arena, view->partition_count, sizeof *s.facts.partitions);
    for (size_t i = 0; i < view->partition_count; i++) {
        int32_t replicas = (int32_t)view->partitions[i].replica_count;
        s.facts.partitions[i] = (struct partition_facts){
            .replicas = replicas,
            .in_sync = (int32_t)view->partitions[i].in_sync_count,
            .has_leader = view->partitions[i].leader >= 0,
            .start_offset = -1,
            .end_offset = -1,
        };
        s.facts.replicas = i == 0 || replicas < s.facts.replicas ? replicas : s.facts.replicas;
    }
    return s;
}

static bool check_cluster_id(struct lookup *l, const char *id, struct failure *failure)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    const char *expected = settings->upstream.expect_cluster_id;
    bool ok = expected == NULL || strcmp(id, expected) == 0 ||
              failure_set(failure, "the cluster's id is %s, but upstream.expect_cluster_id is %s",
                          id, expected);
    settings_release(settings);
    return ok;
}

bool lookup_shapes(struct lookup *l, const char *const *names, size_t count, struct arena *arena,
                   struct survey *survey, struct failure *failure)
{
    struct cluster_view view = {0};
    if (l->aborted) {
        return failure_set(failure, "holdfast is stopping");
    }
    if (!l->topology->describe(l->topology->context, names, count, arena, &view, failure)) {
        return false;
    }
    *survey = (struct survey){
        .cluster_id = view.cluster_id != NULL ? view.cluster_id : "",
        .node_ids = view.node_ids,
        .node_count = view.node_count,
        .topics = arena_array(arena, view.topic_count, sizeof *survey->topics),
        .topic_count = view.topic_count,
    };
    for (size_t i = 0; i < view.topic_count; i++) {
        survey->topics[i] = sighting_of(&view.topics[i], arena);
        survey->topics[i].facts.name = arena_string(arena, slice_of(view.topics[i].name));
    }
    if (view.node_count == 0) {
        return failure_set(failure, "the cluster lists no brokers");
    }
    return check_cluster_id(l, survey->cluster_id, failure);
}

struct offsets_request {
    const char *topics[OFFSETS_PER_REQUEST];
    int32_t indexes[OFFSETS_PER_REQUEST];
    struct partition_facts *partitions[OFFSETS_PER_REQUEST];
    size_t count;
};

/* Leaves -1 for each offset that it cannot get. */
static void list_offsets(rd_kafka_t *client, const struct offsets_request *request, int64_t which,
                         int64_t *offsets)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)request->count);
    for (size_t i = 0; i < request->count; i++) {
        rd_kafka_topic_partition_list_add(list, request->topics[i], request->indexes[i])->offset =
            which;
    }
    rd_kafka_resp_err_t error = rd_kafka_offsets_for_times(client, list, LOOKUP_TIMEOUT_MS);
    for (size_t i = 0; i < request->count; i++) {
        const rd_kafka_topic_partition_t *item = &list->elems[i];
        offsets[i] = error == 0 && item->err == 0 && item->offset >= 0 ? item->offset : -1;
    }
    rd_kafka_topic_partition_list_destroy(list);
}

static bool send_offsets_request(struct lookup *l, const struct survey *survey,
                                 struct offsets_request *request)
{
    struct failure ignored;
    rd_kafka_t *client = lookup_client(l, survey, &ignored);
    if (client == NULL) {
        return false;
    }
    /* In this order, a record that arrives in between cannot make a log look empty. */
    int64_t starts[OFFSETS_PER_REQUEST] = {0};
    int64_t ends[OFFSETS_PER_REQUEST] = {0};
    list_offsets(client, request, RD_KAFKA_OFFSET_BEGINNING, starts);
    if (starts[0] < 0 && starts[request->count - 1] < 0) {
        return false;
    }
    list_offsets(client, request, RD_KAFKA_OFFSET_END, ends);

    bool complete = true;
    for (size_t i = 0; i < request->count; i++) {
        if (starts[i] >= 0 && ends[i] >= starts[i]) {
            request->partitions[i]->start_offset = starts[i];
            request->partitions[i]->end_offset = ends[i];
        } else {
            complete = false;
        }
    }
    request->count = 0;
    return complete;
}

bool lookup_offsets(struct lookup *l, struct survey *survey)
{
    struct offsets_request request = {.count = 0};
    for (size_t i = 0; i < survey->topic_count; i++) {
        struct topic_facts *topic = &survey->topics[i].facts;
        for (int32_t p = 0;
             survey->topics[i].presence == TOPIC_PRESENT && p < topic->partition_count; p++) {
            if (!topic->partitions[p].has_leader || topic->partitions[p].end_offset >= 0) {
                continue;
            }
            request.topics[request.count] = topic->name;
            request.indexes[request.count] = p;
            request.partitions[request.count++] = &topic->partitions[p];
            if (request.count == OFFSETS_PER_REQUEST &&
                !send_offsets_request(l, survey, &request)) {
                return false;
            }
        }
    }
    return request.count == 0 || send_offsets_request(l, survey, &request);
}
