/*
 * buffer: owned bytes that grow. A zeroed buffer is empty and holds no memory.
 */
#pragma once

#include "base/check.h"
#include "base/slice.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Frees the memory and leaves the buffer empty, ready for more use. */
void buffer_fini(struct buffer *b);

/* Makes room for `more` bytes past the end, and returns where they start. */
uint8_t *buffer_reserve(struct buffer *b, size_t more);

void buffer_append(struct buffer *b, struct slice bytes);
void buffer_append_byte(struct buffer *b, uint8_t byte);
PRINTF_LIKE(2) void buffer_format(struct buffer *b, const char *format, ...);

/* The contents as a C string, valid until the next change. */
const char *buffer_string(struct buffer *b);

static inline struct slice buffer_slice(const struct buffer *b)
{
    return (struct slice){b->data != NULL ? b->data : (const uint8_t *)"", b->size};
}
