#include "base/wire/produce.h"

#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

static struct buffer request(int16_t version, uint64_t seed, int16_t acks, int32_t timeout_ms)
{
    struct buffer body = {0};
    struct wire_sample s = wire_sample_of(API_PRODUCE, version, seed, &body);
    wire_sample_write(&s, "n@3");
    writer_int16(&s.w, acks);
    writer_int32(&s.w, timeout_ms);
    wire_sample_write(&s, "[ s@0-12 u@13 [ 4 r ] ] t");
    return body;
}

static void forcing_changes_only_acks_and_a_short_timeout(void **state)
{
    (void)state;
    static const int32_t timeouts[][2] = {{-1, 5000}, {0, 5000}, {4999, 5000}, {5001, 5001}};
    for (int16_t version = 0; version <= api_find(API_PRODUCE)->max_version; version++) {
        for (uint64_t seed = 0; seed < 40; seed++) {
            const int32_t *timeout = timeouts[seed % COUNT_OF(timeouts)];
            int16_t acks = seed < 20 ? ACKS_NONE : ACKS_LEADER;
            struct buffer body = request(version, seed, acks, timeout[0]);
            struct buffer forced = request(version, seed, ACKS_ALL, timeout[1]);
            struct produce_head head;
            struct reader r = api_reader(API_PRODUCE, version, buffer_slice(&body));
            assert_true(produce_head_decode(&r, version, &head));
            assert_int_equal(head.acks, acks);
            produce_force_acks(body.data, &head);
            assert_slices_equal(buffer_slice(&body), buffer_slice(&forced));
            buffer_fini(&body);
            buffer_fini(&forced);
        }
    }
}

static void the_head_needs_its_last_byte_and_no_more(void **state)
{
    (void)state;
    struct slice whole = LITERAL_BYTES("\x03tx\0\x01\0\0\0\x09");
    for (size_t size = 0; size <= whole.size; size++) {
        struct produce_head head;
        struct reader r = api_reader(API_PRODUCE, 9, slice_head(whole, size));
        assert_int_equal(produce_head_decode(&r, 9, &head), size == whole.size);
    }
}

static void write_response(struct wire_sample *s)
{
    writer_array(&s->w, 2);
    for (uint8_t topic = 0; topic < 2; topic++) {
        if (s->version >= 13) {
            writer_uuid(&s->w, (struct uuid){{(uint8_t)('a' + topic)}});
        } else {
            writer_string(&s->w, slice_of(topic == 0 ? "a" : "b"));
        }
        writer_array(&s->w, 2);
        for (int16_t partition = 0; partition < 2; partition++) {
            writer_int32(&s->w, partition);
            writer_int16(&s->w, partition == 0 ? 19 : 0);
            wire_sample_write(s, "8 8@2 8@5 [@8 4 n ]");
            if (s->version >= 8) {
                writer_nullable_string(&s->w, slice_of(partition == 0 ? "!" : NULL));
            }
            wire_sample_write(s, "t");
        }
        wire_sample_write(s, "t");
    }
    wire_sample_write(s, "4@1");
}

static void note_outcome(void *notes, const struct produce_outcome *o)
{
    buffer_format(notes, "%c%d=%d%.*s ", o->topic.data ? o->topic.data[0] : o->topic_id.bytes[0],
                  o->partition, o->error_code, SLICE_ARGS(o->error_message));
}

static void each_partitions_outcome_is_shown_and_none_from_a_cut_field(void **state)
{
    (void)state;
    for (int16_t version = 0; version <= api_find(API_PRODUCE)->max_version; version++) {
        const char *expected = version >= 8 ? "a0=19! a1=0 b0=19! b1=0 " : "a0=19 a1=0 b0=19 b1=0 ";
        struct buffer body = {0};
        struct wire_sample s = wire_sample_of(API_PRODUCE, version, (uint64_t)version, &body);
        write_response(&s);
        for (size_t size = 0; size <= body.size; size++) {
            struct buffer notes = {0};
            struct reader r = api_reader(API_PRODUCE, version, (struct slice){body.data, size});
            bool ok = produce_response_scan(&r, version, note_outcome, &notes);
            assert_int_equal(ok, size == body.size);
            assert_true(slice_starts_with(slice_of(expected), buffer_slice(&notes)));
            assert_true(!ok || (notes.size == strlen(expected) && r.rest.size == 0));
            buffer_fini(&notes);
        }
        buffer_fini(&body);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forcing_changes_only_acks_and_a_short_timeout),
        cmocka_unit_test(the_head_needs_its_last_byte_and_no_more),
        cmocka_unit_test(each_partitions_outcome_is_shown_and_none_from_a_cut_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
