/* A topic has one partition. The first letter of its name says which of two brokers leads it. */
#include "shadow/runner/topic_lookup.h"

#include "base/format.h"
#include "base/wire/errors.h"
#include "tests/shadow/runner/runner_front_end.h"

enum {
    LOOKUPS_MAX = 600,
    RETENTION_MS = 3600 * 1000,
    BY_TIME_OFFSET = 3,
};

struct answer {
    const char *topic;
    bool wants_times;
    atomic_bool is_done;
    bool ok;
    struct failure failure;
    struct log_bounds bounds;
    struct topic_retention retention;
    int64_t safe_from;
};

struct test_lookup {
    struct topic_lookup lookup;
    struct answer *answer;
};

static struct lookup_test {
    struct answer answers[LOOKUPS_MAX];
    size_t count, begun;
    atomic_int describes, listings, configs;
    atomic_bool metadata_stalls, b_stalls, times_stall;
    atomic_int stalled;
    _Atomic int64_t end;
} w; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables): like the fakes */

static void stall_while(const atomic_bool *stalls)
{
    w.stalled += *stalls;
    while (*stalls) {
        (void)poll(NULL, 0, 1);
    }
}

static bool describe_topics(void *context, const char *const *names, size_t count,
                            struct arena *arena, struct cluster_view *view, struct failure *failure)
{
    (void)context, (void)failure;
    static const struct address brokers[] = {{"a", 1}, {"b", 1}};
    w.describes++;
    stall_while(&w.metadata_stalls);
    *view = (struct cluster_view){.cluster_id = "cluster", .topic_count = count};
    view->topics = arena_array(arena, count, sizeof *view->topics);
    for (size_t i = 0; i < count; i++) {
        struct partition_view *partition = arena_array(arena, 1, sizeof *partition);
        partition->leader_address = &brokers[names[i][0] == 'b'];
        view->topics[i] = (struct topic_view){
            names[i], strstr(names[i], "hidden") != NULL ? TOPIC_UNKNOWN : TOPIC_PRESENT,
            .partitions = partition, .partition_count = 1};
    }
    return true;
}

static bool list_offsets(void *context, const struct address *leader, struct offset_query *queries,
                         size_t count, struct failure *failure)
{
    (void)context;
    w.listings++;
    int64_t end = w.end;
    if (leader->host[0] == 'b' && w.b_stalls) {
        stall_while(&w.b_stalls);
        return failure_set(failure, "timed out");
    }
    if (queries[0].time_ms > 0) {
        stall_while(&w.times_stall);
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < i; k++) {
            CHECK(strcmp(queries[k].topic, queries[i].topic) != 0);
        }
        int64_t time_ms = queries[i].time_ms;
        bool fails = strstr(queries[i].topic, "moved") != NULL ||
                     (time_ms > 0 && strstr(queries[i].topic, "remote") != NULL);
        queries[i].error_code = fails ? ERROR_NOT_LEADER_OR_FOLLOWER : ERROR_NONE;
        queries[i].offset = fails                          ? -1
                            : time_ms > 0                  ? BY_TIME_OFFSET
                            : time_ms == QUEUE_ADMIN_START ? 1
                                                           : end;
    }
    return true;
}

static bool describe_configs(void *context, const struct address *address, enum config_owner owner,
                             struct config_view *views, size_t count, struct arena *arena,
                             struct failure *failure)
{
    (void)context, (void)address, (void)owner, (void)failure;
    w.configs++;
    for (size_t i = 0; i < count; i++) {
        views[i].is_forbidden = slice_ends_with(views[i].name, slice_of("secret"));
        views[i].values = arena_array(arena, views[i].value_count = 1, sizeof *views[i].values);
        views[i].values->key = slice_of("retention.ms");
        views[i].values->value = slice_of(arena_format(arena, "%d", RETENTION_MS));
    }
    return true;
}

static void on_answered(struct job *job)
{
    const struct test_lookup *l = (struct test_lookup *)job;
    struct answer *a = l->answer;
    a->ok = job->ok;
    a->failure = job->failure;
    a->bounds = l->lookup.bounds != NULL ? l->lookup.bounds[0] : (struct log_bounds){0};
    a->retention = l->lookup.has_retention_facts ? l->lookup.retention : a->retention;
    a->safe_from = l->lookup.safe_from != NULL ? l->lookup.safe_from[0] : -1;
    a->is_done = true;
}

static void begin_lookups(void)
{
    for (; w.begun < w.count; w.begun++) {
        struct test_lookup *l = job_new(t.runner, NULL, sizeof *l);
        l->answer = &w.answers[w.begun];
        l->lookup.partition_count = SIZE_MAX;
        l->lookup.wants_retention = l->lookup.wants_safe_from = l->answer->wants_times;
        topic_lookup_run(&l->lookup, l->answer->topic, on_answered);
    }
}

static struct answer *add(const char *topic, bool wants_times)
{
    struct answer *a = &w.answers[w.count++];
    a->topic = topic;
    a->wants_times = wants_times;
    return a;
}

static void await_all(void)
{
    for (size_t i = 0; i < w.count; i++) {
        await(w.answers[i].is_done);
    }
}

static void requests_follow_brokers_and_neither_queues_nor_topics(void **state)
{
    (void)state;
    struct arena arena = {0};
    for (int i = 0; i < LOOKUPS_MAX; i++) {
        add(arena_format(&arena, "%c%d", "ab"[i % 2], i % 300), false);
    }
    on_runner(begin_lookups);
    await_all();
    for (size_t i = 0; i < w.count; i++) {
        assert_true(w.answers[i].bounds.start == 1 && w.answers[i].bounds.end == w.end);
    }
    assert_int_equal(w.describes, 1);
    assert_int_equal(w.listings, 2 * 3);
    assert_int_equal(w.configs, 0);
    arena_fini(&arena);
}

static void settings_are_read_for_200_topics_at_a_time(void **state)
{
    (void)state;
    struct arena arena = {0};
    for (int i = 0; i < LOOKUPS_MAX; i++) {
        add(arena_format(&arena, "a%d", i % 300), true);
    }
    on_runner(begin_lookups);
    await_all();
    for (size_t i = 0; i < w.count; i++) {
        assert_int_equal(w.answers[i].retention.ms, RETENTION_MS);
        assert_int_equal(w.answers[i].safe_from, BY_TIME_OFFSET);
    }
    assert_int_equal(w.configs, 2);
    assert_int_equal(w.listings, 3 + 1);
    arena_fini(&arena);
}

static void a_lookup_shares_no_request_that_was_sent_before_it_began(void **state)
{
    (void)state;
    w.metadata_stalls = true;
    add("a", false);
    on_runner(begin_lookups);
    await(w.stalled == 1);
    add("a", false);
    add("a", false);
    on_runner(begin_lookups);
    w.metadata_stalls = false;
    await_all();
    assert_int_equal(w.describes, 2);
}

static void a_topics_error_shows_only_in_its_own_lookups(void **state)
{
    (void)state;
    const struct answer *hidden = add("a-hidden", true);
    const struct answer *moved = add("a-moved", true);
    const struct answer *secret = add("a-secret", true);
    const struct answer *remote = add("a-remote", true);
    const struct answer *untimed = add("a-remote", false);
    const struct answer *invalid = add("a b", true);
    const struct answer *sound = add("a-sound", true);
    on_runner(begin_lookups);
    await_all();
    assert_false(hidden->ok);
    assert_contains(hidden->failure.cause, "would not describe a-hidden");
    assert_true(moved->ok && moved->bounds.end == -1);
    assert_contains(moved->failure.cause, "cannot list the log's offsets");
    assert_contains(secret->failure.cause, "needs DescribeConfigs on a-secret");
    assert_true(secret->bounds.end == w.end && !secret->retention.is_known);
    assert_true(remote->bounds.end == w.end && !remote->retention.is_known);
    assert_string_equal(untimed->failure.cause, "");
    assert_true(invalid->ok && invalid->bounds.end == 0);
    assert_string_equal(sound->failure.cause, "");
    assert_int_equal(sound->safe_from, BY_TIME_OFFSET);
}

static void a_broker_that_stalls_holds_up_only_its_own_topics(void **state)
{
    (void)state;
    w.b_stalls = true;
    const struct answer *stuck = add("b", false);
    for (int round = 0; round < 3; round++) {
        add("b", false);
        const struct answer *other = add("a", true);
        w.end++;
        on_runner(begin_lookups);
        await(other->is_done && w.stalled == 1);
        assert_int_equal(other->bounds.end, w.end);
    }
    assert_false(stuck->is_done);
    w.b_stalls = false;
    await_all();
    assert_true(stuck->ok && stuck->bounds.end == -1);
    assert_contains(stuck->failure.cause, "timed out");
    assert_int_equal(w.answers[w.count - 2].bounds.end, w.end);
}

static void a_slow_search_by_time_holds_up_no_lookup_that_can_do_without(void **state)
{
    (void)state;
    w.times_stall = true;
    const struct answer *slow = add("a", true);
    on_runner(begin_lookups);
    await(w.stalled == 1);
    const struct answer *quick = add("a", false);
    on_runner(begin_lookups);
    await(quick->is_done);
    assert_false(slow->is_done);
}

static int begin_test(void **state)
{
    w = (struct lookup_test){.end = 10};
    set_up(state);
    t.client.describe_topics = describe_topics;
    t.client.list_offsets = list_offsets;
    t.client.describe_configs = describe_configs;
    start();
    return 0;
}

static int end_test(void **state)
{
    w.metadata_stalls = w.b_stalls = w.times_stall = false;
    return tear_down(state);
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, begin_test, end_test)
    const struct CMUnitTest tests[] = {
        CASE(requests_follow_brokers_and_neither_queues_nor_topics),
        CASE(settings_are_read_for_200_topics_at_a_time),
        CASE(a_lookup_shares_no_request_that_was_sent_before_it_began),
        CASE(a_topics_error_shows_only_in_its_own_lookups),
        CASE(a_broker_that_stalls_holds_up_only_its_own_topics),
        CASE(a_slow_search_by_time_holds_up_no_lookup_that_can_do_without),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
