/*
 * reader: takes Kafka's field types off the front of a message, with every bound checked.
 *
 * The first error sticks and later reads give zeros, so a decoder reads a run of fields and
 * checks once. In a flexible version, strings, bytes and arrays have their compact form and
 * structures end in tagged fields; the same calls serve both kinds.
 *
 * Decoders leave bytes after the last field unread, as the broker does: stock clients send some.
 *
 * Ownership  Slices point into the message.
 * Limits     An array cannot claim more items than there are bytes left, and one message cannot
 *            make reader_items allocate more than 64 MiB.
 */
#pragma once

#include "base/arena.h"
#include "base/slice.h"
#include "base/uuid.h"

struct reader {
    struct slice rest;
    bool flexible;
    size_t allocated_bytes;
    const char *error; /* a literal, or NULL */
};

struct reader reader_of(struct slice message, bool flexible);
void reader_fail(struct reader *r, const char *error);

static inline bool reader_ok(const struct reader *r)
{
    return r->error == NULL;
}

/* What has been read since `r->rest` was `mark`. */
struct slice reader_since(const struct reader *r, struct slice mark);

struct slice reader_take(struct reader *r, size_t size);
bool reader_bool(struct reader *r);
int8_t reader_int8(struct reader *r);
int16_t reader_int16(struct reader *r);
int32_t reader_int32(struct reader *r);
int64_t reader_int64(struct reader *r);
uint32_t reader_uvarint(struct reader *r);
struct uuid reader_uuid(struct reader *r);

struct slice reader_string(struct reader *r);
struct slice reader_nullable_string(struct reader *r);
struct slice reader_bytes(struct reader *r);
struct slice reader_nullable_bytes(struct reader *r);

/* An array's count. Loop with `i < count && reader_ok(r)`. */
size_t reader_array(struct reader *r);

/* Reads an array's count and allocates that many zeroed items. The nullable form returns NULL
 * for a null array; otherwise the result is never NULL. */
void *reader_items(struct reader *r, struct arena *arena, size_t item_size, size_t *count);
void *reader_nullable_items(struct reader *r, struct arena *arena, size_t item_size, size_t *count);

/* An array of strings. */
struct slice *reader_strings(struct reader *r, struct arena *arena, size_t *count);

/* An array of int32, left in its wire form. */
struct int32_list {
    struct slice packed;
};

struct int32_list reader_int32_list(struct reader *r);
size_t int32_list_count(struct int32_list list);
int32_t int32_list_at(struct int32_list list, size_t index);

/* Skips a structure's tagged fields. */
void reader_tags(struct reader *r);

/* Or reads them: the count (0 in an inflexible version), then each field's tag and bytes. */
size_t reader_tag_count(struct reader *r);
struct slice reader_tag(struct reader *r, uint32_t *tag);
