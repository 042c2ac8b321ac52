#include "policy/violations.h"

#include "base/format.h"

void eval_state_set_resource(struct eval_state *t, struct resource harmed)
{
    t->harmed = harmed;
    t->effective = effective_rule_find(t->eval_input->policy, harmed.kind, slice_of(harmed.name),
                                       t->eval_input->principal);
}

bool eval_state_may_recreate(const struct eval_state *t)
{
    return effective_rule_decide(&t->effective, ACTION_RECREATE_TOPIC, false) != DECISION_REFUSED;
}

/* The decision that a violation would get; `permit_id` is set if that is DECISION_OVERRIDDEN. */
static enum decision eval_state_decide(const struct eval_state *t, const struct violation *c,
                                       const char **permit_id)
{
    enum action action = c->finding.action;
    enum decision decision = effective_rule_decide(&t->effective, action, c->grave);
    if (c->minor) {
        return decision < DECISION_AUDITED ? decision : DECISION_AUDITED;
    }
    bool may_break_floor = c->finding.unverified && t->change->kind != CHANGE_PLAIN &&
                           effective_rule_have_floor(&t->effective, action);
    if (decision != DECISION_REFUSED && c->floor == NULL && !may_break_floor) {
        return decision;
    }
    if (t->effective.observe) {
        return DECISION_OBSERVED;
    }
    for (size_t i = 0; i < t->eval_input->override_count; i++) {
        if (permit_overrides(&t->eval_input->overrides[i], action, t->harmed)) {
            *permit_id = t->eval_input->overrides[i].id;
            return DECISION_OVERRIDDEN;
        }
    }
    return DECISION_REFUSED;
}

bool eval_state_has(const struct eval_state *t, const struct violation *c)
{
    const char *permit_id = NULL;
    const struct finding *earlier = findings_find(&t->findings, c->finding.action, c->finding.key);
    enum decision decision = eval_state_decide(t, c, &permit_id);
    if (earlier == NULL || earlier->decision != decision) {
        return earlier != NULL && earlier->decision > decision;
    }
    return earlier->unverified || !c->finding.unverified;
}

void eval_state_add(struct eval_state *t, struct violation c)
{
    if (eval_state_has(t, &c)) {
        return;
    }
    struct finding f = c.finding;
    f.decision = eval_state_decide(t, &c, &f.permit_id);
    f.rule = effective_rule_label(&t->effective, t->arena);
    if (c.floor != NULL) {
        f.text = arena_format(t->arena, "%s, but %s", f.text, c.floor);
    }
    struct finding *milder = findings_find(&t->findings, f.action, f.key);
    if (milder != NULL) {
        *milder = t->findings.items[--t->findings.count];
    }
    findings_add(&t->findings, f, t->arena);
}

void eval_state_add_for_any_topic(struct eval_state *t, struct violation c)
{
    t->harmed = (struct resource){RESOURCE_CLUSTER, ""};
    for (size_t cursor = 0; effective_rule_next(t->eval_input->policy, t->eval_input->principal,
                                                &cursor, &t->effective);) {
        eval_state_add(t, c);
    }
}

void eval_state_add_unverified(struct eval_state *t, enum action action, bool minor,
                               const char *cause)
{
    struct violation c = {
        .finding = {action, "", .unverified = true,
                    .text = arena_format(t->arena, "its effect cannot be checked: %s", cause)},
        .grave = true,
        .minor = minor,
    };
    enum resource_kind kind = t->change->resource.kind;
    if (kind == RESOURCE_BROKER || kind == RESOURCE_CLUSTER || t->change->name_unknown) {
        eval_state_add_for_any_topic(t, c);
    } else {
        eval_state_add(t, c);
    }
}
