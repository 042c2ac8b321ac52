/*
 * broker_pool: finds a broker that answers, and keeps a few links open between questions.
 *
 * A question for any broker goes to the one that answered last, then to the bootstrap addresses,
 * then to the brokers last listed. Each gets a short time at first, so that a silent one does not
 * hide the rest.
 *
 * Limits   64 idle links. A reload closes them.
 * Threads  Any but a relay loop. No lock is held while waiting.
 */
#pragma once

#include "shadow/client/broker_conn.h"

/* May be called more than once, and so must change nothing in the cluster. */
typedef bool broker_pool_question(struct broker_conn *link, void *context,
                                  struct call_ctx *attempt);

struct broker_pool *broker_pool_new(struct settings_source *settings);
void broker_pool_free(struct broker_pool *pool);

/* Asks the broker at `address`, or any when that is NULL. The cause names each that failed. */
MUST_USE bool broker_pool_ask(struct broker_pool *pool, const struct address *address,
                              broker_pool_question *question, void *context,
                              struct call_ctx *attempt);

/* Replaces the brokers to fall back on. With none, the next question starts from the bootstrap
 * addresses, on a new link. */
void broker_pool_set_brokers(struct broker_pool *pool, const struct address *brokers, size_t count);

/* The broker that answered last may be behind the others, so the next question starts elsewhere. */
void broker_pool_move_on(struct broker_pool *pool);

/* The next question for any broker starts at `address`. */
void broker_pool_prefer(struct broker_pool *pool, const struct address *address);
