/* violations: how the evaluate*.c files check a harm against the rules, and collect the
 * findings. */
#pragma once

#include "policy/effective_rule.h"
#include "policy/evaluate.h"

struct eval_state {
    const struct eval_input *eval_input;
    const struct change *change;
    struct arena *arena;
    struct effective_rule effective; /* of the resource that is harmed */
    struct resource harmed;
    struct findings findings;
};

struct violation {
    struct finding finding; /* without its rule, decision and permit */
    const char *floor;      /* that it breaks, in words; or NULL */
    bool grave;
    bool minor;
};

/* Sets the resource that the following violations are about. */
void eval_state_set_resource(struct eval_state *t, struct resource harmed);

/* Whether the rules let a new topic differ from the last of its name. */
bool eval_state_may_recreate(const struct eval_state *t);

/* Whether the findings already have that action and key, with a decision at least as severe. */
bool eval_state_has(const struct eval_state *t, const struct violation *c);

/* Adds the finding, or replaces a milder one with the same action and key. */
void eval_state_add(struct eval_state *t, struct violation c);

/* The same under the strictest rule that any topic could have, when the harmed topics are not
 * known. */
void eval_state_add_for_any_topic(struct eval_state *t, struct violation c);

/* Adds a violation for an action that the change might be, for all that is known. */
void eval_state_add_unverified(struct eval_state *t, enum action action, bool minor,
                               const char *cause);

/* evaluate_elr.c */
void evaluate_elr(struct eval_state *t);

/* evaluate_config.c */
void evaluate_config(struct eval_state *t);

/* `last` is the record of an earlier topic of the same name, or NULL. */
void evaluate_new_config(struct eval_state *t, const struct cluster_facts *cluster,
                         const struct topic_facts *last);
