/*
 * schema: reads and writes a message by a table of its fields.
 *
 * A table has a row for each field of Kafka's definition, in wire order, with the versions that
 * have the field and the member of a struct that holds it. One table serves both directions. A row
 * without a member is skipped when it is read, and written as its default: `fallback` for a number,
 * and else null if it is nullable, or empty.
 *
 * integration/codec checks every table against Kafka's own classes.
 */
#pragma once

#include "base/wire/api.h"

enum schema_type {
    TYPE_END, /* of a table. With a member, it keeps the structure's tagged fields. */
    TYPE_BOOL,
    TYPE_INT8,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_UUID,
    TYPE_STRING,
    TYPE_BYTES,
    TYPE_SOURCE,  /* bytes that are written from a struct byte_source, and only ever skipped */
    TYPE_INT32S,  /* a struct int32_list */
    TYPE_STRUCTS, /* an array of structures, laid out as `fields` and then tagged fields */
    TYPE_VALUES,  /* an array of plain values, laid out as `fields` */
    TYPE_INLINE,  /* more fields of this structure, in the member or else in the same struct */
    TYPE_STRUCT,  /* the same with tagged fields of their own */
    TYPE_UNREAD,  /* `fields`, checked and kept as bytes; if those are null, written as defaults */
    TYPE_WIRE,    /* not a field: as a first row, its member gets all the structure's bytes */
};

enum {
    NO_VERSION = INT16_MAX /* as `since`: the member is only ever set to its fallback */
};

struct schema_field {
    enum schema_type type;
    const char *name; /* Kafka's, in a row that has no member to name it */
    size_t offset;    /* of the member */
    size_t size;      /* of the member, or of an array's item; 0 without a member */
    int16_t since;    /* the first version that has the field */
    int16_t before;   /* the first that no longer does; 0 if none */
    bool nullable;
    bool null_is_empty; /* null is read, but written as empty */
    int64_t fallback;   /* of a number, in the versions that lack it */

    const struct schema_field *fields;
    size_t count_offset;   /* of an array's count */
    size_t omitted_offset; /* unless 0, of a flag in each item that leaves it out when writing */
};

#define MEMBER(tag, member) \
    .offset = offsetof(struct tag, member), .size = sizeof(((struct tag *)NULL)->member)
#define ARRAY(tag, items, count)                                                         \
    .offset = offsetof(struct tag, items), .size = sizeof(*((struct tag *)NULL)->items), \
    .count_offset = offsetof(struct tag, count)
#define FIELDS(...) .fields = ((const struct schema_field[]){__VA_ARGS__, {0}})

/* Reads a body into `m`, which is zeroed first, and returns whether it was well formed. The second
 * form stops after the table's rows, and so suits a part of a body. With NULL for `arena` and `m`,
 * it skips them. */
bool schema_decode(struct reader *r, int16_t version, const struct schema_field *fields,
                   struct arena *arena, void *m, size_t size);
bool schema_read(struct reader *r, int16_t version, const struct schema_field *fields,
                 struct arena *arena, void *m, size_t size);

void schema_encode(enum api_key key, int16_t version, const struct schema_field *fields,
                   const void *m, struct buffer *out);
/* Only the table's rows, for a part of a body. */
void schema_write(struct writer *w, int16_t version, const struct schema_field *fields,
                  const void *m);
