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

/* OLD */
static inline rd_kafka_t *old_open(const struct context *env, struct failure *failure)
{
    static struct producer_conn_set conns;
    producer_conn_set_init(&conns, env);
    return producer_config_new_handle(&conns, &(struct property){0}, failure);
}
#define producer_config_configure(env, extra, failure) (env)
#define producer_config_open(type, env, failure) old_open(env, failure)
