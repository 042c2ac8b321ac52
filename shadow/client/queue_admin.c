#include "shadow/client/queue_admin.h"

#include "shadow/client/producer_config.h"

enum {
    TIMEOUT_MS = 5000,
    OFFSETS_BATCH_BYTES = 64 * 1024, /* far below a broker's default limit of 1 MiB */
    OFFSET_RECORD_BYTES = 80,        /* without the names and the metadata */
};

struct queue_admin {
    const struct context *env;
    const struct topology *topology;
    char *group;
    bool was_denied;
    bool was_refused;
    bool has_created;

    /* Only during a call. */
    rd_kafka_t *client;
    rd_kafka_queue_t *answers;
    rd_kafka_AdminOptions_t *options;
};

struct queue_admin *queue_admin_new(const struct context *env, const struct topology *topology,
                                    const char *group)
{
    struct queue_admin *inquiry = mem_alloc(sizeof *inquiry);
    inquiry->env = env;
    inquiry->topology = topology;
    inquiry->group = mem_string(group);
    return inquiry;
}

static void close_client(struct queue_admin *inquiry)
{
    if (inquiry->client != NULL) {
        rd_kafka_AdminOptions_destroy(inquiry->options);
        rd_kafka_queue_destroy(inquiry->answers);
        rd_kafka_destroy_flags(inquiry->client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
        inquiry->client = NULL;
    }
}

void queue_admin_free(struct queue_admin *inquiry)
{
    free(inquiry->group);
    free(inquiry);
}

bool queue_admin_was_denied(const struct queue_admin *inquiry)
{
    return inquiry->was_denied;
}

bool queue_admin_was_refused(const struct queue_admin *inquiry)
{
    return inquiry->was_refused;
}

bool queue_admin_has_created(const struct queue_admin *inquiry)
{
    return inquiry->has_created;
}

/* Keeps the last of the connections' errors, such as a login that failed. */
static bool take_errors(struct queue_admin *inquiry, struct failure *last)
{
    bool found = false;
    rd_kafka_queue_t *events = rd_kafka_queue_get_main(inquiry->client);
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(events, 0)) != NULL;) {
        if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
            found = true;
            failure_set(last, "%s", rd_kafka_err2str(rd_kafka_event_error(event)));
        }
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(events);
    return found;
}

static bool open_client(struct queue_admin *inquiry, struct failure *failure)
{
    inquiry->was_denied = inquiry->was_refused = false;
    const struct property tuning[] = {
        {"group.id", inquiry->group},
        {"enable.auto.commit", "false"},
        {"socket.timeout.ms", "5000"},
        {NULL, NULL},
    };
    rd_kafka_conf_t *conf = producer_config_configure(inquiry->env, tuning, failure);
    if (conf != NULL) {
        rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR);
    }
    inquiry->client = producer_config_open(RD_KAFKA_CONSUMER, conf, failure);
    if (inquiry->client == NULL) {
        return false;
    }
    inquiry->answers = rd_kafka_queue_new(inquiry->client);
    inquiry->options = rd_kafka_AdminOptions_new(inquiry->client, RD_KAFKA_ADMIN_OP_ANY);
    rd_kafka_AdminOptions_set_request_timeout(inquiry->options, TIMEOUT_MS, NULL, 0);
    return true;
}

/* A coordinator that may not be looked up is a timeout, and its cause goes to the consumer. */
static rd_kafka_resp_err_t explain_timeout(struct queue_admin *inquiry, rd_kafka_resp_err_t error)
{
    rd_kafka_message_t *message = rd_kafka_consumer_poll(inquiry->client, 0);
    if (message != NULL) {
        error = message->err != 0 ? message->err : error;
        rd_kafka_message_destroy(message);
    }
    return error;
}

/* librdkafka's codes above its own are the brokers'. */
static bool judge(struct queue_admin *inquiry, rd_kafka_resp_err_t error, struct failure *failure)
{
    inquiry->was_denied = error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                          error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    return error == RD_KAFKA_RESP_ERR_NO_ERROR ||
           failure_set(failure, "%s%s", rd_kafka_err2str(error),
                       inquiry->was_denied ? " (for the user in upstream.credentials)" : "");
}

/* Closes the client. Everything that was borrowed from it must have been given back. */
static bool conclude(struct queue_admin *inquiry, rd_kafka_resp_err_t error,
                     struct failure *failure)
{
    if (error < RD_KAFKA_RESP_ERR__END) {
        error = explain_timeout(inquiry, error);
    }
    bool has_deeper_cause = error < RD_KAFKA_RESP_ERR__END && take_errors(inquiry, failure);
    close_client(inquiry);
    return has_deeper_cause ? failure_wrap(failure, "%s", rd_kafka_err2str(error))
                            : judge(inquiry, error, failure);
}

/* NULL after a failure of the request as a whole. */
static rd_kafka_event_t *await(struct queue_admin *inquiry, rd_kafka_resp_err_t *error)
{
    rd_kafka_event_t *event = rd_kafka_queue_poll(inquiry->answers, TIMEOUT_MS + 1000);
    *error = event != NULL ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (event != NULL && *error != 0) {
        rd_kafka_event_destroy(event);
        return NULL;
    }
    return event;
}

static rd_kafka_topic_partition_list_t *list_of(const char *topic, size_t first, size_t count)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    rd_kafka_topic_partition_list_add_range(list, topic, (int32_t)first,
                                            (int32_t)(first + count) - 1);
    return list;
}

static rd_kafka_resp_err_t first_error(const rd_kafka_topic_partition_list_t *list)
{
    for (int i = 0; list != NULL && i < list->cnt; i++) {
        if (list->elems[i].err != 0) {
            return list->elems[i].err;
        }
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static struct offsets_call errand_for(const struct queue_admin *inquiry, const char *topic,
                                      size_t most, struct arena *arena)
{
    return (struct offsets_call){.group = inquiry->group,
                                 .topic = topic,
                                 .items = arena_array(arena, most, sizeof(struct partition_offset)),
                                 .arena = arena};
}

static bool run(struct queue_admin *inquiry, struct offsets_call *errand, struct failure *failure)
{
    inquiry->was_denied = false;
    return errand->count == 0 ||
           (inquiry->topology->offsets(inquiry->topology->context, errand, failure) &&
            judge(inquiry, errand->error_code, failure));
}

bool queue_admin_read_group(struct queue_admin *inquiry, const char *topic, size_t count,
                            struct group_offset *offsets, struct arena *arena,
                            struct failure *failure)
{
    struct offsets_call errand = errand_for(inquiry, topic, count, arena);
    errand.kind = OFFSETS_COMMITTED;
    for (; errand.count < count; errand.count++) {
        errand.items[errand.count] =
            (struct partition_offset){(int32_t)errand.count, -1, SLICE_NULL};
    }
    bool ok = run(inquiry, &errand, failure);
    for (size_t i = 0; i < count; i++) {
        offsets[i] = (struct group_offset){errand.items[i].offset, errand.items[i].metadata};
    }
    return ok;
}

/* A coordinator writes all that one OffsetCommit or OffsetDelete changes as one batch, with the
 * group's and the topic's name in each record, and refuses a batch that is too large. */
static size_t offsets_per_request(const char *group, const char *topic, size_t metadata_bytes)
{
    return 1 + OFFSETS_BATCH_BYTES /
                   (strlen(group) + strlen(topic) + metadata_bytes + OFFSET_RECORD_BYTES);
}

bool queue_admin_write_group(struct queue_admin *inquiry, const char *topic, size_t count,
                             const struct group_offset *offsets, struct failure *failure)
{
    struct arena arena = {0};
    struct offsets_call errand = errand_for(inquiry, topic, count, &arena);
    errand.kind = OFFSETS_COMMIT;
    for (size_t i = 0; i < count; i++) {
        if (offsets[i].offset >= 0) {
            errand.items[errand.count++] =
                (struct partition_offset){(int32_t)i, offsets[i].offset, offsets[i].metadata};
        }
    }
    size_t metadata_bytes = 0;
    for (size_t i = 0; i < errand.count; i++) {
        size_t size = errand.items[i].metadata.size;
        metadata_bytes = size > metadata_bytes ? size : metadata_bytes;
    }
    size_t most = offsets_per_request(inquiry->group, topic, metadata_bytes);
    inquiry->was_denied = false;
    bool ok = true;
    for (size_t left = errand.count; ok && left > 0; left -= errand.count) {
        errand.count = left < most ? left : most;
        ok = run(inquiry, &errand, failure);
        errand.items += errand.count;
    }
    arena_fini(&arena);
    return ok;
}

static rd_kafka_resp_err_t erase_offsets(struct queue_admin *inquiry, const char *topic,
                                         size_t first, size_t count)
{
    rd_kafka_topic_partition_list_t *list = list_of(topic, first, count);
    rd_kafka_DeleteConsumerGroupOffsets_t *request =
        rd_kafka_DeleteConsumerGroupOffsets_new(inquiry->group, list);
    rd_kafka_DeleteConsumerGroupOffsets(inquiry->client, &request, 1, inquiry->options,
                                        inquiry->answers);
    rd_kafka_DeleteConsumerGroupOffsets_destroy(request);
    rd_kafka_topic_partition_list_destroy(list);

    rd_kafka_resp_err_t error = 0;
    rd_kafka_event_t *event = await(inquiry, &error);
    if (event != NULL) {
        size_t found = 0;
        const rd_kafka_group_result_t **groups = rd_kafka_DeleteConsumerGroupOffsets_result_groups(
            rd_kafka_event_DeleteConsumerGroupOffsets_result(event), &found);
        error = found > 0 ? first_error(rd_kafka_group_result_partitions(groups[0])) : 0;
        rd_kafka_event_destroy(event);
    }
    return error;
}

bool queue_admin_erase_group(struct queue_admin *inquiry, const char *topic, size_t count,
                             struct failure *failure)
{
    if (!open_client(inquiry, failure)) {
        return false;
    }
    size_t most = offsets_per_request(inquiry->group, topic, 0);
    rd_kafka_resp_err_t error = 0;
    for (size_t first = 0; error == 0 && first < count; first += most) {
        error = erase_offsets(inquiry, topic, first, count - first < most ? count - first : most);
    }
    return conclude(inquiry, error != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ? error : 0, failure);
}

bool queue_admin_ask_leaders(struct queue_admin *inquiry, const struct topic_view *topic,
                             size_t count, int64_t *times, struct failure *failure)
{
    struct arena arena = {0};
    struct offsets_call errand = errand_for(inquiry, topic->name, count, &arena);
    errand.kind = OFFSETS_BY_TIME;
    bool *is_asked = arena_array(&arena, count, sizeof *is_asked);
    bool ok = true;
    inquiry->was_denied = false;
    for (size_t first = 0; ok && first < count; first++) {
        if (is_asked[first] || times[first] == QUEUE_ADMIN_SKIP) {
            times[first] = is_asked[first] ? times[first] : -1;
            continue;
        }
        errand.leader =
            first < topic->partition_count ? topic->partitions[first].leader_address : NULL;
        errand.count = 0;
        for (size_t i = first; i < count && i < topic->partition_count; i++) {
            if (topic->partitions[i].leader_address == errand.leader &&
                times[i] != QUEUE_ADMIN_SKIP) {
                errand.items[errand.count++] =
                    (struct partition_offset){(int32_t)i, times[i], SLICE_NULL};
                is_asked[i] = true;
            }
        }
        ok = errand.leader != NULL ? run(inquiry, &errand, failure)
                                   : failure_set(failure, "partition %zu has no leader", first);
        for (size_t i = 0; i < errand.count; i++) {
            times[errand.items[i].partition] =
                errand.items[i].offset >= 0 ? errand.items[i].offset : -1;
        }
    }
    arena_fini(&arena);
    return ok;
}

bool queue_admin_find_offsets(struct queue_admin *inquiry, const char *topic, size_t count,
                              int64_t *times, struct failure *failure)
{
    const struct topology *topology = inquiry->topology;
    struct arena arena = {0};
    struct cluster_view view;
    inquiry->was_denied = false;
    bool ok = topology->describe(topology->context, &topic, 1, &arena, &view, failure) &&
              queue_admin_ask_leaders(inquiry, &view.topics[0], count, times, failure);
    arena_fini(&arena);
    return ok;
}

/* As conclude(), with the broker's own `text`, which may be NULL. Frees `event`, which holds it. */
static bool conclude_change(struct queue_admin *inquiry, rd_kafka_event_t *event,
                            rd_kafka_resp_err_t error, const char *text, struct failure *failure)
{
    struct failure explained;
    bool has_text = text != NULL && text[0] != '\0' && strcmp(text, rd_kafka_err2str(error)) != 0;
    failure_set(&explained, "%s: %s", rd_kafka_err2str(error), has_text ? text : "");
    if (event != NULL) {
        rd_kafka_event_destroy(event);
    }
    if (conclude(inquiry, error, failure)) {
        return true;
    }
    inquiry->was_refused = event != NULL && !inquiry->was_denied &&
                           error != RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT &&
                           error != RD_KAFKA_RESP_ERR_NOT_CONTROLLER;
    if (has_text && !inquiry->was_denied) {
        *failure = explained;
    }
    return false;
}

bool queue_admin_create_topic(struct queue_admin *inquiry, const char *topic, int32_t replicas,
                              const struct property *settings, struct failure *failure)
{
    if (!open_client(inquiry, failure)) {
        return false;
    }
    rd_kafka_NewTopic_t *request =
        rd_kafka_NewTopic_new(topic, 1, replicas, failure->cause, sizeof failure->cause);
    if (request == NULL) {
        close_client(inquiry);
        return false;
    }
    for (; settings->name != NULL; settings++) {
        rd_kafka_NewTopic_set_config(request, settings->name, settings->value);
    }
    rd_kafka_CreateTopics(inquiry->client, &request, 1, inquiry->options, inquiry->answers);
    rd_kafka_NewTopic_destroy(request);

    rd_kafka_resp_err_t error = 0;
    const char *text = NULL;
    rd_kafka_event_t *event = await(inquiry, &error);
    if (event != NULL) {
        size_t found = 0;
        const rd_kafka_topic_result_t **topics =
            rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &found);
        error = found > 0 ? rd_kafka_topic_result_error(topics[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
        text = found > 0 ? rd_kafka_topic_result_error_string(topics[0]) : NULL;
    }
    inquiry->has_created = error == RD_KAFKA_RESP_ERR_NO_ERROR;
    error = error != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ? error : 0;
    return conclude_change(inquiry, event, error, text, failure);
}

/* AlterConfigs drops the overrides that it does not name, and librdkafka 2.0 has no other call. */
static bool copy_overrides(const struct queue_admin *inquiry, rd_kafka_ConfigResource_t *request,
                           const char *except, struct failure *failure)
{
    const struct topology *topology = inquiry->topology;
    struct arena arena = {0};
    struct config_view view = {.name = slice_of(rd_kafka_ConfigResource_name(request))};
    bool ok = topology->configs(topology->context, NULL, OWNER_TOPIC, &view, 1, &arena, failure) &&
              (view.error == NULL || failure_set(failure, "%s", view.error));
    for (size_t i = 0; ok && i < view.value_count; i++) {
        const struct config_value *v = &view.values[i];
        if (v->source != SOURCE_TOPIC || slice_is(v->key, except)) {
            continue;
        }
        ok = v->value.data != NULL ||
             failure_set(failure, "its %.*s cannot be read", SLICE_ARGS(v->key));
        if (ok) {
            rd_kafka_ConfigResource_set_config(request, arena_string(&arena, v->key),
                                               arena_string(&arena, v->value));
        }
    }
    arena_fini(&arena);
    return ok;
}

bool queue_admin_set_config(struct queue_admin *inquiry, const char *topic, struct property setting,
                            struct failure *failure)
{
    rd_kafka_ConfigResource_t *request =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    if (!copy_overrides(inquiry, request, setting.name, failure) ||
        !open_client(inquiry, failure)) {
        rd_kafka_ConfigResource_destroy(request);
        return false;
    }
    rd_kafka_ConfigResource_set_config(request, setting.name, setting.value);
    rd_kafka_AlterConfigs(inquiry->client, &request, 1, inquiry->options, inquiry->answers);
    rd_kafka_ConfigResource_destroy(request);

    rd_kafka_resp_err_t error = 0;
    const char *text = NULL;
    rd_kafka_event_t *event = await(inquiry, &error);
    if (event != NULL) {
        size_t found = 0;
        const rd_kafka_ConfigResource_t **topics = rd_kafka_AlterConfigs_result_resources(
            rd_kafka_event_AlterConfigs_result(event), &found);
        error = found > 0 ? rd_kafka_ConfigResource_error(topics[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
        text = found > 0 ? rd_kafka_ConfigResource_error_string(topics[0]) : NULL;
    }
    return conclude_change(inquiry, event, error, text, failure);
}
