#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "shadow/store/health.h"
#include "tests/shadow/store/contract.h"
#include "tests/shadow/store/server.h"

static struct store_version fill(struct settings *settings)
{
    struct store *store = contract_open(settings);
    struct store_version version = contract_claim(store, "s");
    assert_int_equal(contract_put(store, "s", &version, "key", "precious"), STORE_OK);
    store_close(store);
    return version;
}

static const char *digest(struct settings *settings)
{
    static const char script[] = "local keys, all = redis.call('KEYS', '*'), '' table.sort(keys)"
                                 " for _, key in ipairs(keys) do"
                                 " all = all .. key .. redis.call('DUMP', key) end"
                                 " return redis.sha1hex(all)";
    return SERVER_RUN(settings, "EVAL", script, "0");
}

/* Neither opening the store, nor claiming and reading its namespace, gets through or writes. */
static void assert_refused_untouched(struct settings *settings, const char *cause)
{
    const char *before = digest(settings);
    struct failure failure;
    struct buffer seen = {0};
    struct store_version version;
    struct store *store = store_open(settings, &failure);
    if (store != NULL) {
        assert_int_equal(store_snapshot(store, slice_of("s"), SLICE_NULL, &version,
                                        contract_collect, &seen, &failure),
                         STORE_FAILED);
        store_close(store);
        store = contract_open(settings);
        assert_int_equal(contract_take(store, "s", &version, &failure), STORE_FAILED);
    }
    assert_contains(failure.cause, cause);
    assert_contains(failure.cause, "Redis");
    assert_string_equal(digest(settings), before);
    store_close(store);
}

static void assert_put_fails(struct store *store, struct store_version version, const char *cause)
{
    struct failure failure;
    struct store_change change = {slice_of("key"), slice_of("lost")};
    assert_int_equal(store_commit(store, slice_of("s"), &version, &change, 1, &failure),
                     STORE_FAILED);
    assert_contains(failure.cause, cause);
    store_close(store);
}

static void assert_precious(struct settings *settings)
{
    struct store *store = contract_open(settings);
    contract_assert_holds(store, "s", "key=precious;");
    store_close(store);
}

static void refuses_a_newer_foreign_or_malformed_stamp(void **state)
{
    static const char *const cases[][2] = {
        {"holdfast-store 2 and then anything", "has format 2, and this holdfast reads up to 1"},
        {"holdfast-store 1 short", "is damaged"},
        {"holdfast-store 0 0123456789abcdef0123456789abcdef", "is damaged"},
        {"holdfast-store 1 0123456789abcdef0123456789abcdef moving", "store move finish"},
        {"42", "another program's keys"},
        {"", "another program's keys"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SERVER_RUN(*state, "SET", "hf:store", cases[i][0]);
        assert_refused_untouched(*state, cases[i][1]);
    }
    SERVER_RUN(*state, "FLUSHALL");
    SERVER_RUN(*state, "RPUSH", "hf:store", "apples");
    assert_refused_untouched(*state, "another program's keys");
    SERVER_RUN(*state, "FLUSHALL");
    SERVER_RUN(*state, "ZADD", "hf:spaces", "1", "kitchen");
    assert_refused_untouched(*state, "another program's keys");
    SERVER_RUN(*state, "FLUSHALL");
    SERVER_RUN(*state, "SET", "hf:values:s", "other");
    store_close(contract_open(*state));
    assert_refused_untouched(*state, "another program's key");
}

static void notices_an_evicted_key(void **state)
{
    for (const char *const *key = REDIS_ARGS("hf:store", "hf:head:s", "hf:values:s", "hf:order:s");
         *key != NULL; key++) {
        SERVER_RUN(*state, "FLUSHALL");
        fill(*state);
        assert_string_equal(SERVER_RUN(*state, "DEL", *key), "1");
        assert_refused_untouched(*state, "has lost or evicted a key");
    }
    struct failure failure;
    struct store *store = contract_open(*state);
    SERVER_RUN(*state, "DEL", "hf:spaces");
    assert_int_equal(store_list(store, SLICE_NULL, contract_collect, NULL, &failure), STORE_FAILED);
    assert_contains(failure.cause, "has lost or evicted a key");
    store_close(store);
}

static void notices_a_changed_value(void **state)
{
    fill(*state);
    SERVER_RUN(*state, "HSET", "hf:values:s", "key", "1234precious");
    struct failure failure;
    struct store *store = contract_open(*state);
    assert_int_equal(store_read(store, slice_of("s"), SLICE_NULL, contract_collect, NULL, &failure),
                     STORE_FAILED);
    assert_contains(failure.cause, "a wrong checksum on an entry of the space \"s\"");
    store_close(store);
}

static void a_wiped_store_is_another_store(void **state)
{
    struct store_version version = fill(*state);
    struct store *old = contract_open(*state);
    SERVER_RUN(*state, "FLUSHALL");
    struct store *fresh = contract_open(*state);
    assert_string_not_equal(store_id(fresh), store_id(old));
    assert_put_fails(old, (struct store_version){0}, "wiped or replaced");
    assert_int_equal(contract_put(fresh, "s", &version, "key", "stale"), STORE_CONFLICT);
    store_close(fresh);
}

static void a_claim_from_before_a_rollback_never_fits_again(void **state)
{
    struct store_version backed_up = fill(*state);
    struct store *store = contract_open(*state);
    struct store_version ahead = backed_up;
    SERVER_RUN(*state, "COPY", "hf:head:s", "backup");
    assert_int_equal(contract_put(store, "s", &ahead, "key", "forgotten"), STORE_OK);
    SERVER_RUN(*state, "RENAME", "backup", "hf:head:s");
    assert_int_equal(contract_put(store, "s", &backed_up, "key", "another's"), STORE_OK);
    assert_int_equal(backed_up.commit_number, ahead.commit_number);
    assert_int_equal(contract_put(store, "s", &ahead, "key", "stale"), STORE_CONFLICT);
    store_close(store);
}

static void commits_outlive_redis_and_handles_do_not(void **state)
{
    struct store_version version = fill(*state);
    struct store *store = contract_open(*state);
    SERVER_RUN(*state, "SCRIPT", "FLUSH");
    assert_int_equal(contract_put(store, "s", &version, "key", NULL), STORE_OK);
    assert_int_equal(contract_put_many(store, &version, 1, "kept"), STORE_OK);
    server_restart(*state);
    assert_put_fails(store, version, "closed the connection");
    store = contract_open(*state);
    contract_assert_holds_many(store, "kept");
    assert_int_equal(contract_put(store, "s", &version, "key", "next"), STORE_OK);
    store_close(store);
}

static void a_demoted_master_is_not_trusted_even_if_it_takes_writes(void **state)
{
    struct settings *settings = *state;
    struct store_version version = fill(settings);
    struct store *store = contract_open(settings);
    SERVER_RUN(settings, "CONFIG", "SET", "replica-read-only", "no");
    /* Of itself, so that it never gets a master's data. */
    SERVER_RUN(settings, "REPLICAOF", "127.0.0.1",
               arena_format(&settings->arena, "%u", settings->store.redis.addresses->port));
    assert_put_fails(store, version, "is a replica");
    assert_refused_untouched(settings, "is a replica");
}

static void without_memory_nothing_is_written_and_all_can_be_read(void **state)
{
    struct store *store = contract_open(*state);
    struct store_version version = {0};
    assert_int_equal(contract_put_many(store, &version, 1, "old"), STORE_OK);
    const char *before = digest(*state);
    SERVER_RUN(*state, "CONFIG", "SET", "maxmemory", "1");
    assert_put_fails(store, version, "is out of memory");
    store = contract_open(*state);
    contract_assert_holds_many(store, "old");
    assert_string_equal(digest(*state), before);
    store_close(store);
}

/* Taking a command away stops the script at that command, and Redis undoes nothing. */
static void a_script_that_fails_half_way_leaves_no_half_commit(void **state)
{
    struct settings *settings = *state;
    struct settings limited = {.store = settings->store};
    limited.store.username = limited.store.password = "limited";
    struct store *reader = contract_open(settings);
    struct store_version version = {0};
    assert_int_equal(contract_put_many(reader, &version, 1, "old"), STORE_OK);

    for (const char *const *rule = REDIS_ARGS("-zadd", "-smembers", "-unlink"); *rule != NULL;
         rule++) {
        struct failure failure;
        SERVER_RUN(settings, "ACL", "SETUSER", "limited", "on", ">limited", "~*", "+@all");
        struct store *writer = contract_open(&limited);
        SERVER_RUN(settings, "ACL", "SETUSER", "limited", *rule);
        assert_int_equal(contract_put_many(writer, &version, 1, *rule), STORE_FAILED);
        store_close(writer);

        SERVER_RUN(settings, "CONFIG", "SET", "maxmemory", "1");
        contract_assert_holds_many(reader, *rule);
        SERVER_RUN(settings, "CONFIG", "SET", "maxmemory", "0");
        assert_int_equal(
            store_peek(reader, &(struct slice){(const uint8_t *)"s", 1}, &version, 1, &failure),
            STORE_OK);
    }
    store_close(reader);
}

static void the_pieces_of_a_commit_that_ran_out_of_memory_count_for_nothing(void **state)
{
    struct settings *settings = *state;
    struct store_version version = fill(settings);
    struct store *store = contract_open(settings);
    const char *used = strstr(SERVER_RUN(settings, "INFO", "memory"), "used_memory:");
    long limit = strtol(used + strlen("used_memory:"), NULL, 10) + 3 * 1000 * 1000;
    SERVER_RUN(settings, "CONFIG", "SET", "maxmemory",
               arena_format(&settings->arena, "%ld", limit));
    const char *value = arena_format(&settings->arena, "%2000s", "");
    assert_int_equal(contract_put_many(store, &version, 1, value), STORE_FAILED);
    assert_string_equal(SERVER_RUN(settings, "EXISTS", "hf:redo:s"), "1");
    store_close(store);
    assert_precious(settings);

    SERVER_RUN(settings, "CONFIG", "SET", "maxmemory", "0");
    store = contract_open(settings);
    assert_int_equal(contract_put(store, "s", &version, "key", "next"), STORE_OK);
    assert_string_equal(SERVER_RUN(settings, "EXISTS", "hf:redo:s"), "0");
    store_close(store);
}

static void a_read_leaves_no_key_and_writes_nothing_to_disk(void **state)
{
    struct failure failure;
    struct buffer seen = {0};
    struct store *store = contract_open(*state);
    struct store_version version = {0};
    assert_int_equal(contract_put_many(store, &version, 1, "stop"), STORE_OK);
    const char *before = digest(*state);
    const char *disk = strstr(SERVER_RUN(*state, "INFO", "persistence"), "aof_current_size");
    assert_int_equal(
        store_read(store, slice_of("s"), slice_of("00007"), contract_collect, &seen, &failure),
        STORE_OK);
    assert_string_equal(buffer_string(&seen), "00007=stop;");
    assert_string_equal(digest(*state), before);
    assert_string_equal(strstr(SERVER_RUN(*state, "INFO", "persistence"), "aof_current_size"),
                        disk);
    buffer_fini(&seen);
    store_close(store);
}

static void prefixes_and_databases_keep_stores_apart(void **state)
{
    struct settings *settings = *state;
    fill(settings);
    struct settings others[] = {{.store = settings->store}, {.store = settings->store}};
    others[0].store.prefix = "hf2";
    others[1].store.redis.database = 3;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct store *store = contract_open(&others[i]);
        struct store_version version = {0};
        assert_int_equal(contract_put(store, "s", &version, "key", "other"), STORE_OK);
        store_close(store);
    }
    assert_precious(settings);
}

static void a_late_answer_is_taken_for_no_other(void **state)
{
    struct settings hasty = {.store = ((struct settings *)*state)->store};
    struct store_version version = fill(*state);
    hasty.store.timeout_ms = 1000;
    struct failure failure;
    struct store *store = NULL;
    while ((store = store_open(&hasty, &failure)) == NULL) {
        assert_contains(failure.cause, "did not answer"); /* on a loaded machine */
    }
    SERVER_RUN(*state, "CLIENT", "PAUSE", "600000", "WRITE");
    assert_int_equal(contract_put(store, "s", &version, "key", "late"), STORE_FAILED);
    SERVER_RUN(*state, "CLIENT", "UNPAUSE");
    assert_put_fails(store, version, "did not answer within 1000 ms");
}

static struct context environment_of(struct settings *settings)
{
    struct context env = {.metrics = metrics_new(),
                          .settings = settings_source_new(settings_retain(settings))};
    env.store_health = store_health_new(env.metrics);
    return env;
}

static void environment_fini(struct context *env)
{
    store_health_free(env->store_health);
    settings_source_free(env->settings);
    metrics_free(env->metrics);
}

static long connections_so_far(struct settings *settings)
{
    static const char name[] = "total_connections_received:";
    return strtol(strstr(SERVER_RUN(settings, "INFO", "stats"), name) + strlen(name), NULL, 10);
}

static void a_process_backs_off_as_a_whole_and_comes_back(void **state)
{
    struct context env = environment_of(*state);
    struct failure failure;
    SERVER_RUN(*state, "SET", "hf:store", "in the way");
    long before = connections_so_far(*state);
    uint64_t start_ms = clock_monotonic_ms();
    for (int i = 0; i < 1000; i++) {
        assert_null(store_connect(&env, &failure));
        assert_contains(failure.cause, "another program's keys");
    }
    uint64_t allowed = 2 + (clock_monotonic_ms() - start_ms) / 25;
    assert_in_range(connections_so_far(*state) - before, 2, allowed);
    assert_false(store_health_report(env.store_health).is_up);

    SERVER_RUN(*state, "FLUSHALL");
    struct store *store = NULL;
    while ((store = store_connect(&env, &failure)) == NULL) {
        assert_true(clock_monotonic_ms() < start_ms + 60000);
        usleep(10000);
    }
    assert_true(store_health_report(env.store_health).is_up);
    store_close(store);
    environment_fini(&env);
}

static void nothing_is_confirmed_by_a_master_that_was_replaced(void **state)
{
    struct settings *settings = *state;
    struct context env = environment_of(settings);
    struct failure failure;
    struct store *store = store_connect(&env, &failure);
    assert_true(store_health_set_master(env.store_health, settings->store.redis.addresses));
    struct store_version version = contract_claim(store, "s");
    assert_true(store_health_set_master(env.store_health, &(struct address){"127.0.0.1", 1}));
    assert_put_fails(store, version, "named another Redis");
    environment_fini(&env);
}

static void warns_of_each_setting_that_could_lose_a_commit(void **state)
{
    static const char *const cases[][3] = {
        {"appendfsync", "everysec", "appendfsync everysec"},
        {"appendonly", "no", "appendonly off"},
        {"maxmemory-policy", "volatile-lru", "noeviction"},
        {"no-appendfsync-on-rewrite", "yes", "while it rewrites"},
    };
    struct failure failure;
    struct store_warnings warnings;
    assert_true(store_examine(*state, &warnings, &failure));
    assert_int_equal(warnings.count, 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SERVER_RUN(*state, "CONFIG", "SET", cases[i][0], cases[i][1]);
        assert_true(store_examine(*state, &warnings, &failure) && warnings.count > 0);
        assert_contains(warnings.items[warnings.count - 1].cause, cases[i][2]);
    }
    assert_string_equal(SERVER_RUN(*state, "DBSIZE"), "0");
}

static long reads_processed(struct settings *settings)
{
    static const char field[] = "total_reads_processed:";
    return strtol(strstr(SERVER_RUN(settings, "INFO", "stats"), field) + strlen(field), NULL, 10);
}

static void commits_that_go_together_share_a_round_trip(void **state)
{
    struct store *store = contract_open(*state);
    long before = reads_processed(*state);
    assert_int_equal(contract_put_together(store, 100), 100);
    assert_in_range(reads_processed(*state) - before, 1, 25);
    store_close(store);
}

static void commits_that_go_together_outlast_a_lost_script_and_a_damaged_space(void **state)
{
    struct store *store = contract_open(*state);
    SERVER_RUN(*state, "SCRIPT", "FLUSH");
    assert_int_equal(contract_put_together(store, 2), 2);
    SERVER_RUN(*state, "DEL", "hf:values:s0");
    assert_int_equal(contract_put_together(store, 5), 3); /* and s1 has moved on */
    store_close(store);
    store = contract_open(*state);
    contract_assert_holds(store, "s4", "k=v;");
    store_close(store);
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, server_setup, server_teardown)
    const struct CMUnitTest tests[] = {
        CASE(refuses_a_newer_foreign_or_malformed_stamp),
        CASE(notices_an_evicted_key),
        CASE(notices_a_changed_value),
        CASE(a_wiped_store_is_another_store),
        CASE(a_claim_from_before_a_rollback_never_fits_again),
        CASE(commits_outlive_redis_and_handles_do_not),
        CASE(a_demoted_master_is_not_trusted_even_if_it_takes_writes),
        CASE(without_memory_nothing_is_written_and_all_can_be_read),
        CASE(a_script_that_fails_half_way_leaves_no_half_commit),
        CASE(the_pieces_of_a_commit_that_ran_out_of_memory_count_for_nothing),
        CASE(a_read_leaves_no_key_and_writes_nothing_to_disk),
        CASE(prefixes_and_databases_keep_stores_apart),
        CASE(commits_that_go_together_share_a_round_trip),
        CASE(commits_that_go_together_outlast_a_lost_script_and_a_damaged_space),
        CASE(a_late_answer_is_taken_for_no_other),
        CASE(a_process_backs_off_as_a_whole_and_comes_back),
        CASE(nothing_is_confirmed_by_a_master_that_was_replaced),
        CASE(warns_of_each_setting_that_could_lose_a_commit),
    };
    return contract_run("redis", server_setup, server_teardown) +
           contract_run_leases(server_setup, server_teardown) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
