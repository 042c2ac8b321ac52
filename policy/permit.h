/*
 * permit: the two ways in which an operator lets a refused change through.
 *
 * An approval is for one change. An override is for all changes of some kinds, for a while.
 * Whoever keeps them drops those that have expired.
 */
#pragma once

#include "base/failure.h"
#include "policy/change.h"
#include "policy/verdict.h"

struct approval {
    const char *id;
    const char *refusal_id; /* `approve ID`; when this is NULL, the next four say what it covers */
    enum action action;
    struct resource resource;
    const char *to_key; /* `--to KEY=VALUE`, or NULL for any change of that action */
    const char *to_value;

    /* Clients split a change to a topic's partitions among their leaders, so an approval of such
     * a change is spent once on each partition. These are the ones spent. */
    const int32_t *spent_partitions;
    size_t spent_count;
};

struct approval_use {
    const char *approval_id;
    int32_t partition; /* NO_PARTITION spends all of it */
};

struct override {
    const char *id;
    const char *match; /* a glob on topic and group names; only "*" matches all else */
    uint32_t actions;  /* of action_bit */
};

/* Marks the refused findings as approved, if the approvals cover them all. Returns how many
 * approvals that takes, and their uses in the arena. */
size_t permit_approve(struct verdict *v, const struct change *c, const struct approval *approvals,
                      size_t count, struct arena *arena, struct approval_use **uses);

/* Fails for an approval by action that no change could ever match, and says why. */
MUST_USE bool permit_check(const struct approval *a, struct failure *failure);

bool permit_overrides(const struct override *o, enum action action, struct resource resource);
