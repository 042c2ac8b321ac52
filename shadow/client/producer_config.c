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
    const struct context *env = rd_kafka_opaque(client);
    log_debug(env->log, "librdkafka", log_text("facility", facility), log_text("text", text));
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

/* Puts a tunnel in the place of librdkafka's socket. `name` is HOST:PORT, with no brackets. */
static int connect_by_tunnel(int fd, const struct sockaddr *resolved, int size, const char *name,
                             void *context)
{
    (void)resolved, (void)size;
    const struct context *env = context;
    const char *colon = strrchr(name, ':');
    struct address broker;
    int64_t port = 0;
    if (colon == NULL || !slice_to_int64(slice_of(colon + 1), &port) ||
        !address_init(&broker, slice_head(slice_of(name), (size_t)(colon - name)), port)) {
        return EINVAL;
    }
    int tunnel = env->tunnels->open(env->tunnels, &broker);
    if (tunnel < 0) {
        return errno;
    }
    int error = dup3(tunnel, fd, O_CLOEXEC) < 0 ? errno : 0;
    close(tunnel);
    return error;
}

rd_kafka_conf_t *producer_config_configure(const struct context *env, const struct property *extra,
                                           struct failure *failure)
{
    const struct settings *settings = settings_acquire(env->settings);
    const struct upstream_settings *upstream = &settings->upstream;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, (void *)env);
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
    if (ok && env->tunnels != NULL) {
        rd_kafka_conf_set_connect_cb(conf, connect_by_tunnel);
        ok = set(conf, "security.protocol", "plaintext", failure);
    }
    for (; ok && extra != NULL && extra->name != NULL; extra++) {
        ok = set(conf, extra->name, extra->value, failure);
    }
    settings_release(settings);
    if (!ok) {
        rd_kafka_conf_destroy(conf);
        return NULL;
    }
    return conf;
}

rd_kafka_t *producer_config_open(rd_kafka_type_t type, rd_kafka_conf_t *conf,
                                 struct failure *failure)
{
    if (conf == NULL) {
        return NULL;
    }
    rd_kafka_t *client = rd_kafka_new(type, conf, failure->cause, sizeof failure->cause);
    if (client == NULL) {
        rd_kafka_conf_destroy(conf);
        failure_wrap(failure, "upstream.credentials");
    }
    return client;
}
