#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/shadow/store/contract.h"
#include "tests/shadow/store/scratch.h"

static void run_sql(struct settings *settings, const char *sql)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(scratch_path(settings, "store.db"), &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static struct buffer contents(struct settings *settings)
{
    struct failure failure;
    struct buffer bytes = {0};
    assert_true(file_read(scratch_path(settings, "store.db"), SIZE_MAX, &bytes, &failure));
    return bytes;
}

static void overwrite(struct settings *settings, struct slice bytes)
{
    struct failure failure;
    assert_true(file_replace(scratch_path(settings, "store.db"), bytes, &failure));
}

static void fill(struct settings *settings)
{
    struct store *store = contract_open(settings);
    struct store_version version = contract_claim(store, "s");
    assert_int_equal(contract_put(store, "s", &version, "key", "precious"), STORE_OK);
    store_close(store);
}

static void assert_refused_untouched(struct settings *settings, const char *cause)
{
    struct failure failure;
    struct buffer before = contents(settings);
    assert_null(store_open(settings, &failure));
    assert_contains(failure.cause, cause);
    assert_contains(failure.cause, settings->state_dir);
    struct buffer after = contents(settings);
    assert_slices_equal(buffer_slice(&after), buffer_slice(&before));
    buffer_fini(&after);
    buffer_fini(&before);
}

static void refuses_a_newer_format(void **state)
{
    fill(*state);
    run_sql(*state, "PRAGMA user_version = 2");
    assert_refused_untouched(*state, "has format 2, and this holdfast reads up to 1");
}

static void refuses_a_foreign_database(void **state)
{
    run_sql(*state, "CREATE TABLE recipes (name)");
    assert_refused_untouched(*state, "not a holdfast store");
}

static void refuses_a_file_that_is_cut_short_or_no_database(void **state)
{
    fill(*state);
    struct buffer bytes = contents(*state);
    overwrite(*state, slice_head(buffer_slice(&bytes), bytes.size / 2));
    assert_refused_untouched(*state, "is damaged");
    overwrite(*state, slice_skip(buffer_slice(&bytes), 1));
    assert_refused_untouched(*state, "is damaged");
    buffer_fini(&bytes);
}

static void refuses_an_empty_file_and_keeps_the_log_beside_it(void **state)
{
    struct failure failure;
    assert_true(file_replace(scratch_path(*state, "store.db-wal"), slice_of("commits"), &failure));
    overwrite(*state, slice_of(""));
    assert_refused_untouched(*state, "is damaged (it is empty)");
    overwrite(*state, slice_of("S"));
    assert_refused_untouched(*state, "is damaged (it is cut short)");
    assert_int_equal(access(scratch_path(*state, "store.db-wal"), F_OK), 0);
}

/* The kernel kills a process that writes past its limit on a file's size. */
static void a_crash_during_creation_leaves_no_damaged_store(void **state)
{
    for (rlim_t size = 0; size <= 16384; size += 4096) {
        pid_t child = fork();
        if (child == 0) {
            (void)signal(SIGXFSZ, SIG_DFL);
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, size});
            _exit(store_open(*state, &(struct failure){""}) != NULL);
        }
        int status = 0;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ);
        fill(*state);
        assert_int_equal(unlink(scratch_path(*state, "store.db")), 0);
    }
}

static void notices_one_flipped_bit(void **state)
{
    fill(*state);
    struct buffer bytes = contents(*state);
    uint8_t *value = memmem(bytes.data, bytes.size, "precious", strlen("precious"));
    assert_non_null(value);
    *value ^= 1;
    overwrite(*state, buffer_slice(&bytes));
    buffer_fini(&bytes);

    struct failure failure;
    struct store *store = contract_open(*state);
    assert_int_equal(
        store_read(store, slice_of("s"), SLICE_NULL, contract_collect, &bytes, &failure),
        STORE_FAILED);
    assert_contains(failure.cause, "fails its checksum");
    assert_int_equal(bytes.size, 0);
    store_close(store);
}

static void confirms_nothing_once_its_file_is_deleted(void **state)
{
    struct store *store = contract_open(*state);
    struct store_version version = contract_claim(store, "s");
    assert_int_equal(unlink(scratch_path(*state, "store.db")), 0);
    assert_int_equal(contract_put(store, "s", &version, "k", "v"), STORE_FAILED);

    struct store *fresh = contract_open(*state);
    assert_string_not_equal(store_id(fresh), store_id(store));
    version = contract_claim(fresh, "s");
    assert_int_equal(contract_put(fresh, "s", &version, "k", "fresh"), STORE_OK);
    store_close(store);
    store = contract_open(*state);
    contract_assert_holds(store, "s", "k=fresh;");
    store_close(store);
    store_close(fresh);
}

static void a_write_that_fails_leaves_nothing_and_heals(void **state)
{
    static const uint8_t large[1 << 20];
    struct failure failure;
    struct store *store = contract_open(*state);
    struct store_version version = contract_claim(store, "s");
    struct store_change changes[] = {{slice_of("a"), slice_of("1")},
                                     {slice_of("b"), {large, sizeof large}}};
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof large / 2, before.rlim_max}),
                     0);
    enum store_result result = store_commit(store, slice_of("s"), &version, changes, 2, &failure);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);

    assert_int_equal(result, STORE_FAILED);
    contract_assert_holds(store, "s", "");
    version = contract_claim(store, "s");
    assert_int_equal(contract_put(store, "s", &version, "a", "2"), STORE_OK);
    store_close(store);
}

static void only_its_owner_may_read_it(void **state)
{
    struct stat status;
    fill(*state);
    assert_int_equal(stat(scratch_path(*state, "store.db"), &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, S_IRUSR | S_IWUSR);
}

/* Each transaction appends at least one page to the log. */
static void commits_that_go_together_are_one_transaction(void **state)
{
    enum {
        COMMITS = 100,
        PAGE_BYTES = 4096,
    };
    struct store *store = contract_open(*state);
    assert_int_equal(contract_put_together(store, COMMITS), COMMITS);
    struct stat log;
    assert_int_equal(stat(scratch_path(*state, "store.db-wal"), &log), 0);
    assert_in_range(log.st_size, 1, COMMITS * PAGE_BYTES / 4);
    store_close(store);
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)
    const struct CMUnitTest tests[] = {
        CASE(refuses_a_newer_format),
        CASE(refuses_a_foreign_database),
        CASE(refuses_a_file_that_is_cut_short_or_no_database),
        CASE(refuses_an_empty_file_and_keeps_the_log_beside_it),
        CASE(a_crash_during_creation_leaves_no_damaged_store),
        CASE(notices_one_flipped_bit),
        CASE(confirms_nothing_once_its_file_is_deleted),
        CASE(a_write_that_fails_leaves_nothing_and_heals),
        CASE(commits_that_go_together_are_one_transaction),
        CASE(only_its_owner_may_read_it),
    };
    return contract_run("sqlite", scratch_setup, scratch_teardown) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
