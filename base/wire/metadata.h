/* metadata: Metadata, versions 0-13. */
#pragma once

#include "base/wire/api.h"

enum {
    METADATA_NO_AUTO_CREATE_VERSION = 4, /* from here on, a request can forbid auto-creation */
    METADATA_OPERATIONS_VERSION = 8,
    METADATA_BY_ID_VERSION = 12,
    OPERATIONS_OMITTED = INT32_MIN,
    TOPIC_NAME_BYTES_MAX = 249,
};

/* Bit numbers in an AuthorizedOperations field. */
enum acl_operation {
    ACL_READ = 3,
    ACL_WRITE = 4,
    ACL_CREATE = 5,
    ACL_DELETE = 6,
    ACL_ALTER = 7,
    ACL_DESCRIBE = 8,
    ACL_CLUSTER_ACTION = 9,
    ACL_DESCRIBE_CONFIGS = 10,
    ACL_ALTER_CONFIGS = 11,
};

static inline bool acl_allows(int32_t operations, enum acl_operation operation)
{
    return ((uint32_t)operations >> operation & 1) != 0;
}

struct topic_ref {
    struct slice name; /* null when named by id */
    struct uuid id;
};

struct metadata_request {
    bool all_topics; /* version 0 cannot ask for none: there, an empty list means all */
    struct topic_ref *topics;
    size_t topic_count;
    bool allow_auto_topic_creation;
    bool include_cluster_authorized_operations;
    bool include_topic_authorized_operations;
};

/* How Metadata, DescribeCluster and NodeEndpoints all describe a broker. */
struct broker_entry {
    int32_t node_id;
    struct slice host;
    int32_t port;
    struct slice rack;
};

struct metadata_partition {
    int16_t error_code;
    int32_t partition_index;
    int32_t leader_id;
    int32_t leader_epoch;
    struct int32_list replica_nodes;
    struct int32_list isr_nodes;
    struct int32_list offline_replicas;
};

struct metadata_topic {
    int16_t error_code;
    struct slice name;
    struct uuid topic_id;
    bool is_internal;
    struct metadata_partition *partitions;
    size_t partition_count;
    int32_t topic_authorized_operations;
};

/* Kafka does from 2.3 on. */
static inline bool topic_reports_operations(const struct metadata_topic *topic)
{
    return topic->topic_authorized_operations != OPERATIONS_OMITTED;
}

struct metadata_response {
    int32_t throttle_time_ms;
    struct broker_entry *brokers;
    size_t broker_count;
    struct slice cluster_id;
    int32_t controller_id;
    struct metadata_topic *topics;
    size_t topic_count;
    int32_t cluster_authorized_operations;
    int16_t error_code;
};

MUST_USE bool metadata_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct metadata_request *m);
void metadata_request_encode(const struct metadata_request *m, int16_t version, struct buffer *out);

MUST_USE bool metadata_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                       struct metadata_response *m);
void metadata_response_encode(const struct metadata_response *m, int16_t version,
                              struct buffer *out);
