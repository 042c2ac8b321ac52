#include "policy/violations.h"

#include "policy/format.h"

void trial_turn_to(struct trial *t, struct resource harmed)
{
    t->harmed = harmed;
    t->terms =
        terms_find(t->court->policy, harmed.kind, slice_of(harmed.name), t->court->principal);
}

bool trial_may_recreate(const struct trial *t)
{
    return terms_decide(&t->terms, ACTION_RECREATE_TOPIC, false) != DECISION_REFUSED;
}

/* The decision that a charge would get; `permit_id` is set if that is DECISION_OVERRIDDEN. */
static enum decision trial_decide(const struct trial *t, const struct charge *c,
                                  const char **permit_id)
{
    enum action action = c->finding.action;
    enum decision decision = terms_decide(&t->terms, action, c->grave);
    if (c->minor) {
        return decision < DECISION_AUDITED ? decision : DECISION_AUDITED;
    }
    bool may_break_floor = c->finding.unverified && t->change->kind != CHANGE_PLAIN &&
                           terms_have_floor(&t->terms, action);
    if (decision != DECISION_REFUSED && c->floor == NULL && !may_break_floor) {
        return decision;
    }
    if (t->terms.observe) {
        return DECISION_OBSERVED;
    }
    for (size_t i = 0; i < t->court->override_count; i++) {
        if (permit_overrides(&t->court->overrides[i], action, t->harmed)) {
            *permit_id = t->court->overrides[i].id;
            return DECISION_OVERRIDDEN;
        }
    }
    return DECISION_REFUSED;
}

bool trial_has(const struct trial *t, const struct charge *c)
{
    const char *permit_id = NULL;
    const struct finding *earlier = findings_find(&t->findings, c->finding.action, c->finding.key);
    enum decision decision = trial_decide(t, c, &permit_id);
    if (earlier == NULL || earlier->decision != decision) {
        return earlier != NULL && earlier->decision > decision;
    }
    return earlier->unverified || !c->finding.unverified;
}

void trial_charge(struct trial *t, struct charge c)
{
    if (trial_has(t, &c)) {
        return;
    }
    struct finding f = c.finding;
    f.decision = trial_decide(t, &c, &f.permit_id);
    f.rule = terms_label(&t->terms, t->arena);
    if (c.floor != NULL) {
        f.text = arena_format(t->arena, "%s, but %s", f.text, c.floor);
    }
    struct finding *milder = findings_find(&t->findings, f.action, f.key);
    if (milder != NULL) {
        *milder = t->findings.items[--t->findings.count];
    }
    findings_add(&t->findings, f, t->arena);
}

void trial_charge_any_topic(struct trial *t, struct charge c)
{
    t->harmed = (struct resource){RESOURCE_CLUSTER, ""};
    for (size_t cursor = 0;
         terms_next(t->court->policy, t->court->principal, &cursor, &t->terms);) {
        trial_charge(t, c);
    }
}

void trial_charge_unverified(struct trial *t, enum action action, bool minor, const char *cause)
{
    struct charge c = {
        .finding = {action, "", .unverified = true,
                    .text = arena_format(t->arena, "its effect cannot be checked: %s", cause)},
        .grave = true,
        .minor = minor,
    };
    enum resource_kind kind = t->change->resource.kind;
    if (kind == RESOURCE_BROKER || kind == RESOURCE_CLUSTER || t->change->name_unknown) {
        trial_charge_any_topic(t, c);
    } else {
        trial_charge(t, c);
    }
}
