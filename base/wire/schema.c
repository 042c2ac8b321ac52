/* Recursion here follows the tables, which are a few levels deep, never a peer's bytes. */
#include "base/wire/schema.h"

/* NOLINTBEGIN(misc-no-recursion) */

struct decoder {
    struct reader *r;
    int16_t version;
    struct arena *arena;
};

/* A member of any type but an array's. A number's member may be wider than its field. */
union value {
    struct byte_source source; /* the largest, so that {0} clears them all */
    struct slice bytes;
    int8_t int8;
    int16_t int16;
    int32_t int32;
    int64_t int64;
    struct uuid id;
    struct int32_list int32s;
};

static bool is_present(const struct schema_field *f, int16_t version)
{
    return version >= f->since && (f->before == 0 || version < f->before);
}

static void store(const struct schema_field *f, char *base, union value value)
{
    if (base != NULL) {
        memcpy(base + f->offset, &value, f->size);
    }
}

static union value load(const struct schema_field *f, const char *base)
{
    union value value = {0};
    if (base != NULL) {
        memcpy(&value, base + f->offset, f->size);
    }
    return value;
}

static union value of_number(const struct schema_field *f, int64_t number)
{
    return f->size == sizeof(int8_t)    ? (union value){.int8 = (int8_t)number}
           : f->size == sizeof(int16_t) ? (union value){.int16 = (int16_t)number}
           : f->size == sizeof(int32_t) ? (union value){.int32 = (int32_t)number}
                                        : (union value){.int64 = number};
}

static int64_t to_number(const struct schema_field *f, union value value)
{
    return f->size == 0                 ? f->fallback
           : f->size == sizeof(int8_t)  ? value.int8
           : f->size == sizeof(int16_t) ? value.int16
           : f->size == sizeof(int32_t) ? value.int32
                                        : value.int64;
}

static void read_struct(struct decoder d, const struct schema_field *fields, bool has_tags,
                        char *base);

/* Takes an array's length only if it says null, and the field may be. */
static bool take_null_array(struct reader *r, const struct schema_field *f)
{
    struct reader ahead = *r;
    bool is_null = (f->nullable || f->null_is_empty) &&
                   (r->flexible ? reader_uvarint(&ahead) == 0 : reader_int32(&ahead) < 0);
    if (is_null) {
        *r = ahead;
    }
    return is_null;
}

static void read_array(struct decoder d, const struct schema_field *f, char *base)
{
    if (take_null_array(d.r, f)) {
        return;
    }
    size_t count = 0;
    char *items = NULL;
    if (base != NULL && f->size > 0) {
        items = reader_items(d.r, d.arena, f->size, &count);
        memcpy(base + f->offset, &items, sizeof items);
        memcpy(base + f->count_offset, &count, sizeof count);
    } else {
        count = reader_array(d.r);
    }
    for (size_t i = 0; i < count && reader_ok(d.r); i++) {
        read_struct(d, f->fields, f->type == TYPE_STRUCTS,
                    items != NULL ? items + i * f->size : NULL);
    }
}

static union value read_value(struct decoder d, const struct schema_field *f)
{
    struct reader *r = d.r;
    struct slice mark = r->rest;
    bool takes_null = f->nullable || f->null_is_empty;
    switch (f->type) {
    case TYPE_BOOL:
        return of_number(f, reader_bool(r));
    case TYPE_INT8:
        return of_number(f, reader_int8(r));
    case TYPE_INT16:
        return of_number(f, reader_int16(r));
    case TYPE_INT32:
        return of_number(f, reader_int32(r));
    case TYPE_INT64:
        return of_number(f, reader_int64(r));
    case TYPE_UUID:
        return (union value){.id = reader_uuid(r)};
    case TYPE_STRING:
        return (union value){.bytes = takes_null ? reader_nullable_string(r) : reader_string(r)};
    case TYPE_BYTES:
    case TYPE_SOURCE:
        return (union value){.bytes = takes_null ? reader_nullable_bytes(r) : reader_bytes(r)};
    case TYPE_INT32S:
        return take_null_array(r, f) ? (union value){0}
                                     : (union value){.int32s = reader_int32_list(r)};
    case TYPE_UNREAD:
        read_struct(d, f->fields, false, NULL);
        return (union value){.bytes = reader_ok(r) ? reader_since(r, mark) : SLICE_NULL};
    default:
        return (union value){0};
    }
}

/* `base` is NULL while fields are only being skipped. */
static void read_struct(struct decoder d, const struct schema_field *fields, bool has_tags,
                        char *base)
{
    struct slice start = d.r->rest;
    const struct schema_field *f = fields;
    for (; f->type != TYPE_END; f++) {
        if (!is_present(f, d.version)) {
            if (f->fallback != 0) {
                store(f, base, of_number(f, f->fallback));
            }
        } else if (f->type == TYPE_STRUCTS || f->type == TYPE_VALUES) {
            read_array(d, f, base);
        } else if (f->type == TYPE_STRUCT || f->type == TYPE_INLINE) {
            read_struct(d, f->fields, f->type == TYPE_STRUCT,
                        base != NULL ? base + f->offset : NULL);
        } else {
            store(f, base, read_value(d, f));
        }
    }
    if (has_tags) {
        struct slice mark = d.r->rest;
        reader_tags(d.r);
        store(f, base, (union value){.bytes = reader_since(d.r, mark)});
    }
    if (fields->type == TYPE_WIRE) {
        store(fields, base, (union value){.bytes = reader_since(d.r, start)});
    }
}

static void write_struct(struct writer *w, int16_t version, const struct schema_field *fields,
                         bool has_tags, const char *base);

static bool is_omitted(const struct schema_field *f, const char *item)
{
    return f->omitted_offset != 0 && *(const bool *)(item + f->omitted_offset);
}

static void write_array(struct writer *w, int16_t version, const struct schema_field *f,
                        const char *base)
{
    const char *items = NULL;
    size_t count = 0;
    if (base != NULL && f->size > 0) {
        memcpy(&items, base + f->offset, sizeof items);
        memcpy(&count, base + f->count_offset, sizeof count);
    }
    if (items == NULL) {
        f->nullable ? writer_null_array(w) : writer_array(w, 0);
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        kept += !is_omitted(f, items + i * f->size);
    }
    writer_array(w, kept);
    for (size_t i = 0; i < count; i++) {
        if (!is_omitted(f, items + i * f->size)) {
            write_struct(w, version, f->fields, f->type == TYPE_STRUCTS, items + i * f->size);
        }
    }
}

static void write_field(struct writer *w, int16_t version, const struct schema_field *f,
                        const char *base)
{
    switch (f->type) {
    case TYPE_BOOL:
        writer_bool(w, to_number(f, load(f, base)) != 0);
        break;
    case TYPE_INT8:
        writer_int8(w, (int8_t)to_number(f, load(f, base)));
        break;
    case TYPE_INT16:
        writer_int16(w, (int16_t)to_number(f, load(f, base)));
        break;
    case TYPE_INT32:
        writer_int32(w, (int32_t)to_number(f, load(f, base)));
        break;
    case TYPE_INT64:
        writer_int64(w, to_number(f, load(f, base)));
        break;
    case TYPE_UUID:
        writer_uuid(w, load(f, base).id);
        break;
    case TYPE_STRING:
        (f->nullable ? writer_nullable_string : writer_string)(w, load(f, base).bytes);
        break;
    case TYPE_BYTES:
        (f->nullable ? writer_nullable_bytes : writer_bytes)(w, load(f, base).bytes);
        break;
    case TYPE_SOURCE:
        writer_bytes_from(w, load(f, base).source);
        break;
    case TYPE_INT32S:
        if (f->nullable && load(f, base).int32s.packed.data == NULL) {
            writer_null_array(w);
        } else {
            writer_int32_list(w, load(f, base).int32s);
        }
        break;
    case TYPE_STRUCTS:
    case TYPE_VALUES:
        write_array(w, version, f, base);
        break;
    case TYPE_STRUCT:
    case TYPE_INLINE:
        write_struct(w, version, f->fields, f->type == TYPE_STRUCT,
                     base != NULL ? base + f->offset : NULL);
        break;
    case TYPE_UNREAD:
        if (load(f, base).bytes.data == NULL) {
            write_struct(w, version, f->fields, false, NULL);
        } else {
            writer_raw(w, load(f, base).bytes);
        }
        break;
    default:
        break;
    }
}

static void write_struct(struct writer *w, int16_t version, const struct schema_field *fields,
                         bool has_tags, const char *base)
{
    const struct schema_field *f = fields;
    for (; f->type != TYPE_END; f++) {
        if (is_present(f, version)) {
            write_field(w, version, f, base);
        }
    }
    struct slice tags = load(f, base).bytes;
    if (has_tags && w->flexible && tags.size > 0) {
        writer_raw(w, tags);
    } else if (has_tags) {
        writer_tags(w);
    }
}

/* NOLINTEND(misc-no-recursion) */

bool schema_decode(struct reader *r, int16_t version, const struct schema_field *fields,
                   struct arena *arena, void *m, size_t size)
{
    CHECK(fields != NULL);
    read_struct((struct decoder){r, version, arena}, fields, true, memset(m, 0, size));
    return reader_ok(r);
}

void schema_encode(enum api_key key, int16_t version, const struct schema_field *fields,
                   const void *m, struct buffer *out)
{
    CHECK(fields != NULL);
    struct writer w = api_writer(key, version, out);
    write_struct(&w, version, fields, true, m);
}

bool schema_read(struct reader *r, int16_t version, const struct schema_field *fields,
                 struct arena *arena, void *m, size_t size)
{
    read_struct((struct decoder){r, version, arena}, fields, false,
                m != NULL ? memset(m, 0, size) : NULL);
    return reader_ok(r);
}

void schema_write(struct writer *w, int16_t version, const struct schema_field *fields,
                  const void *m)
{
    write_struct(w, version, fields, false, m);
}
