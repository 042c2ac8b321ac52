#include "policy/verdict.h"

const char *decision_name(enum decision decision)
{
    static const char *const names[] = {
        [DECISION_ALLOWED] = "allowed",       [DECISION_AUDITED] = "audited",
        [DECISION_APPROVED] = "approved",     [DECISION_OVERRIDDEN] = "overridden",
        [DECISION_OBSERVED] = "would-refuse", [DECISION_REFUSED] = "refused",
    };
    CHECK(decision < COUNT_OF(names));
    return names[decision];
}

struct finding *findings_find(const struct findings *list, enum action action, const char *key)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].action == action && strcmp(list->items[i].key, key) == 0) {
            return &list->items[i];
        }
    }
    return NULL;
}

void findings_add(struct findings *list, struct finding finding, struct arena *arena)
{
    const char **texts[] = {&finding.key,    &finding.old_value, &finding.new_value, &finding.text,
                            &finding.detail, &finding.rule,      &finding.permit_id};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *texts[i] = *texts[i] != NULL ? *texts[i] : "";
    }
    list->items = arena_grow(arena, list->items, list->count, sizeof finding);
    list->items[list->count++] = finding;
}

void verdict_conclude(struct verdict *v)
{
    v->decision = DECISION_ALLOWED;
    for (size_t i = 0; i < v->findings.count; i++) {
        if (v->findings.items[i].decision > v->decision) {
            v->decision = v->findings.items[i].decision;
        }
    }
}
