#include "base/wire/describe_log_dirs.h"

/* clang-format off */
static const struct schema_field request[] = {
    {TYPE_INLINE, TOPIC_LIST(NO_VERSION, TYPE_VALUES,
        {TYPE_INT32, MEMBER(partition_entry, index)})},
    {0},
};

static const struct schema_field response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_STRUCTS, ARRAY(describe_log_dirs_response, dirs, dir_count), FIELDS(
        {TYPE_INT16, MEMBER(log_dir, error_code)},
        {TYPE_STRING, .name = "LogDir"},
        {TYPE_INLINE, MEMBER(log_dir, list), TOPIC_LIST(NO_VERSION, TYPE_STRUCTS,
            {TYPE_INT32, MEMBER(partition_entry, index)},
            {TYPE_INT64, .name = "PartitionSize", MEMBER(partition_entry, offset)},
            {TYPE_INT64, .name = "OffsetLag"},
            {TYPE_BOOL, .name = "IsFutureKey"})})},
    {0},
};
/* clang-format on */

void describe_log_dirs_request_encode(const struct topic_list *m, struct buffer *out)
{
    schema_encode(API_DESCRIBE_LOG_DIRS, DESCRIBE_LOG_DIRS_SENT_VERSION, request, m, out);
}

bool describe_log_dirs_response_decode(struct reader *r, struct arena *arena,
                                       struct describe_log_dirs_response *m)
{
    return schema_decode(r, DESCRIBE_LOG_DIRS_SENT_VERSION, response, arena, m, sizeof *m);
}
