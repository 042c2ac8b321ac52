/*
 * approval_spending: spends an approval on a change, and returns it if the change is not made.
 *
 * change_txn.c commits a spending to the store before its change is forwarded.
 *
 * Threads  As permits.h.
 */
#pragma once

#include "shadow/ledger/permits.h"

/* Fails if it has been revoked or spent. One that has expired since it was judged still counts. */
MUST_USE bool approval_spend(struct permit_list *approvals, struct approval_use use,
                             int64_t spender, struct failure *failure);

/* Notes that a spender's change was certainly not made. A note outlasts any copy of the approvals
 * that still shows the spending, and undoes no other change's. Zeroed, there are none. */
struct approval_returns {
    struct approval_return *notes;
};

void approval_returns_add(struct approval_returns *returns, struct approval_use use,
                          int64_t spender);

/* Returns whether any approval came back. Notes about approvals that are gone are dropped. */
bool approval_returns_apply(struct approval_returns *returns, struct permit_list *approvals);
void approval_returns_fini(struct approval_returns *returns);

/* Adds to a stored list all that `known` has spent or revoked, even if that undoes a return, which
 * only its note can make again. An approval that the store has lost comes back revoked,
 * since some other instance may have spent it. */
void permits_merge(struct permit_list *stored, const struct permit_list *known, bool are_approvals);
