#include "policy/effective_rule.h"

#include <inttypes.h>

#include "policy/format.h"

enum {
    SMALLEST_SEGMENT_BYTES = 1 << 20
};

static const struct policy_rule default_rule = {0};

static const char *const streams_topics[] = {
    "*-repartition",
    "*-subscription-registration-topic",
    "*-subscription-response-topic",
    "*KTABLE-FK-JOIN-SUBSCRIPTION-*-topic",
};

/* On a mismatch only the latest star takes one more byte, so no pattern costs more than the
 * product of the two lengths. */
bool glob_match(const char *glob, struct slice text)
{
    const char *after_star = NULL;
    size_t star_end = 0;
    for (size_t at = 0; at < text.size;) {
        if (*glob == '*') {
            after_star = ++glob;
            star_end = at;
        } else if (*glob != '\0' && (*glob == '?' || (uint8_t)*glob == text.data[at])) {
            glob++;
            at++;
        } else if (after_star != NULL) {
            glob = after_star;
            at = ++star_end;
        } else {
            return false;
        }
    }
    return glob[strspn(glob, "*")] == '\0';
}

bool glob_match_any(const char *const *globs, size_t count, struct slice text)
{
    for (size_t i = 0; i < count; i++) {
        if (glob_match(globs[i], text)) {
            return true;
        }
    }
    return false;
}

static bool binds_principal(const struct policy_rule *rule, const char *principal)
{
    const struct glob_list *list = &rule->principals;
    return list->count == 0 ||
           (principal != NULL && glob_match_any(list->globs, list->count, slice_of(principal)));
}

static bool binds_everything(const struct policy_rule *rule)
{
    return rule->topics.count == 0 && rule->groups.count == 0;
}

static bool binds_resource(const struct policy_rule *rule, enum resource_kind kind,
                           struct slice name)
{
    return binds_everything(rule) ||
           (kind == RESOURCE_TOPIC &&
            glob_match_any(rule->topics.globs, rule->topics.count, name)) ||
           (kind == RESOURCE_GROUP && glob_match_any(rule->groups.globs, rule->groups.count, name));
}

static struct effective_rule effective_rule_at(const struct policy_settings *policy, size_t index)
{
    bool is_rule = index < policy->rule_count;
    const struct policy_rule *rule = is_rule ? &policy->rules[index] : &default_rule;
    return (struct effective_rule){
        .rule = rule,
        .rule_number = is_rule ? index + 1 : 0,
        .observe = (rule->mode != MODE_UNSET ? rule->mode : policy->mode) == MODE_OBSERVE,
        .recovery_time_ms =
            rule->has_recovery_time ? rule->recovery_time_ms : policy->recovery_time_ms,
    };
}

struct effective_rule effective_rule_find(const struct policy_settings *policy,
                                          enum resource_kind kind, struct slice name,
                                          const char *principal)
{
    size_t index = 0;
    while (index < policy->rule_count && !(binds_resource(&policy->rules[index], kind, name) &&
                                           binds_principal(&policy->rules[index], principal))) {
        index++;
    }
    struct effective_rule t = effective_rule_at(policy, index);
    const struct glob_list *listed = &policy->transient_topics;
    t.transient =
        kind == RESOURCE_TOPIC &&
        (listed->globs != NULL ? glob_match_any(listed->globs, listed->count, name)
                               : glob_match_any(streams_topics, COUNT_OF(streams_topics), name));
    return t;
}

static bool binds_every_topic(const struct policy_rule *rule)
{
    for (size_t i = 0; i < rule->topics.count; i++) {
        if (strcmp(rule->topics.globs[i], "*") == 0) {
            return true;
        }
    }
    return binds_everything(rule);
}

bool effective_rule_next(const struct policy_settings *policy, const char *principal,
                         size_t *cursor, struct effective_rule *t)
{
    while (*cursor <= policy->rule_count) {
        *t = effective_rule_at(policy, (*cursor)++);
        if (!binds_principal(t->rule, principal)) {
            continue;
        }
        if (binds_every_topic(t->rule)) {
            *cursor = policy->rule_count + 1;
            return true;
        }
        if (t->rule->topics.count > 0) {
            return true;
        }
    }
    return false;
}

enum decision effective_rule_decide(const struct effective_rule *t, enum action action, bool grave)
{
    uint32_t bit = action_bit(action);
    if ((t->rule->allow & bit) != 0) {
        return DECISION_ALLOWED;
    }
    if ((t->rule->audit & bit) != 0) {
        return DECISION_AUDITED;
    }
    if ((t->rule->refuse & bit) != 0) {
        return DECISION_REFUSED;
    }
    switch (action) {
    case ACTION_RECREATE_TOPIC:
    case ACTION_DELETE_TOPIC:
    case ACTION_DELETE_RECORDS:
        return t->transient ? DECISION_ALLOWED : DECISION_REFUSED;
    case ACTION_ADD_PARTITIONS:
    case ACTION_RESET_OFFSETS:
    case ACTION_END_TRANSACTION:
        return grave && !t->transient ? DECISION_REFUSED : DECISION_AUDITED;
    default:
        return DECISION_REFUSED;
    }
}

const char *effective_rule_label(const struct effective_rule *t, struct arena *arena)
{
    const struct glob_list *lists[] = {&t->rule->topics, &t->rule->groups, &t->rule->principals};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i]->count > 0) {
            return arena_format(arena, "rule %zu (%s%s)", t->rule_number, lists[i]->globs[0],
                                lists[i]->count > 1 ? ", ..." : "");
        }
    }
    return t->rule_number > 0 ? arena_format(arena, "rule %zu", t->rule_number)
                              : "the default policy";
}

bool effective_rule_have_floor(const struct effective_rule *t, enum action action)
{
    if (action == ACTION_SHRINK_RETENTION) {
        return t->rule->min_retention_ms > 0 || t->recovery_time_ms > 0;
    }
    return action == ACTION_WEAKEN_REPLICATION &&
           (t->rule->min_replicas > 0 || t->rule->min_in_sync > 0);
}

bool config_keeps_nothing(const struct config *config)
{
    return config_expires(config) &&
           config_get(config, SETTING_RETENTION_BYTES) < SMALLEST_SEGMENT_BYTES;
}

static const char *broken_retention_floor(const struct effective_rule *t, int64_t kept_ms,
                                          struct arena *arena)
{
    if (kept_ms < (int64_t)t->rule->min_retention_ms) {
        return arena_format(arena, "min_retention is %s",
                            format_duration(arena, (int64_t)t->rule->min_retention_ms));
    }
    if (t->recovery_time_ms > 0 && kept_ms <= (int64_t)t->recovery_time_ms) {
        return arena_format(arena, "recovery takes %s",
                            format_duration(arena, (int64_t)t->recovery_time_ms));
    }
    return NULL;
}

const char *effective_rule_broken_floor(const struct effective_rule *t, const struct config *config,
                                        enum setting s, struct arena *arena)
{
    if (config_is_unknown(config, s)) {
        return NULL;
    }
    if (s == SETTING_MIN_IN_SYNC && config_get(config, s) < (int64_t)t->rule->min_in_sync) {
        return arena_format(arena, "min_in_sync is %" PRIu64, t->rule->min_in_sync);
    }
    if (s == SETTING_RETENTION_MS && config_expires(config)) {
        return broken_retention_floor(t, config_get(config, s), arena);
    }
    if (s == SETTING_RETENTION_BYTES && config_keeps_nothing(config)) {
        return broken_retention_floor(t, 0, arena);
    }
    return NULL;
}

/* The broker caps min.insync.replicas at the number of replicas, so that floor binds here too. */
const char *effective_rule_broken_replica_floor(const struct effective_rule *t, int32_t replicas,
                                                struct arena *arena)
{
    if (replicas < (int64_t)t->rule->min_replicas) {
        return arena_format(arena, "min_replicas is %" PRIu64, t->rule->min_replicas);
    }
    if (replicas < (int64_t)t->rule->min_in_sync) {
        return arena_format(arena, "min_in_sync is %" PRIu64, t->rule->min_in_sync);
    }
    return NULL;
}
