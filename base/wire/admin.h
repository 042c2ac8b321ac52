/*
 * admin: the requests that change a cluster, and their answers; and Produce, when it is held whole.
 *
 * These messages have one shape: a list of named things, each perhaps with a list of partitions,
 * and an answer that mirrors it with an error for each. So they share one struct, and a table
 * (admin_layouts.c) says which member each field of each message goes to. The guard can then take
 * items out of any request, and put rows into any answer, in one way.
 *
 * Invariants  Encoding what was decoded gives the same message, tagged fields included.
 */
#pragma once

#include "base/wire/api.h"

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

/* A whole message, or one entry of a list. A member that its layout does not fill is zero. */
struct admin_part {
    struct slice name; /* of a topic, group, resource, feature or config key */
    struct uuid id;
    int64_t type;  /* ResourceType, ConfigOperation, ElectionType, UpgradeType or Acks */
    int64_t index; /* of a partition; or a broker's, voter's or producer's id */

    struct admin_list items;
    struct admin_list configs;
    struct admin_list assignments;

    struct slice value; /* of a config; or a partition's records */
    int64_t count;      /* of partitions; or a feature's level */
    int64_t replication_factor;
    struct int32_list brokers; /* `packed` is null for a null array */
    struct int32_list adding;
    int64_t offset;
    int64_t flag;
    int64_t validate_only;
    int64_t timeout_ms;

    int64_t throttle_time_ms;
    int64_t error_code;
    struct slice error_message;
    int64_t operations;

    int64_t other[2];    /* numbers that are only carried along */
    struct slice unread; /* a run of fields, likewise; when null, they are written empty */
    struct slice tags;

    bool omitted; /* the encoder leaves this entry out of its list */
};

/* These four take only a key that has a layout. */
MUST_USE bool admin_request_decode(struct reader *r, enum api_key key, int16_t version,
                                   struct arena *arena, struct admin_part *m);
void admin_request_encode(const struct admin_part *m, enum api_key key, int16_t version,
                          struct buffer *out);

MUST_USE bool admin_response_decode(struct reader *r, enum api_key key, int16_t version,
                                    struct arena *arena, struct admin_part *m);
void admin_response_encode(const struct admin_part *m, enum api_key key, int16_t version,
                           struct buffer *out);

/* The row of an answer that fails one part of a request, with a row for each part within it. */
struct admin_part admin_failed_row(const struct admin_part *asked, int16_t error_code,
                                   struct slice message, struct arena *arena);
