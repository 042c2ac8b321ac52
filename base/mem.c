#include "base/mem.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/bounds.h"

enum {
    HEAP_SPARE_BYTES_MAX = 32 << 20,
};

static void *or_abort(void *memory)
{
    if (memory == NULL) {
        (void)fputs("holdfast: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *mem_alloc(size_t size)
{
    return mem_array(1, size);
}

void *mem_array(size_t count, size_t size)
{
    return or_abort(count > 0 && size > 0 ? calloc(count, size) : calloc(1, 1));
}

void *mem_resize(void *old, size_t count, size_t size)
{
    return or_abort(count > 0 && size > 0 ? reallocarray(old, count, size) : realloc(old, 1));
}

void mem_keep_freed(size_t spare_bytes, size_t heap_count)
{
    int heap_spare_bytes = (int)smaller(spare_bytes / heap_count, HEAP_SPARE_BYTES_MAX);
    (void)mallopt(M_ARENA_MAX, (int)heap_count);
    (void)mallopt(M_TRIM_THRESHOLD, heap_spare_bytes);
    (void)mallopt(M_MMAP_THRESHOLD, heap_spare_bytes / 2);
}

void mem_trim(void)
{
    (void)malloc_trim(0);
}

char *mem_string(const char *text)
{
    return or_abort(strdup(text));
}

char *mem_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(length < 0 ? NULL : text);
}
