/* Each test is a trace of observations and guarded changes to one topic, in virtual time. */
#include "shadow/ledger/catalog.h"

#include "base/format.h"
#include "tests/support/unit.h"

enum {
    DAY = 24 * 60 * 60 * 1000,
};

struct world {
    struct catalog catalog;
    struct policy_settings policy;
    struct arena arena;
    const char *cluster_id;
    uint64_t now_ms;
    int reports;
};

struct shape {
    uint8_t id;
    int32_t partitions;
    int64_t retention_days;
    int32_t replicas;
    int32_t behind; /* replicas that are not in sync */
    int64_t end_offset;
};

static void count_report(void *world, struct resource resource, struct findings findings)
{
    (void)resource;
    ((struct world *)world)->reports += (int)findings.count;
}

static int setup(void **state)
{
    struct world *w = mem_alloc(sizeof *w);
    *w = (struct world){
        {.report_drift = count_report, .context = w}, .cluster_id = "one", .now_ms = 1};
    *state = w;
    return 0;
}

static int teardown(void **state)
{
    struct world *w = *state;
    catalog_fini(&w->catalog);
    arena_fini(&w->arena);
    free(w);
    return 0;
}

static struct moment tick(struct world *w)
{
    w->now_ms += 10;
    return (struct moment){&w->policy, w->now_ms, (int64_t)w->now_ms};
}

/* With no partitions, it is absent. */
static struct cluster_snapshot snapshot_of(struct world *w, const char *name, struct shape shape)
{
    struct topic_snapshot *s = arena_array(&w->arena, 1, sizeof *s);
    int32_t replicas = shape.replicas > 0 ? shape.replicas : 3;
    *s = (struct topic_snapshot){.presence = shape.partitions > 0 ? TOPIC_PRESENT : TOPIC_ABSENT};
    s->facts = (struct topic_facts){
        name, {{shape.id}}, .partition_count = shape.partitions, .replicas = replicas};
    s->facts.partitions =
        arena_array(&w->arena, (size_t)shape.partitions, sizeof *s->facts.partitions);
    for (int32_t i = 0; i < shape.partitions; i++) {
        s->facts.partitions[i] =
            (struct partition_facts){replicas, replicas - shape.behind, true, 0, shape.end_offset};
    }
    if (shape.retention_days != 0) {
        config_set(&s->facts.config, SETTING_RETENTION_MS, shape.retention_days * DAY);
        s->facts.overridden = setting_bit(SETTING_RETENTION_MS);
    }
    return (struct cluster_snapshot){w->cluster_id, .topics = s, .topic_count = 1};
}

#define SEE(w, ...) see(w, "t", NULL, (struct shape){__VA_ARGS__})

static void see(struct world *w, const char *name, const struct cluster_facts *cluster,
                struct shape shape)
{
    struct cluster_snapshot snapshot = snapshot_of(w, name, shape);
    struct moment m = tick(w);
    catalog_observe(&w->catalog, &snapshot, cluster, &m);
}

static void pass(struct world *w, struct change change)
{
    struct moment m = tick(w);
    change.resource.name = change.resource.kind == RESOURCE_TOPIC ? "t" : "";
    catalog_apply(&w->catalog, &(struct change_outcome){&change, .result = RESULT_DONE}, &m);
}

static void pass_retention(struct world *w, enum resource_kind kind, int64_t days)
{
    struct config_edit edit = {
        slice_of(kind == RESOURCE_TOPIC ? "retention.ms" : "log.retention.ms"),
        slice_of(arena_format(&w->arena, "%lld", (long long)days * DAY)), EDIT_SET};
    pass(w, (struct change){CHANGE_EDIT_CONFIG, {.kind = kind}, .edits = &edit, .edit_count = 1});
}

static struct catalog_entry *entry(struct world *w)
{
    return catalog_find(&w->catalog, slice_of("t"));
}

static int64_t recorded_days(struct world *w)
{
    return config_get(&entry(w)->record.facts.config, SETTING_RETENTION_MS) / DAY;
}

static size_t drift(struct world *w)
{
    return catalog_drift(entry(w), &w->policy, &w->arena).count;
}

static void drift_is_reported_once_and_keeps_the_record(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 5);
    SEE(w, 1, 2, .retention_days = 9);
    assert_int_equal(w->reports, 0);
    SEE(w, 1, 2, .retention_days = 2);
    SEE(w, 1, 2, .retention_days = 2);
    assert_int_equal(w->reports, 1);
    assert_int_equal(recorded_days(w), 9);
    SEE(w, 1, 2, .retention_days = 1);
    assert_int_equal(w->reports, 2);
    SEE(w, 1, 2, .retention_days = 9);
    assert_int_equal(catalog_count(&w->catalog).drifted, 0);
}

static void a_lagging_broker_is_not_drift_until_its_time_is_up(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 1);
    pass_retention(w, RESOURCE_TOPIC, 30);
    struct cluster_snapshot stale = snapshot_of(w, "t", (struct shape){1, 2, .retention_days = 1});
    assert_true(catalog_contradicts(&w->catalog, &stale, NULL, w->now_ms));
    SEE(w, 1, 2, .retention_days = 30);
    SEE(w, 1, 2, .retention_days = 1);
    assert_int_equal(recorded_days(w), 30);
    assert_int_equal(w->reports, 0);
    assert_true(catalog_wants_look(entry(w), entry(w)->listed_at_ms, 0));

    w->now_ms += CATALOG_SETTLE_MS;
    SEE(w, 1, 2, .retention_days = 1);
    assert_int_equal(w->reports, 1);
}

static void a_lagging_broker_does_not_undo_an_approved_cut(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 14);
    pass_retention(w, RESOURCE_TOPIC, 7);
    SEE(w, 1, 2, .retention_days = 14);
    w->now_ms += CATALOG_SETTLE_MS;
    SEE(w, 1, 2, .retention_days = 7);
    assert_int_equal(recorded_days(w), 7);
    assert_int_equal(w->reports, 0);
}

static void a_look_that_began_before_a_change_is_dropped_however_late_it_comes(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 14);
    struct moment began = tick(w);
    struct cluster_snapshot slow = snapshot_of(w, "t", (struct shape){1, 2, .retention_days = 14});
    pass_retention(w, RESOURCE_TOPIC, 7);
    w->now_ms += CATALOG_SETTLE_MS;
    catalog_observe(&w->catalog, &slow, NULL, &began);
    assert_int_equal(recorded_days(w), 7);
}

static void a_lagging_broker_does_not_bring_a_deleted_topic_back(void **state)
{
    struct world *w = *state;
    SEE(w, 1, .partitions = 2);
    pass(w, (struct change){.kind = CHANGE_DELETE_TOPIC});
    SEE(w, 1, .partitions = 2);
    assert_true(entry(w)->record.facts.gone);

    pass(w, (struct change){CHANGE_CREATE_TOPIC, .partition_count = 2, .replicas = 3});
    SEE(w, 1, .partitions = 2);
    SEE(w, .partitions = 0);
    SEE(w, 2, .partitions = 2);
    assert_int_equal(entry(w)->record.facts.id.bytes[0], 2);
    assert_int_not_equal(entry(w)->record.facts.recreated_at_ms, 0);
    assert_ptr_equal(catalog_find_id(&w->catalog, (struct uuid){{2}}), entry(w));
    assert_null(catalog_find_id(&w->catalog, (struct uuid){{1}}));
    assert_int_equal(w->reports, 0);
}

static void a_deleted_topic_that_returns_in_another_shape_stays_drift(void **state)
{
    struct world *w = *state;
    SEE(w, 1, .partitions = 2);
    pass(w, (struct change){.kind = CHANGE_DELETE_TOPIC});
    for (int i = 0; i < 3; i++) {
        SEE(w, 2, .partitions = 8);
        assert_int_equal(drift(w), 1);
        assert_int_equal(entry(w)->record.facts.partition_count, 2);
    }
}

static void a_vanished_topic_is_drift_even_if_it_was_last_seen_empty(void **state)
{
    struct world *w = *state;
    SEE(w, 1, .partitions = 2);
    SEE(w, .partitions = 0);
    assert_int_equal(drift(w), 1);
    assert_false(entry(w)->record.facts.gone);
    assert_true(catalog_lend_record(entry(w), &w->arena).gone);
}

static void neither_creating_nor_deleting_a_namesake_accepts_a_loss(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, 30, .end_offset = 50);
    SEE(w, .partitions = 0);
    pass(w, (struct change){CHANGE_CREATE_TOPIC, .partition_count = 2, .replicas = 3});
    assert_int_equal(drift(w), 1);
    SEE(w, 2, .partitions = 2);
    assert_int_equal(drift(w), 2); /* the records, and the retention */
    pass(w, (struct change){.kind = CHANGE_DELETE_TOPIC});
    assert_int_equal(drift(w), 1);
    assert_int_equal(recorded_days(w), 30);
    assert_int_equal(facts_record_count(&entry(w)->record.facts), 100);

    /* Another count passes the guard only by an operator's leave, and is the new shape. */
    pass(w, (struct change){CHANGE_CREATE_TOPIC, .partition_count = 5, .replicas = 3});
    assert_int_equal(drift(w), 0);
    assert_int_equal(entry(w)->record.facts.partition_count, 5);
}

static void replicas_in_motion_are_not_recorded(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 1, .replicas = 2);
    SEE(w, 1, 1, .replicas = 4, .behind = 2);
    SEE(w, 1, 1, .replicas = 4, .behind = 1);
    SEE(w, 1, 1, .replicas = 2);
    assert_int_equal(w->reports, 0);
    SEE(w, 1, 1, .replicas = 3);
    assert_int_equal(entry(w)->record.facts.replicas, 2);
    SEE(w, 1, 1, .replicas = 3);
    assert_int_equal(entry(w)->record.facts.replicas, 3);
}

static void offsets_never_go_back_and_belong_to_one_log(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 1, .end_offset = 50);
    SEE(w, 1, 1, .end_offset = 20);
    SEE(w, 1, 1, .end_offset = -1);
    SEE(w, 1, 2, .end_offset = 5);
    assert_int_equal(facts_record_count(&entry(w)->record.facts), 55);
    SEE(w, 2, 2, .end_offset = 900);
    assert_int_equal(facts_record_count(&entry(w)->record.facts), 55);

    struct topic_baseline accepted = catalog_as_seen(entry(w), 1);
    assert_int_equal(facts_record_count(&accepted.facts), 1800);
    topic_baseline_fini(&accepted);
}

static void an_unchanged_topic_is_not_saved_again(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, 5, .end_offset = 7);
    name_map_clear(&w->catalog.unsaved);
    SEE(w, 1, 2, 5, .behind = 1, .end_offset = 7);
    assert_false(name_map_has(&w->catalog.unsaved, entry(w)->name));
    SEE(w, 1, 2, 5, .end_offset = 8);
    assert_true(name_map_has(&w->catalog.unsaved, entry(w)->name));
}

static void another_cluster_changes_no_record(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 5);
    w->cluster_id = "two";
    SEE(w, 1, 2, 90, .end_offset = 9);
    pass(w, (struct change){.kind = CHANGE_DELETE_TOPIC});
    pass(w, (struct change){CHANGE_CREATE_TOPIC, .partition_count = 7, .replicas = 3});
    assert_false(entry(w)->record.facts.gone);
    assert_int_equal(recorded_days(w), 5);
    assert_int_equal(facts_record_count(&entry(w)->record.facts), 0);
    assert_int_equal(w->reports, 2); /* the cluster, and the topic that it lacks */
}

static void inherited_values_follow_the_weakest_broker_even_while_it_is_away(void **state)
{
    struct world *w = *state;
    struct broker_facts brokers[] = {{.node_id = 1}, {.node_id = 2}};
    struct cluster_facts cluster = {.brokers = brokers, .broker_count = 2};
    config_set(&brokers[1].fixed, SETTING_RETENTION_MS, 2 * DAY);
    see(w, "t", &cluster, (struct shape){1, .partitions = 1});
    cluster.broker_count = 1;
    see(w, "t", &cluster, (struct shape){1, .partitions = 1});
    assert_int_equal(recorded_days(w), 2);

    pass_retention(w, RESOURCE_CLUSTER, 1);
    see(w, "t", &cluster, (struct shape){1, .partitions = 1}); /* still without the new default */
    assert_int_equal(recorded_days(w), 1);
    assert_int_equal(w->reports, 0);
}

static void only_the_oldest_deleted_topics_are_forgotten(void **state)
{
    struct world *w = *state;
    SEE(w, 99, .partitions = 1);
    for (uint8_t i = 1; i <= 21; i++) {
        const char *name = arena_format(&w->arena, "app-%d-repartition", i);
        see(w, name, NULL, (struct shape){i, .partitions = 1});
        see(w, name, NULL, (struct shape){0});
        see(w, "never-existed", NULL, (struct shape){0});
        catalog_trim(&w->catalog, 20);
    }
    assert_int_equal(HASH_CNT(by_name, w->catalog.entries), 1 + 18);
    assert_null(catalog_find(&w->catalog, slice_of("app-3-repartition")));
    assert_non_null(catalog_find(&w->catalog, slice_of("app-4-repartition")));
    assert_non_null(entry(w));
}

/* As a commit would leave it. */
static json_t *save(struct world *w)
{
    struct topic_baseline *r = &entry(w)->record;
    r->born_at_ms = r->born_at_ms != 0 ? r->born_at_ms : (int64_t)w->now_ms;
    name_map_clear(&w->catalog.unsaved);
    return catalog_write_entry(entry(w), true);
}

static void take(struct world *w, json_t *stored, bool in_doubt)
{
    struct failure failure;
    struct moment m = tick(w);
    w->catalog.shares_observations = true;
    assert_true(catalog_take_entry(&w->catalog, stored, 1, in_doubt, &m, &failure));
    json_decref(stored);
}

static struct world *another(const struct world *w)
{
    void *other = NULL;
    setup(&other);
    ((struct world *)other)->now_ms = w->now_ms;
    return other;
}

static void a_follower_has_the_drift_and_the_health_and_reports_neither(void **state)
{
    struct world *w = *state;
    struct world *follower = another(w);
    w->catalog.shares_observations = true;
    SEE(w, 1, 2, .retention_days = 9);
    SEE(w, 1, 2, .retention_days = 2);
    json_decref(save(w));
    SEE(w, 1, 2, .retention_days = 2);
    assert_false(name_map_has(&w->catalog.unsaved, entry(w)->name));
    SEE(w, 1, 2, .retention_days = 2, .behind = 1);
    assert_true(name_map_has(&w->catalog.unsaved, entry(w)->name));

    take(follower, save(w), false);
    assert_int_equal(drift(follower), 1);
    assert_int_equal(entry(follower)->seen.partitions[1].in_sync, 2);
    assert_int_equal(follower->reports, 0);
    assert_false(name_map_has(&follower->catalog.unsaved, entry(follower)->name));
    teardown((void **)&follower);
}

static void a_lagging_broker_does_not_undo_a_cut_that_passed_another_instance(void **state)
{
    struct world *w = *state;
    struct world *other = another(w);
    SEE(w, 1, 2, .retention_days = 30);
    take(other, save(w), false);
    pass_retention(other, RESOURCE_TOPIC, 7);
    take(w, save(other), false);
    SEE(w, 1, 2, .retention_days = 30);
    assert_int_equal(recorded_days(w), 7);
    teardown((void **)&other);
}

static void of_two_versions_a_decision_wins_and_else_the_stronger(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 14);
    json_t *first = save(w);
    pass_retention(w, RESOURCE_TOPIC, 30);
    json_t *raised = save(w);
    take(w, json_incref(first), true);
    assert_int_equal(recorded_days(w), 30);
    assert_true(name_map_has(&w->catalog.unsaved, entry(w)->name));

    pass_retention(w, RESOURCE_TOPIC, 7);
    json_t *cut = save(w);
    take(w, json_incref(raised), true);
    assert_int_equal(recorded_days(w), 7);

    struct world *laggard = another(w);
    take(laggard, raised, false);
    take(laggard, cut, true);
    assert_int_equal(recorded_days(laggard), 7);
    assert_false(name_map_has(&laggard->catalog.unsaved, entry(laggard)->name));
    teardown((void **)&laggard);
    json_decref(first);
}

static void a_record_begun_anew_replaces_none_that_is_older(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 30);
    json_t *older = save(w);
    struct world *newcomer = another(w);
    SEE(newcomer, 2, 1, .retention_days = 9);
    pass_retention(newcomer, RESOURCE_TOPIC, 2);
    take(w, save(newcomer), true);
    take(newcomer, older, true);
    for (struct world *each = w; each != NULL; each = each == w ? newcomer : NULL) {
        assert_int_equal(recorded_days(each), 30);
        assert_int_equal(entry(each)->record.facts.partition_count, 2);
        assert_int_equal(entry(each)->record.facts.id.bytes[0], 1);
    }
    teardown((void **)&newcomer);
}

static void a_deleted_topic_that_returns_weaker_is_drift(void **state)
{
    struct world *w = *state;
    SEE(w, 1, 2, .retention_days = 30);
    pass(w, (struct change){.kind = CHANGE_DELETE_TOPIC});
    SEE(w, 2, 2, .retention_days = 1, .replicas = 2);
    assert_int_equal(drift(w), 2);
    assert_int_equal(recorded_days(w), 30);
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)
    const struct CMUnitTest tests[] = {
        CASE(drift_is_reported_once_and_keeps_the_record),
        CASE(a_lagging_broker_is_not_drift_until_its_time_is_up),
        CASE(a_lagging_broker_does_not_undo_an_approved_cut),
        CASE(a_look_that_began_before_a_change_is_dropped_however_late_it_comes),
        CASE(a_lagging_broker_does_not_bring_a_deleted_topic_back),
        CASE(a_deleted_topic_that_returns_in_another_shape_stays_drift),
        CASE(a_vanished_topic_is_drift_even_if_it_was_last_seen_empty),
        CASE(neither_creating_nor_deleting_a_namesake_accepts_a_loss),
        CASE(replicas_in_motion_are_not_recorded),
        CASE(offsets_never_go_back_and_belong_to_one_log),
        CASE(an_unchanged_topic_is_not_saved_again),
        CASE(another_cluster_changes_no_record),
        CASE(inherited_values_follow_the_weakest_broker_even_while_it_is_away),
        CASE(only_the_oldest_deleted_topics_are_forgotten),
        CASE(a_follower_has_the_drift_and_the_health_and_reports_neither),
        CASE(a_lagging_broker_does_not_undo_a_cut_that_passed_another_instance),
        CASE(of_two_versions_a_decision_wins_and_else_the_stronger),
        CASE(a_record_begun_anew_replaces_none_that_is_older),
        CASE(a_deleted_topic_that_returns_weaker_is_drift),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
