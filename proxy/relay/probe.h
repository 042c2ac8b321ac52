/*
 * probe: asks the broker what a client may do, on that client's own connection.
 *
 * holdfast probes before it refuses, spends an approval or serves anything itself, so that it
 * grants and reveals nothing that the broker would not. No answer means no.
 *
 * Limits   A granted right is remembered for 20 s on its connection, so a revoked one ends within
 *          30 s; a new login forgets all. Refusals are not remembered.
 * Threads  As exchange.h: a probe is the exchange's one question, and may call back at once.
 */
#pragma once

#include "proxy/relay/exchange.h"
#include "proxy/wire/metadata.h"

/* `answer` is NULL when there is none; else it lives in the exchange's arena. Topics are in the
 * broker's order, each with its authorised operations, and its id from Kafka 2.8. */
typedef void probe_topics_fn(void *context, const struct metadata_response *answer);

/* Fresh Metadata that creates no topic. Topics are all named, or all given by id. */
void probe_topics(struct exchange *e, const struct topic_ref *topics, size_t count,
                  probe_topics_fn *done, void *context);

enum probe_verdict {
    PROBE_ALLOWED,
    PROBE_DENIED,
    PROBE_UNANSWERED,
};

typedef void probe_verdict_fn(void *context, enum probe_verdict verdict);

void probe_cluster_right(struct exchange *e, enum acl_operation operation, probe_verdict_fn *done,
                         void *context);
void probe_group_read(struct exchange *e, struct slice group, probe_verdict_fn *done,
                      void *context);
