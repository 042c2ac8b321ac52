/* admin_layouts: the fields of each message that admin.h reads and writes, in wire order. */
#pragma once

#include "base/wire/admin.h"

enum field_type {
    FIELD_END,
    FIELD_BOOL,
    FIELD_INT8,
    FIELD_INT16,
    FIELD_INT32,
    FIELD_INT64,
    FIELD_UUID,
    FIELD_STRING,
    FIELD_BYTES,
    FIELD_INT32S,
    FIELD_STRUCTS, /* an array of structures, laid out as `fields` */
    FIELD_VALUES,  /* an array of plain values, each read as the one field in `fields` */
    FIELD_UNREAD,  /* `fields`, checked and kept as bytes */
};

struct admin_field {
    enum field_type type;
    size_t member;  /* its offset in struct admin_part */
    int16_t since;  /* the first version that has it */
    int16_t before; /* the first that no longer does; 0 if none */
    bool nullable;
    const struct admin_field *fields; /* ends with FIELD_END */
};

struct admin_layout {
    const struct admin_field *request;
    const struct admin_field *response;
};

/* Both are NULL for a key that has no layout. */
const struct admin_layout *admin_layout(enum api_key key);
