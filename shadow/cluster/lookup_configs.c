/* The look-ups that use DescribeConfigs. */
#include <stdio.h>

#include "base/buffer.h"
#include "shadow/cluster/lookup_client.h"

enum {
    /* An answer has about 3 kB for each topic, and librdkafka searches the request for each. */
    TOPICS_PER_REQUEST = 200,
    BROKERS_TRIED = 2,
    POLL_MS = 100,
};

static void ask(rd_kafka_t *client, rd_kafka_queue_t *queue, int32_t node_id,
                rd_kafka_ConfigResource_t **resources, size_t count)
{
    rd_kafka_AdminOptions_t *options =
        rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_AdminOptions_set_request_timeout(options, LOOKUP_TIMEOUT_MS, NULL, 0);
    rd_kafka_AdminOptions_set_broker(options, node_id, NULL, 0);
    rd_kafka_DescribeConfigs(client, resources, count, options, queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_ConfigResource_destroy_array(resources, count);
}

/* librdkafka answers every request, if only with a timeout. The caller destroys the event. */
static rd_kafka_event_t *await(struct lookup *l, rd_kafka_queue_t *queue, struct failure *failure)
{
    rd_kafka_event_t *event = NULL;
    while (event == NULL && !l->aborted) {
        event = rd_kafka_queue_poll(queue, POLL_MS);
    }
    if (event == NULL) {
        failure_set(failure, "holdfast is stopping");
    } else if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        failure_set(failure, "no broker answered DescribeConfigs (%s)",
                    rd_kafka_event_error_string(event));
        rd_kafka_event_destroy(event);
        event = NULL;
    }
    return event;
}

static const rd_kafka_ConfigResource_t **resources_of(rd_kafka_event_t *event, size_t *count)
{
    return rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(event),
                                                     count);
}

static bool check_resource(const rd_kafka_ConfigResource_t *resource, struct failure *failure)
{
    rd_kafka_resp_err_t error = rd_kafka_ConfigResource_error(resource);
    if (error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
        error == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED) {
        return failure_set(
            failure, "holdfast's own user (upstream.credentials) needs DescribeConfigs on %s",
            error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? "it" : "the cluster");
    }
    return error == RD_KAFKA_RESP_ERR_NO_ERROR ||
           failure_set(failure, "DescribeConfigs failed (%s)", rd_kafka_err2str(error));
}

static bool unreadable(const rd_kafka_ConfigEntry_t *entry, struct failure *failure)
{
    return failure_set(failure, "the broker's value of %s cannot be read",
                       rd_kafka_ConfigEntry_name(entry));
}

static int compare_properties(const void *a, const void *b)
{
    return strcmp(((const struct property *)a)->name, ((const struct property *)b)->name);
}

static bool read_topic(const rd_kafka_ConfigResource_t *resource, struct sighting *s,
                       struct arena *arena, struct failure *failure)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++) {
        struct slice key = slice_of(rd_kafka_ConfigEntry_name(entries[i]));
        struct slice value = slice_of(rd_kafka_ConfigEntry_value(entries[i]));
        enum setting setting = SETTING_COUNT;
        if (!config_read_topic_entry(&s->facts.config, key, value)) {
            return unreadable(entries[i], failure);
        }
        if (value.data == NULL || rd_kafka_ConfigEntry_source(entries[i]) !=
                                      RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG) {
            continue;
        }
        if (setting_find(key, &setting)) {
            s->facts.overridden |= setting_bit(setting);
            continue;
        }
        if (s->others == NULL) {
            s->others = arena_array(arena, count - i, sizeof *s->others);
        }
        s->others[s->other_count++] =
            (struct property){arena_string(arena, key), arena_string(arena, value)};
    }
    if (s->others != NULL) {
        qsort(s->others, s->other_count, sizeof *s->others, compare_properties);
    }
    return count > 0 || failure_set(failure, "the broker showed none of its configuration");
}

static rd_kafka_event_t *describe_topics(struct lookup *l, const struct survey *survey,
                                         struct sighting **topics, size_t count,
                                         struct failure *failure)
{
    rd_kafka_event_t *event = NULL;
    for (size_t tries = 0; event == NULL && tries < BROKERS_TRIED; tries++) {
        rd_kafka_t *client = lookup_client(l, survey, failure);
        if (client == NULL) {
            break;
        }
        rd_kafka_ConfigResource_t *resources[TOPICS_PER_REQUEST];
        for (size_t i = 0; i < count; i++) {
            resources[i] =
                rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topics[i]->facts.name);
        }
        rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
        ask(client, queue, survey->node_ids[l->turn % survey->node_count], resources, count);
        event = await(l, queue, failure);
        rd_kafka_queue_destroy(queue);
        if (event == NULL) {
            l->turn++;
            lookup_rest(l);
        }
    }
    return event;
}

static bool read_topics(struct lookup *l, const struct survey *survey, struct sighting **topics,
                        size_t count, struct arena *arena, struct failure *failure)
{
    rd_kafka_event_t *event = describe_topics(l, survey, topics, count, failure);
    if (event == NULL) {
        return false;
    }
    size_t answered = 0;
    const rd_kafka_ConfigResource_t **resources = resources_of(event, &answered);
    for (size_t i = 0; i < count; i++) { /* librdkafka restores the order of the request */
        struct failure why = {"the broker left it out of its answer"};
        if (i >= answered || resources[i] == NULL || !check_resource(resources[i], &why) ||
            !read_topic(resources[i], topics[i], arena, &why)) {
            topics[i]->presence = TOPIC_UNKNOWN;
            topics[i]->cause = arena_string(arena, slice_of(why.cause));
        }
    }
    rd_kafka_event_destroy(event);
    return true;
}

bool lookup_configs(struct lookup *l, struct survey *survey, struct arena *arena,
                    struct failure *failure)
{
    struct sighting *batch[TOPICS_PER_REQUEST];
    size_t count = 0;
    for (size_t i = 0; i < survey->topic_count; i++) {
        if (survey->topics[i].presence == TOPIC_PRESENT) {
            batch[count++] = &survey->topics[i];
        }
        if (count == TOPICS_PER_REQUEST || (count > 0 && i + 1 == survey->topic_count)) {
            if (!read_topics(l, survey, batch, count, arena, failure)) {
                return false;
            }
            count = 0;
        }
    }
    return true;
}

/* An entry's synonyms are its values at every level, the one in effect first. */
static bool read_levels(const rd_kafka_ConfigEntry_t *entry, struct broker_facts *broker,
                        struct config *defaults, struct failure *failure)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **synonyms = rd_kafka_ConfigEntry_synonyms(entry, &count);
    for (size_t i = 0; i < count; i++) {
        rd_kafka_ConfigSource_t source = rd_kafka_ConfigEntry_source(synonyms[i]);
        struct config *level = &broker->fixed;
        if (source == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_BROKER_CONFIG) {
            level = &broker->dynamic;
        } else if (source == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_DEFAULT_BROKER_CONFIG) {
            level = defaults;
        }
        if (!config_read_broker_entry(level, slice_of(rd_kafka_ConfigEntry_name(synonyms[i])),
                                      slice_of(rd_kafka_ConfigEntry_value(synonyms[i])))) {
            return unreadable(synonyms[i], failure);
        }
    }
    return true;
}

/* Leaves 0 unless every broker so far has had the same value. */
static void agree(int32_t *shared, bool is_first, struct slice text)
{
    int64_t value = 0;
    bool ok = slice_to_int64(text, &value) && value > 0 && value <= INT32_MAX;
    *shared = ok && (is_first || *shared == value) ? (int32_t)value : 0;
}

static bool read_broker(const rd_kafka_ConfigResource_t *resource, struct cluster_facts *cluster,
                        struct failure *failure)
{
    int64_t node_id = 0;
    CHECK(slice_to_int64(slice_of(rd_kafka_ConfigResource_name(resource)), &node_id));
    struct broker_facts broker = {.node_id = (int32_t)node_id};
    bool is_first = cluster->broker_count == 0;

    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++) {
        struct slice key = slice_of(rd_kafka_ConfigEntry_name(entries[i]));
        struct slice value = slice_of(rd_kafka_ConfigEntry_value(entries[i]));
        if (slice_is(key, "num.partitions")) {
            agree(&cluster->default_partitions, is_first, value);
        } else if (slice_is(key, "default.replication.factor")) {
            agree(&cluster->default_replicas, is_first, value);
        } else if (slice_is(key, "auto.create.topics.enable")) {
            cluster->auto_create_disabled =
                (is_first || cluster->auto_create_disabled) && slice_is(value, "false");
        } else if (!read_levels(entries[i], &broker, &cluster->defaults, failure)) {
            return false;
        }
    }
    cluster->brokers[cluster->broker_count++] = broker;
    return true;
}

static int compare_brokers(const void *a, const void *b)
{
    int32_t left = ((const struct broker_facts *)a)->node_id;
    int32_t right = ((const struct broker_facts *)b)->node_id;
    return (left > right) - (left < right);
}

bool lookup_cluster(struct lookup *l, const struct survey *survey, struct arena *arena,
                    struct cluster_facts *cluster, struct failure *failure)
{
    rd_kafka_t *client = lookup_client(l, survey, failure);
    if (client == NULL) {
        return false;
    }
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    for (size_t i = 0; i < survey->node_count; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", survey->node_ids[i]);
        rd_kafka_ConfigResource_t *broker =
            rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_BROKER, name);
        ask(client, queue, survey->node_ids[i], &broker, 1);
    }

    *cluster = (struct cluster_facts){
        .brokers = arena_array(arena, survey->node_count, sizeof *cluster->brokers),
    };
    bool all_answered = true;
    for (size_t i = 0; i < survey->node_count; i++) {
        rd_kafka_event_t *event = await(l, queue, failure);
        if (event == NULL) {
            all_answered = false;
            continue;
        }
        size_t count = 0;
        const rd_kafka_ConfigResource_t **resources = resources_of(event, &count);
        failure_set(failure, "a broker left itself out of its answer");
        if (count == 1 && check_resource(resources[0], failure)) {
            (void)read_broker(resources[0], cluster, failure);
        }
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
    if (!all_answered) {
        lookup_rest(l); /* the broker may have moved */
    }
    qsort(cluster->brokers, cluster->broker_count, sizeof *cluster->brokers, compare_brokers);
    return cluster->broker_count > 0 ||
           failure_wrap(failure, "cannot read the brokers' configuration");
}
