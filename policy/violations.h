/* violations: how the parts of the judge put harm to the rules, and collect the findings. */
#pragma once

#include "policy/effective_rule.h"
#include "policy/evaluate.h"

struct trial {
    const struct court *court;
    const struct change *change;
    struct arena *arena;
    struct terms terms; /* of the resource that is harmed */
    struct resource harmed;
    struct findings findings;
};

struct charge {
    struct finding finding; /* without its rule, decision and permit */
    const char *floor;      /* that it breaks, in words; or NULL */
    bool grave;
    bool minor;
};

/* Sets what the following charges are about. */
void trial_turn_to(struct trial *t, struct resource harmed);

/* Whether the rules let a new topic differ from the last of its name. */
bool trial_may_recreate(const struct trial *t);

/* Whether the findings already have that action and key, with a decision at least as severe. */
bool trial_has(const struct trial *t, const struct charge *c);

/* Adds the finding, or replaces a milder one with the same action and key. */
void trial_charge(struct trial *t, struct charge c);

/* The same under the strictest terms that any topic could have, when the harmed are not known. */
void trial_charge_any_topic(struct trial *t, struct charge c);

/* Charges an action that the change might be, for all that is known. */
void trial_charge_unverified(struct trial *t, enum action action, bool minor, const char *cause);

/* evaluate_elr.c */
void judge_elr(struct trial *t);

/* evaluate_config.c */
void judge_config(struct trial *t);

/* `last` is the record of an earlier topic of the same name, or NULL. */
void judge_new_config(struct trial *t, const struct cluster_facts *cluster,
                      const struct topic_facts *last);
