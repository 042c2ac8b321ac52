#include "shadow/cluster/feed.h"

#include "shadow/cluster/client.h"

enum {
    /* As in `tuning`. */
    QUEUED_BYTES = 4096 * 1000,
    QUEUED_RECORDS = 50000,
    PLACES = 16,
};

static const struct property tuning[] = {
    {"isolation.level", "read_committed"},
    {"check.crcs", "true"},
    {"auto.offset.reset", "error"},
    {"enable.partition.eof", "true"},
    {"auto.commit.enable", "false"},
    {"enable.auto.offset.store", "false"},
    /* A partition that is started waits for the fetch that its broker is holding. */
    {"fetch.wait.max.ms", "100"},
    {"fetch.max.bytes", "1048576"},
    {"receive.message.max.bytes", "2147483647"},
    {"queued.max.messages.kbytes", "4096"},
    {"queued.min.messages", "50000"},
    {"socket.timeout.ms", "15000"},
    {NULL, NULL},
};

/* Where the last record from one broker was. */
struct place {
    bool is_set;
    int32_t partition;
    int64_t offset;
};

struct feed {
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    rd_kafka_topic_t *side; /* NULL until it is needed */
    char *side_name;
    rd_kafka_queue_t *messages;
    rd_kafka_queue_t *events;
    void (*wake)(void *context);
    void *context;

    rd_kafka_message_t *message; /* that the last item borrows from */
    struct record_header *headers;
    size_t header_capacity;
    struct failure last_error;

    /* Since `messages` was last found empty. */
    size_t run_bytes;
    size_t run_records;
    struct place places[PLACES];
};

static void on_arrival(rd_kafka_t *client, void *context)
{
    (void)client;
    struct feed *feed = context;
    feed->wake(feed->context);
}

struct feed *feed_open(const struct environment *env, const char *topic, const char *side_topic,
                       void (*wake)(void *context), void *context, struct failure *failure)
{
    rd_kafka_conf_t *conf = client_configure(env, tuning, failure);
    if (conf != NULL) {
        rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR);
    }
    rd_kafka_t *client = client_open(RD_KAFKA_CONSUMER, conf, failure);
    if (client == NULL) {
        return NULL;
    }
    struct feed *feed = mem_alloc(sizeof *feed);
    *feed = (struct feed){
        .client = client,
        .topic = rd_kafka_topic_new(client, topic, NULL),
        .side_name = mem_string(side_topic),
        .messages = rd_kafka_queue_new(client),
        .events = rd_kafka_queue_get_main(client),
        .wake = wake,
        .context = context,
    };
    CHECK(feed->topic != NULL);
    rd_kafka_queue_cb_event_enable(feed->messages, on_arrival, feed);
    rd_kafka_queue_cb_event_enable(feed->events, on_arrival, feed);
    return feed;
}

static void drop_message(struct feed *feed)
{
    if (feed->message != NULL) {
        rd_kafka_message_destroy(feed->message);
        feed->message = NULL;
    }
}

void feed_mute(struct feed *feed)
{
    rd_kafka_queue_cb_event_enable(feed->messages, NULL, NULL);
    rd_kafka_queue_cb_event_enable(feed->events, NULL, NULL);
}

void feed_close(struct feed *feed)
{
    feed_mute(feed);
    drop_message(feed);
    rd_kafka_queue_destroy(feed->messages);
    rd_kafka_queue_destroy(feed->events);
    rd_kafka_topic_destroy(feed->topic);
    if (feed->side != NULL) {
        rd_kafka_topic_destroy(feed->side);
    }
    rd_kafka_destroy(feed->client);
    free(feed->side_name);
    free(feed->headers);
    free(feed);
}

void feed_start(struct feed *feed, int32_t partition, int64_t offset)
{
    bool is_side = partition == FEED_SIDE;
    if (is_side && feed->side == NULL) {
        feed->side = rd_kafka_topic_new(feed->client, feed->side_name, NULL);
        CHECK(feed->side != NULL);
    }
    CHECK(rd_kafka_consume_start_queue(is_side ? feed->side : feed->topic, is_side ? 0 : partition,
                                       offset, feed->messages) == 0);
}

void feed_stop(struct feed *feed, int32_t partition)
{
    bool is_side = partition == FEED_SIDE;
    /* This fails only for a partition that librdkafka has dropped already. */
    (void)rd_kafka_consume_stop(is_side ? feed->side : feed->topic, is_side ? 0 : partition);
    for (size_t i = 0; i < PLACES; i++) {
        feed->places[i].is_set &= feed->places[i].partition != partition;
    }
}

/* Once its queue has been full, librdkafka 2.0 takes up to a second to see that it has emptied.
 * Restarting one partition on each broker makes it look now. */
static void end_run(struct feed *feed)
{
    bool was_full = feed->run_bytes >= QUEUED_BYTES || feed->run_records >= QUEUED_RECORDS;
    for (size_t i = 0; i < PLACES; i++) {
        struct place place = feed->places[i];
        feed->places[i].is_set = false;
        if (place.is_set && was_full) {
            feed_stop(feed, place.partition);
            feed_start(feed, place.partition, place.offset + 1);
        }
    }
    feed->run_bytes = 0;
    feed->run_records = 0;
}

static bool read_headers(struct feed *feed, struct record *record)
{
    rd_kafka_headers_t *headers = NULL;
    rd_kafka_resp_err_t error = rd_kafka_message_headers(feed->message, &headers);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        return error == RD_KAFKA_RESP_ERR__NOENT;
    }
    record->header_count = rd_kafka_header_cnt(headers);
    if (record->header_count > feed->header_capacity) {
        feed->header_capacity = record->header_count;
        feed->headers = mem_resize(feed->headers, feed->header_capacity, sizeof *feed->headers);
    }
    for (size_t i = 0; i < record->header_count; i++) {
        const char *name = NULL;
        const void *value = NULL;
        size_t size = 0;
        CHECK(rd_kafka_header_get_all(headers, i, &name, &value, &size) == 0);
        feed->headers[i] =
            (struct record_header){slice_of(name), {value, value != NULL ? size : 0}};
    }
    record->headers = feed->headers;
    return true;
}

static void read_record(struct feed *feed, struct feed_item *item)
{
    const rd_kafka_message_t *message = feed->message;
    struct record *record = &item->record;
    if (!read_headers(feed, record)) {
        item->event = FEED_ERROR;
        item->cause = "the record's headers are malformed, or more than 100,000";
        return;
    }
    item->event = FEED_RECORD;
    record->timestamp_ms = rd_kafka_message_timestamp(message, NULL);
    record->key = (struct slice){message->key, message->key_len};
    record->value = (struct slice){message->payload, message->len};

    feed->run_bytes += message->len;
    feed->run_records++;
    feed->places[(uint32_t)item->broker % PLACES] =
        (struct place){true, record->partition, record->offset};
}

static enum feed_event event_of(rd_kafka_resp_err_t error)
{
    switch (error) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        return FEED_END;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        return FEED_OUT_OF_RANGE;
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return FEED_LOST;
    default:
        return FEED_ERROR;
    }
}

static bool next_disconnection(struct feed *feed, struct feed_item *item)
{
    bool found = false;
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(feed->events, 0)) != NULL;) {
        found = true;
        failure_set(&feed->last_error, "%s", rd_kafka_event_error_string(event));
        rd_kafka_event_destroy(event);
    }
    *item = (struct feed_item){.event = FEED_DISCONNECTED, .cause = feed->last_error.cause};
    return found;
}

bool feed_next(struct feed *feed, struct feed_item *item)
{
    drop_message(feed);
    /* A disconnection must not be overtaken by a record that came after it. */
    if (rd_kafka_queue_length(feed->events) > 0 && next_disconnection(feed, item)) {
        return true;
    }
    const rd_kafka_message_t *message = feed->message = rd_kafka_consume_queue(feed->messages, 0);
    if (message == NULL) {
        end_run(feed);
        return next_disconnection(feed, item);
    }
    bool is_side = message->rkt != NULL && message->rkt == feed->side;
    *item = (struct feed_item){
        .record = {.partition = is_side ? FEED_SIDE : message->partition,
                   .offset = message->offset},
        .broker = rd_kafka_message_broker_id(message),
    };
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
        read_record(feed, item);
    } else {
        bool has_partition = message->rkt != NULL && message->partition >= 0;
        item->event = has_partition ? event_of(message->err) : FEED_LOST;
        item->cause = rd_kafka_message_errstr(message);
    }
    return true;
}
