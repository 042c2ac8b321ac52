#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"

enum {
    FIRST_CAPACITY = 64
};

void buffer_fini(struct buffer *b)
{
    free(b->data);
    *b = (struct buffer){0};
}

uint8_t *buffer_reserve(struct buffer *b, size_t more)
{
    CHECK(more <= SIZE_MAX / 2 - b->size);
    size_t needed = b->size + more;
    if (b->data == NULL || needed > b->capacity) {
        size_t doubled = b->capacity > 0 ? b->capacity * 2 : FIRST_CAPACITY;
        b->capacity = needed > doubled ? needed : doubled;
        b->data = mem_resize(b->data, b->capacity, 1);
    }
    return b->data + b->size;
}

void buffer_append(struct buffer *b, struct slice bytes)
{
    if (bytes.size > 0) {
        memcpy(buffer_reserve(b, bytes.size), bytes.data, bytes.size);
        b->size += bytes.size;
    }
}

void buffer_append_byte(struct buffer *b, uint8_t byte)
{
    *buffer_reserve(b, 1) = byte;
    b->size++;
}

void buffer_format(struct buffer *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);

    size_t room = (size_t)length + 1;
    va_start(arguments, format);
    (void)vsnprintf((char *)buffer_reserve(b, room), room, format, arguments);
    va_end(arguments);
    b->size += (size_t)length;
}

const char *buffer_string(struct buffer *b)
{
    *buffer_reserve(b, 1) = '\0';
    return (const char *)b->data;
}
