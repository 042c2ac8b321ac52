#include "base/wire/list_offsets.h"

enum {
    CONSUMER_REPLICA_ID = -1,
    READ_UNCOMMITTED = 0,
    READ_COMMITTED = 1,
    ANY_LEADER_EPOCH = -1,
    TIMEOUT_MS = 5000, /* for tiered storage */
};

struct sent_request {
    int8_t isolation_level;
    struct topic_list list;
};

/* clang-format off */
static const struct schema_field served_request[] = {
    {TYPE_INT32, .name = "ReplicaId"},
    {TYPE_INT8, .name = "IsolationLevel", .since = 2},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, .name = "CurrentLeaderEpoch", .since = 4},
        {TYPE_INT64, MEMBER(partition_entry, timestamp_ms)},
        {TYPE_INT32, .name = "MaxNumOffsets", .before = 1},
        {TYPE_INT64, MEMBER(partition_entry, offset), .since = NO_VERSION, .fallback = -1})},
    {0},
};

static const struct schema_field served_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs", .since = 2},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT32, .name = "the length of OldStyleOffsets", .before = 1, .fallback = 1},
        {TYPE_INT64, .name = "Timestamp", .since = 1, .fallback = -1},
        {TYPE_INT64, MEMBER(partition_entry, offset)},
        {TYPE_INT32, .name = "LeaderEpoch", .since = 4, .fallback = -1})},
    {0},
};

static const struct schema_field sent_request[] = {
    {TYPE_INT32, .name = "ReplicaId", .fallback = CONSUMER_REPLICA_ID},
    {TYPE_INT8, MEMBER(sent_request, isolation_level), .since = 2},
    {TYPE_INLINE, MEMBER(sent_request, list), TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, .name = "CurrentLeaderEpoch", .since = 4, .fallback = ANY_LEADER_EPOCH},
        {TYPE_INT64, .name = "Timestamp", MEMBER(partition_entry, offset)})},
    {TYPE_INT32, .name = "TimeoutMs", .since = 10, .fallback = TIMEOUT_MS},
    {0},
};

static const struct schema_field received_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs", .since = 2},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT64, MEMBER(partition_entry, timestamp_ms)},
        {TYPE_INT64, MEMBER(partition_entry, offset)},
        {TYPE_INT32, .name = "LeaderEpoch", .since = 4})},
    {0},
};
/* clang-format on */

bool list_offsets_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct topic_list *m)
{
    return schema_read(r, version, served_request, arena, m, sizeof *m);
}

void list_offsets_response_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    schema_encode(API_LIST_OFFSETS, version, served_response, m, out);
}

void list_offsets_request_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    schema_encode(API_LIST_OFFSETS, version, sent_request,
                  &(struct sent_request){READ_UNCOMMITTED, *m}, out);
}

void list_offsets_stable_request_encode(const struct topic_list *m, int16_t version,
                                        struct buffer *out)
{
    schema_encode(API_LIST_OFFSETS, version, sent_request,
                  &(struct sent_request){READ_COMMITTED, *m}, out);
}

bool list_offsets_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                  struct topic_list *m)
{
    return schema_read(r, version, received_response, arena, m, sizeof *m);
}
