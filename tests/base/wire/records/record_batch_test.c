#include "base/wire/records/record_batch.h"

#include <inttypes.h>

#include "tests/shadow/client/log_bytes.h"
#include "tests/support/unit.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})

/* As "offset@timestamp ... >next_offset error". Frees the log. */
static void expect(struct buffer *log, struct fetch_conn_read read, const char *expected)
{
    struct arena arena = {0};
    struct decompressor d = {0};
    struct header_room room = {0};
    struct buffer text = {0};
    read.records = buffer_slice(log);
    struct decoded_batches unpacked = record_batch_read_batches(&read, SIZE_MAX, &d, &arena);
    for (struct log_batch *batch = unpacked.batches; batch != NULL; batch = batch->next) {
        while (batch->rest.size > 0) {
            struct record record;
            assert_true(record_batch_read_record(batch, &room, &record));
            buffer_format(&text, "%" PRId64 "@%" PRId64 " ", record.offset, record.timestamp_ms);
        }
    }
    buffer_format(&text, ">%" PRId64 " %s", unpacked.next_offset,
                  unpacked.error != NULL ? unpacked.error : "ok");
    assert_string_equal(buffer_string(&text), expected);
    buffer_fini(&text);
    buffer_fini(log);
    free(room.items);
    arena_fini(&arena);
}

static void a_batch_that_is_cut_short_is_left_for_the_next_read(void **state)
{
    (void)state;
    for (size_t cut = 1; cut <= 68; cut++) {
        struct buffer log = {0};
        log_bytes_add(&log, (struct log_entry){.offset = 5, .count = 2});
        log_bytes_add(&log, (struct log_entry){.offset = 9, .count = 1});
        log.size -= cut;
        expect(&log, (struct fetch_conn_read){.offset = 5}, "5@5 6@6 >7 ok");
    }
}

static void reading_stops_at_a_batch_that_is_damaged_or_out_of_order(void **state)
{
    (void)state;
    struct buffer log = {0};
    log_bytes_add(&log, (struct log_entry){.offset = 0, .count = 1});
    log_bytes_add(&log, (struct log_entry){.offset = 1, .count = 1});
    log.data[log.size - 1] ^= 1;
    log_bytes_add(&log, (struct log_entry){.offset = 2, .count = 1});
    expect(&log, (struct fetch_conn_read){0}, "0@0 >1 the batch fails its CRC32C");

    log_bytes_add(&log, (struct log_entry){.offset = 1, .count = 1});
    log_bytes_add(&log, (struct log_entry){.offset = 7, .count = 1});
    log_bytes_add(&log, (struct log_entry){.offset = 6, .count = 1});
    expect(&log, (struct fetch_conn_read){.offset = 3}, "7@7 >8 the batch is out of order");
}

static void a_batch_must_have_as_many_records_as_it_says(void **state)
{
    (void)state;
    struct buffer log = {0};
    struct arena arena = {0};
    struct record record;
    log_bytes_add(&log, (struct log_entry){.count = 1});
    log.data[60] = 2; /* the count's last byte */
    log_bytes_seal(log.data, log.size);
    struct decoded_batches unpacked = record_batch_read_batches(
        &(struct fetch_conn_read){.records = buffer_slice(&log)}, SIZE_MAX, NULL, &arena);
    assert_false(record_batch_read_record(unpacked.batches, &(struct header_room){0}, &record));
    arena_fini(&arena);
    buffer_fini(&log);
}

static void a_broker_s_timestamp_replaces_the_producer_s(void **state)
{
    (void)state;
    struct buffer log = {0};
    log_bytes_add(&log, (struct log_entry){.offset = 3, .count = 3, .attributes = LOG_STAMPED});
    expect(&log, (struct fetch_conn_read){.offset = 3}, "3@5 4@5 5@5 >6 ok");
}

static void only_aborted_transactions_and_markers_are_left_out(void **state)
{
    (void)state;
    const struct slice abort = BYTES("\0\0\0\0");
    const struct slice commit = BYTES("\0\0\0\1");
    const struct {
        int64_t producer_id;
        uint8_t attributes;
        struct slice key;
    } story[] = {
        {7, LOG_TRANSACTIONAL, {0}}, /* aborted, and begun before this read */
        {8, LOG_TRANSACTIONAL, {0}}, {7, LOG_CONTROL, abort},
        {7, LOG_TRANSACTIONAL, {0}}, {8, LOG_CONTROL, commit},
        {7, LOG_CONTROL, commit},    {8, LOG_TRANSACTIONAL, {0}},
        {7, LOG_TRANSACTIONAL, {0}}, {9, 0, {0}},
        {8, LOG_CONTROL, abort},     {7, LOG_TRANSACTIONAL, {0}},
        {8, LOG_TRANSACTIONAL, {0}}, {7, LOG_CONTROL, abort},
    };
    struct aborted_transaction aborted[] = {{8, 16, false}, {7, 17, false}, {7, 2, false}};
    struct buffer log = {0};
    for (size_t i = 0; i < COUNT_OF(story); i++) {
        log_bytes_add(&log, (struct log_entry){10 + (int64_t)i, 1, story[i].attributes,
                                               story[i].producer_id, story[i].key, SLICE_NULL});
    }
    expect(&log, (struct fetch_conn_read){.offset = 10, .aborted = aborted, .aborted_count = 3},
           "11@11 13@13 18@18 21@21 >23 ok");
}

/* As "offset:markers ...", for each batch of records and for the end. Frees the log. */
static void expect_markers(struct buffer *log, struct fetch_conn_read read, const char *expected)
{
    struct arena arena = {0};
    struct buffer text = {0};
    read.records = buffer_slice(log);
    struct decoded_batches unpacked = record_batch_read_batches(&read, SIZE_MAX, NULL, &arena);
    uint64_t bytes = unpacked.passed.bytes;
    for (struct log_batch *batch = unpacked.batches; batch != NULL; batch = batch->next) {
        buffer_format(&text, "%" PRId64 ":%" PRIu64 " ", batch->base_offset, batch->passed.markers);
        bytes += batch->passed.bytes;
    }
    buffer_format(&text, "end:%" PRIu64, unpacked.passed.markers);
    assert_string_equal(buffer_string(&text), expected);
    assert_int_equal(bytes, log->size);
    buffer_fini(&text);
    buffer_fini(log);
    arena_fini(&arena);
}

static void offsets_that_were_never_jobs_are_told_from_compacted_ones(void **state)
{
    (void)state;
    const struct slice abort = BYTES("\0\0\0\0");
    const struct slice commit = BYTES("\0\0\0\1");
    const struct log_entry story[] = {
        {0, 4, LOG_TRANSACTIONAL, 7, {0}, {0}}, /* aborted, and read from its middle */
        {4, 1, LOG_CONTROL, 7, abort, {0}},
        {10, 1, 0, 0, {0}, {0}},
        {20, 1, LOG_CONTROL, 7, abort, {0}}, /* its records, from 15 on, have been removed */
        {21, 1, 0, 0, {0}, {0}},
        {30, 1, LOG_CONTROL, 7, commit, {0}},
        {40, 1, LOG_CONTROL, 7, abort, {0}}, /* which the leader no longer lists */
    };
    struct aborted_transaction aborted[] = {{7, 0, false}, {7, 15, false}};
    struct buffer log = {0};
    for (size_t i = 0; i < COUNT_OF(story); i++) {
        log_bytes_add(&log, story[i]);
    }
    expect_markers(&log,
                   (struct fetch_conn_read){.offset = 2, .aborted = aborted, .aborted_count = 2},
                   "10:3 21:6 end:11");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_that_is_cut_short_is_left_for_the_next_read),
        cmocka_unit_test(reading_stops_at_a_batch_that_is_damaged_or_out_of_order),
        cmocka_unit_test(a_batch_must_have_as_many_records_as_it_says),
        cmocka_unit_test(a_broker_s_timestamp_replaces_the_producer_s),
        cmocka_unit_test(only_aborted_transactions_and_markers_are_left_out),
        cmocka_unit_test(offsets_that_were_never_jobs_are_told_from_compacted_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
