#include "policy/permit.h"

#include "base/units.h"
#include "policy/setting_table.h"
#include "policy/terms.h"

bool permit_overrides(const struct override *o, enum action action, struct resource resource)
{
    bool named = resource.kind == RESOURCE_TOPIC || resource.kind == RESOURCE_GROUP;
    return (o->actions & action_bit(action)) != 0 &&
           (named ? glob_match(o->match, slice_of(resource.name)) : strcmp(o->match, "*") == 0);
}

/* An operator may write 7d or 10GiB where Kafka wants a number. */
static bool read_operator_value(enum setting s, const char *text, int64_t *value)
{
    if (setting_parse(s, slice_of(text), value)) {
        return true;
    }
    struct failure failure;
    uint64_t amount = 0;
    enum setting_type type = setting_row(s)->type;
    bool read = (type == TYPE_MS && units_parse_duration(text, &amount, &failure)) ||
                (type == TYPE_BYTES && units_parse_size(text, &amount, &failure));
    *value = (int64_t)amount;
    return read;
}

static bool names_new_value(const struct approval *a, const struct finding *f)
{
    enum setting s = 0;
    if (!setting_find(slice_of(f->key), &s)) {
        return strcmp(a->to_key, f->key) == 0 && strcmp(a->to_value, f->new_value) == 0;
    }
    const char *broker_key = setting_row(s)->broker_keys[0];
    int64_t approved = 0;
    int64_t asked = 0;
    return (strcmp(a->to_key, f->key) == 0 ||
            (broker_key != NULL && strcmp(a->to_key, broker_key) == 0)) &&
           read_operator_value(s, a->to_value, &approved) &&
           setting_parse(s, slice_of(f->new_value), &asked) && approved == asked;
}

static bool is_spent(const struct approval *a, int32_t partition)
{
    for (size_t i = 0; i < a->spent_count; i++) {
        if (partition == NO_PARTITION || a->spent_partitions[i] == partition) {
            return true;
        }
    }
    return false;
}

/* 0 if it does not cover the finding. The narrowest approval fits best, and is spent first. */
static int fit(const struct approval *a, const struct verdict *v, const struct change *c,
               const struct finding *f)
{
    if (f->unverified) {
        return 0;
    }
    if (a->refusal_id != NULL) {
        return v->id[0] != '\0' && strcmp(a->refusal_id, v->id) == 0 ? 3 : 0;
    }
    if (a->action != f->action || !resource_equal(a->resource, c->resource) ||
        is_spent(a, c->partition)) {
        return 0;
    }
    if (a->to_key == NULL) {
        return 1;
    }
    return names_new_value(a, f) ? 2 : 0;
}

static const struct approval *best_fit(const struct verdict *v, const struct change *c,
                                       const struct finding *f, const struct approval *approvals,
                                       size_t count)
{
    const struct approval *best = NULL;
    int best_so_far = 0;
    for (size_t i = 0; i < count; i++) {
        int score = fit(&approvals[i], v, c, f);
        if (score > best_so_far) {
            best = &approvals[i];
            best_so_far = score;
        }
    }
    return best;
}

size_t permit_approve(struct verdict *v, const struct change *c, const struct approval *approvals,
                      size_t count, struct arena *arena, struct approval_use **uses)
{
    *uses = NULL;
    if (v->decision != DECISION_REFUSED) {
        return 0;
    }
    for (size_t i = 0; i < v->findings.count; i++) {
        const struct finding *f = &v->findings.items[i];
        if (f->decision == DECISION_REFUSED && best_fit(v, c, f, approvals, count) == NULL) {
            return 0;
        }
    }

    *uses = arena_array(arena, v->findings.count, sizeof **uses);
    size_t used = 0;
    for (size_t i = 0; i < v->findings.count; i++) {
        struct finding *f = &v->findings.items[i];
        const struct approval *a = best_fit(v, c, f, approvals, count);
        if (f->decision != DECISION_REFUSED || a == NULL) {
            continue;
        }
        f->decision = DECISION_APPROVED;
        f->permit_id = a->id;
        size_t at = 0;
        while (at < used && (*uses)[at].approval_id != a->id) {
            at++;
        }
        (*uses)[at] =
            (struct approval_use){a->id, a->refusal_id != NULL ? NO_PARTITION : c->partition};
        used += at == used ? 1 : 0;
    }
    verdict_conclude(v);
    return used;
}
