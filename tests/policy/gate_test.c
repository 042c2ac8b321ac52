#include "policy/gate_check.h"
#include "policy/gate_fencing.h"
#include "policy/gate_retry_detector.h"
#include "policy/gate_stage.h"
#include "tests/policy/scene.h"

static struct gate_verdict check(struct scene *s)
{
    return gate_check_topic(&s->policy, &s->recorded.topics[0], &s->live.topics[0], EVIDENCE_ENOUGH,
                            &s->arena);
}

static void assert_only(struct gate_verdict v, enum grade grade, const char *code, const char *text)
{
    assert_int_equal(v.grade, grade);
    assert_int_equal(v.problem_count, 1);
    assert_string_equal(v.problems[0].code, code);
    assert_contains(v.problems[0].text, text);
}

static void stages_only_ever_let_more_in(void **state)
{
    (void)state;
    static const bool expected[GATE_STAGE_COUNT][5] = {
        /* read, write, connector, decided group, undecided group */
        [GATE_HELD] = {0, 0, 0, 0, 0},
        [GATE_CONSUMERS] = {1, 0, 0, 1, 0},
        [GATE_PRODUCERS] = {1, 1, 0, 1, 0},
        [GATE_OPEN] = {1, 1, 1, 1, 1},
    };
    for (enum gate_stage s = 0; s < GATE_STAGE_COUNT; s++) {
        const bool actual[] = {gate_stage_lets(s, TRAFFIC_READ, false),
                               gate_stage_lets(s, TRAFFIC_WRITE, false),
                               gate_stage_lets(s, TRAFFIC_READ, true),
                               gate_stage_lets_group(s, true), gate_stage_lets_group(s, false)};
        assert_memory_equal(actual, expected[s], sizeof actual);
    }
    struct gate_settings settings = {.connector_client_ids = GLOBS("connector-*"),
                                     .connector_principals = GLOBS("*")};
    assert_true(gate_is_connector(&settings, slice_of("connector-a"), NULL));
    assert_true(gate_is_connector(&settings, SLICE_NULL, "anyone"));
    assert_false(gate_is_connector(&settings, slice_of("shop"), NULL));
}

static void a_short_log_has_lost_records(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=-1");
    struct partition_facts *live = s->live.topics[0].partitions;
    live[0].end_offset = 1000;
    assert_int_equal(check(s).grade, GRADE_PASS);
    live[1].end_offset = 11;
    live[2].end_offset = 14;
    assert_only(check(s), GRADE_LOST, "truncated",
                "5 records are missing from the end of t-1 and 1");
    assert_int_equal(check(s).lost_records, 5);
}

static void an_emptied_topic_fails_unless_it_was_empty(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=-1");
    for (size_t i = 0; i < 3; i++) {
        s->live.topics[0].partitions[i].start_offset = 15;
    }
    assert_only(check(s), GRADE_LOST, "empty", "held 30 records");
    for (size_t i = 0; i < 3; i++) {
        s->recorded.topics[0].partitions[i].start_offset = 15;
    }
    assert_int_equal(check(s).grade, GRADE_PASS);
}

static void offsets_that_were_never_recorded_do_not_pass(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=-1");
    s->recorded.topics[0].partitions[1].end_offset = -1;
    assert_only(check(s), GRADE_UNCHECKED, "unrecorded", "no offsets for t-1,");
    s->recorded.topics[0].partitions = NULL;
    assert_only(check(s), GRADE_UNCHECKED, "unrecorded", "t-0 and 2 more");
}

static void identity_and_shape_must_match(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=-1");
    assert_only(
        gate_check_topic(&s->policy, &s->recorded.topics[0], NULL, EVIDENCE_ENOUGH, &s->arena),
        GRADE_LOST, "missing", "held 30");
    s->live.topics[0].partition_count = 2;
    assert_only(check(s), GRADE_WRONG, "partitions", "has 2 partitions and had 3");
    s->live.topics[0].partition_count = 3;
    s->live.topics[0].id.bytes[9] = 1;
    assert_only(check(s), GRADE_WRONG, "replaced", "this one holds 30");
    assert_only(gate_check_cluster("a", "b", &s->arena), GRADE_WRONG, "identity", "cluster, a");
    assert_int_equal(gate_check_cluster("a", "a", &s->arena).grade, GRADE_PASS);
    assert_int_equal(gate_check_cluster("", "a", &s->arena).grade, GRADE_UNCHECKED);
}

static void retention_must_be_as_recorded_and_outlast_recovery(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=259200000");
    s->policy.recovery_time_ms = 3 * DAY;
    assert_only(check(s), GRADE_WRONG, "retention", "recovery takes 3 d");
    s->policy.recovery_time_ms = 0;
    scene_apply_to(&s->live, scene_edit(s, "t", "retention.ms=1000"));
    assert_only(check(s), GRADE_WRONG, "weaker", "retention.ms went from");
}

static void partitions_must_be_served_and_seen(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "min.insync.replicas=2");
    struct partition_facts *p = &s->live.topics[0].partitions[1];
    p->in_sync = 2;
    assert_int_equal(check(s).grade, GRADE_PASS);
    p->in_sync = 1;
    assert_only(check(s), GRADE_UNREADY, "in-sync", "fewer than 2 replicas in sync for t-1");
    *p = (struct partition_facts){3, 3, true, -1, -1};
    assert_only(check(s), GRADE_UNCHECKED, "offsets", "t-1");
    p->has_leader = false;
    assert_only(check(s), GRADE_UNREADY, "leader", "t-1");
}

static void positions_must_be_inside_the_log(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=-1");
    struct group_position at[] = {{"t", 0, .offset = 5}, {"t", 2, .offset = 15}};
    struct group_facts g = {.name = "a b;", .positions = at, .position_count = 2};
    struct gate_verdict v[4] = {gate_check_group(&g, &s->live, &s->arena)};
    assert_int_equal(v[0].grade, GRADE_PASS);
    at[1].offset = 16;
    v[1] = gate_check_group(&g, &s->live, &s->arena);
    assert_only(v[1], GRADE_WRONG, "past-end", "1 records past the end of t-2");
    assert_contains(v[1].problems[0].next, "decide 'a b;' resume");
    at[1].offset = 4;
    assert_only(gate_check_group(&g, &s->live, &s->arena), GRADE_WRONG, "before-start", "t-2");
    at[1].partition = 3;
    v[2] = gate_check_group(&g, &s->live, &s->arena);
    assert_only(v[2], GRADE_UNCHECKED, "no-log", "t-3");

    v[3] = gate_check_topic(&s->policy, &s->recorded.topics[0], NULL, EVIDENCE_ENOUGH, &s->arena);
    gate_sort_verdicts(v, COUNT_OF(v));
    assert_true(v[0].grade == GRADE_LOST && v[1].grade == GRADE_WRONG &&
                v[2].grade == GRADE_UNCHECKED && v[3].grade == GRADE_PASS);
}

static void a_weaker_default_is_overridden_on_restore(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "min.insync.replicas=2");
    const struct topic_facts *t = &s->recorded.topics[0];
    uint64_t own = setting_bit(SETTING_MIN_IN_SYNC);
    scene_apply_to(&s->live, scene_edit(s, "", "log.retention.ms=-1"));
    assert_int_equal(gate_settings_to_restore(t, &s->live.cluster), own);
    scene_apply_to(&s->live, scene_edit(s, "2", "log.retention.ms=1000"));
    assert_int_equal(gate_settings_to_restore(t, &s->live.cluster),
                     own | setting_bit(SETTING_RETENTION_MS));
}

enum {
    OPENED_MS = 100 * 1000,
    SETTLE_MS = 45 * 1000,
};

/* The gate is held before 0 ms. */
static struct fencing_call at(int64_t ms, uint64_t client)
{
    return (struct fencing_call){client, (uint64_t)(OPENED_MS + ms), SETTLE_MS, ms >= 0};
}

static void a_client_reads_once_it_has_started_afresh(void **state)
{
    (void)state;
    struct gate_fencing fencing = {0};
    assert_false(gate_fencing_start(&fencing, at(-90000, 1)));
    assert_false(gate_fencing_fetch(&fencing, at(0, 2)));
    assert_false(gate_fencing_start(&fencing, at(GATE_QUIET_MS - 1, 1)));
    assert_true(gate_fencing_start(&fencing, at(GATE_QUIET_MS, 1)));
    assert_true(gate_fencing_fetch(&fencing, at(GATE_QUIET_MS, 1)));
    assert_false(gate_fencing_fetch(&fencing, at(SETTLE_MS - 1, 2)));
    assert_true(gate_fencing_is_waiting(&fencing, at(SETTLE_MS - 1, 2)));
    assert_false(gate_fencing_is_waiting(&fencing, at(SETTLE_MS - 1, 3)));
    assert_true(gate_fencing_fetch(&fencing, at(SETTLE_MS, 2)));
    gate_fencing_clear(&fencing);
    assert_false(gate_fencing_fetch(&fencing, at(SETTLE_MS, 1)));
    gate_fencing_clear(&fencing);
}

static void only_a_new_membership_is_kept_until_fencing_is_settled(void **state)
{
    (void)state;
    struct gate_fencing fencing = {0};
    assert_false(gate_fencing_enrol(&fencing, at(-1, 1)));
    assert_false(gate_fencing_keeps(&fencing, at(0, 1)));
    assert_true(gate_fencing_enrol(&fencing, at(0, 1)));
    assert_true(gate_fencing_keeps(&fencing, at(0, 1)));
    assert_false(gate_fencing_keeps(&fencing, at(SETTLE_MS - 1, 2)));
    assert_false(gate_fencing_is_settled(&fencing, at(SETTLE_MS - 1, 0)));
    assert_true(gate_fencing_keeps(&fencing, at(SETTLE_MS, 2)));
    assert_true(gate_fencing_is_settled(&fencing, at(SETTLE_MS, 0)));
    gate_fencing_clear(&fencing);
}

static void a_namesake_that_still_fetches_keeps_a_client_out(void **state)
{
    (void)state;
    struct gate_fencing fencing = {0};
    for (int64_t ms = 0; ms <= 20000; ms += 1000) {
        assert_false(gate_fencing_fetch(&fencing, at(ms, 1)));
        assert_false(gate_fencing_start(&fencing, at(ms + 999, 1)));
    }
    assert_true(gate_fencing_start(&fencing, at(20000 + GATE_QUIET_MS, 1)));
    gate_fencing_clear(&fencing);
}

static void a_commit_for_a_held_group_keeps_its_client_out(void **state)
{
    (void)state;
    struct gate_fencing fencing = {0};
    assert_false(gate_fencing_fetch(&fencing, at(0, 1)));
    assert_true(gate_fencing_defer(&fencing, at(40000, 1)));
    assert_false(gate_fencing_fetch(&fencing, at(40000 + SETTLE_MS - 1, 1)));
    assert_true(gate_fencing_fetch(&fencing, at(40000 + SETTLE_MS, 1)));
    gate_fencing_clear(&fencing);
}

static void a_full_table_lets_nobody_in_early(void **state)
{
    (void)state;
    struct gate_fencing fencing = {0};
    for (uint64_t client = 1; client <= GATE_FENCING_MAX; client++) {
        gate_fencing_fetch(&fencing, at(0, client));
    }
    assert_false(gate_fencing_start(&fencing, at(SETTLE_MS - 1, 0)));
    assert_true(fencing.has_overflowed);
    assert_true(gate_fencing_start(&fencing, at(SETTLE_MS, 0)));
    assert_true(gate_fencing_fetch(&fencing, at(SETTLE_MS, 0)));
    gate_fencing_clear(&fencing);
}

static void every_third_retry_of_one_request_is_noticed(void **state)
{
    (void)state;
    static struct gate_retry_detector detector;
    const uint64_t gap_ms = GATE_REPEAT_GAP_MS;
    for (uint64_t n = 1; n <= 9; n++) {
        assert_int_equal(gate_retry_detector_note(&detector, 1, n * gap_ms), n % 3 == 0);
        assert_false(gate_retry_detector_note(&detector, 2, n * (gap_ms + 1)));
        assert_false(gate_retry_detector_note(&detector, 3 + n * GATE_REPEAT_SLOTS, n));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stages_only_ever_let_more_in),
        SCENE_TEST(a_short_log_has_lost_records),
        SCENE_TEST(an_emptied_topic_fails_unless_it_was_empty),
        SCENE_TEST(offsets_that_were_never_recorded_do_not_pass),
        SCENE_TEST(identity_and_shape_must_match),
        SCENE_TEST(retention_must_be_as_recorded_and_outlast_recovery),
        SCENE_TEST(partitions_must_be_served_and_seen),
        SCENE_TEST(positions_must_be_inside_the_log),
        SCENE_TEST(a_weaker_default_is_overridden_on_restore),
        cmocka_unit_test(a_client_reads_once_it_has_started_afresh),
        cmocka_unit_test(only_a_new_membership_is_kept_until_fencing_is_settled),
        cmocka_unit_test(a_namesake_that_still_fetches_keeps_a_client_out),
        cmocka_unit_test(a_commit_for_a_held_group_keeps_its_client_out),
        cmocka_unit_test(a_full_table_lets_nobody_in_early),
        cmocka_unit_test(every_third_retry_of_one_request_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
