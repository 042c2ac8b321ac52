#include "policy/drift.h"
#include "shadow/ledger/catalog.h"
#include "tests/policy/scene.h"

static const enum setting retention = SETTING_RETENTION_MS;

static struct topic_facts inheriting(int64_t retention_ms)
{
    struct topic_facts topic = {.name = "t", .partition_count = 1, .replicas = 1};
    config_set(&topic.config, retention, retention_ms);
    return topic;
}

static void set_files(struct cluster_facts *cluster, int64_t in_effect_ms, int64_t first_listed_ms)
{
    cluster->has_first_listed = true;
    for (size_t i = 0; i < cluster->broker_count; i++) {
        config_set(&cluster->brokers[i].fixed, retention, in_effect_ms);
        config_set(&cluster->brokers[i].first_listed, retention, first_listed_ms);
    }
}

static void a_reported_value_yields_only_to_a_weaker_broker_s(void **state)
{
    struct cluster_facts *cluster = &((struct scene *)*state)->live.cluster;
    config_set(&cluster->brokers[1].fixed, retention, 9 * DAY);
    struct topic_facts topic = inheriting(9 * DAY);
    assert_false(facts_contradict(cluster, &topic));
    facts_resolve(cluster, &topic);
    assert_int_equal(config_get(&topic.config, retention), 7 * DAY);

    topic = inheriting(30 * DAY);
    assert_true(facts_contradict(cluster, &topic));
    facts_resolve(cluster, &topic);
    assert_int_equal(config_get(&topic.config, retention), 30 * DAY);
}

static void a_default_is_judged_against_what_the_topic_reports(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    config_set(&s->live.topics[0].config, retention, 30 * DAY);
    assert_contains(scene_refusal(s, scene_edit(s, "", "log.retention.ms=691200000")),
                    "(30 d) to 691200000 (8 d)");
    assert_int_equal(scene_decide(s, scene_edit(s, "", "log.retention.bytes=-1")),
                     DECISION_ALLOWED);
}

static void only_what_the_mistake_accounts_for_is_corrected(void **state)
{
    static const struct {
        int64_t file_days; /* beside log.retention.hours=168 */
        int64_t dynamic_days;
        int64_t recorded_days;
        int64_t corrected_days;
    } cases[] = {
        {3, 0, 7, 3},   /* the record was too strong */
        {30, 0, 7, 30}, /* and too weak */
        {3, 5, 7, 3},   /* a raise that was taken for drift */
        {30, 1, 7, 30}, /* real drift stays, from the right value */
        {30, 7, 7, 7},  /* a dynamic default was read correctly */
        {7, 1, 7, 7},   /* nothing was misread */
        {3, 0, 9, 9},   /* the files have changed since the record */
    };
    struct cluster_facts *cluster = &((struct scene *)*state)->live.cluster;
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        int64_t dynamic_ms = cases[i / 2].dynamic_days * DAY;
        set_files(cluster, cases[i / 2].file_days * DAY, 7 * DAY);
        cluster->defaults = (struct config){0};
        if (dynamic_ms > 0) {
            config_set(&cluster->defaults, retention, dynamic_ms);
        }
        struct topic_facts live = inheriting(facts_inherited(cluster, cluster->brokers, retention));
        struct topic_facts recorded = inheriting(cases[i / 2].recorded_days * DAY);
        recorded.may_be_misread = true;
        catalog_correct_format1(cluster, i % 2 == 0 ? &live : NULL, &recorded);
        assert_int_equal(config_get(&recorded.config, retention),
                         cases[i / 2].corrected_days * DAY);
        assert_false(recorded.may_be_misread);
    }
}

static void a_new_topic_s_unknown_default_is_not_drift(void **state)
{
    struct scene *s = *state;
    for (size_t i = 0; i < SCENE_BROKERS; i++) {
        config_set_unknown(&s->recorded.cluster.brokers[i].fixed, retention);
    }
    scene_topic(s, "t", "");
    config_set(&s->live.topics[0].config, retention, DAY);
    assert_int_equal(drift_find(&s->policy, s->recorded.topics, s->live.topics, &s->arena).count,
                     0);
    assert_int_equal(scene_decide(s, scene_edit(s, "t", "retention.ms=86400001")),
                     DECISION_ALLOWED);
}

static void the_older_timestamp_limit_counts_while_the_newer_sets_none(void **state)
{
#define OLDER "message.timestamp.difference.max.ms="
#define NEWER "message.timestamp.before.max.ms="
    static const struct {
        const char *topic;
        const char *edits;
        enum decision decision;
    } cases[] = {
        {OLDER "5", OLDER "6", DECISION_REFUSED},
        {OLDER "5", NEWER "6", DECISION_REFUSED},
        {OLDER "5", NEWER "5;" OLDER "6", DECISION_ALLOWED},
        {OLDER "5;" NEWER "3", OLDER "6", DECISION_ALLOWED},
        {OLDER "2;" NEWER "3", NEWER "9223372036854775807", DECISION_ALLOWED},
        {OLDER "5;message.timestamp.type=LogAppendTime", OLDER "6", DECISION_ALLOWED},
    };
    struct scene *s = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        s->live.topic_count = s->recorded.topic_count = 0;
        scene_topic(s, "t", cases[i].topic);
        if (scene_decide(s, scene_edit(s, "t", cases[i].edits)) != cases[i].decision) {
            fail_msg("%s on a topic with %s", cases[i].edits, cases[i].topic);
        }
    }
}

static void a_request_that_turns_on_elr_may_also_downgrade(void **state)
{
    struct scene *s = *state;
    struct change c = scene_edit(s, "", "");
    c.enables_elr = true;
    scene_topic(s, "t", "");
    assert_int_equal(scene_decide(s, c), DECISION_ALLOWED);
    c.action = ACTION_ALTER_CLUSTER;
    c.key = "features";
    c.value = "lowered to group.version=0";
    assert_contains(scene_refusal(s, c), "alter-cluster");
}

static void a_cancellation_must_leave_enough_replicas_in_sync(void **state)
{
    static const struct {
        int32_t in_sync;
        int32_t kept;
        enum decision decision;
    } cases[] = {
        {3, 2, DECISION_ALLOWED},
        {1, 1, DECISION_ALLOWED},
        {3, 1, DECISION_REFUSED},
        {1, 0, DECISION_REFUSED},
        {IN_SYNC_UNKNOWN, 0, DECISION_REFUSED},
    };
    struct scene *s = *state;
    scene_topic(s, "t", "min.insync.replicas=2");
    struct change c = scene_change(CHANGE_REASSIGN, "t");
    c.partition = 0;
    c.cancels = true;
    c.moving_from = 3;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        c.in_sync = cases[i].in_sync;
        c.in_sync_kept = cases[i].kept;
        assert_int_equal(scene_decide(s, c), cases[i].decision);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_reported_value_yields_only_to_a_weaker_broker_s),
        SCENE_TEST(a_default_is_judged_against_what_the_topic_reports),
        SCENE_TEST(only_what_the_mistake_accounts_for_is_corrected),
        SCENE_TEST(a_new_topic_s_unknown_default_is_not_drift),
        SCENE_TEST(the_older_timestamp_limit_counts_while_the_newer_sets_none),
        SCENE_TEST(a_request_that_turns_on_elr_may_also_downgrade),
        SCENE_TEST(a_cancellation_must_leave_enough_replicas_in_sync),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
