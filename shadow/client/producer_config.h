/*
 * producer_config: makes librdkafka handles that reach the cluster directly, as holdfast itself.
 *
 * They use `upstream.credentials` and never the relay certificate. Where the credentials do not
 * say, TLS and the CA follow `upstream.tls`, and SASL is on when a mechanism is named.
 */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/context.h"
#include "base/failure.h"

/* The value that holdfast's own connections use for a librdkafka property, or NULL. */
const char *producer_config_property(const struct settings *settings, const char *name);

/* Whether librdkafka accepts one of the credentials. The failure never holds the value. */
MUST_USE bool producer_config_check_property(const struct property *property,
                                             struct failure *failure);

/* A configuration to add callbacks to, for producer_config_open. `extra` ends with a NULL name, and
 * may be NULL. The opaque pointer is taken: librdkafka's own log goes to `env`, at debug level. */
MUST_USE rd_kafka_conf_t *producer_config_configure(const struct context *env,
                                                    const struct property *extra,
                                                    struct failure *failure);

/* Takes over `conf`; when that is NULL, so is the result. Free with rd_kafka_destroy. */
MUST_USE rd_kafka_t *producer_config_open(rd_kafka_type_t type, rd_kafka_conf_t *conf,
                                          struct failure *failure);
