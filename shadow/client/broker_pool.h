/*
 * broker_pool: finds a broker that answers, and keeps a few connections open between requests.
 *
 * A request for any broker goes to the one that answered last, then to the bootstrap addresses,
 * then to the brokers last listed. Each gets a short time at first, so that a silent one does not
 * hide the rest.
 *
 * Limits   64 idle connections. A reload closes them.
 * Threads  Any but a relay loop. No lock is held while waiting.
 */
#pragma once

#include "shadow/client/broker_conn.h"

struct logins;

struct broker_pool *broker_pool_new(struct settings_source *settings, struct logins *logins);
void broker_pool_free(struct broker_pool *pool);

/* Sends to the broker at `address`, or to any when that is NULL. The request may be sent more than
 * once. The cause of a failure names each broker that was tried. */
MUST_USE bool broker_pool_request(struct broker_pool *pool, const struct address *address,
                                  struct kafka_request *request, struct call_ctx *ctx);

/* Replaces the brokers to fall back on. With none, the next request starts from the bootstrap
 * addresses, on a new connection. */
void broker_pool_set_brokers(struct broker_pool *pool, const struct address *brokers, size_t count);

/* The broker that answered last may be behind the others, so the next request starts elsewhere. */
void broker_pool_rotate(struct broker_pool *pool);

/* The next request for any broker starts at `address`. */
void broker_pool_prefer(struct broker_pool *pool, const struct address *address);
