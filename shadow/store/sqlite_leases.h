/*
 * sqlite_leases: the embedded store's leases, in a database in memory that the process's handles
 * share. So a restart waits for no lease, a renewal costs no write, and a full disk ends none.
 */
#pragma once

#include "shadow/store/store.h"

MUST_USE struct sqlite_leases *sqlite_leases_open(const char *store_id, struct failure *failure);
void sqlite_leases_close(struct sqlite_leases *leases); /* takes NULL */

/* As in struct store_backend. */
enum store_result sqlite_leases_take(struct sqlite_leases *leases, const char *holder,
                                     struct store_lease_request *requests, size_t count,
                                     struct failure *failure);
enum store_result sqlite_leases_release(struct sqlite_leases *leases, const char *holder,
                                        const struct slice *names, size_t count,
                                        struct failure *failure);
enum store_result sqlite_leases_list(struct sqlite_leases *leases, struct slice prefix,
                                     store_lease_fn *visit, void *context, struct failure *failure);
