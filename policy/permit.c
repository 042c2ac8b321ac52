#include "policy/permit.h"

#include "base/units.h"
#include "policy/effective_rule.h"
#include "policy/setting_table.h"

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

/* By its name on a topic, or by the one under which a broker's can change. */
static bool find_setting(const char *key, enum setting *s)
{
    int64_t unit_ms = 1;
    return setting_find(slice_of(key), s) || (setting_find_on_broker(slice_of(key), s, &unit_ms) &&
                                              strcmp(key, setting_row(*s)->broker_keys[0]) == 0);
}

enum {
    ON_TOPIC = 1 << RESOURCE_TOPIC,
    ON_GROUP = 1 << RESOURCE_GROUP,
    ON_NODES = 1 << RESOURCE_BROKER | 1 << RESOURCE_CLUSTER,
};

/* What each action can befall, and the key of its finding whose value is a plain number. */
static const struct {
    unsigned kinds;
    const char *count_key;
} reaches[ACTION_COUNT] = {
    [ACTION_SHRINK_RETENTION] = {.kinds = ON_TOPIC | ON_NODES},
    [ACTION_RECREATE_TOPIC] = {ON_TOPIC, "partitions"},
    [ACTION_WEAKEN_REPLICATION] = {ON_TOPIC | ON_NODES, "replicas"},
    [ACTION_DELETE_TOPIC] = {.kinds = ON_TOPIC},
    [ACTION_DELETE_RECORDS] = {ON_TOPIC, "start_offset"},
    [ACTION_ADD_PARTITIONS] = {ON_TOPIC, "partitions"},
    [ACTION_RESET_OFFSETS] = {.kinds = ON_GROUP},
    [ACTION_END_TRANSACTION] = {.kinds = 1 << RESOURCE_CLUSTER},
    [ACTION_ALTER_CLUSTER] = {.kinds = ON_NODES},
};

static bool is_count_key(const struct approval *a)
{
    const char *key = reaches[a->action].count_key;
    return key != NULL && strcmp(a->to_key, key) == 0;
}

bool permit_check(const struct approval *a, struct failure *failure)
{
    const char *action = action_name(a->action);
    const char *count_key = reaches[a->action].count_key;
    enum setting s = 0;
    int64_t value = 0;
    if ((reaches[a->action].kinds & 1U << a->resource.kind) == 0) {
        return failure_set(failure, "%s is never done to a %s", action,
                           resource_kind_name(a->resource.kind));
    }
    if (a->to_key == NULL) {
        return true;
    }
    if (is_count_key(a)) {
        return slice_to_int64(slice_of(a->to_value), &value) ||
               failure_set(failure, "%s must be a whole number", count_key);
    }
    if (!find_setting(a->to_key, &s)) {
        return failure_set(failure, "%s changes nothing named \"%.80s\"%s%s", action, a->to_key,
                           count_key != NULL ? "; try " : "", count_key != NULL ? count_key : "");
    }
    if (setting_action(s) != a->action) {
        return failure_set(failure, "a change of %s is %s, not %s", a->to_key,
                           action_name(setting_action(s)), action);
    }
    return read_operator_value(s, a->to_value, &value) ||
           failure_set(failure, "\"%.80s\" is not a value of %s", a->to_value, a->to_key);
}

static bool names_new_value(const struct approval *a, const struct finding *f)
{
    enum setting s = 0;
    int64_t approved = 0;
    int64_t asked = 0;
    if (is_count_key(a)) {
        return strcmp(a->to_key, f->key) == 0 && slice_to_int64(slice_of(a->to_value), &approved) &&
               slice_to_int64(slice_of(f->new_value), &asked) && approved == asked;
    }
    return find_setting(a->to_key, &s) && strcmp(setting_key(s), f->key) == 0 &&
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
