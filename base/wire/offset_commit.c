#include "base/wire/offset_commit.h"

/* clang-format off */
static const struct schema_field request[] = {
    {TYPE_STRING, MEMBER(offset_commit_request, group_id)},
    {TYPE_INT32, MEMBER(offset_commit_request, generation_id_or_member_epoch),
     .since = 1, .fallback = -1},
    {TYPE_STRING, MEMBER(offset_commit_request, member_id), .since = 1},
    {TYPE_STRING, MEMBER(offset_commit_request, group_instance_id), .since = 7, .nullable = true},
    {TYPE_INT64, .name = "RetentionTimeMs", .since = 2, .before = 5, .fallback = -1},
    {TYPE_INLINE, MEMBER(offset_commit_request, list), TOPIC_LIST(10, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT64, MEMBER(partition_entry, offset)},
        {TYPE_INT32, .name = "CommittedLeaderEpoch", .since = 6},
        {TYPE_INT64, .name = "CommitTimestamp", .since = 1, .before = 2},
        {TYPE_STRING, MEMBER(partition_entry, metadata), .nullable = true})},
    {0},
};

static const struct schema_field response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs", .since = 3},
    {TYPE_INLINE, TOPIC_LIST(10, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)})},
    {0},
};

static const struct schema_field txn_request[] = {
    {TYPE_STRING, MEMBER(offset_commit_request, transactional_id)},
    {TYPE_STRING, MEMBER(offset_commit_request, group_id)},
    {TYPE_INT64, MEMBER(offset_commit_request, producer_id)},
    {TYPE_INT16, MEMBER(offset_commit_request, producer_epoch)},
    {TYPE_INT32, MEMBER(offset_commit_request, generation_id_or_member_epoch),
     .since = 3, .fallback = -1},
    {TYPE_STRING, MEMBER(offset_commit_request, member_id), .since = 3},
    {TYPE_STRING, MEMBER(offset_commit_request, group_instance_id), .since = 3, .nullable = true},
    {TYPE_INLINE, MEMBER(offset_commit_request, list), TOPIC_LIST(6, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT64, MEMBER(partition_entry, offset)},
        {TYPE_INT32, .name = "CommittedLeaderEpoch", .since = 2, .fallback = -1},
        {TYPE_STRING, MEMBER(partition_entry, metadata), .nullable = true})},
    {0},
};

static const struct schema_field txn_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_INLINE, TOPIC_LIST(6, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT16, MEMBER(partition_entry, error_code)})},
    {0},
};
/* clang-format on */

bool offset_commit_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                  struct offset_commit_request *m)
{
    return schema_decode(r, version, request, arena, m, sizeof *m);
}

void offset_commit_response_encode(const struct topic_list *m, int16_t version, struct buffer *out)
{
    schema_encode(API_OFFSET_COMMIT, version, response, m, out);
}

bool txn_offset_commit_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct offset_commit_request *m)
{
    return schema_decode(r, version, txn_request, arena, m, sizeof *m);
}

void txn_offset_commit_response_encode(const struct topic_list *m, int16_t version,
                                       struct buffer *out)
{
    schema_encode(API_TXN_OFFSET_COMMIT, version, txn_response, m, out);
}

bool offset_commit_outcome_decode(struct reader *r, enum api_key key, int16_t version,
                                  struct arena *arena, struct topic_list *m)
{
    return schema_decode(r, version, key == API_TXN_OFFSET_COMMIT ? txn_response : response, arena,
                         m, sizeof *m);
}

bool offset_commit_is_from_member(struct reader r, enum api_key key, int16_t version)
{
    (void)reader_string(&r); /* GroupId, or TransactionalId */
    if (key == API_TXN_OFFSET_COMMIT) {
        (void)reader_string(&r); /* GroupId */
        (void)reader_int64(&r);  /* ProducerId */
        (void)reader_int16(&r);  /* ProducerEpoch */
    }
    return version >= (key == API_TXN_OFFSET_COMMIT ? TXN_OFFSET_COMMIT_MEMBER_VERSION : 1) &&
           reader_int32(&r) >= 0 && reader_ok(&r);
}

void offset_commit_request_encode(struct slice group_id, const struct topic_list *m,
                                  struct buffer *out)
{
    struct offset_commit_request sent = {group_id, .generation_id_or_member_epoch = -1, .list = *m};
    schema_encode(API_OFFSET_COMMIT, OFFSET_COMMIT_SENT_VERSION, request, &sent, out);
}

void txn_offset_commit_request_encode(const struct offset_commit_request *m, int16_t version,
                                      struct buffer *out)
{
    schema_encode(API_TXN_OFFSET_COMMIT, version, txn_request, m, out);
}

bool offset_commit_response_decode(struct reader *r, struct arena *arena, struct topic_list *m)
{
    return schema_decode(r, OFFSET_COMMIT_SENT_VERSION, response, arena, m, sizeof *m);
}
