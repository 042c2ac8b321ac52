#include "base/wire/topic_aliases.h"

#include "base/wire/schema.h"

enum {
    METADATA_TOPIC_ID_VERSION = 10
};

/* Each table ends with the last field that has an id. */
/* clang-format off */
static const struct schema_field metadata_request[] = {
    {TYPE_STRUCTS, .name = "Topics", FIELDS(
        {TYPE_UUID, .name = "TopicId"},
        {TYPE_STRING, .name = "Name", .nullable = true})},
    {0},
};

static const struct schema_field metadata_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_STRUCTS, .name = "Brokers", FIELDS(
        {TYPE_INT32, .name = "NodeId"},
        {TYPE_STRING, .name = "Host"},
        {TYPE_INT32, .name = "Port"},
        {TYPE_STRING, .name = "Rack", .nullable = true})},
    {TYPE_STRING, .name = "ClusterId", .nullable = true},
    {TYPE_INT32, .name = "ControllerId"},
    {TYPE_STRUCTS, .name = "Topics", FIELDS(
        {TYPE_INT16, .name = "ErrorCode"},
        {TYPE_STRING, .name = "Name", .nullable = true},
        {TYPE_UUID, .name = "TopicId"},
        {TYPE_BOOL, .name = "IsInternal"},
        {TYPE_STRUCTS, .name = "Partitions", FIELDS(
            {TYPE_INT16, .name = "ErrorCode"},
            {TYPE_INT32, .name = "PartitionIndex"},
            {TYPE_INT32, .name = "LeaderId"},
            {TYPE_INT32, .name = "LeaderEpoch"},
            {TYPE_INT32S, .name = "ReplicaNodes"},
            {TYPE_INT32S, .name = "IsrNodes"},
            {TYPE_INT32S, .name = "OfflineReplicas"})},
        {TYPE_INT32, .name = "TopicAuthorizedOperations"})},
    {0},
};

static const struct schema_field topic_partitions[] = {
    {TYPE_UUID, .name = "TopicId"},
    {TYPE_INT32S, .name = "Partitions"},
    {0},
};

static const struct schema_field heartbeat_request[] = {
    {TYPE_STRING, .name = "GroupId"},
    {TYPE_STRING, .name = "MemberId"},
    {TYPE_INT32, .name = "MemberEpoch"},
    {TYPE_STRING, .name = "InstanceId", .nullable = true},
    {TYPE_STRING, .name = "RackId", .nullable = true},
    {TYPE_INT32, .name = "RebalanceTimeoutMs"},
    {TYPE_VALUES, .name = "SubscribedTopicNames", .nullable = true, FIELDS({TYPE_STRING, .name = "Name"})},
    {TYPE_STRING, .name = "SubscribedTopicRegex", .since = 1, .nullable = true},
    {TYPE_STRING, .name = "ServerAssignor", .nullable = true},
    {TYPE_STRUCTS, .name = "TopicPartitions", .fields = topic_partitions},
    {0},
};

static const struct schema_field heartbeat_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_INT16, .name = "ErrorCode"},
    {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
    {TYPE_STRING, .name = "MemberId", .nullable = true},
    {TYPE_INT32, .name = "MemberEpoch"},
    {TYPE_INT32, .name = "HeartbeatIntervalMs"},
    {TYPE_STRUCT, .name = "Assignment", .nullable = true, FIELDS(
        {TYPE_STRUCTS, .name = "TopicPartitions", .fields = topic_partitions})},
    {0},
};

static const struct schema_field acknowledged_topic[] = {
    {TYPE_UUID, .name = "TopicId"},
    {TYPE_STRUCTS, .name = "Partitions", FIELDS(
        {TYPE_INT32, .name = "PartitionIndex"},
        {TYPE_STRUCTS, .name = "AcknowledgementBatches", FIELDS(
            {TYPE_INT64, .name = "FirstOffset"},
            {TYPE_INT64, .name = "LastOffset"},
            {TYPE_BYTES, .name = "AcknowledgeTypes"})})},
    {0},
};

static const struct schema_field share_fetch_request[] = {
    {TYPE_STRING, .name = "GroupId", .nullable = true},
    {TYPE_STRING, .name = "MemberId", .nullable = true},
    {TYPE_INT32, .name = "ShareSessionEpoch"},
    {TYPE_INT32, .name = "MaxWaitMs"},
    {TYPE_INT32, .name = "MinBytes"},
    {TYPE_INT32, .name = "MaxBytes"},
    {TYPE_INT32, .name = "MaxRecords"},
    {TYPE_INT32, .name = "BatchSize"},
    {TYPE_INT8, .name = "ShareAcquireMode", .since = 2},
    {TYPE_BOOL, .name = "IsRenewAck", .since = 2},
    {TYPE_STRUCTS, .name = "Topics", .fields = acknowledged_topic},
    {TYPE_STRUCTS, .name = "ForgottenTopicsData", .fields = topic_partitions},
    {0},
};

static const struct schema_field share_acknowledge_request[] = {
    {TYPE_STRING, .name = "GroupId", .nullable = true},
    {TYPE_STRING, .name = "MemberId", .nullable = true},
    {TYPE_INT32, .name = "ShareSessionEpoch"},
    {TYPE_BOOL, .name = "IsRenewAck", .since = 2},
    {TYPE_STRUCTS, .name = "Topics", .fields = acknowledged_topic},
    {0},
};

static const struct schema_field current_leader[] = {
    {TYPE_INT32, .name = "LeaderId"},
    {TYPE_INT32, .name = "LeaderEpoch"},
    {0},
};

static const struct schema_field share_fetch_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_INT16, .name = "ErrorCode"},
    {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
    {TYPE_INT32, .name = "AcquisitionLockTimeoutMs"},
    {TYPE_STRUCTS, .name = "Responses", FIELDS(
        {TYPE_UUID, .name = "TopicId"},
        {TYPE_STRUCTS, .name = "Partitions", FIELDS(
            {TYPE_INT32, .name = "PartitionIndex"},
            {TYPE_INT16, .name = "ErrorCode"},
            {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
            {TYPE_INT16, .name = "AcknowledgeErrorCode"},
            {TYPE_STRING, .name = "AcknowledgeErrorMessage", .nullable = true},
            {TYPE_STRUCT, .name = "CurrentLeader", .fields = current_leader},
            {TYPE_BYTES, .name = "Records", .nullable = true},
            {TYPE_STRUCTS, .name = "AcquiredRecords", FIELDS(
                {TYPE_INT64, .name = "FirstOffset"},
                {TYPE_INT64, .name = "LastOffset"},
                {TYPE_INT16, .name = "DeliveryCount"})})})},
    {0},
};

static const struct schema_field share_acknowledge_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_INT16, .name = "ErrorCode"},
    {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
    {TYPE_INT32, .name = "AcquisitionLockTimeoutMs", .since = 2},
    {TYPE_STRUCTS, .name = "Responses", FIELDS(
        {TYPE_UUID, .name = "TopicId"},
        {TYPE_STRUCTS, .name = "Partitions", FIELDS(
            {TYPE_INT32, .name = "PartitionIndex"},
            {TYPE_INT16, .name = "ErrorCode"},
            {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
            {TYPE_STRUCT, .name = "CurrentLeader", .fields = current_leader})})},
    {0},
};
/* clang-format on */

static const struct {
    int16_t since; /* the first version with ids, or for a share group the first that is stable */
    const struct schema_field *layouts[2]; /* by direction; none if the versions with names do */
} apis[API_KEY_COUNT] = {
    [API_PRODUCE] = {.since = 13},
    [API_FETCH] = {.since = 13},
    [API_OFFSET_COMMIT] = {.since = 10},
    [API_OFFSET_FETCH] = {.since = 10},
    [API_TXN_OFFSET_COMMIT] = {.since = 6},
    [API_CREATE_TOPICS] = {.since = 7},
    [API_DELETE_TOPICS] = {.since = 6},
    [API_METADATA] = {METADATA_TOPIC_ID_VERSION, {metadata_request, metadata_response}},
    [API_CONSUMER_GROUP_HEARTBEAT] = {0, {heartbeat_request, heartbeat_response}},
    [API_SHARE_GROUP_HEARTBEAT] = {1, {NULL, heartbeat_response}},
    [API_SHARE_FETCH] = {1, {share_fetch_request, share_fetch_response}},
    [API_SHARE_ACKNOWLEDGE] = {1, {share_acknowledge_request, share_acknowledge_response}},
};

struct id_replacement {
    struct topic_alias_table table;
    int16_t version;
    uint8_t *end; /* of the body */
    struct reader r;
};

bool topic_aliases_apply_to(enum api_key key, int16_t version, enum message_direction direction)
{
    return apis[key].layouts[direction] != NULL && version >= apis[key].since;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tables above */
static void replace_in(struct id_replacement *e, const struct schema_field *fields)
{
    struct reader *r = &e->r;
    for (const struct schema_field *f = fields; f->type != TYPE_END && reader_ok(r); f++) {
        if (e->version < f->since) {
            continue;
        }
        if (f->type == TYPE_UUID) {
            struct uuid id = topic_alias_find(e->table, reader_uuid(r));
            if (reader_ok(r)) {
                memcpy(e->end - r->rest.size - sizeof id, &id, sizeof id);
            }
        } else if (f->type == TYPE_STRUCTS || f->type == TYPE_STRUCT) {
            size_t left =
                f->type == TYPE_STRUCTS ? reader_array(r) : !f->nullable || reader_int8(r) >= 0;
            for (; left > 0 && reader_ok(r); left--) {
                replace_in(e, f->fields);
                reader_tags(r);
            }
        } else {
            schema_read(r, e->version, (const struct schema_field[]){*f, {0}}, NULL, NULL, 0);
        }
    }
}

void topic_aliases_replace(struct topic_alias_table table, enum api_key key, int16_t version,
                           enum message_direction direction, uint8_t *body, size_t size)
{
    if (size > 0 && topic_aliases_apply_to(key, version, direction)) {
        struct id_replacement e = {table, version, body + size,
                                   api_reader(key, version, (struct slice){body, size})};
        replace_in(&e, apis[key].layouts[direction]);
    }
}

void topic_aliases_limit_versions(bool is_flexible, uint8_t *body, size_t size)
{
    struct reader r = reader_of((struct slice){body, size}, is_flexible);
    (void)reader_int16(&r); /* ErrorCode */
    for (size_t left = reader_array(&r); left > 0 && reader_ok(&r); left--) {
        int16_t key = reader_int16(&r);
        int16_t oldest = reader_int16(&r);
        int16_t newest = reader_int16(&r);
        if (reader_ok(&r) && api_find(key) != NULL && apis[key].layouts[MESSAGE_RESPONSE] == NULL &&
            oldest < apis[key].since && apis[key].since <= newest) {
            uint8_t *field = body + size - r.rest.size - sizeof newest;
            field[0] = 0;
            field[1] = (uint8_t)(apis[key].since - 1);
        }
        reader_tags(&r);
    }
}
