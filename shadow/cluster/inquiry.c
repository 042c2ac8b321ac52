#include "shadow/cluster/inquiry.h"

#include "shadow/cluster/client.h"

enum {
    TIMEOUT_MS = 5000,
    /* librdkafka's work on a list of partitions grows with the square of its length. */
    PARTITIONS_PER_REQUEST = 500,
};

struct inquiry {
    const struct environment *env;
    char *group;
    bool was_denied;

    /* All NULL while it is closed. */
    const struct settings *settings;
    rd_kafka_t *client;
    rd_kafka_queue_t *answers;
    rd_kafka_AdminOptions_t *options;
};

struct inquiry *inquiry_new(const struct environment *env, const char *group)
{
    struct inquiry *inquiry = mem_alloc(sizeof *inquiry);
    inquiry->env = env;
    inquiry->group = mem_string(group);
    return inquiry;
}

static void close_client(struct inquiry *inquiry)
{
    if (inquiry->client != NULL) {
        rd_kafka_AdminOptions_destroy(inquiry->options);
        rd_kafka_queue_destroy(inquiry->answers);
        rd_kafka_destroy_flags(inquiry->client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
        inquiry->client = NULL;
        settings_release(inquiry->settings);
        inquiry->settings = NULL;
    }
}

void inquiry_free(struct inquiry *inquiry)
{
    close_client(inquiry);
    free(inquiry->group);
    free(inquiry);
}

bool inquiry_was_denied(const struct inquiry *inquiry)
{
    return inquiry->was_denied;
}

/* Keeps the last of the connections' errors, such as a login that failed. */
static bool take_errors(struct inquiry *inquiry, struct failure *last)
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

static bool open_client(struct inquiry *inquiry, struct failure *failure)
{
    inquiry->was_denied = false;
    const struct settings *newest = settings_acquire(inquiry->env->settings);
    if (newest != inquiry->settings) {
        close_client(inquiry); /* a reload may have changed the credentials */
    }
    settings_release(newest);
    if (inquiry->client != NULL) {
        struct failure past;
        take_errors(inquiry, &past);
        return true;
    }
    const struct property tuning[] = {
        {"group.id", inquiry->group},
        {"enable.auto.commit", "false"},
        {"isolation.level", "read_uncommitted"},
        {"socket.timeout.ms", "5000"},
        {"session.timeout.ms", "5000"}, /* how long a commit waits for a coordinator */
        {NULL, NULL},
    };
    rd_kafka_conf_t *conf = client_configure(inquiry->env, tuning, failure);
    if (conf != NULL) {
        rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR);
    }
    inquiry->client = client_open(RD_KAFKA_CONSUMER, conf, failure);
    if (inquiry->client == NULL) {
        return false;
    }
    inquiry->settings = settings_acquire(inquiry->env->settings);
    inquiry->answers = rd_kafka_queue_new(inquiry->client);
    inquiry->options = rd_kafka_AdminOptions_new(inquiry->client, RD_KAFKA_ADMIN_OP_ANY);
    rd_kafka_AdminOptions_set_request_timeout(inquiry->options, TIMEOUT_MS, NULL, 0);
    return true;
}

/* A coordinator that may not be looked up is a timeout, and its cause goes to the consumer. */
static rd_kafka_resp_err_t explain_timeout(struct inquiry *inquiry, rd_kafka_resp_err_t error)
{
    rd_kafka_message_t *message = rd_kafka_consumer_poll(inquiry->client, 0);
    if (message != NULL) {
        error = message->err != 0 ? message->err : error;
        rd_kafka_message_destroy(message);
    }
    return error;
}

/* Everything that was borrowed from the client must have been given back. */
static bool conclude(struct inquiry *inquiry, rd_kafka_resp_err_t error, struct failure *failure)
{
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
        return true;
    }
    if (error < RD_KAFKA_RESP_ERR__END) {
        error = explain_timeout(inquiry, error);
    }
    inquiry->was_denied = error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                          error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    bool has_deeper_cause = error < RD_KAFKA_RESP_ERR__END && take_errors(inquiry, failure);
    close_client(inquiry);
    if (has_deeper_cause) {
        return failure_wrap(failure, "%s", rd_kafka_err2str(error));
    }
    return failure_set(failure, "%s%s", rd_kafka_err2str(error),
                       inquiry->was_denied ? " (for the user in upstream.credentials)" : "");
}

/* NULL after a failure of the request as a whole. */
static rd_kafka_event_t *await(struct inquiry *inquiry, rd_kafka_resp_err_t *error)
{
    rd_kafka_event_t *event = rd_kafka_queue_poll(inquiry->answers, TIMEOUT_MS + 1000);
    *error = event != NULL ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (event != NULL && *error != 0) {
        rd_kafka_event_destroy(event);
        return NULL;
    }
    return event;
}

static rd_kafka_topic_partition_list_t *list_of(const char *topic, size_t count)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    rd_kafka_topic_partition_list_add_range(list, topic, 0, (int32_t)count - 1);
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

bool inquiry_read_group(struct inquiry *inquiry, const char *topic, size_t count,
                        struct group_offset *offsets, struct arena *arena, struct failure *failure)
{
    if (!open_client(inquiry, failure)) {
        return false;
    }
    rd_kafka_topic_partition_list_t *list = list_of(topic, count);
    rd_kafka_resp_err_t error = rd_kafka_committed(inquiry->client, list, TIMEOUT_MS);
    error = error != 0 ? error : first_error(list);
    for (int i = 0; i < list->cnt; i++) {
        const rd_kafka_topic_partition_t *item = &list->elems[i];
        offsets[item->partition] = (struct group_offset){
            item->offset,
            arena_slice(arena, (struct slice){item->metadata, item->metadata_size}),
        };
    }
    rd_kafka_topic_partition_list_destroy(list);
    return conclude(inquiry, error, failure);
}

bool inquiry_write_group(struct inquiry *inquiry, const char *topic, size_t count,
                         const struct group_offset *offsets, struct failure *failure)
{
    if (!open_client(inquiry, failure)) {
        return false;
    }
    rd_kafka_topic_partition_list_t *list = list_of(topic, count);
    for (size_t i = 0; i < count; i++) {
        list->elems[i].offset = offsets[i].offset;
        list->elems[i].metadata = slice_to_string(offsets[i].metadata);
        list->elems[i].metadata_size = offsets[i].metadata.size;
    }
    rd_kafka_resp_err_t error =
        rd_kafka_commit_queue(inquiry->client, list, inquiry->answers, NULL, NULL);
    rd_kafka_topic_partition_list_destroy(list);
    rd_kafka_event_t *event = error == 0 ? await(inquiry, &error) : NULL;
    if (event != NULL) {
        error = first_error(rd_kafka_event_topic_partition_list(event));
        rd_kafka_event_destroy(event);
    }
    return conclude(inquiry, error, failure);
}

bool inquiry_erase_group(struct inquiry *inquiry, const char *topic, size_t count,
                         struct failure *failure)
{
    close_client(inquiry); /* a new one remembers no coordinator */
    if (!open_client(inquiry, failure)) {
        return false;
    }
    rd_kafka_topic_partition_list_t *list = list_of(topic, count);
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
    return error == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND || conclude(inquiry, error, failure);
}

bool inquiry_find_offsets(struct inquiry *inquiry, const char *topic, size_t count, int64_t *times,
                          struct failure *failure)
{
    if (!open_client(inquiry, failure)) {
        return false;
    }
    rd_kafka_resp_err_t error = 0;
    for (size_t next = 0; error == 0 && next < count;) {
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
        for (; next < count && list->cnt < PARTITIONS_PER_REQUEST; next++) {
            if (times[next] != INQUIRY_SKIP) {
                rd_kafka_topic_partition_list_add(list, topic, (int32_t)next)->offset = times[next];
            }
            times[next] = -1;
        }
        error = list->cnt > 0 ? rd_kafka_offsets_for_times(inquiry->client, list, TIMEOUT_MS) : 0;
        error = error != 0 ? error : first_error(list);
        for (int i = 0; error == 0 && i < list->cnt; i++) {
            times[list->elems[i].partition] =
                list->elems[i].offset >= 0 ? list->elems[i].offset : -1;
        }
        rd_kafka_topic_partition_list_destroy(list);
    }
    return conclude(inquiry, error, failure);
}

bool inquiry_create_topic(struct inquiry *inquiry, const char *topic, size_t replicas,
                          const struct property *settings, struct failure *failure)
{
    if (!open_client(inquiry, failure)) {
        return false;
    }
    rd_kafka_NewTopic_t *request =
        rd_kafka_NewTopic_new(topic, 1, (int)replicas, failure->cause, sizeof failure->cause);
    if (request == NULL) {
        return false;
    }
    for (; settings->name != NULL; settings++) {
        if (settings->value != NULL) {
            rd_kafka_NewTopic_set_config(request, settings->name, settings->value);
        }
    }
    rd_kafka_CreateTopics(inquiry->client, &request, 1, inquiry->options, inquiry->answers);
    rd_kafka_NewTopic_destroy(request);

    rd_kafka_resp_err_t error = 0;
    rd_kafka_event_t *event = await(inquiry, &error);
    if (event != NULL) {
        size_t found = 0;
        const rd_kafka_topic_result_t **topics =
            rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &found);
        error = found > 0 ? rd_kafka_topic_result_error(topics[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
        rd_kafka_event_destroy(event);
    }
    return error == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS || conclude(inquiry, error, failure);
}
