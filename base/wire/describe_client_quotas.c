#include "base/wire/describe_client_quotas.h"

#include "base/wire/schema.h"

/* clang-format off */
static const struct schema_field response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_INT16, MEMBER(describe_client_quotas_response, error_code)},
    {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
    {TYPE_STRUCTS, ARRAY(describe_client_quotas_response, entries, entry_count), .nullable = true, FIELDS(
        {TYPE_STRUCTS, ARRAY(quota_entry, entity, entity_count), FIELDS(
            {TYPE_STRING, MEMBER(quota_entity, entity_type)},
            {TYPE_STRING, MEMBER(quota_entity, entity_name), .nullable = true})},
        {TYPE_STRUCTS, ARRAY(quota_entry, values, value_count), FIELDS(
            {TYPE_STRING, MEMBER(quota_value, key)},
            {TYPE_INT64, MEMBER(quota_value, value)})})},
    {0},
};
/* clang-format on */

void describe_client_quotas_all_encode(int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_CLIENT_QUOTAS, version, out);
    writer_array(&w, 0); /* Components */
    writer_int8(&w, 0);  /* Strict */
    writer_tags(&w);
}

bool describe_client_quotas_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                            struct describe_client_quotas_response *m)
{
    return schema_decode(r, version, response, arena, m, sizeof *m);
}
