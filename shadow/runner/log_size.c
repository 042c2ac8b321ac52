#include "shadow/runner/log_size.h"

#include <string.h>

static void remove_span(struct log_size *size, size_t at)
{
    size->count--;
    memmove(&size->spans[at], &size->spans[at + 1], (size->count - at) * sizeof size->spans[0]);
}

/* Merges the smallest pair of neighbours, so that all spans stay of about one size. */
static void merge_two(struct log_size *size)
{
    struct log_span *spans = size->spans;
    size_t best = 0;
    for (size_t i = 1; i + 1 < size->count; i++) {
        if (spans[i].bytes + spans[i + 1].bytes < spans[best].bytes + spans[best + 1].bytes) {
            best = i;
        }
    }
    spans[best].end = spans[best + 1].end;
    spans[best].bytes += spans[best + 1].bytes;
    remove_span(size, best + 1);
}

void log_size_add(struct log_size *size, int64_t first, int64_t end, uint64_t bytes)
{
    if (end <= first || (size->count > 0 && first < size->spans[size->count - 1].end)) {
        return;
    }
    if (size->count == LOG_SIZE_SPANS) {
        merge_two(size);
    }
    size->spans[size->count++] = (struct log_span){first, end, bytes};
}

void log_size_trim(struct log_size *size, int64_t start, int64_t end)
{
    while (size->count > 0 && size->spans[size->count - 1].first > end) {
        size->count--;
    }
    while (size->count > 1 && size->spans[0].end <= start) {
        remove_span(size, 0);
    }
}

int64_t log_size_find(const struct log_size *size, int64_t end, uint64_t bytes)
{
    double left = (double)bytes;
    for (size_t i = size->count; i-- > 0;) {
        const struct log_span *span = &size->spans[i];
        double per_offset = (double)span->bytes / (double)(span->end - span->first);
        int64_t first = i > 0 ? span->first : 0;
        if (first >= end) {
            continue;
        }
        double taken = per_offset * (double)(end - first);
        if (taken > left) {
            return end - (int64_t)(left / per_offset);
        }
        left -= taken;
        end = first;
    }
    return 0;
}
