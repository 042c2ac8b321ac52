/*
 * evaluate: decides what becomes of a change, from what it would really do.
 *
 * A broker's view lags, and the ledger's may be behind a change made elsewhere. So a change is
 * judged against each of them, and whatever it weakens in either counts.
 *
 * Invariants  Without facts, a change is taken to do all the harm that one of its form could.
 */
#pragma once

#include "base/policy_settings.h"
#include "policy/permit.h"

/* What the changes of one request are judged by. */
struct eval_input {
    const struct policy_settings *policy;
    const char *principal; /* or NULL */
    int64_t now_ms;        /* Unix time */
    const struct override *overrides;
    size_t override_count;

    const struct view *live; /* both are NULL when there are no facts, */
    const struct view *recorded;
    const char *no_facts;  /* and this says why */
    const uint8_t *id_key; /* REFUSAL_KEY_SIZE bytes; without it, verdicts have no id */

    bool lacks_elr; /* eligible leader replicas are known to be off */

    struct config exposed; /* zeroed at first; see eval_input_expose */
    struct arena *arena;
};

struct verdict evaluate_change(const struct eval_input *eval_input, const struct change *c);

/*
 * The items of one request can combine: one lowers a default that no topic inherits, and another
 * deletes a topic's override. So judge the cluster's items first, then brokers', then the rest,
 * and give each one that will be sent to this. Later removals are judged by what they may expose.
 */
void eval_input_expose(struct eval_input *eval_input, const struct change *c);

/* Whether the verdict depends on `lacks_elr`. */
bool change_may_clear_elr(const struct eval_input *eval_input, const struct change *c);

/* Whether the verdict could depend on facts, or the ledger would have to record the change. */
bool change_needs_facts(const struct eval_input *eval_input, const struct change *c);
