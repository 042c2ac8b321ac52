/*
 * Evaluates changes of configuration. Each is turned into pairs of effective configurations, before
 * and after, one for each topic that it reaches on each kind of broker.
 */
#include "policy/edits.h"
#include "policy/format.h"
#include "policy/setting_table.h"
#include "policy/violations.h"

struct transition {
    struct config before;
    struct config after;
    uint64_t explicit; /* changed on the topic itself */
    uint64_t touched;  /* by a change of defaults */
    uint64_t removed;
    bool harmless; /* audited at most */
};

static bool has(uint64_t settings, enum setting s)
{
    return (settings & setting_bit(s)) != 0;
}

static const char *how_by_upgrade(const struct cluster_facts *cluster)
{
    if (config_has(&cluster->defaults, SETTING_MIN_IN_SYNC)) {
        return ", since eligible leader replicas remove each broker's own value";
    }
    return cluster->controller_min_in_sync > 0
               ? ", since eligible leader replicas put the controller's value in place of the "
                 "brokers'; set a default for the cluster first"
               : ", since eligible leader replicas put the controller's value in place of the "
                 "brokers', and holdfast cannot read that one; set a default for the cluster first";
}

static const char *how(const struct eval_state *t, const struct transition *tr, enum setting s)
{
    if (t->change->enables_elr) {
        return how_by_upgrade(&t->eval_input->live->cluster);
    }
    if (t->change->kind == CHANGE_CREATE_TOPIC) {
        return ", compared with the last topic of this name";
    }
    if (!has(tr->removed, s)) {
        return "";
    }
    return t->change->kind == CHANGE_REPLACE_CONFIG
               ? ", since AlterConfigs erases every key that it omits"
               : ", since the key is deleted";
}

/* Adding `delete` puts the retention settings into effect, so their floors are checked then too. */
static const char *broken_floor(const struct eval_state *t, const struct transition *tr,
                                enum setting s)
{
    if (config_is_unknown(&tr->after, s)) {
        return effective_rule_have_floor(&t->effective, setting_action(s)) ? "the rule has a floor"
                                                                           : NULL;
    }
    if (s != SETTING_CLEANUP_POLICY) {
        return effective_rule_broken_floor(&t->effective, &tr->after, s, t->arena);
    }
    if (config_expires(&tr->before)) {
        return NULL;
    }
    const char *floor =
        effective_rule_broken_floor(&t->effective, &tr->after, SETTING_RETENTION_MS, t->arena);
    return floor != NULL ? floor
                         : effective_rule_broken_floor(&t->effective, &tr->after,
                                                       SETTING_RETENTION_BYTES, t->arena);
}

/* Says where the old value comes from, or the refusal of what looks like a raise would make no
 * sense. */
static const char *whose_value(const struct eval_state *t, enum setting s, int64_t before)
{
    const struct topic_facts *live = view_find(t->eval_input->live, t->harmed.name);
    const struct topic_facts *recorded = view_find(t->eval_input->recorded, t->harmed.name);
    if (live == NULL || recorded == NULL || config_get(&recorded->config, s) != before ||
        !setting_is_weaker(s, before, config_get(&live->config, s))) {
        return "";
    }
    return arena_format(t->arena, " (the ledger's record counts; the cluster shows %s)",
                        format_value(t->arena, s, config_get(&live->config, s)));
}

static const char *plain_value(struct arena *arena, const struct config *c, enum setting s)
{
    return config_is_unknown(c, s) ? "unknown" : format_value(arena, s, config_get(c, s));
}

static const char *value_in_words(struct arena *arena, const struct config *c, enum setting s)
{
    return config_is_unknown(c, s) ? "a default that the brokers do not report"
                                   : format_setting(arena, s, config_get(c, s));
}

static void violation_setting(struct eval_state *t, const struct transition *tr, enum setting s)
{
    struct violation c = {.finding = {setting_action(s), .key = setting_key(s)},
                          .floor = tr->harmless ? NULL : broken_floor(t, tr, s),
                          .minor = tr->harmless || setting_row(s)->minor};
    if (eval_state_has(t, &c)) {
        return;
    }
    struct arena *arena = t->arena;
    int64_t before = config_get(&tr->before, s);
    int64_t after = config_get(&tr->after, s);
    bool inherited = t->change->resource.kind != RESOURCE_TOPIC;
    const char *expiry = "";
    if (s == SETTING_CLEANUP_POLICY && (after & ~before & CLEANUP_DELETE) != 0) {
        expiry = arena_format(arena, " with retention.ms at %s",
                              value_in_words(arena, &tr->after, SETTING_RETENTION_MS));
    }
    c.finding.old_value = plain_value(arena, &tr->before, s);
    c.finding.new_value = plain_value(arena, &tr->after, s);
    c.finding.text = arena_format(
        arena, "%s would go from %s to %s%s%s%s", setting_key(s),
        value_in_words(arena, &tr->before, s), value_in_words(arena, &tr->after, s),
        config_is_unknown(&tr->after, s) ? "" : expiry,
        inherited ? " on topics that inherit it" : whose_value(t, s, before), how(t, tr, s));
    c.finding.detail = inherited ? arena_format(arena, "such as %s", t->harmed.name) : "";
    eval_state_add(t, c);
}

static void violation_transition(struct eval_state *t, const struct view *view,
                                 const struct topic_facts *topic, const struct transition *tr)
{
    uint64_t weakened = config_weakened(&tr->before, &tr->after, tr->explicit);
    if (view != t->eval_input->live) {
        weakened &= ~tr->before.unknown; /* the record of a new topic is still to be completed */
    }
    if (weakened != 0 && t->harmed.name != topic->name) {
        eval_state_set_resource(t, (struct resource){RESOURCE_TOPIC, topic->name});
    }
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (has(weakened, s)) {
            violation_setting(t, tr, s);
        }
    }
}

static void violation_unverified(struct eval_state *t, uint64_t settings, const char *cause)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (has(settings, s)) {
            eval_state_add_unverified(t, setting_action(s), setting_row(s)->minor, cause);
        }
    }
}

static void violation_unreadable(struct eval_state *t, uint64_t settings)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (has(settings, s)) {
            violation_unverified(
                t, setting_bit(s),
                arena_format(t->arena,
                             "the value of %s cannot be read with certainty; write "
                             "it in plain ASCII, as Kafka's documentation does",
                             setting_key(s)));
        }
    }
}

/* Lowers a default that shows through to the weakest that the request's other items expose. */
static void uncover(const struct eval_state *t, enum setting s, struct config *inherited)
{
    const struct config *exposed = &t->eval_input->exposed;
    if (config_is_unknown(exposed, s)) {
        config_set_unknown(inherited, s);
    } else if (config_has(exposed, s) && !config_is_unknown(inherited, s)) {
        config_set(inherited, s, setting_weakest(s, config_get(inherited, s), exposed->values[s]));
    }
}

/* Most clusters have one kind of broker, which keeps the cost at one pass over the topics. */
static bool is_like_an_earlier(const struct cluster_facts *cluster, size_t index)
{
    const struct broker_facts *b = cluster->brokers;
    for (size_t i = 0; i < index; i++) {
        if (config_equal(&b[i].dynamic, &b[index].dynamic) &&
            config_equal(&b[i].fixed, &b[index].fixed)) {
            return true;
        }
    }
    return false;
}

/* `broker` is NULL for the topic as the view reports it: a record may be stronger than what any
 * broker gives it now. */
static void evaluate_topic_on(struct eval_state *t, const struct view *view,
                              const struct topic_facts *topic, const struct edited *e,
                              const struct broker_facts *broker)
{
    const struct cluster_facts *cluster = &view->cluster;
    struct transition tr = {topic->config, topic->config, e->touched, .removed = e->removed};
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (broker != NULL && !has(topic->overridden, s) && facts_account_for(cluster, topic, s)) {
            facts_inherit(cluster, broker, s, &tr.before);
        }
        config_copy(&tr.after, config_has(&e->level, s) ? &e->level : &tr.before, s);
        if (cluster->broker_count > 0 && has(e->removed, s)) {
            facts_inherit(cluster, broker != NULL ? broker : &cluster->brokers[0], s, &tr.after);
            uncover(t, s, &tr.after);
        }
    }
    violation_transition(t, view, topic, &tr);
}

static void evaluate_topic(struct eval_state *t, const struct view *view)
{
    const struct topic_facts *topic = view_find(view, t->change->resource.name);
    if (topic == NULL || topic->gone) {
        return;
    }
    struct config level = edits_topic_level(topic);
    struct edited e = edits_apply_at_worst(t->change, &level, &view->cluster);
    const struct cluster_facts *cluster = &view->cluster;
    if (cluster->broker_count == 0 && view == t->eval_input->live) {
        violation_unverified(t, e.removed, "the brokers' own configuration could not be read");
    }
    evaluate_topic_on(t, view, topic, &e, NULL);
    for (size_t i = 0; i < cluster->broker_count; i++) {
        if (!is_like_an_earlier(cluster, i)) {
            evaluate_topic_on(t, view, topic, &e, &cluster->brokers[i]);
        }
    }
}

/* What a topic with no overrides has on one broker, before and after a change of defaults. */
static struct transition inherit(const struct eval_state *t, const struct cluster_facts *cluster,
                                 const struct broker_facts *broker)
{
    bool on_broker = t->change->resource.kind == RESOURCE_BROKER;
    struct cluster_facts next_cluster = *cluster;
    struct broker_facts next_broker = *broker;
    struct config *level = on_broker ? &next_broker.dynamic : &next_cluster.defaults;
    struct edited e = edits_apply_at_worst(t->change, level, cluster);
    *level = e.level;
    edits_drop_from_broker(t->change, &next_broker);

    struct transition tr = {.touched = e.touched, .removed = e.removed};
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        facts_inherit(cluster, broker, s, &tr.before);
        facts_inherit(&next_cluster, &next_broker, s, &tr.after);
        if (on_broker && has(e.removed, s)) {
            uncover(t, s, &tr.after);
        }
    }
    return tr;
}

static void evaluate_defaults_on(struct eval_state *t, const struct view *view,
                                 const struct broker_facts *broker)
{
    struct transition bare = inherit(t, &view->cluster, broker);
    for (size_t i = 0; i < view->topic_count; i++) {
        const struct topic_facts *topic = &view->topics[i];
        struct transition tr = bare;
        for (enum setting s = 0; s < SETTING_COUNT && !topic->gone; s++) {
            /* A record that differs from the brokers has drifted, and may improve in steps. */
            bool own_value_counts =
                has(topic->overridden, s) || config_is_unknown(&bare.before, s) ||
                (view == t->eval_input->live && !facts_account_for(&view->cluster, topic, s));
            if (own_value_counts) {
                config_copy(&tr.before, &topic->config, s);
            }
            if (has(topic->overridden, s) || (own_value_counts && !has(bare.touched, s))) {
                config_copy(&tr.after, &topic->config, s);
            }
        }
        tr.explicit = bare.touched & tr.before.unknown;
        if (!topic->gone) {
            violation_transition(t, view, topic, &tr);
        }
    }
}

static void evaluate_defaults(struct eval_state *t, const struct view *view, uint64_t possible)
{
    const struct cluster_facts *cluster = &view->cluster;
    const struct broker_facts *named = edits_broker(t->change, cluster);
    if (named != NULL) {
        evaluate_defaults_on(t, view, named);
    } else if (t->change->resource.kind == RESOURCE_CLUSTER && cluster->broker_count > 0) {
        for (size_t i = 0; i < cluster->broker_count; i++) {
            if (!is_like_an_earlier(cluster, i)) {
                evaluate_defaults_on(t, view, &cluster->brokers[i]);
            }
        }
    } else if (view == t->eval_input->live) {
        violation_unverified(t, possible, "the broker's own configuration could not be read");
    }
}

void evaluate_config(struct eval_state *t)
{
    const struct eval_input *eval_input = t->eval_input;
    struct edited alone = edits_apply(t->change, &(struct config){0},
                                      eval_input->live != NULL ? &eval_input->live->cluster : NULL);
    uint64_t possible =
        t->change->kind == CHANGE_REPLACE_CONFIG ? setting_bit(SETTING_COUNT) - 1 : alone.touched;
    violation_unreadable(t, alone.unreadable);
    if (eval_input->live == NULL) {
        violation_unverified(t, possible, eval_input->no_facts);
        return;
    }
    const struct view *views[] = {eval_input->recorded, eval_input->live};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (t->change->resource.kind == RESOURCE_TOPIC) {
            evaluate_topic(t, views[i]);
        } else {
            evaluate_defaults(t, views[i], possible);
        }
    }
}

void eval_input_expose(struct eval_input *eval_input, const struct change *c)
{
    if (!change_is_of_config(c) || c->resource.kind == RESOURCE_TOPIC || eval_input->live == NULL) {
        return;
    }
    const struct eval_state t = {.eval_input = eval_input, .change = c};
    const struct view *views[] = {eval_input->recorded, eval_input->live};
    for (size_t v = 0; v < COUNT_OF(views); v++) {
        const struct cluster_facts *cluster = &views[v]->cluster;
        const struct broker_facts *named = edits_broker(c, cluster);
        for (size_t i = 0; i < cluster->broker_count; i++) {
            struct broker_facts broker = cluster->brokers[i];
            if (c->resource.kind == RESOURCE_CLUSTER) {
                broker.dynamic.present = 0; /* another item may take those away */
            } else if (named != &cluster->brokers[i]) {
                continue;
            }
            struct transition tr = inherit(&t, cluster, &broker);
            for (enum setting s = 0; s < SETTING_COUNT; s++) {
                if (has(tr.touched & (tr.before.unknown | tr.after.unknown), s) ||
                    setting_is_weaker(s, config_get(&tr.before, s), config_get(&tr.after, s))) {
                    uncover(&t, s, &tr.after);
                    config_copy(&eval_input->exposed, &tr.after, s);
                }
            }
        }
    }
}

/* Deleting a topic while it is empty must be no way to weaken it. Where re-creation is routine,
 * that is only audited. It comes after the floors, whose findings about the same keys stand. */
static void compare_with_last(struct eval_state *t, const struct topic_facts *last,
                              const struct config *next, uint64_t unreadable)
{
    struct transition tr = {last->config, *next, .harmless = eval_state_may_recreate(t)};
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (config_is_unknown(next, s) && !has(last->overridden, s)) {
            config_copy(&tr.after, &last->config, s); /* both inherit the same default */
        }
    }
    uint64_t weakened = config_weakened(&tr.before, &tr.after, 0);
    violation_unreadable(t, tr.harmless ? 0 : unreadable);
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (has(weakened, s) && !setting_row(s)->minor) {
            violation_setting(t, &tr, s);
        }
    }
}

void evaluate_new_config(struct eval_state *t, const struct cluster_facts *cluster,
                         const struct topic_facts *last)
{
    struct edited e = edits_apply(t->change, &(struct config){0}, cluster);
    struct config config = facts_with_defaults(cluster, &e.level);

    static const enum setting floored[] = {SETTING_CLEANUP_POLICY, SETTING_RETENTION_MS,
                                           SETTING_RETENTION_BYTES, SETTING_MIN_IN_SYNC};
    for (size_t i = 0; i < COUNT_OF(floored); i++) {
        enum setting s = floored[i];
        if (effective_rule_have_floor(&t->effective, setting_action(s))) {
            violation_unreadable(t, e.unreadable & setting_bit(s));
            /* An unknown cleanup.policy reads as `delete`, the worst for a floor. */
            if (config_is_unknown(&config, s) && s != SETTING_CLEANUP_POLICY) {
                violation_unverified(t, setting_bit(s), "the brokers' defaults could not be read");
                continue;
            }
        }
        const char *floor = effective_rule_broken_floor(&t->effective, &config, s, t->arena);
        bool keeps_nothing = s == SETTING_RETENTION_BYTES && config_keeps_nothing(&config);
        if (floor == NULL && !keeps_nothing) {
            continue;
        }
        int64_t value = config_get(&config, s);
        struct violation c = {.finding = {setting_action(s), .key = setting_key(s)},
                              .floor = floor,
                              .minor = floor == NULL};
        c.finding.new_value = format_value(t->arena, s, value);
        c.finding.text = arena_format(
            t->arena, "%s would be %s%s", setting_key(s), format_setting(t->arena, s, value),
            keeps_nothing ? ", which keeps next to nothing (-1 is no limit)" : "");
        eval_state_add(t, c);
    }
    if (last != NULL) {
        compare_with_last(t, last, &config, e.unreadable);
    }
}
