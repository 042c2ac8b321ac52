/*
 * sqlite_file: opens the embedded store's file, creating it if need be, and words SQLite's errors.
 *
 * Invariants  The file appears with its tables, application id and format, or not at all. So one
 *             that is empty has lost its contents, and is never taken for a new store.
 *             The application id and the format are checked before anything is written.
 */
#pragma once

#include <sqlite3.h>

#include "shadow/store/backend_internal.h"

/* Returns a connection whose commits are durable, and fills in the store's id and mark. */
MUST_USE sqlite3 *sqlite_file_open(const char *path, struct store *store, struct failure *failure);

/* Explains the connection's latest error. Returns false. */
bool sqlite_file_fail(sqlite3 *db, struct failure *failure);

/* Returns false. */
bool sqlite_file_damaged(sqlite3 *db, const char *symptom, struct failure *failure);

/* Fails once the file is deleted or replaced: SQLite would go on writing to the old one. */
MUST_USE bool sqlite_file_check_in_place(sqlite3 *db, struct failure *failure);
