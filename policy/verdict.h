/*
 * verdict: what a change would harm, and what is to be done about it.
 *
 * Ownership  Texts are literals or live in the arena of the evaluation.
 */
#pragma once

#include "base/arena.h"
#include "policy/action.h"

/* In rising order of severity. */
enum decision {
    DECISION_ALLOWED,
    DECISION_AUDITED,
    DECISION_APPROVED,
    DECISION_OVERRIDDEN,
    DECISION_OBSERVED, /* it passes, but would be refused under `mode: enforce` */
    DECISION_REFUSED,
};

/* "allowed", "audited", "approved", "overridden", "would-refuse" or "refused". */
const char *decision_name(enum decision decision);

/* One way in which something gets weaker. No text is NULL. */
struct finding {
    enum action action;
    const char *key; /* a topic's setting, or a word such as "partitions" or "replicas" */
    const char *old_value;
    const char *new_value;
    const char *text; /* all of it in words: "retention.ms would go from 604800000 (7 d) to ..." */
    const char *detail; /* for the audit log only, since it names other resources */
    const char *rule;   /* "the default policy", or "rule 2 (payments.*)" */
    enum decision decision;
    bool unverified;       /* for want of facts; no approval covers that, only an override */
    const char *permit_id; /* of the approval or override that lets it pass; else empty */
};

struct findings {
    struct finding *items;
    size_t count;
};

enum {
    REFUSAL_ID_SIZE = 13,
    REFUSAL_KEY_SIZE = 16,
};

struct verdict {
    enum decision decision; /* the most severe of its findings' */
    struct findings findings;

    /* A digest of the resource and of the findings that need approval, and empty if none does. The
     * same change to the same state always has the same id. It has a secret key, or a client
     * could search for a mild change and a grave one that share an id. */
    char id[REFUSAL_ID_SIZE];
};

/* The finding about that action and key, or NULL. */
struct finding *findings_find(const struct findings *list, enum action action, const char *key);

/* Appends a copy, with empty texts in place of NULL. */
void findings_add(struct findings *list, struct finding finding, struct arena *arena);

/* Sets the verdict's decision from its findings. */
void verdict_conclude(struct verdict *v);
