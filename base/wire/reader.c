#include "base/wire/reader.h"

#include "base/wire/varint.h"

enum {
    ALLOCATED_BYTES_MAX = 64 * 1024 * 1024,
    NULL_LENGTH = -1
};

struct reader reader_of(struct slice message, bool flexible)
{
    return (struct reader){.rest = message, .flexible = flexible};
}

void reader_fail(struct reader *r, const char *error)
{
    if (r->error == NULL) {
        r->error = error;
    }
}

struct slice reader_since(const struct reader *r, struct slice mark)
{
    return slice_head(mark, mark.size - r->rest.size);
}

struct slice reader_take(struct reader *r, size_t size)
{
    if (r->error != NULL || size > r->rest.size) {
        reader_fail(r, "a field runs past the end of its frame");
        return SLICE_NULL;
    }
    struct slice taken = slice_head(r->rest, size);
    r->rest = slice_skip(r->rest, size);
    return taken;
}

static inline uint64_t big_endian(struct reader *r, size_t size)
{
    struct slice bytes = reader_take(r, size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        value = value << 8 | bytes.data[i];
    }
    return value;
}

bool reader_bool(struct reader *r)
{
    return big_endian(r, 1) != 0;
}

int8_t reader_int8(struct reader *r)
{
    return (int8_t)big_endian(r, 1);
}

int16_t reader_int16(struct reader *r)
{
    return (int16_t)big_endian(r, 2);
}

int32_t reader_int32(struct reader *r)
{
    return (int32_t)big_endian(r, 4);
}

int64_t reader_int64(struct reader *r)
{
    return (int64_t)big_endian(r, 8);
}

/* The broker drops the bits past 32. We refuse them, so that it never reads a length that we
 * read differently. */
uint32_t reader_uvarint(struct reader *r)
{
    uint64_t value = 0;
    size_t size = uvarint_decode(r->rest, VARINT_BYTES_MAX, &value);
    (void)reader_take(r, size > 0 ? size : VARINT_BYTES_MAX);
    if (size == 0 || value > UINT32_MAX) {
        reader_fail(r, "a varint is longer than 32 bits");
    }
    return reader_ok(r) ? (uint32_t)value : 0;
}

struct uuid reader_uuid(struct reader *r)
{
    struct uuid id = {0};
    struct slice bytes = reader_take(r, sizeof id.bytes);
    if (bytes.data != NULL) {
        memcpy(id.bytes, bytes.data, bytes.size);
    }
    return id;
}

/* A length that fits in what is left, or NULL_LENGTH. Like the broker, it takes any negative
 * length for null. */
static int64_t read_length(struct reader *r, size_t fixed_size, bool nullable)
{
    int64_t length = 0;
    if (r->flexible) {
        length = (int64_t)reader_uvarint(r) - 1;
    } else {
        length = fixed_size == sizeof(int16_t) ? reader_int16(r) : reader_int32(r);
    }
    if (length < 0 && !nullable) {
        reader_fail(r, "a field that cannot be null is null");
    } else if (length > (int64_t)r->rest.size) {
        reader_fail(r, "a length is larger than the rest of its frame");
    }
    if (!reader_ok(r)) {
        return 0;
    }
    return length < 0 ? NULL_LENGTH : length;
}

static struct slice read_sized(struct reader *r, size_t fixed_size, bool nullable)
{
    int64_t length = read_length(r, fixed_size, nullable);
    if (fixed_size == sizeof(int16_t) && length > INT16_MAX) {
        reader_fail(r, "a string is longer than 32767 bytes");
    }
    return length == NULL_LENGTH ? SLICE_NULL : reader_take(r, (size_t)length);
}

struct slice reader_string(struct reader *r)
{
    return read_sized(r, sizeof(int16_t), false);
}

struct slice reader_nullable_string(struct reader *r)
{
    return read_sized(r, sizeof(int16_t), true);
}

struct slice reader_bytes(struct reader *r)
{
    return read_sized(r, sizeof(int32_t), false);
}

struct slice reader_nullable_bytes(struct reader *r)
{
    return read_sized(r, sizeof(int32_t), true);
}

size_t reader_array(struct reader *r)
{
    return (size_t)read_length(r, sizeof(int32_t), false);
}

static void *allocate(struct reader *r, struct arena *arena, size_t item_size, size_t *count)
{
    r->allocated_bytes += *count * item_size;
    if (r->allocated_bytes > ALLOCATED_BYTES_MAX) {
        reader_fail(r, "a message has too many items to decode in 64 MiB");
        *count = 0;
    }
    return arena_array(arena, *count, item_size);
}

void *reader_items(struct reader *r, struct arena *arena, size_t item_size, size_t *count)
{
    *count = reader_array(r);
    return allocate(r, arena, item_size, count);
}

void *reader_nullable_items(struct reader *r, struct arena *arena, size_t item_size, size_t *count)
{
    int64_t length = read_length(r, sizeof(int32_t), true);
    *count = length == NULL_LENGTH ? 0 : (size_t)length;
    return length == NULL_LENGTH ? NULL : allocate(r, arena, item_size, count);
}

struct slice *reader_strings(struct reader *r, struct arena *arena, size_t *count)
{
    struct slice *strings = reader_items(r, arena, sizeof *strings, count);
    for (size_t i = 0; i < *count && reader_ok(r); i++) {
        strings[i] = reader_string(r);
    }
    return strings;
}

struct int32_list reader_int32_list(struct reader *r)
{
    return (struct int32_list){reader_take(r, reader_array(r) * sizeof(int32_t))};
}

size_t int32_list_count(struct int32_list list)
{
    return list.packed.size / sizeof(int32_t);
}

int32_t int32_list_at(struct int32_list list, size_t index)
{
    CHECK(index < int32_list_count(list));
    struct reader r = reader_of(slice_skip(list.packed, index * sizeof(int32_t)), false);
    return reader_int32(&r);
}

size_t reader_tag_count(struct reader *r)
{
    size_t count = r->flexible ? reader_uvarint(r) : 0;
    if (count > r->rest.size) {
        reader_fail(r, "there are more tagged fields than bytes");
    }
    return reader_ok(r) ? count : 0;
}

struct slice reader_tag(struct reader *r, uint32_t *tag)
{
    *tag = reader_uvarint(r);
    size_t size = reader_uvarint(r);
    if (size > r->rest.size) {
        reader_fail(r, "a tagged field is longer than its frame");
    }
    return reader_take(r, size);
}

void reader_tags(struct reader *r)
{
    for (size_t left = reader_tag_count(r); left > 0 && reader_ok(r); left--) {
        uint32_t tag = 0;
        (void)reader_tag(r, &tag);
    }
}
