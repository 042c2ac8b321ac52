#include "base/wire/admin.h"

bool admin_request_decode(struct reader *r, enum api_key key, int16_t version, struct arena *arena,
                          struct admin_part *m)
{
    return schema_decode(r, version, admin_layout(key)->request, arena, m, sizeof *m);
}

void admin_request_encode(const struct admin_part *m, enum api_key key, int16_t version,
                          struct buffer *out)
{
    schema_encode(key, version, admin_layout(key)->request, m, out);
}

bool admin_response_decode(struct reader *r, enum api_key key, int16_t version, struct arena *arena,
                           struct admin_part *m)
{
    return schema_decode(r, version, admin_layout(key)->response, arena, m, sizeof *m);
}

void admin_response_encode(const struct admin_part *m, enum api_key key, int16_t version,
                           struct buffer *out)
{
    schema_encode(key, version, admin_layout(key)->response, m, out);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the request's layout */
struct admin_part admin_failed_row(const struct admin_part *asked, int16_t error_code,
                                   struct slice message, struct arena *arena)
{
    struct admin_part row = {
        .name = asked->name,
        .id = asked->id,
        .resource_type = asked->resource_type,
        .index = asked->index,
        .allow_replication_factor_change = asked->allow_replication_factor_change,
        .error_code = error_code,
        .error_message = message,
        .num_partitions = -1,
        .replication_factor = -1,
        .offset = -1,
        .log_append_time_ms = -1,
        .log_start_offset = -1,
    };
    if (asked->items.count > 0) {
        row.items.count = asked->items.count;
        row.items.parts = arena_array(arena, row.items.count, sizeof row);
    }
    /* The message is given once: repeating it for each partition would multiply the response. */
    for (size_t i = 0; i < asked->items.count; i++) {
        row.items.parts[i] = admin_failed_row(&asked->items.parts[i], error_code,
                                              i == 0 ? message : SLICE_NULL, arena);
    }
    return row;
}
