/*
 * logins: the providers of the two logins that holdfast may be given, as of the newest settings.
 *
 * Invariants  Neither login ever stands in for the other.
 *             A reload that leaves a login as it was keeps its provider, and so its credential.
 * Threads     One makes, updates and frees it. Any may do the rest.
 */
#pragma once

#include "shadow/login/provider.h"

enum login_role {
    LOGIN_ROLE_OWN,   /* upstream.credentials */
    LOGIN_ROLE_RELAY, /* upstream.relay_credentials */
    LOGIN_ROLE_COUNT,
};

/* Uses the log, the metrics and the settings. Providers begin to get credentials at once. */
struct logins *logins_new(const struct context *env);

/* After every provider that was acquired has been released. */
void logins_free(struct logins *logins);

void logins_update(struct logins *logins, const struct settings *settings);

/* The caller releases it. NULL if there is no such login, or if `logins` is NULL. */
MUST_USE struct provider *logins_acquire(struct logins *logins, enum login_role role);

/* The "login" section of the status, or NULL without a login. */
json_t *logins_status(struct logins *logins);
