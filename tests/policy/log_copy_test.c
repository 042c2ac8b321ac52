/* Places are found in copies that begin late, end early, lack records and repeat them. */
#include "policy/log_copy.h"

#include "base/random.h"
#include "tests/support/unit.h"

enum {
    ENTRIES_MAX = 2000,
    PAGE_ENTRIES = 7,
    RECORDS = 120,
    SEEDS = 300,
};

struct memory_log {
    struct log_access access;
    struct log_entry entries[ENTRIES_MAX];
    size_t count;
    bool is_down;
};

static bool read_entries(void *context, int64_t offset, struct log_page *page)
{
    const struct memory_log *log = context;
    size_t first = 0;
    while (first < log->count && log->entries[first].offset < offset) {
        first++;
    }
    size_t count = log->count - first < PAGE_ENTRIES ? log->count - first : PAGE_ENTRIES;
    int64_t end = log->access.end_offset;
    *page = (struct log_page){&log->entries[first], count,
                              count > 0 ? log->entries[first + count - 1].offset + 1 : end, end};
    return !log->is_down;
}

static bool find_time(void *context, int64_t timestamp_ms, int64_t *offset)
{
    const struct memory_log *log = context;
    *offset = -1;
    for (size_t i = log->count; i-- > 0;) {
        *offset = log->entries[i].timestamp_ms >= timestamp_ms ? log->entries[i].offset : *offset;
    }
    return !log->is_down;
}

static void log_init(struct memory_log *log, int64_t start_offset)
{
    log->access = (struct log_access){log, start_offset, start_offset, read_entries, find_time};
    log->count = 0;
    log->is_down = false;
}

static void append(struct memory_log *log, struct log_entry entry)
{
    assert_true(log->count < ENTRIES_MAX);
    entry.offset = log->access.end_offset++;
    log->entries[log->count++] = entry;
}

/* A record's digest is its index. Timestamps are shared and out of order, and offsets have gaps. */
static void fill_source(struct memory_log *source, struct prng *p)
{
    log_init(source, 1000);
    for (int64_t i = 0; i < RECORDS; i++) {
        append(source, (struct log_entry){0, 5 + i / 3 + (int64_t)prng_below(p, 4), (uint64_t)i});
        source->access.end_offset += prng_below(p, 8) == 0 ? (int64_t)prng_below(p, 30) : 0;
    }
}

static void fill_copy(struct memory_log *copy, const struct memory_log *source, size_t from,
                      size_t to)
{
    log_init(copy, 0);
    for (size_t i = from; i < to; i++) {
        append(copy, source->entries[i]);
    }
}

static void a_whole_copy_has_each_place_exactly(void **state)
{
    (void)state;
    static struct memory_log source;
    static struct memory_log copy;
    fill_source(&source, &(struct prng){1});
    fill_copy(&copy, &source, 0, RECORDS);
    struct log_match match;
    for (size_t i = 1; i < RECORDS; i++) {
        assert_int_equal(log_match(&source.access, source.entries[i].offset, &copy.access, &match),
                         LOG_ANSWER_FOUND);
        assert_int_equal(match.offset, i);
        assert_int_equal(match.slack, 0);
    }
    assert_int_equal(log_match(&source.access, 1000, &copy.access, &match), LOG_ANSWER_NONE);
    copy.is_down = true;
    assert_int_equal(log_match(&source.access, 1050, &copy.access, &match), LOG_ANSWER_FAILED);
}

/* Its writer restarts now and then, and compaction has taken some records. */
static void fill_rough_copy(struct memory_log *copy, const struct memory_log *source,
                            struct prng *p)
{
    bool is_compacted[RECORDS];
    for (size_t i = 0; i < RECORDS; i++) {
        is_compacted[i] = prng_below(p, 6) == 0;
    }
    log_init(copy, 0);
    size_t first = prng_below(p, 20);
    size_t end = RECORDS - prng_below(p, 20);
    for (size_t i = first; i < end; i++) {
        if (!is_compacted[i]) {
            append(copy, source->entries[i]);
        }
        i -= i > first + 10 && prng_below(p, 30) == 0 ? prng_below(p, 10) : 0;
    }
}

static void no_place_skips_a_record_of_a_rough_copy(void **state)
{
    (void)state;
    static struct memory_log source;
    static struct memory_log copy;
    int found = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct prng p = {seed};
        fill_source(&source, &p);
        fill_rough_copy(&copy, &source, &p);
        size_t unread = prng_below(&p, RECORDS);
        struct log_match match;
        if (log_match(&source.access, source.entries[unread].offset, &copy.access, &match) ==
            LOG_ANSWER_FOUND) {
            found++;
            for (int64_t i = 0; i < match.offset; i++) {
                assert_true(copy.entries[i].digest < unread);
            }
        }
    }
    assert_true(found > SEEDS / 2);
}

static void the_lag_begins_at_the_first_record_that_is_not_copied(void **state)
{
    (void)state;
    static struct memory_log source;
    static struct memory_log copy;
    fill_source(&source, &(struct prng){2});
    struct log_lag lag;
    for (size_t copied = 0; copied <= RECORDS; copied++) {
        fill_copy(&copy, &source, 0, copied);
        assert_int_equal(log_copy_lag(&source.access, &copy.access, &lag), LOG_ANSWER_FOUND);
        bool is_whole = copied == RECORDS;
        assert_int_equal(lag.copied_to,
                         is_whole ? source.access.end_offset : source.entries[copied].offset);
        assert_int_equal(lag.since_ms, is_whole ? 0 : source.entries[copied].timestamp_ms);
    }
    log_init(&copy, 0);
    append(&copy, (struct log_entry){0, 9, RECORDS});
    assert_int_equal(log_copy_lag(&source.access, &copy.access, &lag), LOG_ANSWER_NONE);
}

static void a_late_copy_tells_where_it_begins(void **state)
{
    (void)state;
    static struct memory_log source;
    static struct memory_log copy;
    fill_source(&source, &(struct prng){3});
    fill_copy(&copy, &source, 40, RECORDS);
    int64_t offset = 0;
    assert_int_equal(log_copy_first(&source.access, &copy.access, &offset), LOG_ANSWER_FOUND);
    assert_int_equal(offset, source.entries[40].offset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_copy_has_each_place_exactly),
        cmocka_unit_test(no_place_skips_a_record_of_a_rough_copy),
        cmocka_unit_test(the_lag_begins_at_the_first_record_that_is_not_copied),
        cmocka_unit_test(a_late_copy_tells_where_it_begins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
