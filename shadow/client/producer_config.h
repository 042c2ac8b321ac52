/*
 * producer_config: configures librdkafka to reach the cluster as holdfast itself.
 *
 * Its connections use `upstream.credentials` and never the relay certificate. Where the credentials
 * do not say, TLS and the CA follow `upstream.tls`, and SASL is on when a mechanism is named.
 */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/failure.h"
#include "shadow/client/producer_conn.h"

/* The value that holdfast's own connections use for a librdkafka property, or NULL. */
const char *producer_config_property(const struct settings *settings, const char *name);

/* Whether librdkafka accepts one of the credentials. The failure never holds the value. */
MUST_USE bool producer_config_check_property(const struct property *property,
                                             struct failure *failure);

/* A producer whose connections are made by `conns`, which must outlive it, and whose log goes to
 * holdfast's at debug level. Its main queue gets the delivery reports. `tuning` ends with a NULL
 * name. Free with rd_kafka_destroy. */
MUST_USE rd_kafka_t *producer_config_new_handle(struct producer_conn_set *conns,
                                                const struct property *tuning,
                                                struct failure *failure);
