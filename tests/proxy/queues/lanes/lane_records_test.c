#include "proxy/queues/lanes/lane_records.h"

#include "tests/support/unit.h"

enum {
    RECORDS = 40,
    FIRST_OFFSET = 980, /* so that the offset gets another digit */
    LANE_OFFSET = 5000,
};

struct stored {
    struct buffer log;
    struct arena arena;
    struct record records[RECORDS];
};

/* Keys, values and headers come in every form: null, empty and with a length of two bytes. */
static void store(struct stored *s, bool is_log_append_time)
{
    static const uint8_t bytes[200] = {1, 2, 3};
    const struct slice forms[] = {SLICE_NULL, {bytes, 0}, {bytes, 3}, {bytes, sizeof bytes}};
    *s = (struct stored){0};
    struct batch_writer writer = batch_writer_start(&s->log);
    writer.is_log_append_time = is_log_append_time;
    for (size_t i = 0; i < RECORDS; i++) {
        const struct record_header headers[] = {{slice_of("a"), forms[i % 4]},
                                                {slice_of("b"), forms[i / 2 % 4]}};
        const struct record record = {.timestamp_ms = 9000 - (int64_t)(i * i),
                                      .key = forms[i % 4],
                                      .value = forms[i / 4 % 4],
                                      .headers = headers,
                                      .header_count = i % 3};
        batch_writer_add(&writer, FIRST_OFFSET + (int64_t)i, &record, NULL, 0);
    }
    batch_writer_finish(&writer);
    struct fetch_conn_read read = {.offset = FIRST_OFFSET, .records = buffer_slice(&s->log)};
    struct log_batch *batch = record_batch_read_batches(&read, SIZE_MAX, NULL, &s->arena).batches;
    assert_non_null(batch->stored.positions);
    for (size_t i = 0; i < RECORDS; i++) {
        struct header_room room = {arena_array(&s->arena, 2, sizeof *room.items), .capacity = 2};
        assert_true(record_batch_read_record(batch, &room, &s->records[i]));
        s->records[i].size = record_run_size(&s->records[i], 1);
    }
}

static void write_lane(struct stored *s, uint32_t run_count, size_t room_bytes, struct buffer *out)
{
    struct batch_writer writer = batch_writer_start(out);
    for (uint32_t i = 0; i < RECORDS; i += run_count) {
        const struct delivery delivery = {LANE_OFFSET + i, run_count,
                                          .held = {NULL, &s->records[i], 1}};
        const struct queue_room room = {
            SIZE_MAX, room_bytes > out->size ? room_bytes - out->size : 0, out->size == 0};
        int64_t from = i > 0 ? LANE_OFFSET + i : LANE_OFFSET + 1;
        if (from < delivery.offset + run_count &&
            lane_records_write(&writer, &delivery, from, room) < delivery.offset + run_count) {
            break;
        }
    }
    batch_writer_finish(&writer);
}

static void a_run_is_written_as_its_records_are_one_by_one(void **state)
{
    (void)state;
    for (size_t trial = 0; trial < 12; trial++) {
        struct stored s;
        store(&s, trial % 2 == 0);
        struct buffer as_run = {0}, one_by_one = {0};
        size_t room_bytes = trial < 10 ? trial * 900 : 1 << 20;
        write_lane(&s, RECORDS, room_bytes, &as_run);
        write_lane(&s, 1, room_bytes, &one_by_one);
        assert_slices_equal(buffer_slice(&as_run), buffer_slice(&one_by_one));
        assert_in_range(as_run.size, 100, room_bytes > 0 ? room_bytes : 500);
        buffer_fini(&as_run);
        buffer_fini(&one_by_one);
        buffer_fini(&s.log);
        arena_fini(&s.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_is_written_as_its_records_are_one_by_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
