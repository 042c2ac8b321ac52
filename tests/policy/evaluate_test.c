#include "policy/refusal.h"
#include "tests/policy/scene.h"

static void settings_are_judged_by_their_effect(void **state)
{
    static const struct {
        const char *topic;
        const char *edits;
        enum decision decision;
    } cases[] = {
        {"", "retention.ms=604800000", DECISION_ALLOWED},
        {"", "retention.ms=604799999", DECISION_REFUSED},
        {"", "retention.ms=-1;retention.ms=1", DECISION_REFUSED},
        {"retention.ms=1", "retention.ms", DECISION_ALLOWED},
        {"retention.ms=-1", "retention.ms", DECISION_REFUSED},
        {"retention.bytes=5", "retention.bytes=-3", DECISION_ALLOWED},
        {"", "retention.ms+=1", DECISION_REFUSED},
        {"", "cleanup.policy=", DECISION_ALLOWED},
        {"", "cleanup.policy+=compact", DECISION_REFUSED},
        {"cleanup.policy=compact,delete", "cleanup.policy-=compact", DECISION_ALLOWED},
        {"cleanup.policy=compact", "cleanup.policy-=compact;delete.retention.ms=1",
         DECISION_REFUSED},
        {"cleanup.policy=compact", "retention.ms=1", DECISION_REFUSED},
        {"", "min.cleanable.dirty.ratio=0.1", DECISION_ALLOWED},
        {"cleanup.policy=compact,delete", "cleanup.policy;delete.retention.ms=1", DECISION_ALLOWED},
        {"cleanup.policy=compact", "min.cleanable.dirty.ratio=0.1", DECISION_REFUSED},
        {"", "local.retention.ms=1;remote.storage.enable=true", DECISION_ALLOWED},
        {"remote.storage.enable=true", "local.retention.ms=1", DECISION_REFUSED},
        {"remote.storage.enable=true", "local.retention.ms=604800000", DECISION_ALLOWED},
        {"remote.storage.enable=true", "remote.storage.enable", DECISION_REFUSED},
        {"remote.storage.enable=true", "remote.log.copy.disable=true", DECISION_REFUSED},
        {"remote.storage.enable=true", "remote.log.delete.on.disable=true", DECISION_REFUSED},
        {"remote.storage.enable=true", "remote.copy.lag.ms=-1", DECISION_AUDITED},
        {"", "internal.segment.bytes=100", DECISION_AUDITED},
        {"", "max.message.bytes=1", DECISION_ALLOWED},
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

static void a_refusal_names_rule_values_and_command(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=1209600000;min.insync.replicas=2");
    struct change c = scene_edit(s, "t", "min.insync.replicas=1");
    c.kind = CHANGE_REPLACE_CONFIG;
    struct verdict v = evaluate_change(&s->eval_input, &c);
    const char *message = refusal_message(&v, &c, 7, NULL, &s->arena);
    assert_contains(message, "retention.ms would go from 1209600000 (14 d) to 604800000 (7 d), "
                             "since AlterConfigs erases every key that it omits "
                             "[shrink-retention, under the default policy]; min.insync.replicas");
    assert_contains(message, "Its queues have 7 unfinished records.");
    assert_int_equal(strlen(v.id), REFUSAL_ID_SIZE - 1);
    assert_contains(message, v.id);
}

static void whatever_either_view_shows_to_be_weaker_counts(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "a", "retention.ms=100");
    scene_topic(s, "b", "retention.ms=100");
    scene_apply_to(&s->recorded, scene_edit(s, "a", "retention.ms=300"));
    scene_apply_to(&s->live, scene_edit(s, "b", "retention.ms=300"));
    assert_contains(scene_refusal(s, scene_edit(s, "a", "retention.ms=200")),
                    "from 300 to 200 (the ledger's record counts; the cluster shows 100)");
    assert_contains(scene_refusal(s, scene_edit(s, "b", "retention.ms=200")), "from 300 to 200");

    struct change lower = scene_edit(s, "", "log.retention.ms=1");
    assert_int_equal(scene_decide(s, lower), DECISION_ALLOWED);
    scene_apply_to(&s->recorded, scene_edit(s, "a", "retention.ms"));
    assert_int_equal(scene_decide(s, lower), DECISION_REFUSED);
}

static void a_default_reaches_only_the_brokers_that_do_not_mask_it(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    struct change lower = scene_edit(s, "", "log.retention.ms=1");
    scene_apply(s, scene_edit(s, "1", "log.retention.ms=-1"));
    assert_int_equal(scene_decide(s, lower), DECISION_REFUSED);
    scene_apply(s, scene_edit(s, "2", "log.retention.ms=-1"));
    assert_int_equal(scene_decide(s, lower), DECISION_ALLOWED);
    assert_int_equal(scene_decide(s, scene_edit(s, "2", "log.retention.ms")), DECISION_REFUSED);
    assert_contains(scene_refusal(s, scene_edit(s, "3", "log.retention.ms=-1")), "not be read");
}

static void a_removal_is_judged_by_what_its_request_exposes(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "retention.ms=604800000");
    struct change removal = scene_edit(s, "t", "retention.ms");
    struct change raise = scene_edit(s, "1", "log.retention.ms=-1");
    struct change lower = scene_edit(s, "", "log.retention.ms=1");
    eval_input_expose(&s->eval_input, &raise);
    assert_int_equal(scene_decide(s, removal), DECISION_ALLOWED);
    eval_input_expose(&s->eval_input, &lower);
    assert_int_equal(scene_decide(s, removal), DECISION_REFUSED);
}

static void a_default_is_judged_by_each_inheriting_topic_s_rule(void **state)
{
    struct scene *s = *state;
    struct policy_rule rule = {.topics = GLOBS("a*"), .allow = action_bit(ACTION_SHRINK_RETENTION)};
    s->policy = (struct policy_settings){.rules = &rule, .rule_count = 1};
    scene_topic(s, "a", "");
    struct change lower = scene_edit(s, "", "log.retention.ms=1");
    assert_int_equal(scene_decide(s, lower), DECISION_ALLOWED);
    scene_topic(s, "b", "");
    assert_int_equal(scene_decide(s, lower), DECISION_REFUSED);

    s->eval_input.overrides = &(struct override){"o", "b", action_bit(ACTION_SHRINK_RETENTION)};
    s->eval_input.override_count = 1;
    assert_int_equal(scene_decide(s, lower), DECISION_OVERRIDDEN);
    scene_topic(s, "c", "");
    assert_int_equal(scene_decide(s, lower), DECISION_REFUSED);
}

static void floors_bind_what_a_rule_allows(void **state)
{
    struct scene *s = *state;
    struct policy_rule rule = {.allow = ~0U, .min_retention_ms = 100, .min_in_sync = 2};
    s->policy = (struct policy_settings){.rules = &rule, .rule_count = 1};
    scene_topic(s, "a", "");
    scene_topic(s, "b", "cleanup.policy=compact;retention.ms=5");
    assert_int_equal(scene_decide(s, scene_edit(s, "a", "retention.ms=100")), DECISION_ALLOWED);
    assert_contains(scene_refusal(s, scene_edit(s, "a", "retention.ms=99")), "min_retention");
    assert_contains(scene_refusal(s, scene_edit(s, "a", "retention.bytes=0")), "min_retention");
    assert_contains(scene_refusal(s, scene_edit(s, "b", "cleanup.policy=delete")), "min_retention");

    struct change c = scene_change(CHANGE_REASSIGN, "a");
    c.partition = 0;
    c.replicas = 2;
    assert_int_equal(scene_decide(s, c), DECISION_ALLOWED);
    c.replicas = 1;
    assert_contains(scene_refusal(s, c), "min_in_sync is 2");

    s->eval_input.live = s->eval_input.recorded = NULL;
    assert_int_equal(scene_decide(s, c), DECISION_REFUSED);
    assert_int_equal(scene_decide(s, scene_change(CHANGE_CREATE_TOPIC, "c")), DECISION_REFUSED);
    assert_int_equal(scene_decide(s, scene_change(CHANGE_DELETE_TOPIC, "a")), DECISION_ALLOWED);
}

static void without_facts_only_an_override_or_a_rule_helps(void **state)
{
    struct scene *s = *state;
    s->eval_input.live = s->eval_input.recorded = NULL;
    for (enum change_kind kind = CHANGE_REPLACE_CONFIG; kind < CHANGE_PLAIN; kind++) {
        assert_contains(scene_refusal(s, scene_change(kind, "t")), "the store is down");
    }
    assert_contains(scene_refusal(s, scene_edit(s, "it's $(x)", "retention.ms=-1")),
                    "`holdfast override --match 'it'\\''s $(x)' --actions shrink-retention ");
    assert_int_equal(scene_decide(s, scene_edit(s, "t", "compression.type=lz4")), DECISION_ALLOWED);
    assert_int_equal(scene_decide(s, scene_change(CHANGE_DELETE_RECORDS, "app-x-repartition")),
                     DECISION_ALLOWED);

    s->eval_input.overrides = &(struct override){"o", "t*", action_bit(ACTION_SHRINK_RETENTION)};
    s->eval_input.override_count = 1;
    assert_int_equal(scene_decide(s, scene_edit(s, "t", "retention.ms=1")), DECISION_OVERRIDDEN);
    assert_int_equal(scene_decide(s, scene_edit(s, "", "log.retention.ms=1")), DECISION_REFUSED);

    struct policy_rule rule = {.topics = GLOBS("p"), .mode = MODE_ENFORCE};
    s->policy = (struct policy_settings){MODE_OBSERVE, .rules = &rule, .rule_count = 1};
    assert_int_equal(scene_decide(s, scene_edit(s, "u", "retention.ms=1")), DECISION_OBSERVED);
    assert_int_equal(scene_decide(s, scene_edit(s, "", "log.retention.ms=1")), DECISION_REFUSED);
}

static void a_topic_that_cannot_be_seen_stops_only_what_may_reach_it(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    s->live.unseen = (const char *[]){"hidden"};
    s->live.unseen_count = 1;
    s->live.unseen_cause = "no right";
    assert_int_equal(scene_decide(s, scene_edit(s, "t", "retention.ms=-1")), DECISION_ALLOWED);
    assert_contains(scene_refusal(s, scene_edit(s, "hidden", "retention.ms=-1")), "no right");
    assert_contains(scene_refusal(s, scene_edit(s, "", "log.retention.ms=-1")), "no right");

    struct policy_rule rule = {.topics = GLOBS("p"), .mode = MODE_ENFORCE};
    s->policy = (struct policy_settings){MODE_OBSERVE, .rules = &rule, .rule_count = 1};
    s->eval_input.overrides = &(struct override){"o", "A*", action_bit(ACTION_DELETE_TOPIC)};
    s->eval_input.override_count = 1;
    struct change by_id = scene_change(CHANGE_DELETE_TOPIC, "AAAAAAAAAAAAAAAAAAAAAQ");
    by_id.name_unknown = true;
    assert_contains(scene_refusal(s, by_id), "--match '*'");
}

static void only_an_empty_topic_may_be_deleted(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    struct change c = scene_change(CHANGE_DELETE_TOPIC, "t");
    struct partition_facts *partitions = s->live.topics[0].partitions;
    assert_contains(scene_refusal(s, c), "holds 30 records");
    for (size_t i = 0; i < 3; i++) {
        partitions[i].start_offset = partitions[i].end_offset;
    }
    assert_int_equal(scene_decide(s, c), DECISION_ALLOWED);
    s->recorded.topics[0].partition_count = 4;
    assert_contains(scene_refusal(s, c), "may hold records");
    s->recorded.topics[0].partition_count = 3;
    partitions[2].start_offset = partitions[2].end_offset = -1;
    assert_contains(scene_refusal(s, c), "may hold records");
    s->live.topic_count = 0;
    assert_contains(scene_refusal(s, c), "may hold records");
}

static void a_topic_s_shape_is_remembered(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    struct change grow = scene_change(CHANGE_ADD_PARTITIONS, "t");
    grow.partition_count = 4;
    s->recorded.topics[0].recreated_at_ms = s->eval_input.now_ms - DAY + 1;
    assert_int_equal(scene_decide(s, grow), DECISION_REFUSED);
    s->eval_input.now_ms++;
    assert_int_equal(scene_decide(s, grow), DECISION_AUDITED);

    s->live.topic_count = 0;
    s->recorded.topics[0].gone = true;
    struct change create = scene_change(CHANGE_CREATE_TOPIC, "t");
    create.partition_count = create.replicas = CLUSTER_DEFAULT;
    assert_contains(scene_refusal(s, create), "had 3 partitions and would be re-created with 1");
    s->live.cluster.default_partitions = 0;
    assert_contains(scene_refusal(s, create), "give a count");
    s->live.cluster.default_partitions = 3;
    s->live.cluster.default_replicas = 2;
    assert_contains(scene_refusal(s, create), "had 3 replicas and would be re-created with 2");
    s->live.cluster.default_replicas = 0;
    assert_contains(scene_refusal(s, create), "replication factor is not known");
    s->live.cluster.default_replicas = 3;
    assert_int_equal(scene_decide(s, create), DECISION_ALLOWED);
    config_set(&s->recorded.topics[0].config, SETTING_RETENTION_MS, 30 * DAY);
    assert_contains(scene_refusal(s, create), "(7 d), compared with the last topic of this name");
    s->policy.transient_topics = (struct glob_list)GLOBS("t");
    assert_int_equal(scene_decide(s, create), DECISION_AUDITED);
}

static void replicas_that_are_being_added_do_not_count(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    s->live.topics[0].partitions[1].replicas = 5;
    struct change c = scene_change(CHANGE_REASSIGN, "t");
    c.partition = 1;
    c.replicas = 3;
    assert_int_equal(scene_decide(s, c), DECISION_REFUSED);
    c.moving_from = 3;
    assert_int_equal(scene_decide(s, c), DECISION_ALLOWED);

    s->live.topics[0].partitions[1].replicas = s->recorded.topics[0].replicas = 1;
    c.replicas = 2;
    assert_int_equal(scene_decide(s, c), DECISION_REFUSED);
}

static size_t approve(struct scene *s, struct change c, const struct approval *list, size_t count)
{
    struct verdict v = evaluate_change(&s->eval_input, &c);
    struct approval_use *uses = NULL;
    size_t used = permit_approve(&v, &c, list, count, &s->arena, &uses);
    assert_int_equal(v.decision, used > 0 ? DECISION_APPROVED : DECISION_REFUSED);
    return used;
}

static void an_approval_that_nothing_could_match_is_a_mistake(void **state)
{
    (void)state;
    static const struct {
        enum action action;
        enum resource_kind kind;
        const char *key;
        const char *value;
        const char *complaint;
    } cases[] = {
        {ACTION_SHRINK_RETENTION, RESOURCE_CLUSTER, "log.retention.ms", "7d", ""},
        {ACTION_DELETE_RECORDS, RESOURCE_TOPIC, "start_offset", "-1", ""},
        {ACTION_DELETE_TOPIC, RESOURCE_GROUP, NULL, NULL, "never done to a group"},
        {ACTION_SHRINK_RETENTION, RESOURCE_TOPIC, "retention", "7d", "nothing named"},
        {ACTION_SHRINK_RETENTION, RESOURCE_BROKER, "log.retention.hours", "1", "nothing named"},
        {ACTION_SHRINK_RETENTION, RESOURCE_TOPIC, "retention.ms", "soon", "not a value of"},
        {ACTION_SHRINK_RETENTION, RESOURCE_TOPIC, "flush.ms", "1", "is weaken-replication"},
        {ACTION_RECREATE_TOPIC, RESOURCE_TOPIC, "count", "3", "try partitions"},
        {ACTION_RECREATE_TOPIC, RESOURCE_TOPIC, "partitions", "three", "whole number"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct approval a = {.action = cases[i].action,
                             .resource = {cases[i].kind, ""},
                             .to_key = cases[i].key,
                             .to_value = cases[i].value};
        struct failure failure = {""};
        assert_int_equal(permit_check(&a, &failure), cases[i].complaint[0] == '\0');
        assert_contains(failure.cause, cases[i].complaint);
    }
}

static void an_id_approves_one_change_to_one_state(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "");
    scene_topic(s, "u", "");
    struct change c = scene_edit(s, "t", "retention.ms=9;retention.bytes=9");
    struct verdict v = evaluate_change(&s->eval_input, &c);
    const struct approval a = {.id = "a", .refusal_id = v.id};
    assert_int_equal(approve(s, scene_edit(s, "t", "retention.bytes=+9;retention.ms=9"), &a, 1), 1);
    assert_int_equal(approve(s, scene_edit(s, "t", "retention.ms=8;retention.bytes=9"), &a, 1), 0);
    assert_int_equal(approve(s, scene_edit(s, "u", "retention.ms=9;retention.bytes=9"), &a, 1), 0);
    scene_apply(s, scene_edit(s, "t", "retention.ms=-1"));
    assert_int_equal(approve(s, c, &a, 1), 0);
}

static void approvals_must_cover_every_finding(void **state)
{
    struct scene *s = *state;
    scene_topic(s, "t", "min.insync.replicas=2");
    struct resource t = {RESOURCE_TOPIC, "t"};
    const struct approval list[] = {
        {"a", NULL, ACTION_SHRINK_RETENTION, t, "retention.ms", .to_value = "1h"},
        {"b", NULL, ACTION_WEAKEN_REPLICATION, .resource = t},
        {"c", NULL, ACTION_DELETE_RECORDS, t, .spent_partitions = (int32_t[]){1}, .spent_count = 1},
    };
    struct change both = scene_edit(s, "t", "retention.ms=3600000;min.insync.replicas=1");
    assert_int_equal(approve(s, both, list, 1), 0);
    assert_int_equal(approve(s, both, list, 3), 2);
    assert_int_equal(approve(s, scene_edit(s, "t", "retention.ms=1"), list, 3), 0);
    assert_int_equal(approve(s, scene_edit(s, "t", "min.insync.replicas=١"), list, 3), 0);

    struct change c = scene_change(CHANGE_DELETE_RECORDS, "t");
    c.offset = -1;
    for (c.partition = 0; c.partition < 3; c.partition++) {
        assert_int_equal(approve(s, c, list, 3), c.partition != 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(settings_are_judged_by_their_effect),
        SCENE_TEST(a_refusal_names_rule_values_and_command),
        SCENE_TEST(whatever_either_view_shows_to_be_weaker_counts),
        SCENE_TEST(a_default_reaches_only_the_brokers_that_do_not_mask_it),
        SCENE_TEST(a_removal_is_judged_by_what_its_request_exposes),
        SCENE_TEST(a_default_is_judged_by_each_inheriting_topic_s_rule),
        SCENE_TEST(floors_bind_what_a_rule_allows),
        SCENE_TEST(without_facts_only_an_override_or_a_rule_helps),
        SCENE_TEST(a_topic_that_cannot_be_seen_stops_only_what_may_reach_it),
        SCENE_TEST(only_an_empty_topic_may_be_deleted),
        SCENE_TEST(a_topic_s_shape_is_remembered),
        SCENE_TEST(replicas_that_are_being_added_do_not_count),
        cmocka_unit_test(an_approval_that_nothing_could_match_is_a_mistake),
        SCENE_TEST(an_id_approves_one_change_to_one_state),
        SCENE_TEST(approvals_must_cover_every_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
