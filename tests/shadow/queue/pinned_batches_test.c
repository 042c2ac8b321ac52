#include "shadow/queue/pinned_batches.h"

#include "base/wire/records/record_batch.h"
#include "base/wire/records/record_batch_writer.h"
#include "tests/shadow/queue/trace.h"

enum {
    RECORDS = 40,
    VALUE_BYTES = 200,
};

/* One batch as a consumer has it. Each value repeats one letter. */
struct fetched {
    struct buffer log;
    struct arena arena;
    struct log_batch *batch;
    struct header_room room;
};

static void fetch(struct fetched *f, int64_t offset, enum codec codec, char first_letter)
{
    *f = (struct fetched){0};
    struct compressor compressor = {0};
    struct batch_writer writer = batch_writer_start(&f->log);
    writer.compressor = &compressor;
    for (int i = 0; i < RECORDS; i++) {
        uint8_t value[VALUE_BYTES];
        memset(value, first_letter + i, sizeof value);
        const struct record_header header = {slice_of("trace"), {value, 3}};
        const struct record record = {
            .codec = (uint8_t)codec, .value = {value, sizeof value}, &header, 1};
        batch_writer_add(&writer, offset + i, &record, NULL, 0);
    }
    batch_writer_finish(&writer);
    compressor_fini(&compressor);
    struct decompressor d = {0};
    struct fetch_conn_read read = {.offset = offset, .records = buffer_slice(&f->log)};
    f->batch = record_batch_read_batches(&read, SIZE_MAX, &d, &f->arena).batches;
    decompressor_fini(&d);
}

static struct record next(struct fetched *f)
{
    struct record record = {0};
    assert_true(record_batch_read_record(f->batch, &f->room, &record));
    assert_int_equal(record.codec, f->batch->codec);
    return record;
}

static void forget(struct fetched *f)
{
    buffer_fini(&f->log);
    arena_fini(&f->arena);
    free(f->room.items);
}

static void assert_letter(const struct record *record, int letter)
{
    assert_null(record->key.data);
    assert_int_equal(record->value.size, VALUE_BYTES);
    assert_int_equal(record->value.data[VALUE_BYTES - 1], letter);
    assert_int_equal(record_header(record, "trace")->value.data[2], letter);
}

static void records_outlive_their_fetch_in_one_copy_of_their_batch(void **state)
{
    (void)state;
    for (enum codec codec = CODEC_NONE; codec <= CODEC_ZSTD; codec++) {
        struct pinned_batches all = {0};
        struct record *records[RECORDS];
        struct fetched f;
        fetch(&f, 7, codec, 'A');
        assert_int_equal(f.batch->codec, codec);
        for (int i = 0; i < RECORDS; i++) {
            struct record record = next(&f);
            records[i] = pinned_batches_take(&all, &record, 1 << 20);
            assert_ptr_equal(records[i]->batch, records[0]->batch);
        }
        assert_slices_equal(records[0]->batch->bytes, buffer_slice(&f.log));
        forget(&f);
        for (int i = 0; i < RECORDS; i++) {
            assert_true(all.bytes > RECORDS * VALUE_BYTES);
            assert_letter(records[i], 'A' + i);
            pinned_batches_give_back(&all, records[i]);
        }
        assert_int_equal(all.bytes, 0);
    }
}

static void a_batch_that_took_the_offsets_of_another_is_not_taken_for_it(void **state)
{
    (void)state;
    struct pinned_batches all = {0};
    for (const char *letter = "AB"; *letter != '\0'; letter++) {
        struct fetched f;
        fetch(&f, 0, CODEC_NONE, *letter);
        struct record record = next(&f);
        struct record *kept = pinned_batches_take(&all, &record, 1 << 20);
        forget(&f);
        assert_letter(kept, *letter);
        pinned_batches_give_back(&all, kept);
    }
    pinned_batches_fini(&all);
}

/* As the consumer leaves a batch: in a response of that size, which a queue may keep. */
static struct shared_arena *share(struct fetched *f, size_t response_bytes)
{
    arena_adopt(&f->arena, f->log.data, response_bytes);
    f->log = (struct buffer){0};
    return f->batch->stored.memory = shared_arena_new(&f->arena);
}

static struct record *take_first(struct pinned_batches *all, int64_t offset, enum codec codec,
                                 size_t response_bytes, size_t most_bytes)
{
    struct fetched f;
    fetch(&f, offset, codec, 'A');
    struct shared_arena *response = share(&f, response_bytes);
    struct record record = next(&f);
    struct record *kept = pinned_batches_take(all, &record, most_bytes);
    assert_int_equal(kept->value.data == record.value.data, kept->batch->memory != NULL);
    shared_arena_release(response);
    forget(&f);
    return kept;
}

static void responses_are_kept_and_counted_whole_in_half_the_room_and_then_copied(void **state)
{
    (void)state;
    const size_t response_bytes = 1000000;
    for (enum codec codec = CODEC_NONE; codec <= CODEC_ZSTD; codec++) {
        struct pinned_batches all = {0};
        struct record *records[8];
        for (size_t i = 0; i < COUNT_OF(records); i++) {
            records[i] =
                take_first(&all, (int64_t)i * RECORDS, codec, response_bytes, 7 * response_bytes);
            assert_int_equal(records[i]->batch->memory != NULL, i < 3);
        }
        assert_in_range(all.bytes, 3 * response_bytes, 4 * response_bytes);
        for (size_t i = 0; i < COUNT_OF(records); i++) {
            assert_letter(records[i], 'A');
            pinned_batches_give_back(&all, records[i]);
        }
        pinned_batches_fini(&all);
    }
}

static void read_batch(struct world *w, int64_t offset)
{
    struct fetched f;
    fetch(&f, offset, CODEC_LZ4, 'A');
    for (int i = 0; i < RECORDS; i++) {
        struct record record = next(&f);
        assert_true(queue_stream_record(w->queue, &record));
    }
    forget(&f);
}

static size_t extra_bytes(const struct world *w)
{
    struct queue_stats stats = queue_stats(w->queue);
    return stats.memory_bytes - stats.table_bytes - stats.payload_bytes;
}

/* Takes a batch's records, and accepts all but the first. */
static struct queue_delivery leave_one(struct trace_worker *a)
{
    struct queue_delivery first, other;
    assert_true(queue_acquire(a->consumer, NULL, ONE_RECORD, a->world->time.now_ms, &first));
    for (int i = 1; i < RECORDS; i++) {
        assert_true(queue_acquire(a->consumer, NULL, ONE_RECORD, a->world->time.now_ms, &other));
        assert_letter(other.record, 'A' + i);
        queue_acknowledge(a->consumer, other.entry, QUEUE_ACCEPT, a->world->time.now_ms);
    }
    return first;
}

static void a_record_that_waits_lets_go_of_its_batch(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    world_settle(w);
    read_batch(w, 0);
    struct queue_delivery first = leave_one(&a);
    assert_true(extra_bytes(w) > RECORDS * VALUE_BYTES);
    queue_acknowledge(a.consumer, first.entry, QUEUE_RELEASE, w->time.now_ms);
    assert_int_equal(extra_bytes(w), 0);

    world_tick(w, 2000);
    (void)queue_advance(w->queue, w->time.now_ms);
    assert_true(queue_acquire(a.consumer, NULL, ONE_RECORD, w->time.now_ms, &first));
    assert_letter(first.record, 'A');
}

static void long_jobs_pin_only_so_much_and_stop_no_delivery(void **state)
{
    struct world *w = *state;
    w->config.limits.held_bytes = 200000;
    reconfigure(w);
    struct trace_worker a;
    join_worker(&a, w);
    world_settle(w);
    size_t pinned = 0;
    for (int64_t i = 0; i < 100; i++) {
        read_batch(w, i * RECORDS);
        pinned += leave_one(&a).record->batch != NULL;
        assert_in_range(extra_bytes(w), 1, w->config.limits.held_bytes / 2);
    }
    assert_in_range(pinned, 5, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_outlive_their_fetch_in_one_copy_of_their_batch),
        cmocka_unit_test(a_batch_that_took_the_offsets_of_another_is_not_taken_for_it),
        cmocka_unit_test(responses_are_kept_and_counted_whole_in_half_the_room_and_then_copied),
        TRACE(a_record_that_waits_lets_go_of_its_batch),
        TRACE(long_jobs_pin_only_so_much_and_stop_no_delivery),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
