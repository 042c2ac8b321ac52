#include "proxy/queues/lanes/lane.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "tests/support/unit.h"

enum {
    BASE = 100
};

static void deliver(struct lane *lane, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        /* A lane never looks inside an entry. */
        (void)lane_append(lane, (struct queue_delivery){.entry = (struct queue_entry *)lane}, 1,
                          (struct queue_record_id){.offset = lane->end}, 0);
    }
}

static void note(void *context, const struct delivery *delivery, enum queue_ack_type ack_type)
{
    static const char *const names[] = {"accept", "release",   "reject",
                                        "renew",  "tentative", "return"};
    buffer_format(context, "%s %" PRId64, names[ack_type], delivery->offset);
    buffer_format(context, delivery->count > 1 ? "+%" PRIu32 ";" : ";", delivery->count - 1);
}

static void commit_as(enum plain_commit plain, struct lane *lane, int64_t offset,
                      const char *metadata, enum commit_verdict verdict, const char *sorted)
{
    struct buffer trace = {0};
    struct ack_metadata acks;
    ack_metadata_parse(slice_of(metadata), &acks);
    const struct lane_commit request = {offset, &acks, plain};
    assert_int_equal(lane_commit(lane, &request, note, &trace), verdict);
    if (sorted != NULL) {
        assert_string_equal(buffer_string(&trace), sorted);
    }
    buffer_fini(&trace);
}

static void commit(struct lane *lane, int64_t offset, const char *metadata,
                   enum commit_verdict verdict, const char *sorted)
{
    commit_as(PLAIN_COMMIT_FINAL, lane, offset, metadata, verdict, sorted);
}

static int set_up(void **state)
{
    struct lane *lane = test_malloc(sizeof *lane);
    lane_init(lane, BASE, NULL);
    deliver(lane, 4);
    *state = lane;
    return 0;
}

static int tear_down(void **state)
{
    lane_fini(*state);
    test_free(*state);
    return 0;
}

static void a_commit_accepts_what_is_below_it_once(void **state)
{
    struct lane *lane = *state;
    commit(lane, 100, "", COMMIT_APPLIED, "");
    commit(lane, 102, "", COMMIT_APPLIED, "accept 100;accept 101;");
    commit(lane, 102, "", COMMIT_APPLIED, "");
    commit(lane, 101, "", COMMIT_APPLIED, "");
    assert_int_equal(lane_ack_point(lane), 102);
    commit(lane, 104, NULL, COMMIT_APPLIED, "accept 102;accept 103;");
    assert_int_equal(lane_ack_point(lane), 104);
}

static void a_bare_verb_accepts_those_before_it(void **state)
{
    struct lane *lane = *state;
    commit(lane, 102, "holdfast:release", COMMIT_APPLIED, "accept 100;release 101;");
    commit(lane, 102, "holdfast:release", COMMIT_APPLIED, "");
    commit(lane, 104, "holdfast:renew", COMMIT_APPLIED, "accept 102;renew 103;");
    assert_int_equal(lane_ack_point(lane), 103);
    commit(lane, 104, "", COMMIT_APPLIED, "accept 103;");
    commit(lane, 104, "holdfast:renew", COMMIT_APPLIED, "");
}

static void a_list_touches_only_what_it_names(void **state)
{
    struct lane *lane = *state;
    commit(lane, 104, "holdfast:accept=103;reject=101", COMMIT_APPLIED, "reject 101;accept 103;");
    assert_int_equal(lane_ack_point(lane), 100);
    assert_int_equal(lane_seek(lane, 101)->offset, 102);
    assert_null(lane_seek(lane, 103));
    commit(lane, 104, "", COMMIT_APPLIED, "accept 100;accept 102;");
}

static void a_commit_that_fails_does_nothing(void **state)
{
    struct lane *lane = *state;
    commit(lane, 99, "", COMMIT_STALE, "");
    commit(lane, INT64_MIN, "holdfast:release", COMMIT_STALE, "");
    commit(lane, 100, "holdfast:release", COMMIT_STALE, "");
    commit(lane, 105, "", COMMIT_UNSERVED, "");
    commit(lane, 101, "holdfast:accept=100,104", COMMIT_UNSERVED, "");
    commit(lane, 101, "holdfast:accept=99,100", COMMIT_STALE, "");
    commit(lane, 103, "holdfast:later", COMMIT_MALFORMED, "");
    assert_int_equal(lane->held, 4);
}

static void what_was_accepted_cannot_be_released(void **state)
{
    struct lane *lane = *state;
    commit(lane, 102, "", COMMIT_APPLIED, NULL);
    commit(lane, 102, "holdfast:release", COMMIT_TOO_LATE, "");
    commit(lane, 102, "holdfast:reject=100;accept=103", COMMIT_TOO_LATE, "");
}

static void one_stuck_delivery_costs_no_memory(void **state)
{
    struct lane *lane = *state;
    commit(lane, 0, "holdfast:accept=101,102,103", COMMIT_APPLIED, NULL);
    struct buffer metadata = {0};
    for (int i = 0; i < 20000; i++) {
        metadata.size = 0;
        buffer_format(&metadata, "holdfast:accept=%" PRId64, lane->end);
        deliver(lane, 1);
        commit(lane, 0, buffer_string(&metadata), COMMIT_APPLIED, NULL);
    }
    buffer_fini(&metadata);
    assert_in_range(lane->capacity, 1, 16);
    commit(lane, lane->end, "", COMMIT_APPLIED, "accept 100;");
}

static void a_burst_leaves_no_memory_behind(void **state)
{
    struct lane *lane = *state;
    deliver(lane, 50000);
    commit(lane, lane->end - 1, "", COMMIT_APPLIED, NULL);
    assert_in_range(lane->capacity, 1, 16);
    commit(lane, lane->end, "", COMMIT_APPLIED, "accept 50103;");
}

static void only_the_last_delivery_under_a_plain_commit_is_tentative(void **state)
{
    struct lane *lane = *state;
    const enum plain_commit plain = PLAIN_COMMIT_TENTATIVE;
    deliver(lane, 2);
    commit_as(plain, lane, 102, "", COMMIT_APPLIED, "accept 100;tentative 101;");
    commit_as(plain, lane, 102, "", COMMIT_APPLIED, "");
    commit_as(plain, lane, 103, "holdfast:accept", COMMIT_APPLIED, "accept 102;");
    commit_as(plain, lane, 103, "holdfast:release=104", COMMIT_APPLIED, "release 104;");
    commit_as(plain, lane, 105, "", COMMIT_APPLIED, "accept 103;");
}

static void in_explicit_mode_only_the_verb_accept_accepts(void **state)
{
    struct lane *lane = *state;
    const enum plain_commit plain = PLAIN_COMMIT_REFUSED;
    commit_as(plain, lane, 100, "", COMMIT_APPLIED, "");
    commit_as(plain, lane, 101, "a note", COMMIT_NEEDS_VERB, "");
    commit_as(plain, lane, 102, "holdfast:release", COMMIT_APPLIED, "release 101;");
    commit_as(plain, lane, 104, "holdfast:renew", COMMIT_APPLIED, "renew 103;");
    commit_as(plain, lane, 103, "holdfast:accept", COMMIT_APPLIED, "accept 100;accept 102;");
    commit_as(plain, lane, 103, "", COMMIT_APPLIED, "");
}

/* How many fetches from `offset` it takes to fail a delivery, or 0 if twenty do not. */
static int fetches_to_fail(struct lane *lane, int64_t offset)
{
    for (int count = 1; count <= 20; count++) {
        if (lane_note_fetch(lane, offset) != 0) {
            return count;
        }
    }
    return 0;
}

static void seeking_back_fails_a_delivery_before_spring_gives_up(void **state)
{
    struct lane *lane = *state;
    lane->served_end = 103;
    assert_int_equal(fetches_to_fail(lane, 100), 3);
    assert_int_equal(fetches_to_fail(lane, 101), 8);
    assert_int_equal(fetches_to_fail(lane, 103), 0);
    assert_int_equal(fetches_to_fail(lane, 104), 0);
}

static void a_seek_counts_although_it_comes_on_a_new_connection(void **state)
{
    struct lane *lane = *state;
    for (int round = 1; round <= 3; round++) {
        lane->served_end = 104;
        assert_int_equal(lane_note_fetch(lane, 104), 0);
        lane_forget_fetches(lane);
        assert_int_equal(lane_note_fetch(lane, 100), round < 3 ? 0 : 100);
    }
}

static void fetches_that_move_on_or_follow_a_loss_fail_nothing(void **state)
{
    struct lane *lane = *state;
    for (int round = 0; round < 10; round++) {
        lane->served_end = 104;
        assert_int_equal(lane_note_fetch(lane, 100), 0);
        assert_int_equal(lane_note_fetch(lane, 100), 0);
        lane_forget_fetches(lane);
        assert_int_equal(lane_note_fetch(lane, 100), 0);
    }
    lane->served_end = 104;
    for (int64_t offset = 100; offset < 104; offset++) {
        assert_int_equal(lane_note_fetch(lane, offset), 0);
        assert_int_equal(lane_note_fetch(lane, offset), 0);
        commit(lane, offset + 1, "", COMMIT_APPLIED, NULL);
    }
}

static void a_commit_does_not_accept_what_was_given_back_but_one_on_a_copy_does(void **state)
{
    struct lane *lane = *state;
    struct lane copy;
    struct buffer trace = {0};
    commit(lane, 0, "holdfast:release=102", COMMIT_APPLIED, NULL);
    lane_copy(&copy, lane);
    lane_give_back(lane, 101, note, &trace);
    assert_string_equal(buffer_string(&trace), "return 101;return 103;");
    commit(lane, 104, "", COMMIT_APPLIED, "accept 100;");

    assert_int_equal(lane_seek(&copy, 102)->id.offset, 103);
    commit(&copy, 0, "holdfast:release=102", COMMIT_APPLIED, "");
    commit(&copy, 104, "", COMMIT_APPLIED, "accept 100;accept 101;accept 103;");
    lane_fini(&copy);
    buffer_fini(&trace);
}

#define LANE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void a_commit_takes_a_run_apart_where_its_verdicts_differ(void **state)
{
    struct lane *lane = *state;
    commit(lane, 104, "", COMMIT_APPLIED, NULL);
    (void)lane_append(lane, (struct queue_delivery){.entry = (struct queue_entry *)lane}, 20,
                      (struct queue_record_id){.offset = 7}, 0);
    commit(lane, 0, "holdfast:release=110;reject=123", COMMIT_APPLIED, "release 110;reject 123;");
    commit_as(PLAIN_COMMIT_TENTATIVE, lane, 115, "", COMMIT_APPLIED,
              "accept 104+5;accept 111+2;tentative 114;");
    assert_int_equal(lane->held, 8);
    assert_int_equal(lane_seek(lane, 118)->id.offset, 18);
    lane->served_end = lane->end;
    for (int i = 0; i < 7; i++) {
        assert_int_equal(lane_note_fetch(lane, 118), 0);
    }
    assert_int_equal(lane_note_fetch(lane, 118), 118);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LANE_TEST(a_commit_accepts_what_is_below_it_once),
        LANE_TEST(a_bare_verb_accepts_those_before_it),
        LANE_TEST(a_list_touches_only_what_it_names),
        LANE_TEST(a_commit_that_fails_does_nothing),
        LANE_TEST(what_was_accepted_cannot_be_released),
        LANE_TEST(one_stuck_delivery_costs_no_memory),
        LANE_TEST(a_burst_leaves_no_memory_behind),
        LANE_TEST(only_the_last_delivery_under_a_plain_commit_is_tentative),
        LANE_TEST(in_explicit_mode_only_the_verb_accept_accepts),
        LANE_TEST(seeking_back_fails_a_delivery_before_spring_gives_up),
        LANE_TEST(a_seek_counts_although_it_comes_on_a_new_connection),
        LANE_TEST(fetches_that_move_on_or_follow_a_loss_fail_nothing),
        LANE_TEST(a_commit_does_not_accept_what_was_given_back_but_one_on_a_copy_does),
        LANE_TEST(a_commit_takes_a_run_apart_where_its_verdicts_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
