/* Which rule binds, and what it makes of a topic as it stands: its drift and its protection. */
#include "policy/effective_rule.h"

#include "policy/drift.h"
#include "policy/protection.h"
#include "tests/policy/scene.h"

static void globs(void **state)
{
    (void)state;
    assert_true(glob_match("payments.*", slice_of("payments.")));
    assert_true(glob_match("*a*b?", slice_of("xaxabbb")));
    assert_true(glob_match("**", slice_of("")));
    assert_false(glob_match("payments.*", slice_of("paymentsX")));
    assert_false(glob_match("*a", slice_of("ab")));
    assert_false(glob_match("a", (struct slice){(const uint8_t *)"a\0", 2}));
    assert_false(
        glob_match("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b",
                   slice_of("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa")));
}

static void the_first_rule_that_matches_wins(void **state)
{
    struct scene *s = *state;
    struct policy_rule rules[] = {
        {.topics = GLOBS("a*", "b*"), .principals = GLOBS("mm2")},
        {.groups = GLOBS("a*")},
        {.topics = GLOBS("a*")},
        {.principals = GLOBS("ops-*")},
    };
    s->policy = (struct policy_settings){.rules = rules, .rule_count = COUNT_OF(rules)};
    struct slice a = slice_of("a");
    assert_int_equal(effective_rule_find(&s->policy, RESOURCE_TOPIC, a, "mm2").rule_number, 1);
    assert_int_equal(effective_rule_find(&s->policy, RESOURCE_GROUP, a, "mm2").rule_number, 2);
    assert_int_equal(effective_rule_find(&s->policy, RESOURCE_TOPIC, a, NULL).rule_number, 3);
    assert_int_equal(effective_rule_find(&s->policy, RESOURCE_BROKER, a, "ops-1").rule_number, 4);
    assert_int_equal(effective_rule_find(&s->policy, RESOURCE_BROKER, a, "mm2").rule_number, 0);

    struct effective_rule t;
    size_t cursor = 0;
    assert_true(effective_rule_next(&s->policy, "ops-1", &cursor, &t) && t.rule_number == 3);
    assert_true(effective_rule_next(&s->policy, "ops-1", &cursor, &t) && t.rule_number == 4);
    assert_false(effective_rule_next(&s->policy, "ops-1", &cursor, &t));
}

static enum decision on_purge(const struct scene *s, const char *topic)
{
    struct effective_rule t =
        effective_rule_find(&s->policy, RESOURCE_TOPIC, slice_of(topic), NULL);
    return effective_rule_decide(&t, ACTION_DELETE_RECORDS, false);
}

static void transient_topics_are_exempt_unless_a_rule_says_otherwise(void **state)
{
    struct scene *s = *state;
    struct policy_rule rules[] = {
        {.topics = GLOBS("strict-*"), .refuse = action_bit(ACTION_DELETE_RECORDS)},
        {.min_replicas = 3},
    };
    s->policy = (struct policy_settings){.rules = rules, .rule_count = COUNT_OF(rules)};
    assert_int_equal(on_purge(s, "app-x-repartition"), DECISION_ALLOWED);
    assert_int_equal(on_purge(s, "app-x-changelog"), DECISION_REFUSED);
    assert_int_equal(on_purge(s, "strict-x-repartition"), DECISION_REFUSED);
    s->policy.transient_topics = (struct glob_list)GLOBS("tmp.*");
    assert_int_equal(on_purge(s, "tmp.x"), DECISION_ALLOWED);
    assert_int_equal(on_purge(s, "app-x-repartition"), DECISION_REFUSED);
}

static void drift_is_what_the_guard_would_have_refused(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=-1");
    const struct topic_facts *recorded = &s->recorded.topics[0];
    struct topic_facts *live = &s->live.topics[0];
    scene_apply_to(&s->live, scene_edit(s, "t", "retention.ms;min.insync.replicas=2;segment.ms=1"));
    live->partition_count = 4;
    live->replicas = 2;

    struct findings found = drift_find(&s->policy, recorded, live, &s->arena);
    assert_int_equal(found.count, 2);
    assert_string_equal(found.items[0].text, "replicas went from 3 to 2");
    assert_string_equal(found.items[1].text,
                        "retention.ms went from -1 (unlimited) to 604800000 (7 d)");

    struct topic_facts next = drift_keep_stronger(&s->policy, recorded, live);
    assert_true(next.partition_count == 4 && next.replicas == 3);
    assert_int_equal(config_get(&next.config, SETTING_RETENTION_MS), CONFIG_UNLIMITED);
    assert_int_equal(config_get(&next.config, SETTING_MIN_IN_SYNC), 2);
    assert_int_equal(drift_find(&s->policy, &next, live, &s->arena).count, 2);

    live->id.bytes[1] = 1;
    found = drift_find(&s->policy, recorded, live, &s->arena);
    assert_non_null(findings_find(&found, ACTION_DELETE_TOPIC, "topic"));
    assert_non_null(findings_find(&found, ACTION_RECREATE_TOPIC, "partitions"));
    assert_int_equal(drift_find(&s->policy, recorded, NULL, &s->arena).count, 1);
    s->policy.transient_topics = (struct glob_list)GLOBS("t");
    assert_int_equal(drift_find(&s->policy, recorded, live, &s->arena).count, 0);
}

static void a_change_does_not_launder_drift(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    const struct config *recorded = &s->recorded.topics[0].config;
    config_set(&s->recorded.cluster.defaults, SETTING_RETENTION_MS, DAY);
    scene_apply_to(&s->recorded, scene_edit(s, "t", "min.insync.replicas=2"));
    scene_apply_to(&s->recorded, scene_edit(s, "", "log.retention.ms=172800000"));
    assert_int_equal(config_get(recorded, SETTING_RETENTION_MS), 7 * DAY);
    scene_apply_to(&s->recorded, scene_edit(s, "", "log.retention.ms=-1"));
    assert_int_equal(config_get(recorded, SETTING_RETENTION_MS), CONFIG_UNLIMITED);
}

static void protection_is_told_worst_first(void **state)
{
    struct scene *s = *state;
    s->policy.recovery_time_ms = 3 * DAY;
    scene_topic(s, "a", "min.insync.replicas=2");
    scene_topic(s, "b", "min.insync.replicas=2");
    scene_topic(s, "c", "retention.ms=86400000");
    scene_topic(s, "d", "retention.bytes=0");
    s->live.topics[1].replicas = 1;

    struct protection p[SCENE_TOPICS_MAX];
    for (size_t i = 0; i < SCENE_TOPICS_MAX; i++) {
        p[i] = protection_assess(&s->policy, &s->live.topics[i], &s->arena);
        assert_int_equal(p[i].level, i);
        assert_true(i == 0 || p[i].rank > p[i - 1].rank);
    }
    assert_string_equal(p[0].summary, "3 replicas, 2 must confirm, kept 7 d");
    assert_string_equal(p[1].concerns[0], "one replica: lost with its broker");
    assert_string_equal(p[2].concerns[0], "kept 1 d, recovery takes 3 d");
    assert_contains(p[3].concerns[0], "keeps next to nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs),
        SCENE_TEST(the_first_rule_that_matches_wins),
        SCENE_TEST(transient_topics_are_exempt_unless_a_rule_says_otherwise),
        SCENE_TEST(drift_is_what_the_guard_would_have_refused),
        SCENE_TEST(a_change_does_not_launder_drift),
        SCENE_TEST(protection_is_told_worst_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
