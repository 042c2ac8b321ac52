/* contract: what every backend of the store must do, and helpers for its own tests. */
#pragma once

#include "shadow/store/store.h"
#include "tests/support/unit.h"

/* `setup` leaves settings that name an empty store as the state. Returns the failures. */
int contract_run(const char *backend, CMFixtureFunction setup, CMFixtureFunction teardown);

/* The same for what only a shared store has. */
int contract_run_leases(CMFixtureFunction setup, CMFixtureFunction teardown);

struct store *contract_open(const struct settings *settings);

/* Both give the namespace a new version, whatever it had, and create it if need be. */
enum store_result contract_take(struct store *store, const char *ns, struct store_version *version,
                                struct failure *failure);
struct store_version contract_claim(struct store *store, const char *ns);

/* A NULL value deletes. */
enum store_result contract_put(struct store *store, const char *ns, struct store_version *version,
                               const char *key, const char *value);

/* `expected` reads "key=value;" for each entry. */
void contract_assert_holds(struct store *store, const char *ns, const char *expected);

/* A store_visit_fn that appends "key=value;" to a buffer. */
bool contract_collect(void *buffer, struct slice key, struct slice value);

/* In the namespace "s", gives each `step`th of some thousand keys the value, which may be NULL. */
enum store_result contract_put_many(struct store *store, struct store_version *version, size_t step,
                                    const char *value);
void contract_assert_holds_many(struct store *store, const char *value);

/* Creates "s0", "s1" and so on with "k=v;", in one call. Returns how many commits succeeded. */
size_t contract_put_together(struct store *store, size_t count);
