#include "policy/log_copy.h"

enum {
    STEP_FACTOR = 4
};

/* The pages that one question may still read. */
struct log_search {
    int pages_left;
    int64_t stable_end; /* of the page that was read last */
};

static bool read_page(struct log_search *s, const struct log_access *log, int64_t offset,
                      struct log_page *page)
{
    if (s->pages_left-- <= 0 || !log->read(log->context, offset, page)) {
        return false;
    }
    s->stable_end = page->stable_end;
    return true;
}

static int64_t longer_step(int64_t step)
{
    return step < INT64_MAX / STEP_FACTOR ? step * STEP_FACTOR : INT64_MAX;
}

/* Markers, aborted records and compaction leave gaps, so it looks further and further back. */
static enum log_answer last_before(struct log_search *s, const struct log_access *log,
                                   int64_t offset, struct log_entry *entry)
{
    int64_t to = offset < log->end_offset ? offset : log->end_offset;
    for (int64_t step = 1; to > log->start_offset; step = longer_step(step)) {
        int64_t from = step < to - log->start_offset ? to - step : log->start_offset;
        bool is_found = false;
        struct log_page page;
        for (int64_t at = from; at<to; at = page.next_offset> at ? page.next_offset : to) {
            if (!read_page(s, log, at, &page)) {
                return LOG_ANSWER_FAILED;
            }
            for (size_t i = 0; i < page.count && page.entries[i].offset < to; i++) {
                *entry = page.entries[i];
                is_found = entry->offset >= log->start_offset;
            }
        }
        if (is_found) {
            return LOG_ANSWER_FOUND;
        }
        to = from;
    }
    return LOG_ANSWER_NONE;
}

/* The first record from `offset` on that is like `wanted`, or any if that is NULL. */
static enum log_answer first_from(struct log_search *s, const struct log_access *log,
                                  int64_t offset, const struct log_entry *wanted,
                                  struct log_entry *entry)
{
    struct log_page page;
    for (int64_t at = offset; at < log->end_offset; at = page.next_offset) {
        if (!read_page(s, log, at, &page)) {
            return LOG_ANSWER_FAILED;
        }
        for (size_t i = 0; i < page.count; i++) {
            *entry = page.entries[i];
            if (entry->offset >= offset &&
                (wanted == NULL || (entry->timestamp_ms == wanted->timestamp_ms &&
                                    entry->digest == wanted->digest))) {
                return LOG_ANSWER_FOUND;
            }
        }
        if (page.next_offset <= at) {
            break;
        }
    }
    return LOG_ANSWER_NONE;
}

static enum log_answer find(struct log_search *s, const struct log_access *log,
                            const struct log_entry *wanted, struct log_entry *entry)
{
    int64_t from = -1;
    if (wanted->timestamp_ms < 0 || !log->find_time(log->context, wanted->timestamp_ms, &from)) {
        return LOG_ANSWER_FAILED;
    }
    return from < 0 ? LOG_ANSWER_NONE : first_from(s, log, from, wanted, entry);
}

enum log_answer log_last_before(const struct log_access *log, int64_t offset,
                                struct log_entry *entry)
{
    return last_before(&(struct log_search){.pages_left = LOG_COPY_PAGES_MAX}, log, offset, entry);
}

enum log_answer log_match(const struct log_access *log, int64_t offset,
                          const struct log_access *other, struct log_match *match)
{
    struct log_search s = {.pages_left = LOG_COPY_PAGES_MAX};
    int64_t before = offset;
    for (int64_t step = 1;; step = longer_step(step)) {
        struct log_entry own;
        struct log_entry theirs;
        enum log_answer answer = last_before(&s, log, before, &own);
        if (answer != LOG_ANSWER_FOUND) {
            return answer;
        }
        answer = find(&s, other, &own, &theirs);
        if (answer == LOG_ANSWER_FOUND) {
            *match = (struct log_match){theirs.offset + 1, step > 1 ? offset - own.offset - 1 : 0};
        }
        if (answer != LOG_ANSWER_NONE) {
            return answer;
        }
        before = own.offset - (step - 1);
    }
}

/* How far the source has been copied, if not as far as its last record. */
static enum log_answer find_copied_end(const struct log_access *source,
                                       const struct log_access *copy, int64_t *copied_to)
{
    struct log_entry entry;
    struct log_match match = {source->start_offset, 0};
    enum log_answer answer = log_last_before(copy, copy->end_offset, &entry);
    if (answer == LOG_ANSWER_FOUND) {
        answer = log_match(copy, entry.offset + 1, source, &match);
    } else if (answer == LOG_ANSWER_NONE) {
        answer = LOG_ANSWER_FOUND;
    }
    *copied_to = match.offset < source->end_offset ? match.offset : source->end_offset;
    return answer;
}

enum log_answer log_copy_lag(const struct log_access *source, const struct log_access *copy,
                             struct log_lag *lag)
{
    struct log_search s = {LOG_COPY_PAGES_MAX, source->end_offset};
    struct log_entry last;
    struct log_entry entry;
    enum log_answer has_last = last_before(&s, source, source->end_offset, &last);
    /* What follows an open transaction cannot be read, so it is not known to have been copied. */
    *lag =
        (struct log_lag){s.stable_end < source->end_offset ? s.stable_end : source->end_offset, 0};
    enum log_answer answer =
        has_last == LOG_ANSWER_FOUND ? find(&s, copy, &last, &entry) : has_last;
    if (has_last == LOG_ANSWER_NONE || answer == LOG_ANSWER_FOUND) {
        return LOG_ANSWER_FOUND;
    }
    answer = answer == LOG_ANSWER_NONE ? find_copied_end(source, copy, &lag->copied_to) : answer;
    if (answer == LOG_ANSWER_FOUND &&
        first_from(&s, source, lag->copied_to, NULL, &entry) == LOG_ANSWER_FOUND) {
        *lag = (struct log_lag){entry.offset, entry.timestamp_ms > 0 ? entry.timestamp_ms : 0};
    }
    return answer;
}

enum log_answer log_copy_first(const struct log_access *source, const struct log_access *copy,
                               int64_t *offset)
{
    struct log_search s = {.pages_left = LOG_COPY_PAGES_MAX};
    struct log_entry first;
    struct log_entry entry = {0};
    enum log_answer answer = first_from(&s, copy, copy->start_offset, NULL, &first);
    answer = answer == LOG_ANSWER_FOUND ? find(&s, source, &first, &entry) : answer;
    *offset = entry.offset;
    return answer;
}
