/*
 * provider: keeps one login's credential fresh, so that no connection waits for an identity
 * provider. Kerberos has a credential for each broker, and any other login one for all.
 *
 * Its thread gets a new credential when half of the old one's life is over, and after a failure
 * tries again every few seconds. The old one is used until it expires.
 *
 * Ownership  Counted references. Whoever made it retires it, which ends its thread.
 * Limits     An attempt may take 10 s. Tickets are kept for 1,024 brokers, and for a day unused.
 * Threads    Any. Only `_retire` blocks, and briefly.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "shadow/login/credential.h"
#include "shadow/login/login_config.h"

enum credential_state {
    CREDENTIAL_READY,
    CREDENTIAL_PENDING, /* ask again in CREDENTIAL_POLL_MS */
    CREDENTIAL_FAILED,
};

enum {
    CREDENTIAL_POLL_MS = 10
};

/* Whose login it is, and where it reports. It outlives the provider. */
struct login_owner {
    const char *setting;
    struct log *log;
    struct metric *provider_up;
    struct metric *accepted;
    struct metric *refused;
};

/* Copies `config`, which has passed its check. */
struct provider *provider_new(const struct login_config *config, const struct login_owner *owner);
struct provider *provider_retain(struct provider *p);
void provider_release(struct provider *p); /* accepts NULL */

/* It gets no more credentials, and hands out the last ones until they expire. */
void provider_retire(struct provider *p);
bool provider_is_retired(const struct provider *p);

const struct login_config *provider_config(const struct provider *p);
const char *provider_setting(const struct provider *p);
struct scram_cache *provider_scram_cache(struct provider *p);

/* When it is ready, the caller releases `*credential`. Otherwise `failure` says why not. */
MUST_USE enum credential_state provider_get(struct provider *p, const char *host,
                                            const struct credential **credential,
                                            struct failure *failure);

/* The name that it logs in under, which the caller frees; NULL if that is not known, or not yet. */
MUST_USE char *provider_principal(struct provider *p);

/* What a broker made of a login: `refusal` is NULL if it was accepted. A refusal has the credential
 * replaced early, since it may have been revoked. */
void provider_note_login(struct provider *p, const char *host, const char *refusal);

/* Returns its part of the status, and appends its troubles. */
json_t *provider_status(struct provider *p, bool shows_refusal, json_t *warnings);
