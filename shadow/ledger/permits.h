/*
 * permits: lists of approvals and of overrides, kept as the JSON in which they are stored and
 * shown.
 *
 * A permit is an object with "permit" (its id), "expires_ms", and what it covers. An approval that
 * is spent stays in its list until it expires, so that it can be returned. So does a permit that is
 * "revoked", so that no older copy brings it back.
 *
 * Threads  One at a time for each list. Nothing here does I/O.
 */
#pragma once

#include <jansson.h>

#include "base/failure.h"
#include "policy/permit.h"

enum {
    PERMIT_ID_SIZE = 9,
    PERMIT_REASON_MAX = 1000,
    APPROVALS_MAX = 1000,
    OVERRIDES_MAX = 100,
};

/* These make a permit from an operator's request, or name its mistake. */
MUST_USE json_t *permits_new_approval(const json_t *request, int64_t unix_ms,
                                      struct failure *failure);
MUST_USE json_t *permits_new_override(const json_t *request, int64_t unix_ms,
                                      struct failure *failure);

/* Checks the reason that every deed of an operator needs. */
MUST_USE bool permits_check_reason(const json_t *request, struct failure *failure);

json_t *permits_find(const json_t *list, const char *id);

/* The usable approval of that refusal, or NULL. */
json_t *permits_find_refusal(const json_t *list, const char *refusal_id, int64_t unix_ms);

/* False if there is no such permit, or it has been revoked already. */
bool permits_revoke(json_t *list, const char *id);

/* Adds to a stored list all that `known` has spent or revoked, even if that undoes a return, which
 * only its note can make again. An approval that the store has lost comes back revoked,
 * since some other instance may have spent it. */
void permits_merge(json_t *stored, const json_t *known, bool are_approvals);

bool permits_is_usable(const json_t *permit, int64_t unix_ms);
int64_t permits_count(const json_t *list, int64_t unix_ms); /* of the usable ones */

/* Drops what has expired; and the oldest spent approval, if that leaves room for one more. */
void permits_tidy(json_t *list, int64_t unix_ms);

/* Copies of the usable ones. */
size_t permits_approvals(const json_t *list, int64_t unix_ms, struct arena *arena,
                         struct approval **approvals);
size_t permits_overrides(const json_t *list, int64_t unix_ms, struct arena *arena,
                         struct override **overrides);

/* Fails if it has been revoked or spent. One that has expired since it was judged still counts.
 * `spender` is unique to the change, or 0 if that is not known. */
MUST_USE bool permits_spend(json_t *list, struct approval_use use, int64_t spender,
                            struct failure *failure);

/* Adds to `returns` that this spender's change was certainly not made. The note outlasts any copy
 * of the approvals that still shows the spending, and undoes no other change's. */
void permits_note_return(json_t *returns, struct approval_use use, int64_t spender);

/* Returns whether any approval came back. Notes about approvals that are gone are dropped. */
bool permits_apply_returns(json_t *list, json_t *returns);
