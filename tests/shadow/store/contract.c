#include "tests/shadow/store/contract.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/format.h"
#include "base/random.h"
#include "shadow/store/backend_internal.h"

struct store *contract_open(const struct settings *settings)
{
    struct failure failure;
    struct store *store = store_open(settings, &failure);
    if (store == NULL) {
        fail_msg("%s", failure.cause);
    }
    return store;
}

enum store_result contract_take(struct store *store, const char *ns, struct store_version *version,
                                struct failure *failure)
{
    struct slice name = slice_of(ns);
    enum store_result result = store_peek(store, &name, version, 1, failure);
    return result == STORE_OK ? store_commit(store, name, version, NULL, 0, failure) : result;
}

struct store_version contract_claim(struct store *store, const char *ns)
{
    struct failure failure;
    struct store_version version;
    assert_int_equal(contract_take(store, ns, &version, &failure), STORE_OK);
    return version;
}

enum store_result contract_put(struct store *store, const char *ns, struct store_version *version,
                               const char *key, const char *value)
{
    struct failure failure;
    struct store_change change = {slice_of(key), slice_of(value)};
    return store_commit(store, slice_of(ns), version, &change, 1, &failure);
}

bool contract_collect(void *buffer, struct slice key, struct slice value)
{
    buffer_append(buffer, key);
    buffer_append_byte(buffer, '=');
    buffer_append(buffer, value);
    buffer_append_byte(buffer, ';');
    return value.data != NULL && !slice_is(value, "stop");
}

static void assert_reads(struct store *store, const char *ns, const char *first,
                         struct slice expected)
{
    struct failure failure;
    struct buffer seen = {0};
    assert_int_equal(
        store_read(store, slice_of(ns), slice_of(first), contract_collect, &seen, &failure),
        STORE_OK);
    assert_slices_equal(buffer_slice(&seen), expected);
    buffer_fini(&seen);
}

void contract_assert_holds(struct store *store, const char *ns, const char *expected)
{
    assert_reads(store, ns, NULL, slice_of(expected));
}

static void commits_and_the_id_outlive_the_handle(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    char *id = mem_string(store_id(store));
    struct store_version version = contract_claim(store, "s");
    const struct store_change changes[] = {
        {slice_of("b"), slice_of("old")}, {slice_of("gone"), slice_of("1")},
        {slice_of("a"), slice_of("")},    {slice_of("b"), slice_of("new")},
        {slice_of("gone"), SLICE_NULL},   {slice_of("never"), SLICE_NULL},
    };
    assert_int_equal(
        store_commit(store, slice_of("s"), &version, changes, COUNT_OF(changes), &failure),
        STORE_OK);
    store_close(store);

    struct buffer seen = {0};
    store = contract_open(*state);
    assert_string_equal(store_id(store), id);
    assert_int_equal(store_snapshot(store, slice_of("s"), SLICE_NULL, &version, contract_collect,
                                    &seen, &failure),
                     STORE_OK);
    assert_string_equal(buffer_string(&seen), "a=;b=new;");
    buffer_fini(&seen);
    free(id);
    store_close(store);
}

static void keys_are_bytes_in_order(void **state)
{
    static const uint8_t expected[] = "'=;a=;a\0=;a\0b=;\xff=;";
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store_version version = contract_claim(store, "s");
    const struct store_change changes[] = {
        {slice_of("\xff"), slice_of("")}, {{(const uint8_t *)"a\0b", 3}, slice_of("")},
        {slice_of("a"), slice_of("")},    {{(const uint8_t *)"a\0", 2}, slice_of("")},
        {slice_of("'"), slice_of("")},
    };
    assert_int_equal(
        store_commit(store, slice_of("s"), &version, changes, COUNT_OF(changes), &failure),
        STORE_OK);
    assert_reads(store, "s", NULL, (struct slice){expected, sizeof expected - 1});
    assert_reads(store, "s", "b", slice_of("\xff=;"));
    assert_int_equal(contract_put(store, "s", &version, "a", "stop"), STORE_OK);
    assert_reads(store, "s", "a", slice_of("a=stop;"));
    contract_assert_holds(store, "missing", "");
    store_close(store);
}

static void a_stale_owner_or_a_delayed_write_changes_nothing(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store *other = contract_open(*state);
    struct store_version stale = contract_claim(store, "s");
    struct store_version owner = contract_claim(other, "s");
    struct store_version delayed = owner;
    assert_int_equal(contract_put(store, "s", &stale, "k", "stale"), STORE_CONFLICT);
    assert_int_equal(contract_put(other, "s", &owner, "k", "owner"), STORE_OK);
    assert_int_equal(contract_put(other, "s", &delayed, "k", "delayed"), STORE_CONFLICT);
    struct store_version ahead = {owner.token, owner.commit_number + 1};
    assert_int_equal(contract_put(other, "s", &ahead, "k", "after a gap"), STORE_CONFLICT);
    assert_int_equal(contract_put(other, "unclaimed", &owner, "k", "v"), STORE_CONFLICT);
    assert_int_equal(store_erase(store, slice_of("s"), &stale, &failure), STORE_CONFLICT);
    assert_contains(failure.cause, "another owner");
    contract_assert_holds(store, "s", "k=owner;");
    store_close(other);
    store_close(store);
}

static void spaces_are_apart_and_can_be_listed_and_erased(void **state)
{
    static const char *const names[] = {"p", "q/a", "r", "q/b"};
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store_version version;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        version = contract_claim(store, names[i]);
        assert_int_equal(contract_put(store, names[i], &version, "k", names[i]), STORE_OK);
    }
    struct buffer seen = {0};
    assert_int_equal(store_list(store, slice_of("q/"), contract_collect, &seen, &failure),
                     STORE_OK);
    assert_int_equal(store_erase(store, slice_of("q/b"), &version, &failure), STORE_OK);
    assert_int_equal(store_list(store, SLICE_NULL, contract_collect, &seen, &failure), STORE_OK);
    assert_string_equal(buffer_string(&seen), "q/a=;q/b=;p=;q/a=;r=;");
    assert_int_equal(contract_put(store, "q/b", &version, "k", "v"), STORE_CONFLICT);
    contract_claim(store, "q/b");
    contract_assert_holds(store, "q/b", "");
    contract_assert_holds(store, "q/a", "k=q/a;");
    buffer_fini(&seen);
    store_close(store);
}

static void a_commit_past_a_limit_is_refused_whole(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store_version version = contract_claim(store, "s");
    uint8_t *key = mem_alloc(STORE_KEY_MAX + 1);
    struct store_change changes[] = {
        {slice_of("a"), slice_of("1")},
        {{key, STORE_KEY_MAX + 1}, slice_of("2")},
    };
    assert_int_equal(store_commit(store, slice_of("s"), &version, changes, 2, &failure),
                     STORE_FAILED);
    assert_contains(failure.cause, "65537 bytes");
    contract_assert_holds(store, "s", "");
    changes[1].key.size = STORE_KEY_MAX;
    assert_int_equal(store_commit(store, slice_of("s"), &version, changes, 2, &failure), STORE_OK);
    free(key);
    store_close(store);
}

static struct store_version snapshot_of(struct store *store, const char *ns)
{
    struct failure failure;
    struct buffer seen = {0};
    struct store_version version;
    assert_int_equal(store_snapshot(store, slice_of(ns), SLICE_NULL, &version, contract_collect,
                                    &seen, &failure),
                     STORE_OK);
    buffer_fini(&seen);
    return version;
}

static void of_writers_with_one_snapshot_only_the_first_commits(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    for (uint64_t round = 0; round < 2; round++) {
        struct store_version first = snapshot_of(store, "s");
        struct store_version second = snapshot_of(store, "s");
        assert_int_equal(first.token == 0, round == 0);
        assert_int_equal(contract_put(store, "s", &first, "k", "first"), STORE_OK);
        assert_int_equal(contract_put(store, "s", &second, "k", "second"), STORE_CONFLICT);
        assert_int_not_equal(first.token, second.token);
        assert_int_equal(first.commit_number, round + 1);

        const struct slice spaces[] = {slice_of("missing"), slice_of("s")};
        struct store_version versions[2] = {{1, 1}, {1, 1}};
        assert_int_equal(store_peek(store, spaces, versions, 2, &failure), STORE_OK);
        assert_true(store_versions_equal(versions[0], (struct store_version){0}));
        assert_true(store_versions_equal(versions[1], first));
    }
    contract_assert_holds(store, "s", "k=first;");
    store_close(store);
}

static bool collect_lease(void *buffer, struct slice name, const struct store_lease *lease)
{
    buffer_format(buffer, "%.*s=%s,%s;", SLICE_ARGS(name), lease->holder, lease->note);
    return true;
}

static void assert_leases(struct store *store, const char *prefix, const char *expected)
{
    struct failure failure;
    struct buffer seen = {0};
    assert_int_equal(store_lease_list(store, slice_of(prefix), collect_lease, &seen, &failure),
                     STORE_OK);
    assert_string_equal(buffer_string(&seen), expected);
    buffer_fini(&seen);
}

static void a_lease_has_one_holder_until_it_is_released(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store *other = contract_open(*state);
    struct store_lease_request requests[] = {
        {.name = slice_of("q/b"), .note = "host:1", .ttl_ms = 600000},
        {.name = slice_of("r"), .ttl_ms = 600000},
        {.name = slice_of("q/a"), .ttl_ms = 600000, .only_renews = true},
    };
    assert_int_equal(store_lease_take(store, "one", requests, 3, &failure), STORE_OK);
    assert_int_equal(requests[0].result, STORE_TAKEN);
    assert_int_equal(requests[2].result, STORE_REFUSED);
    assert_string_equal(requests[2].lease.holder, "");
    assert_int_equal(store_lease_take(store, "one", requests, 1, &failure), STORE_OK);
    assert_int_equal(requests[0].result, STORE_RENEWED);

    requests[0].note = "host:2";
    requests[2].only_renews = false;
    assert_int_equal(store_lease_take(other, "two", requests, 3, &failure), STORE_OK);
    assert_int_equal(requests[0].result, STORE_REFUSED);
    assert_string_equal(requests[0].lease.holder, "one");
    assert_string_equal(requests[0].lease.note, "host:1");
    assert_leases(other, "q/", "q/a=two,;q/b=one,host:1;");

    assert_int_equal(store_lease_release(store, "one", slice_of("q/a"), &failure), STORE_OK);
    assert_int_equal(store_lease_release(store, "one", slice_of("q/b"), &failure), STORE_OK);
    assert_leases(other, "", "q/a=two,;r=one,;");
    store_close(other);
    store_close(store);
}

static void a_lease_that_is_not_renewed_ends(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store_lease_request request = {.name = slice_of("l"), .ttl_ms = 1};
    assert_int_equal(store_lease_take(store, "one", &request, 1, &failure), STORE_OK);
    usleep(5000);
    assert_leases(store, "", "");
    assert_int_equal(store_lease_take(store, "one", &request, 1, &failure), STORE_OK);
    assert_int_equal(request.result, STORE_TAKEN);
    usleep(5000);
    assert_int_equal(store_lease_take(store, "two", &request, 1, &failure), STORE_OK);
    assert_int_equal(request.result, STORE_TAKEN);
    store_close(store);
}

enum {
    MANY = 3500 /* several pieces, and several pages */
};

enum store_result contract_put_many(struct store *store, struct store_version *version, size_t step,
                                    const char *value)
{
    struct failure failure;
    struct arena arena = {0};
    struct store_change *changes = arena_array(&arena, MANY, sizeof *changes);
    size_t count = 0;
    for (size_t i = 0; i < MANY; i += step) {
        changes[count++] =
            (struct store_change){slice_of(arena_format(&arena, "%05zu", i)), slice_of(value)};
    }
    enum store_result result =
        store_commit(store, slice_of("s"), version, changes, count, &failure);
    arena_fini(&arena);
    return result;
}

void contract_assert_holds_many(struct store *store, const char *value)
{
    struct buffer expected = {0};
    for (size_t i = 0; i < MANY; i++) {
        buffer_format(&expected, "%05zu=%s;", i, value);
    }
    contract_assert_holds(store, "s", buffer_string(&expected));
    buffer_fini(&expected);
}

struct meddler {
    struct store *store;
    struct store_version version;
    struct buffer seen;
    size_t visits;
};

static bool collect_and_meddle(void *context, struct slice key, struct slice value)
{
    struct meddler *m = context;
    if (m->visits++ % 700 == 0) {
        size_t round = m->visits / 700;
        const char *written = round % 2 == 0 ? NULL : "new";
        assert_int_equal(contract_put_many(m->store, &m->version, round + 3, written), STORE_OK);
        assert_int_equal(contract_put(m->store, "s", &m->version, "\xff", written), STORE_OK);
        assert_int_equal(contract_put(m->store, "s", &m->version, "03499", written), STORE_OK);
    }
    return contract_collect(&m->seen, key, value);
}

static void a_long_read_sees_one_version_while_another_commits(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    struct meddler meddler = {.store = contract_open(*state)};
    for (const char *const *first = (const char *[]){"", "0", NULL}; *first != NULL; first++) {
        struct buffer before = {0};
        struct store_version read;
        assert_int_equal(contract_put_many(store, &meddler.version, 1, "old"), STORE_OK);
        assert_int_equal(contract_put_many(store, &meddler.version, 8, NULL), STORE_OK);
        assert_int_equal(
            store_read(store, slice_of("s"), SLICE_NULL, contract_collect, &before, &failure),
            STORE_OK);
        struct store_version version = meddler.version;
        assert_int_equal(store_snapshot(store, slice_of("s"), slice_of(*first), &read,
                                        collect_and_meddle, &meddler, &failure),
                         STORE_OK);
        assert_true(store_versions_equal(read, version) &&
                    !store_versions_equal(read, meddler.version));
        assert_slices_equal(buffer_slice(&meddler.seen), buffer_slice(&before));
        buffer_fini(&meddler.seen);
        buffer_fini(&before);
    }
    store_close(meddler.store);
    store_close(store);
}

static void large_values_and_empty_commits_are_kept(void **state)
{
    struct store *store = contract_open(*state);
    struct store_version version = {0};
    struct failure failure;
    assert_int_equal(store_commit(store, slice_of("s"), &version, NULL, 0, &failure), STORE_OK);
    assert_true(store_versions_equal(version, snapshot_of(store, "s")));

    char *value = mem_format("%*s", 700 * 1000, "end");
    char *expected = mem_format("a=%s;b=%s;c=%s;", value, value, value);
    const struct store_change changes[] = {{slice_of("c"), slice_of(value)},
                                           {slice_of("b"), slice_of(value)},
                                           {slice_of("a"), slice_of(value)}};
    assert_int_equal(store_commit(store, slice_of("s"), &version, changes, 3, &failure), STORE_OK);
    contract_assert_holds(store, "s", expected);
    free(expected);
    free(value);
    store_close(store);
}

static bool count_lease(void *count, struct slice name, const struct store_lease *lease)
{
    (void)lease;
    uint16_t number = htons((uint16_t)(*(size_t *)count)++);
    return slice_equal(name, (struct slice){(const uint8_t *)&number, sizeof number});
}

static void a_full_batch_of_leases_with_any_names_goes_in_one_call(void **state)
{
    struct failure failure;
    struct store *store = contract_open(*state);
    uint16_t numbers[STORE_BATCH_MAX];
    struct slice names[STORE_BATCH_MAX];
    struct store_lease_request *requests = mem_array(STORE_BATCH_MAX + 1, sizeof *requests);
    for (size_t i = 0; i < STORE_BATCH_MAX; i++) {
        numbers[i] = htons((uint16_t)i);
        names[i] = (struct slice){(const uint8_t *)&numbers[i], sizeof *numbers};
        requests[i] = (struct store_lease_request){.name = names[i], .ttl_ms = 600000};
    }
    assert_int_equal(store_lease_take(store, "one", requests, STORE_BATCH_MAX + 1, &failure),
                     STORE_FAILED);
    assert_contains(failure.cause, "limit of 4096");
    assert_int_equal(store_lease_take(store, "one", requests, STORE_BATCH_MAX, &failure), STORE_OK);
    assert_int_equal(requests[STORE_BATCH_MAX - 1].result, STORE_TAKEN);
    size_t count = 0;
    assert_int_equal(store_lease_list(store, SLICE_NULL, count_lease, &count, &failure), STORE_OK);
    assert_int_equal(count, STORE_BATCH_MAX);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(store_lease_release(store, "one", names[i], &failure), STORE_OK);
    }
    assert_leases(store, "", "");
    free(requests);
    store_close(store);
}

struct writer {
    pthread_t thread;
    const struct settings *settings;
    char ns[2];
    char *id;
    int commits;
    struct failure failure;
};

/* Commits "a" and "b" as one, both with the commit's number, and writes each number to `fd`. */
static void write_pairs(struct writer *w, int count, int fd)
{
    struct store *store = store_open(w->settings, &w->failure);
    struct store_version version;
    struct slice ns = slice_of(w->ns);
    bool ok = store != NULL && contract_take(store, w->ns, &version, &w->failure) == STORE_OK;
    w->id = ok ? mem_string(store_id(store)) : NULL;
    while (ok && w->commits < count) {
        char text[16];
        (void)snprintf(text, sizeof text, "%d", w->commits + 1);
        struct store_change pair[] = {{slice_of("a"), slice_of(text)},
                                      {slice_of("b"), slice_of(text)}};
        ok = store_commit(store, ns, &version, pair, 2, &w->failure) == STORE_OK;
        w->commits += ok;
        ok = ok && (fd < 0 || write(fd, &w->commits, sizeof w->commits) > 0);
    }
    store_close(store);
}

static void *run_writer(void *writer)
{
    write_pairs(writer, 25, -1);
    return NULL;
}

static void threads_create_and_share_one_store(void **state)
{
    struct writer writers[6];
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        writers[i] = (struct writer){.settings = *state, .ns = {(char)('0' + i)}};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, run_writer, &writers[i]), 0);
    }
    struct store *store = contract_open(*state);
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        pthread_join(writers[i].thread, NULL);
        assert_string_equal(writers[i].failure.cause, "");
        assert_string_equal(writers[i].id, store_id(store));
        contract_assert_holds(store, writers[i].ns, "a=25;b=25;");
        free(writers[i].id);
    }
    store_close(store);
}

static void a_killed_writer_keeps_what_was_confirmed(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        write_pairs(&(struct writer){.settings = *state, .ns = "s"}, 100000, ends[1]);
        _exit(1);
    }
    close(ends[1]);
    int confirmed = 0;
    while (read(ends[0], &confirmed, sizeof confirmed) > 0) {
        if (confirmed == 20) {
            kill(child, SIGKILL);
        }
    }
    close(ends[0]);
    waitpid(child, NULL, 0);
    assert_true(confirmed >= 20);

    struct failure failure;
    struct buffer seen = {0};
    struct store *store = contract_open(*state);
    assert_int_equal(
        store_read(store, slice_of("s"), SLICE_NULL, contract_collect, &seen, &failure), STORE_OK);
    char *last = mem_format("a=%d;b=%d;", confirmed, confirmed);
    char *next = mem_format("a=%d;b=%d;", confirmed + 1, confirmed + 1);
    assert_true(slice_is(buffer_slice(&seen), last) || slice_is(buffer_slice(&seen), next));
    free(next);
    free(last);
    buffer_fini(&seen);
    store_close(store);
}

static void of_commits_that_go_together_each_has_its_own_outcome(void **state)
{
    enum {
        LARGE_CHANGES = 2500 /* several pieces in Redis */
    };
    struct store *store = contract_open(*state);
    struct store_version stale = contract_claim(store, "stale");
    struct store_version current = contract_claim(store, "stale");
    struct store_change put = {slice_of("k"), slice_of("v")};
    struct store_change nameless = {slice_of(""), slice_of("v")};
    struct store_change *large = mem_array(LARGE_CHANGES, sizeof *large);
    for (size_t i = 0; i < LARGE_CHANGES; i++) {
        large[i] = (struct store_change){slice_of("k"), slice_of(i + 1 < LARGE_CHANGES ? "" : "z")};
    }
    struct failure failures[6];
    struct store_write writes[] = {
        {slice_of("old"), contract_claim(store, "old"), &put, 1, .failure = &failures[0]},
        {slice_of("stale"), stale, &put, 1, .failure = &failures[1]},
        {slice_of("large"), {0}, large, LARGE_CHANGES, .failure = &failures[2]},
        {slice_of("invalid"), {0}, &nameless, 1, .failure = &failures[3]},
        {slice_of("new"), {0}, &put, 1, .failure = &failures[4]},
        {slice_of("empty"), {0}, NULL, 0, .failure = &failures[5]},
    };
    store_commit_all(store, writes, COUNT_OF(writes));

    static const struct {
        enum store_result result;
        const char *holds;
    } expected[] = {{STORE_OK, "k=v;"}, {STORE_CONFLICT, ""}, {STORE_OK, "k=z;"},
                    {STORE_FAILED, ""}, {STORE_OK, "k=v;"},   {STORE_OK, ""}};
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        const char *ns = (const char *)writes[i].ns.data;
        assert_int_equal(writes[i].result, expected[i].result);
        contract_assert_holds(store, ns, expected[i].holds);
        assert_int_equal(contract_put(store, ns, &writes[i].version, "k", "next"),
                         expected[i].result == STORE_CONFLICT ? STORE_CONFLICT : STORE_OK);
    }
    assert_contains(failures[1].cause, "another owner");
    assert_contains(failures[3].cause, "outside the store's limits");
    assert_int_equal(contract_put(store, "stale", &current, "k", "v"), STORE_OK);
    free(large);
    store_close(store);
}

size_t contract_put_together(struct store *store, size_t count)
{
    struct arena arena = {0};
    struct store_change put = {slice_of("k"), slice_of("v")};
    struct store_write *writes = arena_array(&arena, count, sizeof *writes);
    for (size_t i = 0; i < count; i++) {
        struct failure *failure = arena_array(&arena, 1, sizeof *failure);
        struct slice ns = slice_of(arena_format(&arena, "s%zu", i));
        writes[i] = (struct store_write){ns, .changes = &put, .count = 1, .failure = failure};
    }
    store_commit_all(store, writes, count);
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        done += writes[i].result == STORE_OK;
    }
    arena_fini(&arena);
    return done;
}

int contract_run(const char *backend, CMFixtureFunction setup, CMFixtureFunction teardown)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)
    const struct CMUnitTest tests[] = {
        CASE(commits_and_the_id_outlive_the_handle),
        CASE(keys_are_bytes_in_order),
        CASE(a_stale_owner_or_a_delayed_write_changes_nothing),
        CASE(spaces_are_apart_and_can_be_listed_and_erased),
        CASE(a_commit_past_a_limit_is_refused_whole),
        CASE(of_writers_with_one_snapshot_only_the_first_commits),
        CASE(of_commits_that_go_together_each_has_its_own_outcome),
        CASE(a_long_read_sees_one_version_while_another_commits),
        CASE(large_values_and_empty_commits_are_kept),
        CASE(threads_create_and_share_one_store),
        CASE(a_killed_writer_keeps_what_was_confirmed),
    };
    return cmocka_run_group_tests_name(backend, tests, NULL, NULL);
}

int contract_run_leases(CMFixtureFunction setup, CMFixtureFunction teardown)
{
    const struct CMUnitTest tests[] = {
        CASE(a_lease_has_one_holder_until_it_is_released),
        CASE(a_lease_that_is_not_renewed_ends),
        CASE(a_full_batch_of_leases_with_any_names_goes_in_one_call),
    };
    return cmocka_run_group_tests_name("leases", tests, NULL, NULL);
}
