#include "policy/facts.h"

#include <stdlib.h>

#include "policy/setting_table.h"

static int compare_name(const void *name, const void *topic)
{
    return strcmp(name, ((const struct topic_facts *)topic)->name);
}

const struct topic_facts *view_find(const struct view *v, const char *name)
{
    if (v->topic_count == 0) {
        return NULL;
    }
    return bsearch(name, v->topics, v->topic_count, sizeof *v->topics, compare_name);
}

bool view_is_blind_to(const struct view *v, const char *name)
{
    return v->unseen_count > 0 &&
           bsearch(&name, v->unseen, v->unseen_count, sizeof *v->unseen, compare_strings) != NULL;
}

struct cluster_facts facts_copy_cluster(const struct cluster_facts *cluster, struct arena *arena)
{
    struct cluster_facts copy = *cluster;
    copy.brokers = arena_array(arena, copy.broker_count, sizeof *copy.brokers);
    for (size_t i = 0; i < copy.broker_count; i++) {
        copy.brokers[i] = cluster->brokers[i];
    }
    return copy;
}

static const struct config *level_in_effect(const struct cluster_facts *cluster,
                                            const struct broker_facts *broker, enum setting s)
{
    if (config_has(&broker->dynamic, s) || config_is_unknown(&broker->dynamic, s)) {
        return &broker->dynamic;
    }
    if (config_has(&cluster->defaults, s) || config_is_unknown(&cluster->defaults, s)) {
        return &cluster->defaults;
    }
    return &broker->fixed;
}

int64_t facts_inherited(const struct cluster_facts *cluster, const struct broker_facts *broker,
                        enum setting s)
{
    int64_t value = config_get(level_in_effect(cluster, broker, s), s);
    /* Kafka 3.6 to 3.9 hand a topic the older key's value in place of a newer one's "no limit". */
    if ((s == SETTING_TIMESTAMP_BEFORE_MAX_MS || s == SETTING_TIMESTAMP_AFTER_MAX_MS) &&
        value == CONFIG_UNLIMITED) {
        const enum setting older = SETTING_TIMESTAMP_DIFFERENCE_MAX_MS;
        return config_get(level_in_effect(cluster, broker, older), older);
    }
    return value;
}

void facts_inherit(const struct cluster_facts *cluster, const struct broker_facts *broker,
                   enum setting s, struct config *into)
{
    if (!config_is_unknown(level_in_effect(cluster, broker, s), s)) {
        config_set(into, s, facts_inherited(cluster, broker, s));
    } else {
        config_set_unknown(into, s);
    }
}

static bool is_known(const struct cluster_facts *cluster, enum setting s)
{
    for (size_t i = 0; i < cluster->broker_count; i++) {
        if (config_is_unknown(level_in_effect(cluster, &cluster->brokers[i], s), s)) {
            return false;
        }
    }
    return cluster->broker_count > 0;
}

static int64_t weakest_default(const struct cluster_facts *cluster, enum setting s)
{
    int64_t weakest = facts_inherited(cluster, &cluster->brokers[0], s);
    for (size_t i = 1; i < cluster->broker_count; i++) {
        weakest = setting_weakest(s, weakest, facts_inherited(cluster, &cluster->brokers[i], s));
    }
    return weakest;
}

bool facts_account_for(const struct cluster_facts *cluster, const struct topic_facts *topic,
                       enum setting s)
{
    if (!is_known(cluster, s)) {
        return false;
    }
    bool found = !config_has(&topic->config, s);
    for (size_t i = 0; i < cluster->broker_count && !found; i++) {
        found = facts_inherited(cluster, &cluster->brokers[i], s) == topic->config.values[s];
    }
    return found || weakest_default(cluster, s) == topic->config.values[s];
}

bool facts_contradict(const struct cluster_facts *cluster, const struct topic_facts *topic)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((topic->overridden & setting_bit(s)) == 0 && is_known(cluster, s) &&
            !facts_account_for(cluster, topic, s)) {
            return true;
        }
    }
    return false;
}

void facts_resolve(const struct cluster_facts *cluster, struct topic_facts *topic)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((topic->overridden & setting_bit(s)) == 0 && facts_account_for(cluster, topic, s)) {
            config_set(&topic->config, s, weakest_default(cluster, s));
        }
    }
}

struct config facts_with_defaults(const struct cluster_facts *cluster,
                                  const struct config *overrides)
{
    struct config config = *overrides;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (config_has(overrides, s)) {
            continue;
        }
        if (is_known(cluster, s)) {
            config_set(&config, s, weakest_default(cluster, s));
        } else {
            config_set_unknown(&config, s);
        }
    }
    return config;
}

int64_t facts_record_count(const struct topic_facts *topic)
{
    if (topic->partitions == NULL) {
        return -1;
    }
    int64_t count = 0;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        const struct partition_facts *p = &topic->partitions[i];
        if (p->start_offset < 0 || p->end_offset < p->start_offset ||
            __builtin_add_overflow(count, p->end_offset - p->start_offset, &count)) {
            return -1;
        }
    }
    return count;
}
