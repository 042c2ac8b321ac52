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
    /* The array is full whenever its count is a power of two. */
    if ((list->count & (list->count - 1)) == 0) {
        struct finding *larger =
            arena_array(arena, list->count > 0 ? 2 * list->count : 1, sizeof *larger);
        for (size_t i = 0; i < list->count; i++) {
            larger[i] = list->items[i];
        }
        list->items = larger;
    }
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
