/*
 * mem: heap allocation that never returns NULL. Release with free().
 *
 * All that a peer can make holdfast hold has a cap, so a failed allocation means that the
 * machine is out of memory. The process then aborts: whatever it confirmed is already durable.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/check.h"

#define MEM_RESULT MUST_USE __attribute__((returns_nonnull))

/* Zeroed. */
MEM_RESULT void *mem_alloc(size_t size);
MEM_RESULT void *mem_array(size_t count, size_t size);

/* Like reallocarray: new bytes are not zeroed, and `old` may be NULL. */
MEM_RESULT void *mem_resize(void *old, size_t count, size_t size);

/* Before any thread is started. By default the C library gives large blocks back to the kernel at
 * once, and faulting them in again costs as much as filling them. With this it keeps up to
 * `spare_bytes` of freed memory, spread over so many heaps. */
void mem_keep_freed(size_t spare_bytes, size_t heap_count);

/* Gives back the freed memory that lies between what is in use, which that does not count. */
void mem_trim(void);

MEM_RESULT char *mem_string(const char *text);
MEM_RESULT PRINTF_LIKE(1) char *mem_format(const char *format, ...);
