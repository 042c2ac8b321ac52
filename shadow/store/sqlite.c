/* sqlite: the embedded store. Each call is one transaction. */
#include "base/file.h"
#include "base/mem.h"
#include "shadow/store/sqlite_file.h"

enum sqlite_statement {
    BEGIN_READ,
    BEGIN_WRITE,
    COMMIT,
    ROLLBACK,
    FIND_NAMESPACE,
    SET_VERSION,
    LIST_NAMESPACES,
    DELETE_NAMESPACE,
    READ_ENTRIES,
    PUT_ENTRY,
    DELETE_ENTRY,
    DELETE_ENTRIES,
    RETIRE,
    STATEMENT_COUNT,
};

static const char *const statement_text[STATEMENT_COUNT] = {
    [BEGIN_READ] = "BEGIN",
    [BEGIN_WRITE] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
    [ROLLBACK] = "ROLLBACK",
    [FIND_NAMESPACE] = "SELECT number, token, commits FROM spaces WHERE name = ?1",
    [SET_VERSION] = ("INSERT INTO spaces (name, token, commits) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT (name) DO UPDATE SET token = ?2, commits = ?3"),
    [LIST_NAMESPACES] = "SELECT name FROM spaces WHERE name >= ?1 ORDER BY name",
    [DELETE_NAMESPACE] = "DELETE FROM spaces WHERE number = ?1",
    [READ_ENTRIES] =
        "SELECT key, value, checksum FROM entries WHERE space = ?1 AND key >= ?2 ORDER BY key",
    [PUT_ENTRY] = "REPLACE INTO entries (space, key, value, checksum) VALUES (?1, ?2, ?3, ?4)",
    [DELETE_ENTRY] = "DELETE FROM entries WHERE space = ?1 AND key = ?2",
    [DELETE_ENTRIES] = "DELETE FROM entries WHERE space = ?1",
    [RETIRE] = "UPDATE store SET is_moved = 1",
};

struct sqlite_store {
    struct store store;
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

/* A transaction whose first error sticks: later steps do nothing, and `finish` rolls back. */
struct transaction {
    sqlite3 *db;
    sqlite3_stmt **statements;
    enum store_result result;
    struct failure *failure;
};

/* The bytes must last until the statement is reset. */
static void sqlite_bind(sqlite3_stmt *statement, int index, struct slice bytes)
{
    /* A null pointer would bind NULL instead of an empty blob. */
    const void *data = bytes.data != NULL ? (const void *)bytes.data : "";
    CHECK(sqlite3_bind_blob64(statement, index, data, bytes.size, SQLITE_STATIC) == SQLITE_OK);
}

static struct slice sqlite_column(sqlite3_stmt *row, int index)
{
    const uint8_t *data = sqlite3_column_blob(row, index);
    return data != NULL ? (struct slice){data, (size_t)sqlite3_column_bytes(row, index)}
                        : slice_of("");
}

/* Returns whether the statement is on a row. Whoever leaves it on one resets it. */
static bool step(struct transaction *t, sqlite3_stmt *statement)
{
    int code = t->result == STORE_OK ? sqlite3_step(statement) : SQLITE_DONE;
    if (code == SQLITE_ROW) {
        return true;
    }
    if (code != SQLITE_DONE) {
        sqlite_file_fail(t->db, t->failure);
        t->result = STORE_FAILED;
    }
    sqlite3_reset(statement);
    return false;
}

static struct transaction begin(struct store *store, enum sqlite_statement how,
                                struct failure *failure)
{
    struct sqlite_store *s = CONTAINER_OF(store, struct sqlite_store, store);
    struct transaction t = {s->db, s->statements, STORE_OK, failure};
    if (!sqlite_file_check_in_place(s->db, failure)) {
        t.result = STORE_FAILED;
    }
    step(&t, t.statements[how]);
    return t;
}

static enum store_result finish(struct transaction *t)
{
    step(t, t->statements[COMMIT]);
    if (!sqlite3_get_autocommit(t->db)) {
        sqlite3_step(t->statements[ROLLBACK]);
        sqlite3_reset(t->statements[ROLLBACK]);
    }
    return t->result;
}

/* Returns the namespace's number, or 0, which no namespace has. */
static int64_t look_up(struct transaction *t, struct slice ns, struct store_version *found)
{
    sqlite3_stmt *find = t->statements[FIND_NAMESPACE];
    int64_t number = 0;
    *found = (struct store_version){0};
    sqlite_bind(find, 1, ns);
    if (step(t, find)) {
        number = sqlite3_column_int64(find, 0);
        found->token = (uint64_t)sqlite3_column_int64(find, 1);
        found->commit_number = (uint64_t)sqlite3_column_int64(find, 2);
        sqlite3_reset(find);
    }
    return number;
}

static void apply(struct transaction *t, int64_t number, const struct store_write *write)
{
    sqlite3_stmt *set = t->statements[SET_VERSION];
    sqlite_bind(set, 1, write->ns);
    sqlite3_bind_int64(set, 2, (int64_t)write->next.token);
    sqlite3_bind_int64(set, 3, (int64_t)write->next.commit_number);
    step(t, set);
    number = number != 0 ? number : sqlite3_last_insert_rowid(t->db);
    for (size_t i = 0; i < write->count && t->result == STORE_OK; i++) {
        const struct store_change *change = &write->changes[i];
        bool deletes = change->value.data == NULL;
        sqlite3_stmt *statement = t->statements[deletes ? DELETE_ENTRY : PUT_ENTRY];
        sqlite3_bind_int64(statement, 1, number);
        sqlite_bind(statement, 2, change->key);
        if (!deletes) {
            sqlite_bind(statement, 3, change->value);
            sqlite3_bind_int64(statement, 4, store_checksum(change->key, change->value));
        }
        step(t, statement);
    }
}

static void commit(struct store *store, struct store_write *const *writes, size_t count)
{
    struct failure failure;
    struct transaction t = begin(store, BEGIN_WRITE, &failure);
    for (size_t i = 0; i < count; i++) {
        struct store_version found;
        int64_t number = look_up(&t, writes[i]->ns, &found);
        bool is_current = store_versions_equal(writes[i]->version, found);
        writes[i]->result = is_current ? STORE_OK : STORE_CONFLICT;
        if (is_current) {
            apply(&t, number, writes[i]);
        }
    }
    if (finish(&t) != STORE_OK) {
        for (size_t i = 0; i < count; i++) {
            writes[i]->result = STORE_FAILED;
            *writes[i]->failure = failure;
        }
    }
}

static enum store_result erase(struct store *store, struct slice ns,
                               const struct store_version *version, struct failure *failure)
{
    struct transaction t = begin(store, BEGIN_WRITE, failure);
    struct store_version found;
    int64_t number = look_up(&t, ns, &found);
    if (t.result == STORE_OK && !store_versions_equal(*version, found)) {
        t.result = STORE_CONFLICT;
    }
    sqlite3_bind_int64(t.statements[DELETE_ENTRIES], 1, number);
    step(&t, t.statements[DELETE_ENTRIES]);
    sqlite3_bind_int64(t.statements[DELETE_NAMESPACE], 1, number);
    step(&t, t.statements[DELETE_NAMESPACE]);
    return finish(&t);
}

static enum store_result read_entries(struct store *store, struct slice ns,
                                      struct store_version *found, struct slice first,
                                      struct store_visitor visitor, struct failure *failure)
{
    struct transaction t = begin(store, BEGIN_READ, failure);
    sqlite3_stmt *row = t.statements[READ_ENTRIES];
    sqlite3_bind_int64(row, 1, look_up(&t, ns, found));
    sqlite_bind(row, 2, first);
    while (step(&t, row)) {
        struct slice key = sqlite_column(row, 0);
        struct slice value = sqlite_column(row, 1);
        if (sqlite3_column_int64(row, 2) != store_checksum(key, value)) {
            sqlite_file_damaged(t.db, "an entry fails its checksum", failure);
            t.result = STORE_FAILED;
        } else if (!visitor.visit(visitor.context, key, value)) {
            break;
        }
    }
    sqlite3_reset(row);
    return finish(&t);
}

static enum store_result list(struct store *store, struct slice prefix,
                              struct store_visitor visitor, struct failure *failure)
{
    struct transaction t = begin(store, BEGIN_READ, failure);
    sqlite3_stmt *row = t.statements[LIST_NAMESPACES];
    sqlite_bind(row, 1, prefix);
    while (step(&t, row)) {
        struct slice name = sqlite_column(row, 0);
        if (!slice_starts_with(name, prefix) ||
            !visitor.visit(visitor.context, name, slice_of(""))) {
            break;
        }
    }
    sqlite3_reset(row);
    return finish(&t);
}

static enum store_result peek(struct store *store, const struct slice *spaces,
                              struct store_version *versions, size_t count, struct failure *failure)
{
    struct transaction t = begin(store, BEGIN_READ, failure);
    for (size_t i = 0; i < count; i++) {
        look_up(&t, spaces[i], &versions[i]);
    }
    return finish(&t);
}

bool store_retire_sqlite(struct store *store, struct failure *failure)
{
    struct transaction t = begin(store, BEGIN_WRITE, failure);
    step(&t, t.statements[RETIRE]);
    return finish(&t) == STORE_OK;
}

static void close_store(struct store *store)
{
    struct sqlite_store *s = CONTAINER_OF(store, struct sqlite_store, store);
    for (size_t i = 0; i < STATEMENT_COUNT; i++) {
        sqlite3_finalize(s->statements[i]);
    }
    sqlite3_close(s->db);
    free(s);
}

static const struct store_backend backend = {
    .close = close_store,
    .commit = commit,
    .erase = erase,
    .read = read_entries,
    .list = list,
    .peek = peek,
};

struct store *store_open_sqlite(const char *folder, struct failure *failure)
{
    if (!file_make_folder(folder, failure)) {
        return NULL;
    }
    struct sqlite_store *s = mem_alloc(sizeof *s);
    char *path = mem_format("%s/" STORE_FILE, folder);
    s->store.backend = &backend;
    s->db = sqlite_file_open(path, &s->store, failure);
    free(path);

    bool ok = s->db != NULL;
    for (size_t i = 0; ok && i < STATEMENT_COUNT; i++) {
        ok = sqlite3_prepare_v3(s->db, statement_text[i], -1, SQLITE_PREPARE_PERSISTENT,
                                &s->statements[i], NULL) == SQLITE_OK ||
             sqlite_file_fail(s->db, failure);
    }
    if (!ok) {
        close_store(&s->store);
        return NULL;
    }
    return &s->store;
}
