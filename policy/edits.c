#include "policy/edits.h"

#include <stdio.h>

#include "policy/setting_table.h"

/* The controller compares the words without trimming them, so " delete" takes nothing away. */
static int64_t subtract_words(int64_t cleanup, struct slice words)
{
    while (words.data != NULL) {
        struct slice word = slice_split(&words, ',');
        cleanup &= ~(slice_is(word, "delete") ? CLEANUP_DELETE : 0);
        cleanup &= ~(slice_is(word, "compact") ? CLEANUP_COMPACT : 0);
    }
    return cleanup;
}

/* With nothing set at this level, APPEND and SUBTRACT start from Kafka's built-in default, not
 * from what was inherited. */
static bool apply_edit(struct config *level, enum setting s, const struct config_edit *edit)
{
    bool is_list = setting_row(s)->type == TYPE_CLEANUP;
    int64_t value = 0;
    if (edit->operation == EDIT_DELETE) {
        config_copy(level, &(struct config){0}, s);
    } else if (edit->operation == EDIT_SET && setting_parse(s, edit->value, &value)) {
        config_set(level, s, value);
    } else if (edit->operation == EDIT_APPEND && is_list && setting_parse(s, edit->value, &value)) {
        config_set(level, s, config_get(level, s) | value);
    } else if (edit->operation == EDIT_SUBTRACT && is_list && edit->value.data != NULL) {
        config_set(level, s, subtract_words(config_get(level, s), edit->value));
    } else {
        return false;
    }
    return true;
}

static void apply_named(const struct change *c, const struct config_edit *edit, struct edited *e)
{
    enum setting s = 0;
    int64_t unit_ms = 1;
    bool on_topic = c->resource.kind == RESOURCE_TOPIC;
    if (on_topic ? !setting_find(edit->key, &s)
                 : !setting_find_on_broker(edit->key, &s, &unit_ms)) {
        return;
    }
    e->touched |= setting_bit(s);

    bool readable = true;
    if (on_topic || slice_is(edit->key, setting_row(s)->broker_keys[0])) {
        readable = apply_edit(&e->level, s, edit);
    } else if (edit->operation != EDIT_DELETE) {
        /* Apache Kafka refuses such a synonym. Should a broker take it, it yields to the first. */
        readable = config_read_broker_entry(&e->level, edit->key, edit->value);
    }
    e->unreadable |= readable ? 0 : setting_bit(s);
}

/* Redpanda reads the value as YAML, in which 010 is 8, and null lifts a limit. */
static void apply_cluster_property(const struct config_edit *edit, struct edited *e)
{
    enum setting s = 0;
    if (!setting_find_cluster_property(edit->key, &s)) {
        return;
    }
    struct config_edit plain = *edit;
    struct slice text = slice_trim(edit->value);
    bool is_octal = setting_row(s)->type != TYPE_RATIO && text.size > 1 &&
                    (text.data[0] == '0' || slice_starts_with(text, slice_of("+0")));
    if (slice_is(text, "null") && setting_row(s)->negative != NEGATIVE_ITSELF) {
        plain.value = slice_of("-1");
    }
    bool is_named_twice = (e->touched & setting_bit(s)) != 0;
    e->touched |= setting_bit(s);
    if (is_named_twice || is_octal || !apply_edit(&e->level, s, &plain)) {
        e->unreadable |= setting_bit(s);
    }
}

/* Unless the cluster has a default for min.insync.replicas, the controller makes its own file's
 * value the default. One that cannot be read may be 1. */
static void apply_elr_default(const struct cluster_facts *cluster, struct edited *e)
{
    e->touched |= setting_bit(SETTING_MIN_IN_SYNC);
    if (!config_has(&e->level, SETTING_MIN_IN_SYNC)) {
        bool is_known = cluster != NULL && cluster->controller_min_in_sync > 0;
        config_set(&e->level, SETTING_MIN_IN_SYNC, is_known ? cluster->controller_min_in_sync : 1);
    }
}

void edits_drop_from_broker(const struct change *c, struct broker_facts *broker)
{
    if (c->enables_elr) {
        config_copy(&broker->dynamic, &(struct config){0}, SETTING_MIN_IN_SYNC);
    }
}

struct edited edits_apply(const struct change *c, const struct config *level,
                          const struct cluster_facts *cluster)
{
    struct edited e = {.level = *level};
    if (c->kind == CHANGE_REPLACE_CONFIG) {
        e = (struct edited){.touched = level->present | level->unknown};
    }
    for (size_t i = 0; i < c->edit_count; i++) {
        apply_named(c, &c->edits[i], &e);
    }
    if (c->enables_elr) {
        apply_elr_default(cluster, &e);
    }
    bool takes_properties = c->resource.kind == RESOURCE_CLUSTER &&
                            (cluster == NULL || cluster->takes_cluster_properties);
    for (size_t i = 0; takes_properties && i < c->edit_count; i++) {
        apply_cluster_property(&c->edits[i], &e);
    }
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((e.unreadable & level->present & setting_bit(s)) != 0) {
            config_set(&e.level, s, level->values[s]);
        }
    }
    e.removed = (level->present | level->unknown) & ~(e.level.present | e.level.unknown);
    return e;
}

struct edited edits_apply_at_worst(const struct change *c, const struct config *level,
                                   const struct cluster_facts *cluster)
{
    const enum setting s = SETTING_CLEANUP_POLICY;
    struct edited e = edits_apply(c, level, cluster);
    for (size_t i = 0; i < c->edit_count && config_has(level, s); i++) {
        if (c->edits[i].operation == EDIT_SUBTRACT && config_has(&e.level, s) &&
            slice_ends_with(c->edits[i].key, slice_of(setting_key(s)))) {
            e.level.values[s] |= level->values[s];
        }
    }
    return e;
}

struct config edits_topic_level(const struct topic_facts *topic)
{
    struct config level = topic->config;
    level.present &= topic->overridden;
    level.unknown = 0;
    return level;
}

static struct config level_of(const struct change *c, const struct view *view)
{
    if (c->resource.kind == RESOURCE_CLUSTER) {
        return view->cluster.defaults;
    }
    const struct broker_facts *broker = edits_broker(c, &view->cluster);
    if (broker != NULL) {
        return broker->dynamic;
    }
    const struct topic_facts *topic =
        c->resource.kind == RESOURCE_TOPIC ? view_find(view, c->resource.name) : NULL;
    return topic != NULL ? edits_topic_level(topic) : (struct config){0};
}

bool edits_find_subtraction(const struct change *c, const struct view *live, size_t *index,
                            int64_t *rest)
{
    const enum setting s = SETTING_CLEANUP_POLICY;
    const char *key =
        c->resource.kind == RESOURCE_TOPIC ? setting_key(s) : setting_row(s)->broker_keys[0];
    for (*index = 0; c->kind == CHANGE_EDIT_CONFIG && *index < c->edit_count; (*index)++) {
        const struct config_edit *edit = &c->edits[*index];
        if (edit->operation == EDIT_SUBTRACT && slice_is(edit->key, key)) {
            struct config level = level_of(c, live);
            *rest = subtract_words(config_get(&level, s), edit->value);
            return config_has(&level, s) && *rest != level.values[s];
        }
    }
    return false;
}

int32_t edits_replication_factor(const struct change *c)
{
    int32_t lowest = FACTOR_UNCHANGED;
    for (size_t i = 0; i < c->edit_count && c->resource.kind == RESOURCE_TOPIC; i++) {
        const struct config_edit *edit = &c->edits[i];
        int64_t factor = 0;
        if (edit->operation != EDIT_SET || !slice_is(edit->key, "replication.factor")) {
            continue;
        }
        if (!slice_to_int64(edit->value, &factor) || factor < 1 || factor > INT16_MAX) {
            return FACTOR_UNREADABLE;
        }
        lowest = lowest == FACTOR_UNCHANGED || factor < lowest ? (int32_t)factor : lowest;
    }
    return lowest;
}

struct broker_facts *edits_broker(const struct change *c, const struct cluster_facts *cluster)
{
    for (size_t i = 0; i < cluster->broker_count && c->resource.kind == RESOURCE_BROKER; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", cluster->brokers[i].node_id);
        if (strcmp(name, c->resource.name) == 0) {
            return &cluster->brokers[i];
        }
    }
    return NULL;
}
