#include "base/wire/offset_fetch.h"

/* clang-format off */
/* These two are of one group. From version 8 on, a message has an array of such. */
static const struct schema_field request_group[] = {
    {TYPE_STRING, MEMBER(offset_fetch, group_id)},
    {TYPE_STRING, .name = "MemberId", .since = 9, .nullable = true},
    {TYPE_INT32, .name = "MemberEpoch", .since = 9},
    {TYPE_INLINE, MEMBER(offset_fetch, list), TOPIC_LIST(10, TYPE_VALUES,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT64, MEMBER(partition_entry, offset), .since = NO_VERSION, .fallback = -1})},
    {0},
};

static const struct schema_field response_group[] = {
    {TYPE_STRING, MEMBER(offset_fetch, group_id), .since = 8},
    {TYPE_INLINE, MEMBER(offset_fetch, list), TOPIC_LIST(10, TYPE_STRUCTS,
        {TYPE_INT32, MEMBER(partition_entry, index)},
        {TYPE_INT64, MEMBER(partition_entry, offset)},
        {TYPE_INT32, .name = "CommittedLeaderEpoch", .since = 5, .fallback = -1},
        {TYPE_STRING, MEMBER(partition_entry, metadata), .null_is_empty = true},
        {TYPE_INT16, MEMBER(partition_entry, error_code)})},
    {TYPE_INT16, MEMBER(offset_fetch, error_code), .since = 2},
    {0},
};

static const struct schema_field stable_request[] = {
    {TYPE_STRUCTS, ARRAY(offset_fetch_batch, groups, group_count), .fields = request_group},
    {TYPE_BOOL, .name = "RequireStable", .fallback = true},
    {0},
};

static const struct schema_field stable_request_of_one[] = {
    {TYPE_INLINE, .fields = request_group},
    {TYPE_BOOL, .name = "RequireStable", .fallback = true},
    {0},
};

static const struct schema_field batch_response[] = {
    {TYPE_INT32, .name = "ThrottleTimeMs"},
    {TYPE_STRUCTS, ARRAY(offset_fetch_batch, groups, group_count), .fields = response_group},
    {0},
};
/* clang-format on */

bool offset_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct offset_fetch *m)
{
    *m = (struct offset_fetch){0};
    return version >= 8 && reader_array(r) != 1
               ? reader_ok(r)
               : schema_read(r, version, request_group, arena, m, sizeof *m);
}

void offset_fetch_response_encode(const struct offset_fetch *m, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, version, out);
    if (version >= 3) {
        writer_int32(&w, 0); /* ThrottleTimeMs */
    }
    if (version >= 8) {
        writer_array(&w, 1);
    }
    schema_encode(API_OFFSET_FETCH, version, response_group, m, out);
    if (version >= 8) {
        writer_tags(&w);
    }
}

struct admin_list offset_fetch_groups(struct admin_part *message, int16_t version)
{
    return version >= 8 ? message->items : (struct admin_list){message, 1};
}

const struct slice *offset_fetch_whole_groups(struct reader *r, int16_t version,
                                              struct arena *arena, size_t *count)
{
    *count = 0;
    struct arena scratch = {0};
    struct admin_part request;
    struct admin_list groups = {0};
    if (version >= 2 && admin_request_decode(r, API_OFFSET_FETCH, version, &scratch, &request)) {
        groups = offset_fetch_groups(&request, version);
    }
    struct slice *names = arena_array(arena, groups.count, sizeof *names);
    for (size_t i = 0; i < groups.count; i++) {
        if (groups.parts[i].items.parts == NULL) {
            names[(*count)++] = groups.parts[i].name;
        }
    }
    arena_fini(&scratch);
    return names;
}

void offset_fetch_request_encode(struct slice group_id, const struct topic_list *m,
                                 struct buffer *out)
{
    schema_encode(API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION, request_group,
                  &(struct offset_fetch){group_id, .list = *m}, out);
}

bool offset_fetch_response_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                  int16_t *error_code)
{
    struct offset_fetch group;
    (void)reader_int32(r); /* ThrottleTimeMs */
    schema_read(r, OFFSET_FETCH_SENT_VERSION, response_group, arena, &group, sizeof group);
    *m = group.list;
    *error_code = group.error_code;
    return reader_ok(r);
}

void offset_fetch_all_encode(struct slice group_id, struct buffer *out)
{
    offset_fetch_batch_encode(&group_id, 1, OFFSET_FETCH_SENT_VERSION, out);
}

bool offset_fetch_all_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                             int16_t *error_code)
{
    if (offset_fetch_response_decode(r, arena, m, error_code)) {
        *error_code = topic_list_first_error(m, *error_code);
    }
    return reader_ok(r);
}

void offset_fetch_batch_encode(const struct slice *groups, size_t count, int16_t version,
                               struct buffer *out)
{
    struct writer w = api_writer(API_OFFSET_FETCH, version, out);
    bool is_batch = version >= OFFSET_FETCH_BATCH_VERSION;
    CHECK(version <= OFFSET_FETCH_BATCH_VERSION && (is_batch || count == 1));
    if (is_batch) {
        writer_array(&w, count);
    }
    for (size_t i = 0; i < count; i++) {
        writer_string(&w, groups[i]);
        writer_null_array(&w);
        if (is_batch) {
            writer_tags(&w);
        }
    }
    if (version >= 7) {
        writer_int8(&w, 0); /* RequireStable */
    }
    writer_tags(&w);
}

bool offset_fetch_batch_decode(struct reader *r, int16_t version, struct arena *arena,
                               struct offset_fetch_batch *m)
{
    if (version >= OFFSET_FETCH_BATCH_VERSION) {
        return schema_decode(r, version, batch_response, arena, m, sizeof *m);
    }
    *m = (struct offset_fetch_batch){arena_array(arena, 1, sizeof *m->groups), 1};
    (void)reader_int32(r); /* ThrottleTimeMs */
    return schema_decode(r, version, response_group, arena, m->groups, sizeof *m->groups);
}

void offset_fetch_stable_encode(const struct offset_fetch_batch *m, int16_t version,
                                struct buffer *out)
{
    if (version >= OFFSET_FETCH_BATCH_VERSION) {
        schema_encode(API_OFFSET_FETCH, version, stable_request, m, out);
    } else {
        CHECK(version == OFFSET_FETCH_STABLE_VERSION && m->group_count == 1);
        schema_encode(API_OFFSET_FETCH, version, stable_request_of_one, m->groups, out);
    }
}

/* Brokers mostly keep the request's order. */
const struct offset_fetch *offset_fetch_batch_find(const struct offset_fetch_batch *m,
                                                   struct slice group_id, size_t index)
{
    for (size_t i = 0; i < m->group_count; i++) {
        const struct offset_fetch *group = &m->groups[(index + i) % m->group_count];
        if (group->group_id.data == NULL || slice_equal(group->group_id, group_id)) {
            return group;
        }
    }
    return NULL;
}
