/*
 * credential: what a provider has handed out, and with which a connection logs in.
 *
 * Ownership  Counted references. Its parts are in its arena, and never change once it is shared.
 * Threads    Any.
 */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"

#define CREDENTIAL_NEVER UINT64_MAX

struct aws_keys {
    const char *access_key_id;
    const char *secret_access_key;
    const char *session_token; /* may be NULL */
};

struct credential {
    uint64_t expires_at_ms; /* on the monotonic clock, or CREDENTIAL_NEVER */
    uint64_t reread_ms;     /* after so long its source may have another, however long it lasts */
    const char *source;     /* where it came from, for an operator */
    const char *principal;  /* NULL when only the broker can tell */

    struct slice token; /* a bearer token, or a Kerberos ticket with its key */
    struct aws_keys aws;
    const char *aws_region; /* of the environment or the profile; may be NULL */

    struct arena arena;
    atomic_uint references;
};

/* With one reference. It never expires. */
struct credential *credential_new(void);
const struct credential *credential_retain(const struct credential *credential);
void credential_release(const struct credential *credential); /* accepts NULL */

/* Brings the expiry forward, to so many seconds from now; a negative number is in the past. */
void credential_expire_in(struct credential *credential, int64_t seconds);

/* The same for a time on the wall clock. */
void credential_expire_at(struct credential *credential, int64_t unix_s);
