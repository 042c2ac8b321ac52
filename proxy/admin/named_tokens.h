/*
 * named_tokens: the tokens that `holdfast token add` makes, each with a name and a role.
 *
 * The registry has only a token's SHA-256. A token is 256 random bits, so that needs no salt.
 *
 * Threads  Any. Nothing here does I/O.
 */
#pragma once

#include "base/command.h"
#include "proxy/admin/access.h"

/* What the audit log calls admin.token. */
#define FIRST_ADMIN "admin"

/* Whether it has the form of one. */
bool named_tokens_may_be(const char *secret);

/* `entries` are the registry's, and may be NULL. Returns false for a secret that is no token's. */
MUST_USE bool named_tokens_find(json_t *entries, const char *secret, struct caller *caller);

MUST_USE json_t *named_tokens_list(json_t *entries);
/* When each was added, by its name. admin.token has the empty time. */
MUST_USE json_t *named_tokens_added(json_t *entries);

/* Each is a registry_edit_fn. */
json_t *named_tokens_add(json_t *entries, struct command *command);
json_t *named_tokens_revoke(json_t *entries, struct command *command);
