#include "shadow/client/producer_config.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/buffer.h"

/* What producer_config_property derives when the credentials leave it out. */
static const char *const derived[] = {
    "security.protocol",
    "ssl.ca.location",
    "ssl.endpoint.identification.algorithm",
};

const char *producer_config_property(const struct settings *settings, const char *name)
{
    const char *given = settings_credential(settings, name);
    const struct upstream_tls_settings *tls = &settings->upstream.tls;
    if (given != NULL) {
        return given;
    }
    if (strcmp(name, "sasl.mechanism") == 0) {
        return settings_credential(settings, "sasl.mechanisms");
    }
    if (strcmp(name, "security.protocol") == 0) {
        if (settings_credential(settings, "sasl.mechanism") != NULL ||
            settings_credential(settings, "sasl.mechanisms") != NULL) {
            return tls->enabled ? "sasl_ssl" : "sasl_plaintext";
        }
        return tls->enabled ? "ssl" : "plaintext";
    }
    if (strcmp(name, "ssl.ca.location") == 0) {
        return tls->ca;
    }
    if (strcmp(name, "ssl.endpoint.identification.algorithm") == 0) {
        return !tls->enabled || tls->verify_hostname ? "https" : "none";
    }
    return NULL;
}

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

bool producer_config_check_property(const struct property *property, struct failure *failure)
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

rd_kafka_t *producer_config_new_handle(struct producer_conn_set *conns,
                                       const struct property *tuning, struct failure *failure)
{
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
    for (size_t i = 0; ok && i < COUNT_OF(derived); i++) {
        const char *value = producer_config_property(settings, derived[i]);
        ok = value == NULL || set(conf, derived[i], value, failure);
    }
    for (size_t i = 0; ok && i < upstream->credential_count; i++) {
        ok = set(conf, upstream->credentials[i].name, upstream->credentials[i].value, failure);
    }
    ok = ok && set(conf, "security.protocol", "plaintext", failure); /* producer_conn secures it */
    for (; ok && tuning->name != NULL; tuning++) {
        ok = set(conf, tuning->name, tuning->value, failure);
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
