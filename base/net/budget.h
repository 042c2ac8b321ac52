/*
 * budget: one bound on the bytes that all connections hold together.
 *
 * The budget gives way in steps, so that what frees memory or keeps a client alive comes last:
 *
 *     above 1/2   reads shrink to BUDGET_ALLOWANCE_BYTES, so streams go on but pile up no more
 *     above 3/4   large requests that must be held whole wait
 *     above 7/8   so do small ones
 *     when full   so do responses that must be held whole
 *
 * Limits   Nothing up to the allowance ever waits, so each connection can add two of those.
 * Threads  Any.
 */
#pragma once

#include <stdbool.h>

#include "base/metrics.h"

enum {
    BUDGET_ALLOWANCE_BYTES = 4096,
    BUDGET_SMALL_REQUEST_BYTES = 64 * 1024,
};

enum claim {
    CLAIM_RESPONSE,
    CLAIM_SMALL_REQUEST,
    CLAIM_LARGE_REQUEST,
    CLAIM_COUNT,
};

struct budget {
    struct metric *used_bytes;
    struct metric *limit_bytes;
    atomic_size_t stuck_bytes;  /* the starts of frames that wait, which only admission can free */
    atomic_size_t exempt_bytes; /* held for clients that have not logged in, under another limit */
};

void budget_init(struct budget *b, struct metrics *metrics);
void budget_set_limit(struct budget *b, uint64_t bytes);

/* These count memory that is taken or freed, whatever the limit. */
void budget_charge(struct budget *b, size_t bytes);
void budget_refund(struct budget *b, size_t bytes);

/* Changes how many of a holder's charged bytes count towards none of the steps. */
void budget_exempt(struct budget *b, size_t old_bytes, size_t new_bytes);

enum claim budget_claim_for_request(size_t bytes);

/* Charges only if the claim has room. */
MUST_USE bool budget_admit(struct budget *b, enum claim claim, size_t bytes);

/* How full the budget may be once such a claim is admitted. */
size_t budget_ceiling(const struct budget *b, enum claim claim);

bool budget_has_room(const struct budget *b, enum claim claim);
bool budget_is_tight(const struct budget *b);
