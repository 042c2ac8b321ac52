/* effective_rule: what the rules, and the defaults behind them, say for one resource and one
 * principal. */
#pragma once

#include "base/policy_settings.h"
#include "policy/facts.h"
#include "policy/verdict.h"

struct effective_rule {
    const struct policy_rule *rule; /* never NULL: the defaults are a rule that sets nothing */
    size_t rule_number;             /* from 1; 0 for the defaults */
    bool observe;
    bool transient;
    uint64_t recovery_time_ms;
};

bool glob_match(const char *glob, struct slice text);
bool glob_match_any(const char *const *globs, size_t count, struct slice text);

/* `principal` is NULL when the client has none. */
struct effective_rule effective_rule_find(const struct policy_settings *policy,
                                          enum resource_kind kind, struct slice name,
                                          const char *principal);

/* Steps through all the effective rules that some topic could have for this principal, from
 * `*cursor` = 0. */
bool effective_rule_next(const struct policy_settings *policy, const char *principal,
                         size_t *cursor, struct effective_rule *t);

/* Allowed, audited or refused, whatever the mode. `grave` raises an audited default to refused. */
enum decision effective_rule_decide(const struct effective_rule *t, enum action action, bool grave);

/* "the default policy" or "rule 2 (payments.*)". */
const char *effective_rule_label(const struct effective_rule *t, struct arena *arena);

bool effective_rule_have_floor(const struct effective_rule *t, enum action action);

/* The floor that this setting of an effective configuration is below, in words, or NULL. */
const char *effective_rule_broken_floor(const struct effective_rule *t, const struct config *config,
                                        enum setting s, struct arena *arena);

/* The same for a number of replicas. */
const char *effective_rule_broken_replica_floor(const struct effective_rule *t, int32_t replicas,
                                                struct arena *arena);

/* Whether a size limit deletes each segment almost as soon as it is written. */
bool config_keeps_nothing(const struct config *config);
