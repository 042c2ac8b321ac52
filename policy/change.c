#include "policy/change.h"

#include "policy/edits.h"
#include "policy/setting_table.h"

void change_apply_to_cluster(const struct change *c, struct cluster_facts *cluster)
{
    if (!change_is_of_config(c)) {
        return;
    }
    struct broker_facts *broker = edits_broker(c, cluster);
    if (broker != NULL) {
        broker->dynamic = edits_apply(c, &broker->dynamic, cluster).level;
    } else if (c->resource.kind == RESOURCE_CLUSTER) {
        cluster->defaults = edits_apply(c, &cluster->defaults, cluster).level;
        for (size_t i = 0; i < cluster->broker_count; i++) {
            edits_drop_from_broker(c, &cluster->brokers[i]);
        }
    }
}

static void follow_defaults(const struct change *c, const struct cluster_facts *before,
                            const struct cluster_facts *after, struct topic_facts *topic)
{
    const struct config none = {0};
    struct config was = facts_with_defaults(before, &none);
    struct config now = facts_with_defaults(after, &none);
    uint64_t touched = edits_apply(c, &none, before).touched;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        int64_t recorded = config_get(&topic->config, s);
        int64_t old_value = config_is_unknown(&was, s) ? recorded : was.values[s];
        int64_t new_value = config_get(&now, s);
        bool changes = config_is_unknown(&now, s)
                           ? config_has(&was, s) || (touched & setting_bit(s)) != 0
                           : new_value != old_value;
        bool still_drifted =
            setting_is_weaker(s, recorded, old_value) && setting_is_weaker(s, recorded, new_value);
        if ((topic->overridden & setting_bit(s)) == 0 && changes && !still_drifted) {
            config_copy(&topic->config, &now, s);
        }
    }
}

static void edit_topic(const struct change *c, const struct cluster_facts *cluster,
                       struct topic_facts *topic)
{
    struct config level = edits_topic_level(topic);
    struct edited e = edits_apply(c, &level, cluster);
    struct config next = facts_with_defaults(cluster, &e.level);
    topic->overridden = e.level.present;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (((e.level.present | e.removed) & setting_bit(s)) != 0) {
            config_copy(&topic->config, &next, s);
        }
    }
    int32_t replicas = edits_replication_factor(c);
    if (replicas > 0 && replicas < topic->replicas) {
        topic->replicas = replicas;
    }
}

static void create_topic(const struct change *c, const struct cluster_facts *cluster,
                         struct topic_facts *topic)
{
    topic->gone = false;
    topic->partition_count =
        c->partition_count == CLUSTER_DEFAULT ? cluster->default_partitions : c->partition_count;
    topic->replicas = c->replicas == CLUSTER_DEFAULT ? cluster->default_replicas : c->replicas;
    struct config overrides = edits_apply(c, &(struct config){0}, cluster).level;
    topic->config = facts_with_defaults(cluster, &overrides);
    topic->overridden = overrides.present;
    topic->partitions = NULL;
}

void change_apply_to_topic(const struct change *c, const struct cluster_facts *before,
                           const struct cluster_facts *after, struct topic_facts *topic)
{
    if (c->resource.kind != RESOURCE_TOPIC) {
        if (change_is_of_config(c) && !topic->gone) {
            follow_defaults(c, before, after, topic);
        }
    } else if (change_is_of_config(c)) {
        edit_topic(c, after, topic);
    } else if (c->kind == CHANGE_CREATE_TOPIC) {
        create_topic(c, after, topic);
    } else if (c->kind == CHANGE_DELETE_TOPIC) {
        topic->gone = true;
    } else if (c->kind == CHANGE_ADD_PARTITIONS && c->partition_count > topic->partition_count) {
        topic->partition_count = c->partition_count;
        topic->partitions = NULL;
    } else if (c->kind == CHANGE_REASSIGN && c->replicas > 0 && c->replicas < topic->replicas) {
        topic->replicas = c->replicas;
    }
}
