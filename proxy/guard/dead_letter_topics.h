/*
 * dead_letter_topics: gives a dead-letter topic that a client creates the settings that keep its
 * dead letters. A name is such a topic's if it ends in .dlq, or is some queue's
 * `dead_letter_topic`.
 *
 * Invariants  No topic comes into being that the broker would not have made for that client.
 *             A setting that the client names is never changed.
 *             If the cluster refuses these settings, the topic is made as the client asked.
 */
#pragma once

#include "proxy/guard/guard.h"

/* Adds to CreateTopics the retention that a dead-letter topic's entry leaves out. It goes before
 * the guard, which then judges and records what is really created. */
struct request_filter dead_letter_topics_filter(void);

bool dead_letter_topics_has(const struct settings *settings, struct slice name);

/* `is_settled` is false if the attempt may succeed later. The broker must not auto-create the topic
 * meanwhile. */
typedef void dead_letter_topic_fn(void *context, bool is_settled);

/* Creates a missing one, ahead of a broker that would auto-create it with its defaults. */
void dead_letter_topics_create(const struct guard *g, struct request_ctx *ctx, struct slice name,
                               dead_letter_topic_fn *done, void *context);
