#include "shadow/store/sqlite_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/random.h"

enum {
    APPLICATION_ID = 0x486f6c64, /* "Hold" */
    PAGE_BYTES_MIN = 512,
};

static const char schema[] =
    "CREATE TABLE store (id TEXT NOT NULL, is_moved INTEGER NOT NULL);"
    "CREATE TABLE spaces (number INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE,"
    " token INTEGER NOT NULL, commits INTEGER NOT NULL);"
    "CREATE TABLE entries (space INTEGER NOT NULL, key BLOB NOT NULL, checksum INTEGER NOT NULL,"
    " value BLOB NOT NULL, PRIMARY KEY (space, key)) WITHOUT ROWID;";

/* In WAL mode, only FULL syncs at each commit. The log shrinks again after a large one. */
static const char tuning[] = "PRAGMA synchronous = FULL;"
                             "PRAGMA journal_size_limit = 8388608;"
                             "PRAGMA cell_size_check = ON;"
                             "PRAGMA trusted_schema = OFF;";

static const char *path_of(sqlite3 *db)
{
    return sqlite3_db_filename(db, "main");
}

bool sqlite_file_damaged(sqlite3 *db, const char *symptom, struct failure *failure)
{
    return failure_set(failure,
                       "the store %s is damaged (%s): restore it from a backup, or move it away to "
                       "start with an empty one",
                       path_of(db), symptom);
}

bool sqlite_file_fail(sqlite3 *db, struct failure *failure)
{
    int code = sqlite3_errcode(db);
    int system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;
    if (code == SQLITE_FULL || system == ENOSPC || system == EDQUOT) {
        return failure_set(failure, "the disk that holds the store %s is full", path_of(db));
    }
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        return sqlite_file_damaged(db, sqlite3_errmsg(db), failure);
    }
    if (code == SQLITE_BUSY) {
        return failure_set(failure, "the store %s is locked by another program", path_of(db));
    }
    return failure_set(failure, "cannot use the store %s: %s", path_of(db),
                       system != 0 ? strerror(system) : sqlite3_errmsg(db));
}

bool sqlite_file_check_in_place(sqlite3 *db, struct failure *failure)
{
    int moved = 0;
    if (sqlite3_file_control(db, "main", SQLITE_FCNTL_HAS_MOVED, &moved) == SQLITE_OK && moved) {
        return failure_set(failure, "the store %s was deleted or replaced while in use",
                           path_of(db));
    }
    return true;
}

/* SQLite's own handler backs off to 100 ms, and a busy writer would then starve the others. */
static int wait_for_lock(void *unused, int tries)
{
    (void)unused;
    sqlite3_sleep(1);
    return tries < STORE_WAIT_MS;
}

static bool run(sqlite3 *db, const char *sql, struct failure *failure)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK || sqlite_file_fail(db, failure);
}

/* Returns the statement on its first row, for the caller to finalize. */
static sqlite3_stmt *first_row(sqlite3 *db, const char *sql, struct failure *failure)
{
    sqlite3_stmt *row = NULL;
    int code = sqlite3_prepare_v2(db, sql, -1, &row, NULL);
    code = code == SQLITE_OK ? sqlite3_step(row) : code;
    if (code == SQLITE_ROW) {
        return row;
    }
    if (code == SQLITE_DONE) {
        sqlite_file_damaged(db, "a row is missing", failure);
    } else {
        sqlite_file_fail(db, failure);
    }
    sqlite3_finalize(row);
    return NULL;
}

static bool check_format(sqlite3 *db, struct failure *failure)
{
    sqlite3_stmt *row = first_row(db,
                                  "SELECT application_id, user_version"
                                  " FROM pragma_application_id, pragma_user_version",
                                  failure);
    if (row == NULL) {
        return false;
    }
    int application = sqlite3_column_int(row, 0);
    int format = sqlite3_column_int(row, 1);
    sqlite3_finalize(row);

    if (application != APPLICATION_ID || format < 1) {
        return failure_set(failure, "%s is another program's database, not a holdfast store",
                           path_of(db));
    }
    if (format > STORE_FORMAT) {
        return failure_set(failure,
                           "the store %s has format %d, and this holdfast reads up to %d: run the "
                           "newer holdfast that wrote it",
                           path_of(db), format, STORE_FORMAT);
    }
    return true;
}

/* A log that an earlier store left behind would be applied to the new one. */
static bool remove_logs(const char *path, struct failure *failure)
{
    static const char *const endings[] = {"-wal", "-shm", "-journal"};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(endings); i++) {
        char *log = mem_format("%s%s", path, endings[i]);
        ok = unlink(log) == 0 || errno == ENOENT ||
             failure_set(failure, "cannot remove %s: %s", log, strerror(errno));
        free(log);
    }
    return ok;
}

/* The store is built in memory, so that its file appears whole or not at all. */
static bool write_new_store(const char *path, struct failure *failure)
{
    char id[STORE_ID_SIZE];
    random_hex(id, sizeof id);
    char *sql = mem_format("PRAGMA application_id = %d; PRAGMA user_version = %d; %s"
                           "INSERT INTO store VALUES ('%s', 0);",
                           APPLICATION_ID, STORE_FORMAT, schema, id);
    sqlite3 *db = NULL;
    CHECK(sqlite3_open(":memory:", &db) == SQLITE_OK);
    CHECK(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_int64 size = 0;
    uint8_t *image = sqlite3_serialize(db, "main", &size, 0);
    CHECK(image != NULL);
    bool ok = remove_logs(path, failure) &&
              file_replace(path, (struct slice){image, (size_t)size}, failure);
    sqlite3_free(image);
    sqlite3_close(db);
    free(sql);
    return ok;
}

/* Several handles may find the store missing at once, so they take turns by a lock on its folder.
 */
static bool create_if_missing(const char *path, struct failure *failure)
{
    if (access(path, F_OK) == 0) {
        return true;
    }
    char *copy = mem_string(path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = folder >= 0 && TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) == 0;
    if (!ok || access(path, F_OK) != 0) {
        ok = ok && errno == ENOENT
                 ? write_new_store(path, failure)
                 : failure_set(failure, "cannot open the store %s: %s", path, strerror(errno));
    }
    if (folder >= 0) {
        close(folder);
    }
    free(copy);
    return ok;
}

/* SQLite takes a file with no page for a new database, and deletes the log beside it. */
static bool check_size(sqlite3 *db, struct failure *failure)
{
    struct stat status;
    if (stat(path_of(db), &status) != 0 || status.st_size >= PAGE_BYTES_MIN) {
        return true;
    }
    return sqlite_file_damaged(db, status.st_size == 0 ? "it is empty" : "it is cut short",
                               failure);
}

/* Changing the journal mode upgrades a read lock, for which SQLite calls no busy handler. */
static bool use_write_ahead_log(sqlite3 *db, struct failure *failure)
{
    for (int tries = 0; !run(db, "PRAGMA journal_mode = WAL", failure); tries++) {
        if (sqlite3_errcode(db) != SQLITE_BUSY || !wait_for_lock(NULL, tries)) {
            return false;
        }
    }
    return true;
}

static bool read_identity(sqlite3 *db, struct store *store, struct failure *failure)
{
    sqlite3_stmt *row = first_row(db, "SELECT id, is_moved FROM store", failure);
    if (row == NULL) {
        return false;
    }
    const char *text = (const char *)sqlite3_column_text(row, 0);
    bool ok = text != NULL && snprintf(store->id, STORE_ID_SIZE, "%s", text) == STORE_ID_SIZE - 1;
    store->is_in_move = sqlite3_column_int(row, 1) != 0;
    sqlite3_finalize(row);
    return ok || sqlite_file_damaged(db, "its id is malformed", failure);
}

sqlite3 *sqlite_file_open(const char *path, struct store *store, struct failure *failure)
{
    if (!create_if_missing(path, failure)) {
        return NULL;
    }
    sqlite3 *db = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &db, flags, NULL) != SQLITE_OK) {
        failure_set(failure, "cannot open the store %s: %s", path,
                    strerror(sqlite3_system_errno(db)));
        sqlite3_close(db);
        return NULL;
    }
    sqlite3_busy_handler(db, wait_for_lock, NULL);

    if (check_size(db, failure) && check_format(db, failure) && run(db, tuning, failure) &&
        use_write_ahead_log(db, failure) && read_identity(db, store, failure)) {
        return db;
    }
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL); /* leave it untouched */
    sqlite3_close(db);
    return NULL;
}
