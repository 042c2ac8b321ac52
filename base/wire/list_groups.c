#include "base/wire/list_groups.h"

#include <strings.h>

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
    m->throttle_time_ms = version >= 1 ? reader_int32(r) : 0;
    m->error_code = reader_int16(r);
    m->groups = reader_items(r, arena, sizeof *m->groups, &m->group_count);
    for (size_t i = 0; i < m->group_count && reader_ok(r); i++) {
        struct listed_group *g = &m->groups[i];
        g->group_id = reader_string(r);
        g->protocol_type = reader_string(r);
        g->group_state = version >= 4 ? reader_string(r) : SLICE_NULL;
        g->group_type = version >= 5 ? reader_string(r) : SLICE_NULL;
        reader_tags(r);
    }
    reader_tags(r);
    return reader_ok(r);
}

void list_groups_response_encode(const struct list_groups_response *m, int16_t version,
                                 struct buffer *out)
{
    struct writer w = api_writer(API_LIST_GROUPS, version, out);
    if (version >= 1) {
        writer_int32(&w, m->throttle_time_ms);
    }
    writer_int16(&w, m->error_code);
    writer_array(&w, m->group_count);
    for (size_t i = 0; i < m->group_count; i++) {
        writer_string(&w, m->groups[i].group_id);
        writer_string(&w, m->groups[i].protocol_type);
        if (version >= 4) {
            writer_string(&w, m->groups[i].group_state);
        }
        if (version >= 5) {
            writer_string(&w, m->groups[i].group_type);
        }
        writer_tags(&w);
    }
    writer_tags(&w);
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
