#include "shadow/client/producer.h"

#include <errno.h>
#include <fcntl.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <unistd.h>

#include "shadow/client/producer_conn.h"
#include "shadow/login/login_config.h"

enum {
    CLOSE_POLL_MS = 100
};

struct producer {
    struct producer_conn_set conns;
    rd_kafka_t *handle;
    rd_kafka_queue_t *events;
    size_t outstanding;
    producer_delivery_fn *on_delivery;
    void (*wake)(void *context);
    void *context;
};

static const struct property codecs[PRODUCER_STYLE_COUNT][2] = {
    [PRODUCER_BATCHED] = {{"compression.codec", "none"}, {"compression.level", "-1"}},
    [PRODUCER_GZIP] = {{"compression.codec", "gzip"}, {"compression.level", "-1"}},
    [PRODUCER_ZSTD] = {{"compression.codec", "zstd"},
                       {"compression.level", "12"}}, /* its highest */
};

static bool set(rd_kafka_conf_t *conf, const char *name, const char *value, struct failure *failure)
{
    char ignored[256]; /* librdkafka's own text quotes the value, which may be a secret */
    switch (rd_kafka_conf_set(conf, name, value, ignored, sizeof ignored)) {
    case RD_KAFKA_CONF_OK:
        return true;
    case RD_KAFKA_CONF_UNKNOWN:
        return failure_set(failure, "librdkafka has no property \"%s\"", name);
    default:
        return failure_set(failure, "librdkafka does not accept this value for \"%s\"", name);
    }
}

bool producer_check_property(const struct property *property, struct failure *failure)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool ok = set(conf, property->name, property->value, failure);
    rd_kafka_conf_destroy(conf);
    return ok;
}

static void forward_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    (void)level;
    const struct producer_conn_set *conns = rd_kafka_opaque(client);
    log_debug(conns->env->log, "librdkafka", log_text("facility", facility),
              log_text("text", text));
}

static bool set_bootstrap(rd_kafka_conf_t *conf, const struct upstream_settings *upstream,
                          struct failure *failure)
{
    struct buffer list = {0};
    for (size_t i = 0; i < upstream->bootstrap_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        buffer_format(&list, "%s%s", i > 0 ? "," : "",
                      address_format(&upstream->bootstrap[i], text));
    }
    bool ok = set(conf, "bootstrap.servers", buffer_string(&list), failure);
    buffer_fini(&list);
    return ok;
}

/* Puts a producer_conn in the place of librdkafka's socket. `name` is HOST:PORT, with no brackets.
 */
static int on_connect(int fd, const struct sockaddr *resolved, int size, const char *name,
                      void *context)
{
    (void)resolved, (void)size;
    const char *colon = strrchr(name, ':');
    struct address broker;
    int64_t port = 0;
    if (colon == NULL || !slice_to_int64(slice_of(colon + 1), &port) ||
        !address_init(&broker, slice_head(slice_of(name), (size_t)(colon - name)), port)) {
        return EINVAL;
    }
    int conn_fd = producer_conn_open(context, &broker);
    if (conn_fd < 0) {
        return errno;
    }
    int error = dup3(conn_fd, fd, O_CLOEXEC) < 0 ? errno : 0;
    close(conn_fd);
    return error;
}

/* Its connections are made by `conns`, which must outlive it. Its main queue gets the delivery
 * reports. */
static rd_kafka_t *new_handle(struct producer_conn_set *conns, enum producer_style style,
                              struct failure *failure)
{
    char timeout_ms[16];
    snprintf(timeout_ms, sizeof timeout_ms, "%d", PRODUCER_WRITE_MS);
    const struct property tuning[] = {
        {"security.protocol", "plaintext"}, /* producer_conn secures it */
        {"acks", "all"},
        {"message.timeout.ms", timeout_ms},
        {"request.timeout.ms", "10000"},
        {"message.max.bytes", "1000000000"},
        {"queue.buffering.max.messages", "10000000"},
        {"topic.metadata.refresh.interval.ms", "10000"},
        {"batch.num.messages", style == PRODUCER_BATCHED ? "10000" : "1"},
        codecs[style][0],
        codecs[style][1],
    };
    const struct settings *settings = settings_acquire(conns->env->settings);
    const struct upstream_settings *upstream = &settings->upstream;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, conns);
    rd_kafka_conf_set_connect_cb(conf, on_connect);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR);
    rd_kafka_conf_set_log_cb(conf, forward_log);

    bool ok = set_bootstrap(conf, upstream, failure) &&
              set(conf, "client.id", "holdfast", failure) &&
              set(conf, "allow.auto.create.topics", "false", failure) &&
              set(conf, "socket.nagle.disable", "true", failure) &&
              set(conf, "reconnect.backoff.max.ms", "2000", failure);
    for (size_t i = 0; ok && i < upstream->credential_count; i++) {
        const struct property *given = &upstream->credentials[i];
        ok = login_config_knows(given->name) || set(conf, given->name, given->value, failure);
    }
    for (size_t i = 0; ok && i < COUNT_OF(tuning); i++) {
        ok = set(conf, tuning[i].name, tuning[i].value, failure);
    }
    settings_release(settings);

    rd_kafka_t *handle = NULL;
    if (ok) {
        handle = rd_kafka_new(RD_KAFKA_PRODUCER, conf, failure->cause, sizeof failure->cause);
        if (handle == NULL) {
            failure_wrap(failure, "upstream.credentials");
        }
    }
    if (handle == NULL) {
        rd_kafka_conf_destroy(conf);
    }
    return handle;
}

static void on_arrival(rd_kafka_t *handle, void *context)
{
    (void)handle;
    struct producer *producer = context;
    producer->wake(producer->context);
}

struct producer *producer_open(const struct context *env, enum producer_style style,
                               producer_delivery_fn *on_delivery, void (*wake)(void *context),
                               void *context, struct failure *failure)
{
    struct producer *producer = mem_alloc(sizeof *producer);
    *producer = (struct producer){.on_delivery = on_delivery, .wake = wake, .context = context};
    producer_conn_set_init(&producer->conns, env);
    producer->handle = new_handle(&producer->conns, style, failure);
    if (producer->handle == NULL) {
        producer_conn_set_fini(&producer->conns);
        free(producer);
        return NULL;
    }
    producer->events = rd_kafka_queue_get_main(producer->handle);
    rd_kafka_queue_cb_event_enable(producer->events, wake != NULL ? on_arrival : NULL, producer);
    return producer;
}

static enum producer_result result_of(rd_kafka_resp_err_t error)
{
    switch (error) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return PRODUCER_WRITTEN;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return PRODUCER_TOO_LARGE;
    default:
        return PRODUCER_FAILED;
    }
}

static void take_reports(struct producer *producer, int timeout_ms)
{
    for (rd_kafka_event_t *event;
         (event = rd_kafka_queue_poll(producer->events, timeout_ms)) != NULL; timeout_ms = 0) {
        for (const rd_kafka_message_t *m; (m = rd_kafka_event_message_next(event)) != NULL;) {
            producer->outstanding--;
            producer->on_delivery(m->_private, result_of(m->err),
                                  m->err != 0 ? rd_kafka_err2str(m->err) : NULL);
        }
        rd_kafka_event_destroy(event);
    }
}

void producer_poll(struct producer *producer)
{
    take_reports(producer, 0);
}

void producer_cancel(struct producer *producer)
{
    rd_kafka_purge(producer->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                                         RD_KAFKA_PURGE_F_NON_BLOCKING);
}

bool producer_is_idle(const struct producer *producer)
{
    return producer->outstanding == 0;
}

void producer_close(struct producer *producer)
{
    if (producer == NULL) {
        return;
    }
    rd_kafka_queue_cb_event_enable(producer->events, NULL, NULL);
    while (producer->outstanding > 0) {
        producer_cancel(producer);
        take_reports(producer, CLOSE_POLL_MS);
    }
    rd_kafka_queue_destroy(producer->events);
    rd_kafka_destroy(producer->handle);
    producer_conn_set_fini(&producer->conns);
    free(producer);
}

bool producer_send(struct producer *producer, const char *topic, const struct record *record,
                   void *ticket, struct failure *failure)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        const struct record_header *h = &record->headers[i];
        rd_kafka_header_add(headers, (const char *)h->name.data, (ssize_t)h->name.size,
                            h->value.data, (ssize_t)h->value.size);
    }
    rd_kafka_resp_err_t error =
        rd_kafka_producev(producer->handle, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_PARTITION(0),
                          RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                          RD_KAFKA_V_KEY(record->key.data, record->key.size),
                          RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
                          RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(ticket), RD_KAFKA_V_END);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
        rd_kafka_headers_destroy(headers);
        return failure_set(failure, "%s", rd_kafka_err2str(error));
    }
    producer->outstanding++;
    return true;
}

bool producer_check_connection(const struct context *env, int timeout_ms, struct failure *failure)
{
    struct producer *producer = producer_open(env, PRODUCER_BATCHED, NULL, NULL, NULL, failure);
    if (producer == NULL) {
        return false;
    }
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t error =
        rd_kafka_metadata(producer->handle, false, NULL, &metadata, timeout_ms);
    failure_set(failure, "librdkafka cannot connect (%s); --log-level debug shows why",
                rd_kafka_err2str(error));
    if (metadata != NULL) {
        rd_kafka_metadata_destroy(metadata);
    }
    producer_close(producer);
    return metadata != NULL;
}

const char *producer_library_version(void)
{
    return rd_kafka_version_str();
}

const char *producer_error_text(int16_t error_code)
{
    return rd_kafka_err2str(error_code);
}
