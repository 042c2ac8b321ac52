/*
 * producer_conn: makes librdkafka's connections, so that all of holdfast's own have the same
 * keep-alive, trust and login, whichever librdkafka is installed.
 *
 * librdkafka speaks plaintext into one end of a socket pair. A thread opens a link, logs in, and
 * copies bytes between the two until either closes.
 *
 * Limits   A thread and 128 KiB for each connection, of which librdkafka has one for each broker.
 * Threads  Any may open one.
 */
#pragma once

#include "base/context.h"

struct producer_conns *producer_conns_new(const struct context *env);

/* Ends those that are still open, promptly. */
void producer_conns_free(struct producer_conns *tunnels);
