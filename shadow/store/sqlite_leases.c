#include "shadow/store/sqlite_leases.h"

#include "base/clock.h"
#include "base/mem.h"
#include "shadow/store/sqlite_file.h"

enum lease_statement {
    READ,
    PUT,
    RELEASE,
    SWEEP,
    STATEMENT_COUNT,
};

static const char schema[] =
    "CREATE TABLE IF NOT EXISTS leases (name BLOB PRIMARY KEY, holder BLOB, note BLOB,"
    " ends INTEGER) WITHOUT ROWID;"
    "CREATE INDEX IF NOT EXISTS by_end ON leases (ends);";

static const char *const statement_text[STATEMENT_COUNT] = {
    [READ] = "SELECT name, holder, note FROM leases WHERE name >= ?1 AND +ends > ?2 ORDER BY name",
    [PUT] = "REPLACE INTO leases VALUES (?1, ?2, ?3, ?4)",
    [RELEASE] = "DELETE FROM leases WHERE name = ?1 AND holder = ?2",
    [SWEEP] = "DELETE FROM leases WHERE ends <= ?1",
};

struct sqlite_leases {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static bool fail(const struct sqlite_leases *leases, struct failure *failure)
{
    return failure_set(failure, "cannot keep the store's leases: %s", sqlite3_errmsg(leases->db));
}

static bool run(struct sqlite_leases *leases, const char *sql, struct failure *failure)
{
    return sqlite3_exec(leases->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail(leases, failure);
}

/* In memory and under the write lock, only a failed allocation could stop it. */
static void change(sqlite3_stmt *statement)
{
    CHECK(sqlite3_step(statement) == SQLITE_DONE);
    sqlite3_reset(statement);
}

struct sqlite_leases *sqlite_leases_open(const char *store_id, struct failure *failure)
{
    struct sqlite_leases *leases = mem_alloc(sizeof *leases);
    char *name = mem_format("/leases-%s", store_id); /* the slash makes memdb share it */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    bool ok = sqlite3_open_v2(name, &leases->db, flags, "memdb") == SQLITE_OK &&
              sqlite3_busy_handler(leases->db, sqlite_wait_for_lock, NULL) == SQLITE_OK &&
              sqlite3_exec(leases->db, schema, NULL, NULL, NULL) == SQLITE_OK;
    free(name);
    for (size_t i = 0; ok && i < STATEMENT_COUNT; i++) {
        ok = sqlite3_prepare_v2(leases->db, statement_text[i], -1, &leases->statements[i], NULL) ==
             SQLITE_OK;
    }
    if (!ok) {
        fail(leases, failure);
        sqlite_leases_close(leases);
        return NULL;
    }
    return leases;
}

void sqlite_leases_close(struct sqlite_leases *leases)
{
    if (leases == NULL) {
        return;
    }
    for (size_t i = 0; i < STATEMENT_COUNT; i++) {
        sqlite3_finalize(leases->statements[i]);
    }
    sqlite3_close(leases->db);
    free(leases);
}

static sqlite3_stmt *read_from(struct sqlite_leases *leases, struct slice first, uint64_t now_ms)
{
    sqlite3_stmt *row = leases->statements[READ];
    sqlite_bind(row, 1, first);
    sqlite3_bind_int64(row, 2, (int64_t)now_ms);
    return row;
}

static struct store_lease lease_of(sqlite3_stmt *row)
{
    return store_lease_of(sqlite_column(row, 1), sqlite_column(row, 2));
}

static void check_reply(struct sqlite_leases *leases, const char *holder,
                        struct store_lease_request *request, uint64_t now_ms)
{
    sqlite3_stmt *row = read_from(leases, request->name, now_ms);
    bool is_held =
        sqlite3_step(row) == SQLITE_ROW && slice_equal(sqlite_column(row, 0), request->name);
    if (is_held) {
        request->lease = lease_of(row);
    }
    sqlite3_reset(row);
    if (is_held ? strcmp(request->lease.holder, holder) != 0 : request->only_renews) {
        return;
    }
    sqlite3_stmt *put = leases->statements[PUT];
    sqlite_bind(put, 1, request->name);
    sqlite_bind(put, 2, slice_of(holder));
    sqlite_bind(put, 3, slice_of(request->note));
    sqlite3_bind_int64(put, 4, (int64_t)(now_ms + request->ttl_ms));
    change(put);
    request->result = is_held ? STORE_RENEWED : STORE_TAKEN;
    request->lease = store_lease_of(slice_of(holder), slice_of(request->note));
}

enum store_result sqlite_leases_take(struct sqlite_leases *leases, const char *holder,
                                     struct store_lease_request *requests, size_t count,
                                     struct failure *failure)
{
    if (!run(leases, "BEGIN EXCLUSIVE", failure)) {
        return STORE_FAILED;
    }
    uint64_t now_ms = clock_monotonic_ms();
    sqlite3_bind_int64(leases->statements[SWEEP], 1, (int64_t)now_ms);
    change(leases->statements[SWEEP]);
    for (size_t i = 0; i < count; i++) {
        check_reply(leases, holder, &requests[i], now_ms);
    }
    return run(leases, "COMMIT", failure) ? STORE_OK : STORE_FAILED;
}

enum store_result sqlite_leases_release(struct sqlite_leases *leases, const char *holder,
                                        const struct slice *names, size_t count,
                                        struct failure *failure)
{
    if (!run(leases, "BEGIN EXCLUSIVE", failure)) {
        return STORE_FAILED;
    }
    sqlite3_stmt *release = leases->statements[RELEASE];
    for (size_t i = 0; i < count; i++) {
        sqlite_bind(release, 1, names[i]);
        sqlite_bind(release, 2, slice_of(holder));
        change(release);
    }
    return run(leases, "COMMIT", failure) ? STORE_OK : STORE_FAILED;
}

enum store_result sqlite_leases_list(struct sqlite_leases *leases, struct slice prefix,
                                     store_lease_fn *visit, void *context, struct failure *failure)
{
    sqlite3_stmt *row = read_from(leases, prefix, clock_monotonic_ms());
    int code = sqlite3_step(row);
    for (; code == SQLITE_ROW; code = sqlite3_step(row)) {
        struct slice name = sqlite_column(row, 0);
        struct store_lease lease = lease_of(row);
        if (!slice_starts_with(name, prefix) || !visit(context, name, &lease)) {
            break;
        }
    }
    bool ok = code == SQLITE_ROW || code == SQLITE_DONE || fail(leases, failure);
    sqlite3_reset(row);
    return ok ? STORE_OK : STORE_FAILED;
}
