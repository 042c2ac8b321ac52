/*
 * authz_probe: asks the broker what a client may do, on that client's own connection.
 *
 * holdfast probes before it refuses, spends an approval or serves anything itself, so that it
 * grants and reveals nothing that the broker would not. No response means no.
 * No probe changes anything, whatever the broker makes of it.
 *
 * Limits   A granted right is remembered for 20 s on its connection, so a revoked one ends within
 *          30 s; a new login forgets all. Refusals are not remembered.
 * Threads  As request_ctx.h: a probe is the filter's one request in flight, and may call back at
 *          once.
 */
#pragma once

#include "base/wire/metadata.h"
#include "proxy/relay/request_ctx.h"

/* `response` is NULL when there is none; else it lives in the request's arena. Topics are in the
 * broker's order, each with its authorised operations, and its id from Kafka 2.8. */
typedef void probe_topics_fn(void *context, const struct metadata_response *response);

/* Fresh Metadata that creates no topic. Topics are all named, or all given by id. */
void probe_topics(struct request_ctx *ctx, const struct topic_ref *topics, size_t count,
                  probe_topics_fn *done, void *context);

enum probe_verdict {
    PROBE_ALLOWED,
    PROBE_DENIED,
    PROBE_UNANSWERED,
};

typedef void probe_verdict_fn(void *context, enum probe_verdict verdict);

void probe_cluster_right(struct request_ctx *ctx, enum acl_operation operation,
                         probe_verdict_fn *done, void *context);
void probe_group_read(struct request_ctx *ctx, struct slice group, probe_verdict_fn *done,
                      void *context);

/* Within a TxnOffsetCommit, whose group and one of whose real topics this is given. */
void probe_transaction_write(struct request_ctx *ctx, struct slice transactional_id,
                             struct slice group, struct slice topic, probe_verdict_fn *done,
                             void *context);

/* The broker's error for this topic, or its denial of the operation. This is only for deciding who
 * is told of a refusal: where rights are not reported, that is whoever may describe the topic. */
int16_t topic_error_before_refusal(const struct metadata_topic *topic,
                                   enum acl_operation operation);

/* False also while the broker's versions are not known. */
bool probe_broker_lacks(const struct request_ctx *ctx, enum api_key key);

/* The version of DescribeGroups that tells the most about any group, even a missing one. */
int16_t probe_groups_version(const struct request_ctx *ctx);

struct group_state {
    int16_t error_code; /* ERROR_COORDINATOR_NOT_AVAILABLE if the broker gave no response */
    bool exists;
    bool subscribes; /* its consumers join it, rather than assign partitions to themselves */
    bool has_members;
};

typedef void probe_group_fn(void *context, struct group_state state);

/* What the broker has under this id: a classic group, a consumer group or a Streams group. */
void probe_group_state(struct request_ctx *ctx, struct slice group, probe_group_fn *done,
                       void *context);

/* Settles request_ctx_share_support, unless `done` is told PROBE_UNANSWERED. */
void probe_share_support(struct request_ctx *ctx, probe_verdict_fn *done, void *context);
