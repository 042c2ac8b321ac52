#include "base/wire/writer.h"

#include "base/wire/varint.h"

static inline void store_big_endian(uint8_t *to, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        to[i] = (uint8_t)(value >> 8 * (size - 1 - i));
    }
}

static inline void append_big_endian(struct writer *w, uint64_t value, size_t size)
{
    store_big_endian(buffer_reserve(w->out, size), value, size);
    w->out->size += size;
}

void writer_raw(struct writer *w, struct slice bytes)
{
    buffer_append(w->out, bytes);
}

void writer_bool(struct writer *w, bool value)
{
    buffer_append_byte(w->out, value ? 1 : 0);
}

void writer_int8(struct writer *w, int8_t value)
{
    buffer_append_byte(w->out, (uint8_t)value);
}

void writer_int16(struct writer *w, int16_t value)
{
    append_big_endian(w, (uint16_t)value, sizeof value);
}

void writer_int32(struct writer *w, int32_t value)
{
    append_big_endian(w, (uint32_t)value, sizeof value);
}

void writer_int64(struct writer *w, int64_t value)
{
    append_big_endian(w, (uint64_t)value, sizeof value);
}

void writer_uvarint(struct writer *w, uint32_t value)
{
    size_t size = uvarint_size(value);
    (void)uvarint_encode(buffer_reserve(w->out, size), value);
    w->out->size += size;
}

void writer_uuid(struct writer *w, struct uuid id)
{
    writer_raw(w, (struct slice){id.bytes, sizeof id.bytes});
}

static void write_length(struct writer *w, int64_t length, size_t fixed_size)
{
    CHECK(length >= -1 && length < INT32_MAX);
    if (w->flexible) {
        writer_uvarint(w, (uint32_t)(length + 1));
    } else {
        append_big_endian(w, (uint64_t)length, fixed_size);
    }
}

void writer_string(struct writer *w, struct slice text)
{
    text = text.size > INT16_MAX ? slice_head(text, INT16_MAX) : text;
    write_length(w, (int64_t)text.size, sizeof(int16_t));
    writer_raw(w, text);
}

void writer_nullable_string(struct writer *w, struct slice text)
{
    if (text.data == NULL) {
        write_length(w, -1, sizeof(int16_t));
    } else {
        writer_string(w, text);
    }
}

void writer_bytes(struct writer *w, struct slice bytes)
{
    writer_array(w, bytes.size);
    writer_raw(w, bytes);
}

void writer_nullable_bytes(struct writer *w, struct slice bytes)
{
    if (bytes.data == NULL) {
        writer_null_array(w);
    } else {
        writer_bytes(w, bytes);
    }
}

void writer_bytes_from(struct writer *w, struct byte_source source)
{
    struct buffer *out = w->out;
    size_t length_at = out->size;
    writer_array(w, source.likely_size);
    size_t bytes_at = out->size;
    struct buffer_refs *refs = source.refs != NULL ? source.refs : &(struct buffer_refs){0};
    const struct buffer_refs earlier = *refs;
    if (source.append != NULL) {
        source.append(source.context, out);
    }
    size_t size = out->size - bytes_at;

    struct buffer length = {0};
    writer_array(&(struct writer){&length, w->flexible}, size + refs->bytes - earlier.bytes);
    for (size_t i = earlier.count; i < refs->count; i++) {
        refs->items[i].at += length_at + length.size - bytes_at;
    }
    if (length_at + length.size != bytes_at) {
        (void)buffer_reserve(out, length.size);
        memmove(&out->data[length_at + length.size], &out->data[bytes_at], size);
    }
    out->size = length_at;
    writer_raw(w, buffer_slice(&length));
    out->size += size;
    buffer_fini(&length);
}

void writer_array(struct writer *w, size_t count)
{
    write_length(w, (int64_t)count, sizeof(int32_t));
}

void writer_null_array(struct writer *w)
{
    write_length(w, -1, sizeof(int32_t));
}

void writer_null_arrays(struct writer *w, int count)
{
    for (int i = 0; i < count; i++) {
        writer_null_array(w);
    }
}

void writer_strings(struct writer *w, const struct slice *strings, size_t count)
{
    writer_array(w, count);
    for (size_t i = 0; i < count; i++) {
        writer_string(w, strings[i]);
    }
}

void writer_int32_list(struct writer *w, struct int32_list list)
{
    writer_array(w, int32_list_count(list));
    writer_raw(w, list.packed);
}

void writer_tags(struct writer *w)
{
    if (w->flexible) {
        writer_uvarint(w, 0);
    }
}

struct int32_list int32_list_of(struct arena *arena, const int32_t *values, size_t count)
{
    uint8_t *packed = arena_array(arena, count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        writer_patch_int32(packed, i * sizeof *values, values[i]);
    }
    return (struct int32_list){{packed, count * sizeof *values}};
}

void writer_patch_int16(uint8_t *bytes, size_t offset, int16_t value)
{
    store_big_endian(bytes + offset, (uint16_t)value, sizeof value);
}

void writer_patch_int32(uint8_t *bytes, size_t offset, int32_t value)
{
    store_big_endian(bytes + offset, (uint32_t)value, sizeof value);
}
