#include "base/wire/list_groups.h"

#include <strings.h>

#include "base/wire/schema.h"

/* clang-format off */
static const struct schema_field response[] = {
    {TYPE_INT32, MEMBER(list_groups_response, throttle_time_ms), .since = 1},
    {TYPE_INT16, MEMBER(list_groups_response, error_code)},
    {TYPE_STRUCTS, ARRAY(list_groups_response, groups, group_count), FIELDS(
        {TYPE_STRING, MEMBER(listed_group, group_id)},
        {TYPE_STRING, MEMBER(listed_group, protocol_type)},
        {TYPE_STRING, MEMBER(listed_group, group_state), .since = 4},
        {TYPE_STRING, MEMBER(listed_group, group_type), .since = 5})},
    {0},
};
/* clang-format on */

bool list_groups_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                struct list_groups_request *m)
{
    *m = (struct list_groups_request){0};
    if (version >= 4) {
        m->states_filter = reader_strings(r, arena, &m->state_count);
    }
    if (version >= 5) {
        m->types_filter = reader_strings(r, arena, &m->type_count);
    }
    reader_tags(r);
    return reader_ok(r);
}

bool list_groups_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct list_groups_response *m)
{
    return schema_decode(r, version, response, arena, m, sizeof *m);
}

void list_groups_response_encode(const struct list_groups_response *m, int16_t version,
                                 struct buffer *out)
{
    schema_encode(API_LIST_GROUPS, version, response, m, out);
}

static bool matches(const struct slice *filter, size_t count, const char *value)
{
    for (size_t i = 0; i < count; i++) {
        if (filter[i].size == strlen(value) &&
            strncasecmp((const char *)filter[i].data, value, filter[i].size) == 0) {
            return true;
        }
    }
    return count == 0;
}

bool list_groups_filter_matches(const struct list_groups_request *m, const char *state,
                                const char *type)
{
    return matches(m->states_filter, m->state_count, state) &&
           matches(m->types_filter, m->type_count, type);
}
