/*
 * slice: borrowed bytes. They need not end in NUL and may contain it.
 *
 * A slice whose `data` is NULL is Kafka's null, which differs from an empty slice.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/check.h"

struct slice {
    const uint8_t *data;
    size_t size;
};

#define SLICE_NULL ((struct slice){NULL, 0})

/* The arguments of a "%.*s" conversion. */
#define SLICE_ARGS(s) (int)(s).size, (s).data != NULL ? (const char *)(s).data : ""

/* NULL gives the null slice. */
static inline struct slice slice_of(const char *text)
{
    return (struct slice){(const uint8_t *)text, text != NULL ? strlen(text) : 0};
}

static inline struct slice slice_head(struct slice s, size_t size)
{
    CHECK(size <= s.size);
    return (struct slice){s.data, size};
}

static inline struct slice slice_skip(struct slice s, size_t size)
{
    CHECK(size <= s.size);
    return size == 0 ? s : (struct slice){s.data + size, s.size - size};
}

/* Null equals empty here. */
static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is(struct slice s, const char *text)
{
    return slice_equal(s, slice_of(text));
}

bool slice_starts_with(struct slice s, struct slice prefix);
bool slice_ends_with(struct slice s, struct slice suffix);
bool slice_contains(struct slice s, uint8_t byte);

/* Orders like memcmp, a prefix first. */
int slice_compare(struct slice a, struct slice b);

/* The index of the name that it equals, or `count`. */
size_t slice_index_in(struct slice s, const char *const *names, size_t count);

/* For qsort and bsearch of an array of strings. */
int compare_strings(const void *a, const void *b);

/* Returns what precedes the first `separator` and leaves what follows it in `rest`. Without a
 * separator it returns everything, and `rest` becomes null. */
struct slice slice_split(struct slice *rest, uint8_t separator);

/* Without the spaces and control characters at either end, as Java's String.trim. */
struct slice slice_trim(struct slice s);

/* Reads an optional minus sign and ASCII digits, and nothing else. */
MUST_USE bool slice_to_int64(struct slice s, int64_t *value);

/* A NUL-terminated copy, which the caller frees. */
MUST_USE char *slice_to_string(struct slice s);
