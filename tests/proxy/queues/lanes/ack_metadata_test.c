#include "proxy/queues/lanes/ack_metadata.h"

#include "base/buffer.h"
#include "tests/support/unit.h"

static enum ack_metadata_form form_of(const char *metadata)
{
    struct ack_metadata acks;
    ack_metadata_parse(slice_of(metadata), &acks);
    return acks.form;
}

static void other_metadata_is_ignored(void **state)
{
    (void)state;
    const char *const texts[] = {
        NULL, "", "release", "holdfast", "1f@holdfast", "x holdfast:reject"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(form_of(texts[i]), ACK_METADATA_NONE);
    }
}

static void a_bare_verb_is_for_the_last_delivery(void **state)
{
    (void)state;
    const struct {
        struct slice metadata;
        enum queue_ack_type ack_type;
    } cases[] = {
        {slice_of("holdfast:accept"), QUEUE_ACCEPT},
        {slice_of("holdfast:release"), QUEUE_RELEASE},
        {slice_of("holdfast:reject"), QUEUE_REJECT},
        {slice_of(" holdfast: renew\n"), QUEUE_RENEW},
        {{(const uint8_t *)"holdfast:reject", sizeof "holdfast:reject"}, QUEUE_REJECT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ack_metadata acks;
        ack_metadata_parse(cases[i].metadata, &acks);
        assert_int_equal(acks.form, ACK_METADATA_LAST);
        assert_int_equal(acks.last, cases[i].ack_type);
    }
}

static void a_list_is_sorted_by_offset(void **state)
{
    (void)state;
    struct ack_metadata acks;
    ack_metadata_parse(slice_of("holdfast:release=19, 17;accept=21;renew=18"), &acks);
    const struct listed_verb expected[] = {
        {17, QUEUE_RELEASE}, {18, QUEUE_RENEW}, {19, QUEUE_RELEASE}, {21, QUEUE_ACCEPT}};
    assert_int_equal(acks.form, ACK_METADATA_LISTED);
    assert_int_equal(acks.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(acks.listed[i].offset, expected[i].offset);
        assert_int_equal(acks.listed[i].ack_type, expected[i].ack_type);
    }
}

static void a_near_miss_is_malformed_and_never_an_accept(void **state)
{
    (void)state;
    const char *const texts[] = {
        "holdfast:",
        "holdfast:relase",
        "holdfast:RELEASE",
        "Holdfast:release",
        "holdfast:release=",
        "holdfast:release=1,",
        "holdfast:release=1;",
        "holdfast:release=x",
        "holdfast:release;accept=2",
        "holdfast:release=1;accept=1",
        "holdfast:release=9223372036854775808",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(form_of(texts[i]), ACK_METADATA_MALFORMED);
    }
}

static void a_list_has_a_limit(void **state)
{
    (void)state;
    struct buffer text = {0};
    buffer_format(&text, "holdfast:accept=0");
    for (int i = 1; i < ACK_METADATA_LISTED_MAX; i++) {
        buffer_format(&text, ",%d", i);
    }
    assert_int_equal(form_of(buffer_string(&text)), ACK_METADATA_LISTED);
    buffer_format(&text, ",999");
    assert_int_equal(form_of(buffer_string(&text)), ACK_METADATA_MALFORMED);
    buffer_fini(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_metadata_is_ignored),
        cmocka_unit_test(a_bare_verb_is_for_the_last_delivery),
        cmocka_unit_test(a_list_is_sorted_by_offset),
        cmocka_unit_test(a_near_miss_is_malformed_and_never_an_accept),
        cmocka_unit_test(a_list_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
