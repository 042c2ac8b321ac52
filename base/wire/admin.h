/*
 * admin: the requests that change a cluster, and their responses; and Produce, when it is held
 * whole.
 *
 * These messages have one shape: a list of named things, each perhaps with a list of partitions,
 * and a response that mirrors it with an error for each. So they share one struct, and a table
 * (admin_layouts.c) says which member each field of each message goes to. The guard can then take
 * items out of any request, and put rows into any response, in one way.
 *
 * Invariants  Encoding what was decoded gives the same message, tagged fields included.
 */
#pragma once

#include "base/wire/schema.h"

/* Kafka's numbers for the kinds of thing that have a configuration. */
enum config_resource {
    CONFIG_OF_TOPIC = 2,
    CONFIG_OF_BROKER = 4,
    CONFIG_OF_GROUP = 32,
};

enum {
    ELECTION_PREFERRED = 0,
    FEATURE_UPGRADE = 1,
};

#define FEATURE_ELR "eligible.leader.replicas.version"

struct admin_list {
    struct admin_part *parts; /* NULL for a null array */
    size_t count;
};

/* A whole message, or one entry of a list. A member that its layout does not fill is zero. The
 * members of a union belong to different messages: use the name that Kafka has in yours. */
struct admin_part {
    struct slice name; /* of a topic, group, resource, feature or config key */
    struct uuid id;
    union {
        int64_t index; /* of a partition */
        int64_t broker_id, controller_id, voter_id, producer_id;
    };

    struct admin_list items; /* topics, partitions, groups, resources, features or markers */
    struct admin_list configs;
    struct admin_list assignments;

    union {
        int64_t resource_type, config_operation, election_type, upgrade_type, acks;
    };
    union {
        struct slice value; /* of a config */
        struct slice records, committed_metadata, transactional_id;
    };
    union {
        int64_t num_partitions, max_version_level, producer_epoch;
    };
    int64_t replication_factor;
    union { /* `packed` is null for a null array */
        struct int32_list broker_ids, replicas;
    };
    struct int32_list adding_replicas;
    union {
        int64_t offset, base_offset, committed_offset, start_offset, low_watermark;
    };
    union {
        int64_t include_authorized_operations, require_stable, transaction_result;
        int64_t allow_replication_factor_change, allow_downgrade;
    };
    union {
        int64_t log_append_time_ms, committed_leader_epoch, coordinator_epoch, include_synonyms;
    };
    union {
        int64_t log_start_offset, commit_timestamp, transaction_version, include_documentation;
    };
    int64_t validate_only;
    int64_t timeout_ms;

    int64_t throttle_time_ms;
    int64_t error_code;
    struct slice error_message;
    int64_t authorized_operations;

    struct slice unread; /* fields that are only carried along; when null, written empty */
    struct slice tags;

    bool omitted; /* the encoder leaves this entry out of its list */
};

struct admin_layout {
    const struct schema_field *request;
    const struct schema_field *response;
};

/* Both are NULL for a key that has no layout. */
const struct admin_layout *admin_layout(enum api_key key);

/* These four take only a key that has a layout. */
MUST_USE bool admin_request_decode(struct reader *r, enum api_key key, int16_t version,
                                   struct arena *arena, struct admin_part *m);
void admin_request_encode(const struct admin_part *m, enum api_key key, int16_t version,
                          struct buffer *out);

MUST_USE bool admin_response_decode(struct reader *r, enum api_key key, int16_t version,
                                    struct arena *arena, struct admin_part *m);
void admin_response_encode(const struct admin_part *m, enum api_key key, int16_t version,
                           struct buffer *out);

/* The row of a response that fails one part of a request, with a row for each part within it. */
struct admin_part admin_failed_row(const struct admin_part *asked, int16_t error_code,
                                   struct slice message, struct arena *arena);
