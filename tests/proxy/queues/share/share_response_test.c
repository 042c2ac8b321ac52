#include "proxy/queues/share/share_response.h"

#include "base/wire/errors.h"
#include "base/wire/records/record_batch_writer.h"
#include "proxy/queues/share/acks.h"
#include "tests/support/unit.h"

enum {
    BATCH_BYTES = 20000, /* too few for a reference */
};

static const struct uuid first_id = {{1}};
static const struct uuid second_id = {{2}};

static void append_buffer(const void *context, struct buffer *out)
{
    buffer_append(out, buffer_slice(context));
}

static void a_response_lists_as_acquired_exactly_what_it_holds(void **state)
{
    (void)state;
    const int64_t far = INT64_C(1) << 40;
    struct record records[] = {{9, .offset = 2}, {9, .offset = 3}, {9, .offset = 4},
                               {9, .offset = 5}, {9, .offset = 7}, {9, .offset = far}};
    static const uint32_t deliveries[] = {1, 1, 1, 2, 2, 100000};
    static const size_t order[] = {5, 1, 2, 3, 4, 0};
    struct share_builder builder = {0};
    share_builder_add(&builder, second_id, 0)->outcome.error_code = ERROR_UNKNOWN_TOPIC_ID;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        records[order[i]].size = record_size(&records[order[i]]);
        share_builder_deliver(
            &builder, first_id, 9,
            &(struct queue_delivery){NULL, &records[order[i]], deliveries[order[i]]});
    }
    share_builder_add(&builder, first_id, 9)->outcome.acknowledge_error_code =
        ERROR_INVALID_RECORD_STATE;
    (void)share_builder_add(&builder, first_id, 9);
    struct buffer written = {0};
    share_builder_write(&builder, (struct share_response){0}, API_SHARE_FETCH, 2, &written);

    struct buffer batches = {0};
    struct batch_writer batch = batch_writer_start(&batches);
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        if (records[i].offset == far) {
            batch_writer_finish(&batch);
            batch = batch_writer_start(&batches);
        }
        batch_writer_add(&batch, records[i].offset, &records[i], NULL, 0);
    }
    batch_writer_finish(&batch);
    struct acquired_records acquired[] = {{2, 4, 1}, {5, 5, 2}, {7, 7, 2}, {far, far, INT16_MAX}};
    struct share_fetch_response_partition partitions[] = {
        {.partition_index = 9,
         .acknowledge_error_code = ERROR_INVALID_RECORD_STATE,
         .records = {append_buffer, &batches, batches.size, NULL},
         .acquired_records = acquired,
         .acquired_count = COUNT_OF(acquired)},
        {.error_code = ERROR_UNKNOWN_TOPIC_ID},
    };
    struct share_fetch_response_topic topics[] = {{first_id, &partitions[0], 1},
                                                  {second_id, &partitions[1], 1}};
    struct buffer expected = {0};
    share_fetch_response_encode(&(struct share_response){.responses = topics, .response_count = 2},
                                2, &expected);
    assert_slices_equal(buffer_slice(&written), buffer_slice(&expected));
    buffer_fini(&written);
    buffer_fini(&batches);
    buffer_fini(&expected);
}

/* Whether a response with these offsets has the stored batch of offsets 10 to 25. An offset in
 * brackets is a record that has a copy of its own, and one with a star has an id. */
static bool sends_stored_batch(const char *offsets)
{
    const struct stored_batch stored = {slice_of("as the log has it"), SLICE_NULL, 10, 25,
                                        .record_count = 16};
    const struct record_header id = {slice_of("holdfast-id"), slice_of("1")};
    struct record records[32];
    struct share_builder builder = {0};
    size_t count = 0;
    for (struct slice rest = slice_of(offsets); rest.size > 0; count++) {
        struct slice word = slice_split(&rest, ' ');
        bool is_own = word.data[0] == '(';
        records[count] =
            (struct record){.offset = strtol((const char *)&word.data[is_own], NULL, 10),
                            .headers = &id,
                            .header_count = slice_contains(word, '*'),
                            .size = sizeof(struct record),
                            .batch = is_own ? NULL : &stored};
        share_builder_deliver(&builder, first_id, 0,
                              &(struct queue_delivery){NULL, &records[count], 1});
    }
    struct buffer out = {0};
    share_builder_write(&builder, (struct share_response){0}, API_SHARE_FETCH, 2, &out);
    bool has_it = memmem(out.data, out.size, stored.bytes.data, stored.bytes.size) != NULL;
    buffer_fini(&out);
    return has_it;
}

static void a_stored_batch_is_sent_only_where_it_repeats_and_changes_nothing(void **state)
{
    (void)state;
#define MIDDLE " 12 13 14 15 16 17 18 19 20 21 22 23 "
    assert_true(sends_stored_batch("10 11" MIDDLE "24 25"));
    assert_true(sends_stored_batch("(26) 11" MIDDLE "24 (9)"));
    assert_false(sends_stored_batch("11" MIDDLE));
    assert_false(sends_stored_batch("(10) 11" MIDDLE "24 25"));
    assert_false(sends_stored_batch("(25) 10 11" MIDDLE "24"));
    assert_false(sends_stored_batch("10 (11)" MIDDLE "24 25"));
    assert_false(sends_stored_batch("10 11*" MIDDLE "24 25"));
}

/* Four batches of one record. The third has another's bytes before it, and the fourth has an id. */
static void write_four(struct shared_arena *memory, const uint8_t *log, struct buffer_refs *refs,
                       struct buffer *out)
{
    static const size_t starts[] = {0, BATCH_BYTES, 3 * BATCH_BYTES, 4 * BATCH_BYTES};
    const struct record_header id = {slice_of("holdfast-id"), slice_of("1")};
    struct stored_batch stored[4];
    struct record records[4];
    struct share_builder builder = {.refs = refs};
    for (int i = 0; i < 4; i++) {
        stored[i] = (struct stored_batch){
            {&log[starts[i]], BATCH_BYTES}, SLICE_NULL, i, i, .record_count = 1, .memory = memory};
        records[i] = (struct record){.offset = i,
                                     .headers = &id,
                                     .header_count = i == 3,
                                     .size = sizeof(struct record),
                                     .batch = &stored[i]};
        share_builder_deliver(&builder, first_id, 0,
                              &(struct queue_delivery){NULL, &records[i], 1});
    }
    share_builder_write(&builder, (struct share_response){0}, API_SHARE_FETCH, 2, out);
}

static void batches_in_a_row_are_one_reference_and_the_response_is_the_same(void **state)
{
    (void)state;
    struct arena arena = {0};
    uint8_t *log = arena_room(&arena, 5 * BATCH_BYTES);
    for (size_t i = 0; i < 5 * BATCH_BYTES; i++) {
        log[i] = (uint8_t)(i % 251);
    }
    struct shared_arena *memory = shared_arena_new(&arena);
    struct buffer copied = {0}, own = {0}, whole = {0};
    struct buffer_refs refs = {0};
    write_four(NULL, log, &refs, &copied);
    write_four(memory, log, &refs, &own);
    shared_arena_release(memory);
    assert_int_equal(refs.count, 1);
    assert_int_equal(refs.bytes, 2 * BATCH_BYTES);
    buffer_refs_copy(&refs, buffer_slice(&own), &whole);
    assert_slices_equal(buffer_slice(&whole), buffer_slice(&copied));
    buffer_fini(&copied);
    buffer_fini(&own);
    buffer_fini(&whole);
}

static void a_request_may_acknowledge_only_so_many_offsets(void **state)
{
    (void)state;
    struct acknowledgement_batch batches[] = {{0, 5, slice_of("\1")}, {6, 9, slice_of("\1\2\3\4")}};
    const struct share_partition partition = {0, batches, COUNT_OF(batches)};
    size_t budget = 19;
    assert_null(acks_find_mistake(&partition, true, &budget));
    assert_int_equal(budget, 9);
    assert_non_null(acks_find_mistake(&partition, true, &budget));

    budget = 100;
    assert_non_null(acks_find_mistake(&partition, false, &budget));
    batches[1] = (struct acknowledgement_batch){6, INT64_MAX, slice_of("\1")};
    assert_non_null(acks_find_mistake(&partition, true, &budget));
    batches[1] = (struct acknowledgement_batch){5, 5, slice_of("\1")};
    assert_non_null(acks_find_mistake(&partition, true, &budget));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_response_lists_as_acquired_exactly_what_it_holds),
        cmocka_unit_test(a_stored_batch_is_sent_only_where_it_repeats_and_changes_nothing),
        cmocka_unit_test(batches_in_a_row_are_one_reference_and_the_response_is_the_same),
        cmocka_unit_test(a_request_may_acknowledge_only_so_many_offsets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
