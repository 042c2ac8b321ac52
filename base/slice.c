#include "base/slice.h"

#include "base/mem.h"

bool slice_starts_with(struct slice s, struct slice prefix)
{
    return s.size >= prefix.size && slice_equal(slice_head(s, prefix.size), prefix);
}

bool slice_ends_with(struct slice s, struct slice suffix)
{
    return s.size >= suffix.size && slice_equal(slice_skip(s, s.size - suffix.size), suffix);
}

bool slice_contains(struct slice s, uint8_t byte)
{
    return s.size > 0 && memchr(s.data, byte, s.size) != NULL;
}

int slice_compare(struct slice a, struct slice b)
{
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

struct slice slice_trim(struct slice s)
{
    while (s.size > 0 && s.data[0] <= ' ') {
        s = slice_skip(s, 1);
    }
    while (s.size > 0 && s.data[s.size - 1] <= ' ') {
        s.size--;
    }
    return s;
}

size_t slice_index_in(struct slice s, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index < count && !slice_is(s, names[index])) {
        index++;
    }
    return index;
}

int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct slice slice_split(struct slice *rest, uint8_t separator)
{
    struct slice all = *rest;
    const uint8_t *found = all.size > 0 ? memchr(all.data, separator, all.size) : NULL;
    if (found == NULL) {
        *rest = SLICE_NULL;
        return all;
    }
    size_t size = (size_t)(found - all.data);
    CHECK(size < PTRDIFF_MAX); /* without this bound, GCC 12 warns of callers' later searches */
    *rest = slice_skip(all, size + 1);
    return slice_head(all, size);
}

bool slice_to_int64(struct slice s, int64_t *value)
{
    bool negative = s.size > 0 && s.data[0] == '-';
    struct slice digits = slice_skip(s, negative ? 1 : 0);
    int64_t total = 0;
    for (size_t i = 0; i < digits.size; i++) {
        int digit = digits.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(total, 10, &total) ||
            __builtin_add_overflow(total, negative ? -digit : digit, &total)) {
            return false;
        }
    }
    *value = total;
    return digits.size > 0;
}

char *slice_to_string(struct slice s)
{
    char *text = mem_alloc(s.size + 1);
    if (s.size > 0) {
        memcpy(text, s.data, s.size);
    }
    return text;
}
