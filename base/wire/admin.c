/* Recursion here follows the layouts, which are four levels deep at most, never a peer's bytes. */
#include "base/wire/admin.h"

#include "base/wire/admin_layouts.h"

/* NOLINTBEGIN(misc-no-recursion) */

struct decoder {
    struct reader *r;
    int16_t version;
    struct arena *arena; /* NULL while fields are only being skipped */
};

static bool is_present(const struct admin_field *f, int16_t version)
{
    return version >= f->since && (f->before == 0 || version < f->before);
}

static void decode_fields(struct decoder d, const struct admin_field *fields, struct admin_part *p);

static void decode_tags(struct reader *r, struct admin_part *p)
{
    struct slice mark = r->rest;
    reader_tags(r);
    p->tags = reader_ok(r) ? reader_since(r, mark) : SLICE_NULL;
}

/* Takes an array's length only if it says null. */
static bool take_null_array(struct reader *r)
{
    struct reader ahead = *r;
    bool null = r->flexible ? reader_uvarint(&ahead) == 0 : reader_int32(&ahead) == -1;
    if (null) {
        *r = ahead;
    }
    return null;
}

static struct admin_list decode_list(struct decoder d, const struct admin_field *f)
{
    struct admin_list list = {0};
    if (f->nullable && take_null_array(d.r)) {
        return list;
    }
    if (d.arena != NULL) {
        list.parts = reader_items(d.r, d.arena, sizeof *list.parts, &list.count);
    } else {
        list.count = reader_array(d.r);
    }
    for (size_t i = 0; i < list.count && reader_ok(d.r); i++) {
        struct admin_part skipped;
        struct admin_part *p = list.parts != NULL ? &list.parts[i] : &skipped;
        decode_fields(d, f->fields, p);
        if (f->type == FIELD_STRUCTS) {
            decode_tags(d.r, p);
        }
    }
    return list;
}

static struct slice skip_fields(struct decoder d, const struct admin_field *fields)
{
    struct slice mark = d.r->rest;
    struct admin_part skipped;
    d.arena = NULL;
    decode_fields(d, fields, &skipped);
    return reader_ok(d.r) ? reader_since(d.r, mark) : SLICE_NULL;
}

static int64_t decode_number(struct reader *r, enum field_type type)
{
    switch (type) {
    case FIELD_BOOL:
        return reader_bool(r);
    case FIELD_INT8:
        return reader_int8(r);
    case FIELD_INT16:
        return reader_int16(r);
    case FIELD_INT32:
        return reader_int32(r);
    default:
        return reader_int64(r);
    }
}

static void decode_field(struct decoder d, const struct admin_field *f, void *member)
{
    struct reader *r = d.r;
    switch (f->type) {
    case FIELD_UUID:
        *(struct uuid *)member = reader_uuid(r);
        break;
    case FIELD_STRING:
        *(struct slice *)member = f->nullable ? reader_nullable_string(r) : reader_string(r);
        break;
    case FIELD_BYTES:
        *(struct slice *)member = f->nullable ? reader_nullable_bytes(r) : reader_bytes(r);
        break;
    case FIELD_INT32S:
        if (!f->nullable || !take_null_array(r)) {
            *(struct int32_list *)member = reader_int32_list(r);
        }
        break;
    case FIELD_STRUCTS:
    case FIELD_VALUES:
        *(struct admin_list *)member = decode_list(d, f);
        break;
    case FIELD_UNREAD:
        *(struct slice *)member = skip_fields(d, f->fields);
        break;
    default:
        *(int64_t *)member = decode_number(r, f->type);
    }
}

static void decode_fields(struct decoder d, const struct admin_field *fields, struct admin_part *p)
{
    for (const struct admin_field *f = fields; f->type != FIELD_END; f++) {
        if (is_present(f, d.version)) {
            decode_field(d, f, (char *)p + f->member);
        }
    }
}

static void encode_fields(struct writer *w, int16_t version, const struct admin_field *fields,
                          const struct admin_part *p);

static void encode_tags(struct writer *w, const struct admin_part *p)
{
    if (w->flexible && p->tags.size > 0) {
        writer_raw(w, p->tags);
    } else {
        writer_tags(w);
    }
}

static void encode_list(struct writer *w, int16_t version, const struct admin_field *f,
                        const struct admin_list *list)
{
    if (f->nullable && list->parts == NULL) {
        writer_null_array(w);
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        kept += list->parts[i].omitted ? 0 : 1;
    }
    writer_array(w, kept);
    for (size_t i = 0; i < list->count; i++) {
        if (list->parts[i].omitted) {
            continue;
        }
        encode_fields(w, version, f->fields, &list->parts[i]);
        if (f->type == FIELD_STRUCTS) {
            encode_tags(w, &list->parts[i]);
        }
    }
}

static void encode_number(struct writer *w, enum field_type type, int64_t value)
{
    switch (type) {
    case FIELD_BOOL:
        writer_bool(w, value != 0);
        break;
    case FIELD_INT8:
        writer_int8(w, (int8_t)value);
        break;
    case FIELD_INT16:
        writer_int16(w, (int16_t)value);
        break;
    case FIELD_INT32:
        writer_int32(w, (int32_t)value);
        break;
    default:
        writer_int64(w, value);
    }
}

static void encode_field(struct writer *w, int16_t version, const struct admin_field *f,
                         const void *member)
{
    const struct slice *bytes = member;
    const struct int32_list *numbers = member;
    switch (f->type) {
    case FIELD_UUID:
        writer_uuid(w, *(const struct uuid *)member);
        break;
    case FIELD_STRING:
        (f->nullable ? writer_nullable_string : writer_string)(w, *bytes);
        break;
    case FIELD_BYTES:
        (f->nullable ? writer_nullable_bytes : writer_bytes)(w, *bytes);
        break;
    case FIELD_INT32S:
        if (f->nullable && numbers->packed.data == NULL) {
            writer_null_array(w);
        } else {
            writer_int32_list(w, *numbers);
        }
        break;
    case FIELD_STRUCTS:
    case FIELD_VALUES:
        encode_list(w, version, f, member);
        break;
    case FIELD_UNREAD:
        if (bytes->data == NULL) {
            encode_fields(w, version, f->fields, &(struct admin_part){0});
        } else {
            writer_raw(w, *bytes);
        }
        break;
    default:
        encode_number(w, f->type, *(const int64_t *)member);
    }
}

static void encode_fields(struct writer *w, int16_t version, const struct admin_field *fields,
                          const struct admin_part *p)
{
    for (const struct admin_field *f = fields; f->type != FIELD_END; f++) {
        if (is_present(f, version)) {
            encode_field(w, version, f, (const char *)p + f->member);
        }
    }
}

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

/* NOLINTEND(misc-no-recursion) */

static bool decode(struct decoder d, const struct admin_field *fields, struct admin_part *m)
{
    CHECK(fields != NULL);
    *m = (struct admin_part){0};
    decode_fields(d, fields, m);
    decode_tags(d.r, m);
    return reader_ok(d.r);
}

static void encode(struct writer w, int16_t version, const struct admin_field *fields,
                   const struct admin_part *m)
{
    CHECK(fields != NULL);
    encode_fields(&w, version, fields, m);
    encode_tags(&w, m);
}

bool admin_request_decode(struct reader *r, enum api_key key, int16_t version, struct arena *arena,
                          struct admin_part *m)
{
    return decode((struct decoder){r, version, arena}, admin_layout(key)->request, m);
}

void admin_request_encode(const struct admin_part *m, enum api_key key, int16_t version,
                          struct buffer *out)
{
    encode(api_writer(key, version, out), version, admin_layout(key)->request, m);
}

bool admin_response_decode(struct reader *r, enum api_key key, int16_t version, struct arena *arena,
                           struct admin_part *m)
{
    return decode((struct decoder){r, version, arena}, admin_layout(key)->response, m);
}

void admin_response_encode(const struct admin_part *m, enum api_key key, int16_t version,
                           struct buffer *out)
{
    encode(api_writer(key, version, out), version, admin_layout(key)->response, m);
}
