#include "base/wire/api.h"

enum {
    NOT_OFFERED = -1,
    NEVER = INT16_MAX
};

/* Name, newest version, first flexible version, handling. Versions are Kafka 4.4's stable ones. */
static const struct api apis[API_KEY_COUNT] = {
    [API_PRODUCE] = {"Produce", 13, 9, API_ADDRESSES},
    /* From v16 addresses follow the records, when the frame's length has long been sent. */
    [API_FETCH] = {"Fetch", 15, 12, API_LANE_QUEUES},
    [API_LIST_OFFSETS] = {"ListOffsets", 11, 6, API_LANE_QUEUES},
    [API_METADATA] = {"Metadata", 13, 9, API_ADDRESSES | API_LANE_QUEUES | API_GUARDED},
    [API_LEADER_AND_ISR] = {"LeaderAndIsr", NOT_OFFERED, NEVER, API_REFUSED},
    [API_STOP_REPLICA] = {"StopReplica", NOT_OFFERED, NEVER, API_REFUSED},
    [API_UPDATE_METADATA] = {"UpdateMetadata", NOT_OFFERED, NEVER, API_REFUSED},
    [API_CONTROLLED_SHUTDOWN] = {"ControlledShutdown", NOT_OFFERED, NEVER, API_REFUSED},
    [API_OFFSET_COMMIT] = {"OffsetCommit", 10, 8, API_LANE_QUEUES | API_GUARDED | API_SHARE_QUEUES},
    [API_OFFSET_FETCH] = {"OffsetFetch", 10, 6, API_LANE_QUEUES | API_GUARDED | API_SHARE_QUEUES},
    [API_FIND_COORDINATOR] = {"FindCoordinator", 6, 3, API_ADDRESSES},
    [API_JOIN_GROUP] = {"JoinGroup", 9, 6, API_LANE_QUEUES},
    [API_HEARTBEAT] = {"Heartbeat", 4, 4, API_LANE_QUEUES},
    [API_LEAVE_GROUP] = {"LeaveGroup", 5, 4, API_LANE_QUEUES},
    [API_SYNC_GROUP] = {"SyncGroup", 5, 4, API_LANE_QUEUES},
    [API_DESCRIBE_GROUPS] = {"DescribeGroups", 6, 5, API_LANE_QUEUES},
    [API_LIST_GROUPS] = {"ListGroups", 5, 3, API_LANE_QUEUES | API_SHARE_QUEUES},
    [API_SASL_HANDSHAKE] = {"SaslHandshake", 1, NEVER, API_RELAYED},
    [API_API_VERSIONS] = {"ApiVersions", 5, 3, API_RELAYED},
    [API_CREATE_TOPICS] = {"CreateTopics", 7, 5, API_LANE_QUEUES | API_GUARDED},
    [API_DELETE_TOPICS] = {"DeleteTopics", 6, 4, API_GUARDED},
    [API_DELETE_RECORDS] = {"DeleteRecords", 2, 2, API_GUARDED},
    [API_INIT_PRODUCER_ID] = {"InitProducerId", 5, 2, API_PRODUCER_IDS},
    [API_OFFSET_FOR_LEADER_EPOCH] = {"OffsetForLeaderEpoch", 4, 4, API_RELAYED},
    [API_ADD_PARTITIONS_TO_TXN] = {"AddPartitionsToTxn", 5, 3, API_RELAYED},
    [API_ADD_OFFSETS_TO_TXN] = {"AddOffsetsToTxn", 4, 3, API_RELAYED},
    [API_END_TXN] = {"EndTxn", 5, 3, API_RELAYED},
    [API_WRITE_TXN_MARKERS] = {"WriteTxnMarkers", 2, 1, API_GUARDED},
    [API_TXN_OFFSET_COMMIT] = {"TxnOffsetCommit", 6, 3, API_LANE_QUEUES | API_GUARDED},
    [API_DESCRIBE_ACLS] = {"DescribeAcls", 3, 2, API_RELAYED},
    [API_CREATE_ACLS] = {"CreateAcls", 3, 2, API_RELAYED},
    [API_DELETE_ACLS] = {"DeleteAcls", 3, 2, API_GUARDED},
    [API_DESCRIBE_CONFIGS] = {"DescribeConfigs", 4, 4, API_LANE_QUEUES},
    [API_ALTER_CONFIGS] = {"AlterConfigs", 2, 2, API_LANE_QUEUES | API_GUARDED},
    [API_ALTER_REPLICA_LOG_DIRS] = {"AlterReplicaLogDirs", 2, 2, API_RELAYED},
    [API_DESCRIBE_LOG_DIRS] = {"DescribeLogDirs", 5, 2, API_RELAYED},
    [API_SASL_AUTHENTICATE] = {"SaslAuthenticate", 2, 2, API_RELAYED},
    [API_CREATE_PARTITIONS] = {"CreatePartitions", 3, 2, API_LANE_QUEUES | API_GUARDED},
    [API_CREATE_DELEGATION_TOKEN] = {"CreateDelegationToken", 3, 2, API_RELAYED},
    [API_RENEW_DELEGATION_TOKEN] = {"RenewDelegationToken", 2, 2, API_RELAYED},
    [API_EXPIRE_DELEGATION_TOKEN] = {"ExpireDelegationToken", 2, 2, API_RELAYED},
    [API_DESCRIBE_DELEGATION_TOKEN] = {"DescribeDelegationToken", 3, 2, API_RELAYED},
    [API_DELETE_GROUPS] = {"DeleteGroups", 3, 2, API_GUARDED | API_SHARE_QUEUES},
    [API_ELECT_LEADERS] = {"ElectLeaders", 2, 2, API_GUARDED},
    [API_INCREMENTAL_ALTER_CONFIGS] = {"IncrementalAlterConfigs", 1, 1,
                                       API_LANE_QUEUES | API_GUARDED},
    [API_ALTER_PARTITION_REASSIGNMENTS] = {"AlterPartitionReassignments", 1, 0, API_GUARDED},
    [API_LIST_PARTITION_REASSIGNMENTS] = {"ListPartitionReassignments", 0, 0, API_RELAYED},
    [API_OFFSET_DELETE] = {"OffsetDelete", 0, NEVER, API_GUARDED},
    [API_DESCRIBE_CLIENT_QUOTAS] = {"DescribeClientQuotas", 1, 1, API_RELAYED},
    [API_ALTER_CLIENT_QUOTAS] = {"AlterClientQuotas", 1, 1, API_RELAYED},
    [API_DESCRIBE_USER_SCRAM_CREDENTIALS] = {"DescribeUserScramCredentials", 0, 0, API_RELAYED},
    [API_ALTER_USER_SCRAM_CREDENTIALS] = {"AlterUserScramCredentials", 0, 0, API_RELAYED},
    [API_VOTE] = {"Vote", NOT_OFFERED, NEVER, API_REFUSED},
    [API_BEGIN_QUORUM_EPOCH] = {"BeginQuorumEpoch", NOT_OFFERED, NEVER, API_REFUSED},
    [API_END_QUORUM_EPOCH] = {"EndQuorumEpoch", NOT_OFFERED, NEVER, API_REFUSED},
    [API_DESCRIBE_QUORUM] = {"DescribeQuorum", 2, 0, API_ADDRESSES},
    [API_ALTER_PARTITION] = {"AlterPartition", NOT_OFFERED, NEVER, API_REFUSED},
    [API_UPDATE_FEATURES] = {"UpdateFeatures", 2, 0, API_GUARDED},
    [API_ENVELOPE] = {"Envelope", NOT_OFFERED, NEVER, API_REFUSED},
    [API_FETCH_SNAPSHOT] = {"FetchSnapshot", NOT_OFFERED, NEVER, API_REFUSED},
    [API_DESCRIBE_CLUSTER] = {"DescribeCluster", 2, 0, API_ADDRESSES},
    [API_DESCRIBE_PRODUCERS] = {"DescribeProducers", 0, 0, API_RELAYED},
    [API_BROKER_REGISTRATION] = {"BrokerRegistration", NOT_OFFERED, NEVER, API_REFUSED},
    [API_BROKER_HEARTBEAT] = {"BrokerHeartbeat", NOT_OFFERED, NEVER, API_REFUSED},
    [API_UNREGISTER_BROKER] = {"UnregisterBroker", 0, 0, API_GUARDED},
    [API_DESCRIBE_TRANSACTIONS] = {"DescribeTransactions", 0, 0, API_RELAYED},
    [API_LIST_TRANSACTIONS] = {"ListTransactions", 2, 0, API_RELAYED},
    [API_ALLOCATE_PRODUCER_IDS] = {"AllocateProducerIds", NOT_OFFERED, NEVER, API_REFUSED},
    [API_CONSUMER_GROUP_HEARTBEAT] = {"ConsumerGroupHeartbeat", 1, 0, API_LANE_QUEUES},
    [API_CONSUMER_GROUP_DESCRIBE] = {"ConsumerGroupDescribe", 1, 0, API_LANE_QUEUES},
    [API_CONTROLLER_REGISTRATION] = {"ControllerRegistration", NOT_OFFERED, NEVER, API_REFUSED},
    [API_GET_TELEMETRY_SUBSCRIPTIONS] = {"GetTelemetrySubscriptions", 0, 0, API_RELAYED},
    [API_PUSH_TELEMETRY] = {"PushTelemetry", 0, 0, API_RELAYED},
    [API_ASSIGN_REPLICAS_TO_DIRS] = {"AssignReplicasToDirs", NOT_OFFERED, NEVER, API_REFUSED},
    [API_LIST_CONFIG_RESOURCES] = {"ListConfigResources", 1, 0, API_RELAYED},
    [API_DESCRIBE_TOPIC_PARTITIONS] = {"DescribeTopicPartitions", 0, 0, API_LANE_QUEUES},
    [API_SHARE_GROUP_HEARTBEAT] = {"ShareGroupHeartbeat", 1, 0, API_SHARE_QUEUES},
    [API_SHARE_GROUP_DESCRIBE] = {"ShareGroupDescribe", 1, 0, API_SHARE_QUEUES},
    [API_SHARE_FETCH] = {"ShareFetch", 2, 0, API_ADDRESSES | API_SHARE_QUEUES},
    [API_SHARE_ACKNOWLEDGE] = {"ShareAcknowledge", 2, 0, API_ADDRESSES | API_SHARE_QUEUES},
    [API_ADD_RAFT_VOTER] = {"AddRaftVoter", 1, 0, API_RELAYED},
    [API_REMOVE_RAFT_VOTER] = {"RemoveRaftVoter", 0, 0, API_GUARDED},
    [API_UPDATE_RAFT_VOTER] = {"UpdateRaftVoter", NOT_OFFERED, NEVER, API_REFUSED},
    [API_INITIALIZE_SHARE_GROUP_STATE] = {"InitializeShareGroupState", NOT_OFFERED, NEVER,
                                          API_REFUSED},
    [API_READ_SHARE_GROUP_STATE] = {"ReadShareGroupState", NOT_OFFERED, NEVER, API_REFUSED},
    [API_WRITE_SHARE_GROUP_STATE] = {"WriteShareGroupState", NOT_OFFERED, NEVER, API_REFUSED},
    [API_DELETE_SHARE_GROUP_STATE] = {"DeleteShareGroupState", NOT_OFFERED, NEVER, API_REFUSED},
    [API_READ_SHARE_GROUP_STATE_SUMMARY] = {"ReadShareGroupStateSummary", NOT_OFFERED, NEVER,
                                            API_REFUSED},
    [API_STREAMS_GROUP_HEARTBEAT] = {"StreamsGroupHeartbeat", 1, 0, API_RELAYED},
    [API_STREAMS_GROUP_DESCRIBE] = {"StreamsGroupDescribe", 1, 0, API_RELAYED},
    [API_DESCRIBE_SHARE_GROUP_OFFSETS] = {"DescribeShareGroupOffsets", 1, 0, API_SHARE_QUEUES},
    [API_ALTER_SHARE_GROUP_OFFSETS] = {"AlterShareGroupOffsets", 0, 0,
                                       API_GUARDED | API_SHARE_QUEUES},
    [API_DELETE_SHARE_GROUP_OFFSETS] = {"DeleteShareGroupOffsets", 0, 0,
                                        API_GUARDED | API_SHARE_QUEUES},
    [API_STREAMS_GROUP_TOPOLOGY_DESCRIPTION_UPDATE] = {"StreamsGroupTopologyDescriptionUpdate", 0,
                                                       0, API_RELAYED},
    [API_UNREGISTER_CONTROLLER] = {"UnregisterController", 0, 0, API_GUARDED},
};

const struct api *api_find(int key)
{
    return key >= 0 && key < API_KEY_COUNT ? &apis[key] : NULL;
}

bool api_is_flexible(enum api_key key, int16_t version)
{
    CHECK(key < API_KEY_COUNT);
    return version >= apis[key].first_flexible_version;
}

struct reader api_reader(enum api_key key, int16_t version, struct slice body)
{
    return reader_of(body, api_is_flexible(key, version));
}

struct writer api_writer(enum api_key key, int16_t version, struct buffer *out)
{
    return (struct writer){out, api_is_flexible(key, version)};
}
