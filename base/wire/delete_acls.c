#include "base/wire/delete_acls.h"

#include "base/wire/schema.h"

enum {
    PATTERN_LITERAL = 3
};

/* clang-format off */
static const struct schema_field response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_STRUCTS, ARRAY(delete_acls_response, filter_results, filter_result_count), FIELDS(
        {TYPE_INT16, MEMBER(acl_filter_result, error_code)},
        {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
        {TYPE_STRUCTS, ARRAY(acl_filter_result, matching_acls, matching_acl_count), FIELDS(
            {TYPE_INT16, MEMBER(matching_acl, error_code)},
            {TYPE_STRING, .name = "ErrorMessage", .nullable = true},
            {TYPE_INT8, MEMBER(matching_acl, resource_type)},
            {TYPE_STRING, MEMBER(matching_acl, resource_name)},
            {TYPE_INT8, MEMBER(matching_acl, pattern_type), .since = 1, .fallback = PATTERN_LITERAL},
            {TYPE_STRING, MEMBER(matching_acl, principal)},
            {TYPE_STRING, MEMBER(matching_acl, host)},
            {TYPE_INT8, MEMBER(matching_acl, operation)},
            {TYPE_INT8, MEMBER(matching_acl, permission_type)})})},
    {0},
};
/* clang-format on */

bool delete_acls_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct delete_acls_response *m)
{
    return schema_decode(r, version, response, arena, m, sizeof *m);
}
