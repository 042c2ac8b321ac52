/*
 * producer_conn: makes librdkafka's connections, so that all of holdfast's own have the same
 * keep-alive, trust and login, whichever librdkafka is installed.
 *
 * librdkafka speaks plaintext into one end of a socket pair. A thread opens a broker_conn, logs in,
 * and copies bytes between the two until either closes. It counts their frames, so that it can
 * renew the login between two requests, when no response is owed. Every request must have a
 * response.
 *
 * Limits   A thread and 128 KiB for each connection, of which librdkafka has one for each broker.
 * Threads  Any may open one.
 */
#pragma once

#include <pthread.h>

#include "base/context.h"

/* Those of one librdkafka handle. */
struct producer_conn_set {
    const struct context *env;
    int stop_fd;
    pthread_mutex_t lock;
    struct producer_conn *unjoined;
};

void producer_conn_set_init(struct producer_conn_set *set, const struct context *env);

/* Ends the connections that are still open, promptly. */
void producer_conn_set_fini(struct producer_conn_set *set);

/* Does not block. Returns librdkafka's socket, which the caller closes; or -1, with errno. */
MUST_USE int producer_conn_open(struct producer_conn_set *set, const struct address *broker);
