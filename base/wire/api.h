/*
 * api: every Kafka API key, and how holdfast handles it.
 *
 * A key or version that is not in this table is neither offered nor relayed, so a future Kafka
 * cannot carry an address or a destructive request past holdfast.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/wire/reader.h"
#include "base/wire/writer.h"

enum api_key {
    API_PRODUCE = 0,
    API_FETCH = 1,
    API_LIST_OFFSETS = 2,
    API_METADATA = 3,
    API_LEADER_AND_ISR = 4,
    API_STOP_REPLICA = 5,
    API_UPDATE_METADATA = 6,
    API_CONTROLLED_SHUTDOWN = 7,
    API_OFFSET_COMMIT = 8,
    API_OFFSET_FETCH = 9,
    API_FIND_COORDINATOR = 10,
    API_JOIN_GROUP = 11,
    API_HEARTBEAT = 12,
    API_LEAVE_GROUP = 13,
    API_SYNC_GROUP = 14,
    API_DESCRIBE_GROUPS = 15,
    API_LIST_GROUPS = 16,
    API_SASL_HANDSHAKE = 17,
    API_API_VERSIONS = 18,
    API_CREATE_TOPICS = 19,
    API_DELETE_TOPICS = 20,
    API_DELETE_RECORDS = 21,
    API_INIT_PRODUCER_ID = 22,
    API_OFFSET_FOR_LEADER_EPOCH = 23,
    API_ADD_PARTITIONS_TO_TXN = 24,
    API_ADD_OFFSETS_TO_TXN = 25,
    API_END_TXN = 26,
    API_WRITE_TXN_MARKERS = 27,
    API_TXN_OFFSET_COMMIT = 28,
    API_DESCRIBE_ACLS = 29,
    API_CREATE_ACLS = 30,
    API_DELETE_ACLS = 31,
    API_DESCRIBE_CONFIGS = 32,
    API_ALTER_CONFIGS = 33,
    API_ALTER_REPLICA_LOG_DIRS = 34,
    API_DESCRIBE_LOG_DIRS = 35,
    API_SASL_AUTHENTICATE = 36,
    API_CREATE_PARTITIONS = 37,
    API_CREATE_DELEGATION_TOKEN = 38,
    API_RENEW_DELEGATION_TOKEN = 39,
    API_EXPIRE_DELEGATION_TOKEN = 40,
    API_DESCRIBE_DELEGATION_TOKEN = 41,
    API_DELETE_GROUPS = 42,
    API_ELECT_LEADERS = 43,
    API_INCREMENTAL_ALTER_CONFIGS = 44,
    API_ALTER_PARTITION_REASSIGNMENTS = 45,
    API_LIST_PARTITION_REASSIGNMENTS = 46,
    API_OFFSET_DELETE = 47,
    API_DESCRIBE_CLIENT_QUOTAS = 48,
    API_ALTER_CLIENT_QUOTAS = 49,
    API_DESCRIBE_USER_SCRAM_CREDENTIALS = 50,
    API_ALTER_USER_SCRAM_CREDENTIALS = 51,
    API_VOTE = 52,
    API_BEGIN_QUORUM_EPOCH = 53,
    API_END_QUORUM_EPOCH = 54,
    API_DESCRIBE_QUORUM = 55,
    API_ALTER_PARTITION = 56,
    API_UPDATE_FEATURES = 57,
    API_ENVELOPE = 58,
    API_FETCH_SNAPSHOT = 59,
    API_DESCRIBE_CLUSTER = 60,
    API_DESCRIBE_PRODUCERS = 61,
    API_BROKER_REGISTRATION = 62,
    API_BROKER_HEARTBEAT = 63,
    API_UNREGISTER_BROKER = 64,
    API_DESCRIBE_TRANSACTIONS = 65,
    API_LIST_TRANSACTIONS = 66,
    API_ALLOCATE_PRODUCER_IDS = 67,
    API_CONSUMER_GROUP_HEARTBEAT = 68,
    API_CONSUMER_GROUP_DESCRIBE = 69,
    API_CONTROLLER_REGISTRATION = 70,
    API_GET_TELEMETRY_SUBSCRIPTIONS = 71,
    API_PUSH_TELEMETRY = 72,
    API_ASSIGN_REPLICAS_TO_DIRS = 73,
    API_LIST_CONFIG_RESOURCES = 74,
    API_DESCRIBE_TOPIC_PARTITIONS = 75,
    API_SHARE_GROUP_HEARTBEAT = 76,
    API_SHARE_GROUP_DESCRIBE = 77,
    API_SHARE_FETCH = 78,
    API_SHARE_ACKNOWLEDGE = 79,
    API_ADD_RAFT_VOTER = 80,
    API_REMOVE_RAFT_VOTER = 81,
    API_UPDATE_RAFT_VOTER = 82,
    API_INITIALIZE_SHARE_GROUP_STATE = 83,
    API_READ_SHARE_GROUP_STATE = 84,
    API_WRITE_SHARE_GROUP_STATE = 85,
    API_DELETE_SHARE_GROUP_STATE = 86,
    API_READ_SHARE_GROUP_STATE_SUMMARY = 87,
    API_STREAMS_GROUP_HEARTBEAT = 88,
    API_STREAMS_GROUP_DESCRIBE = 89,
    API_DESCRIBE_SHARE_GROUP_OFFSETS = 90,
    API_ALTER_SHARE_GROUP_OFFSETS = 91,
    API_DELETE_SHARE_GROUP_OFFSETS = 92,
    API_STREAMS_GROUP_TOPOLOGY_DESCRIPTION_UPDATE = 93,
    API_UNREGISTER_CONTROLLER = 94,
    API_KEY_COUNT,
};

enum api_handling {
    API_RELAYED = 0,          /* streamed both ways, unread */
    API_REFUSED = 1 << 0,     /* between brokers and controllers, or able to wrap another request */
    API_ADDRESSES = 1 << 1,   /* its response can hold a broker's address */
    API_LANE_QUEUES = 1 << 2, /* the lane queues see the request first */
    API_GUARDED = 1 << 3,     /* the guard sees it next */
    API_SHARE_QUEUES = 1 << 4, /* and then the share queues */
    API_PRODUCER_IDS = 1 << 5, /* its response gives out a producer id */
};

struct api {
    const char *name;
    int16_t max_version; /* -1 when refused */
    int16_t first_flexible_version;
    unsigned handling;
};

/* NULL for a key that holdfast does not know. */
const struct api *api_find(int key);

bool api_is_flexible(enum api_key key, int16_t version);

/* A reader or writer for a body of that API and version. */
struct reader api_reader(enum api_key key, int16_t version, struct slice body);
struct writer api_writer(enum api_key key, int16_t version, struct buffer *out);
