#include "base/wire/records/record_batch_writer.h"

#include "base/wire/reader.h"
#include "tests/support/unit.h"

static int64_t read_varint(struct reader *r)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t)reader_int8(r);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
        }
    }
}

static void expect_bytes(struct reader *r, const char *text)
{
    int64_t size = read_varint(r);
    if (text == NULL) {
        assert_int_equal(size, -1);
    } else {
        assert_slice_is(reader_take(r, (size_t)size), text);
    }
}

static uint32_t bitwise_crc32c(struct slice bytes)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes.size; i++) {
        crc ^= bytes.data[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
        }
    }
    return ~crc;
}

static struct reader open_record(struct reader *r, int64_t timestamp_delta, int64_t offset_delta)
{
    struct reader record = reader_of(reader_take(r, (size_t)read_varint(r)), false);
    assert_int_equal(reader_int8(&record), 0);
    assert_int_equal(read_varint(&record), timestamp_delta);
    assert_int_equal(read_varint(&record), offset_delta);
    return record;
}

static void records_keep_their_nulls_times_and_headers(void **state)
{
    (void)state;
    const struct record_header own[] = {{slice_of("a"), SLICE_NULL},
                                        {slice_of("n"), slice_of("x")}};
    const struct record_header added = {slice_of("n"), slice_of("7")};
    const struct record first = {.timestamp_ms = 5000, .value = slice_of("")};
    const struct record second = {
        .timestamp_ms = -1, .key = slice_of("k"), .headers = own, .header_count = COUNT_OF(own)};
    struct buffer out = {0};
    buffer_append_byte(&out, 0xee);
    struct batch_writer batch = batch_writer_start(&out);
    batch_writer_add(&batch, 40, &first, NULL, 0);
    batch_writer_add(&batch, 340, &second, &added, 1);
    batch_writer_finish(&batch);

    struct reader r = reader_of(slice_skip(buffer_slice(&out), 1), false);
    assert_int_equal(reader_int64(&r), 40);
    assert_int_equal(reader_int32(&r), out.size - 13);
    assert_int_equal(reader_int32(&r), -1);
    assert_int_equal(reader_int8(&r), 2);
    uint32_t crc = (uint32_t)reader_int32(&r);
    assert_int_equal(crc, bitwise_crc32c(r.rest));
    assert_int_equal(reader_int16(&r), 0);
    assert_int_equal(reader_int32(&r), 300);
    assert_int_equal(reader_int64(&r), 5000);
    assert_int_equal(reader_int64(&r), 5000);
    (void)reader_take(&r, 14);
    assert_int_equal(reader_int32(&r), 2);

    struct reader record = open_record(&r, 0, 0);
    expect_bytes(&record, NULL);
    expect_bytes(&record, "");
    assert_int_equal(read_varint(&record), 0);

    record = open_record(&r, -5001, 300);
    expect_bytes(&record, "k");
    expect_bytes(&record, NULL);
    assert_int_equal(read_varint(&record), 2);
    const char *const headers[] = {"a", NULL, "n", "7"};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        expect_bytes(&record, headers[i]);
    }
    assert_true(reader_ok(&record) && record.rest.size == 0 && r.rest.size == 0);
    buffer_fini(&out);
}

static void no_records_take_no_bytes(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct batch_writer batch = batch_writer_start(&out);
    batch_writer_finish(&batch);
    assert_int_equal(out.size, 0);
}

static void extreme_offsets_and_times_do_not_overflow(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct batch_writer batch = batch_writer_start(&out);
    batch_writer_add(&batch, 1, &(struct record){.timestamp_ms = -1}, NULL, 0);
    assert_false(batch_writer_reaches(&batch, (int64_t)INT32_MAX + 2));
    batch_writer_add(&batch, (int64_t)INT32_MAX + 1, &(struct record){.timestamp_ms = INT64_MAX},
                     NULL, 0);
    batch_writer_finish(&batch);

    struct reader r = reader_of(slice_skip(buffer_slice(&out), 61), false);
    (void)open_record(&r, 0, 0);
    (void)open_record(&r, INT64_MIN, INT32_MAX);
    buffer_fini(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_keep_their_nulls_times_and_headers),
        cmocka_unit_test(no_records_take_no_bytes),
        cmocka_unit_test(extreme_offsets_and_times_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
