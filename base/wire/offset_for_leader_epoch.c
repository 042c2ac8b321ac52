#include "base/wire/offset_for_leader_epoch.h"

/* clang-format off */
static const struct schema_field request[] = {
    {TYPE_INT32, .name = "ReplicaId", .since = 3, .fallback = -1}, /* a consumer */
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, MEMBER(partition_entry, current_leader_epoch), .since = 2, .fallback = -1},
        {TYPE_INT32, MEMBER(partition_entry, leader_epoch)})},
    {0},
};

static const struct schema_field response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, MEMBER(partition_entry, leader_epoch)},
        {TYPE_INT64, .name = "EndOffset", MEMBER(partition_entry, offset)})},
    {0},
};

static const struct schema_field refusal[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs", .since = 2},
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
        {TYPE_INT16, MEMBER(partition_entry, error_code)},
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT32, .name = "LeaderEpoch", .since = 1, .fallback = -1},
        {TYPE_INT64, .name = "EndOffset", .fallback = -1})},
    {0},
};
/* clang-format on */

bool offset_for_leader_epoch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                            struct topic_list *m)
{
    return schema_read(r, version, request, arena, m, sizeof *m);
}

void offset_for_leader_epoch_request_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out)
{
    schema_encode(API_OFFSET_FOR_LEADER_EPOCH, version, request, m, out);
}

bool offset_for_leader_epoch_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                             struct topic_list *m)
{
    return schema_read(r, version, response, arena, m, sizeof *m);
}

void offset_for_leader_epoch_refusal_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out)
{
    schema_encode(API_OFFSET_FOR_LEADER_EPOCH, version, refusal, m, out);
}
