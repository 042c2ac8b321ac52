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
        broker->dynamic = edits_apply(c, &broker->dynamic).level;
    } else if (c->resource.kind == RESOURCE_CLUSTER) {
        cluster->defaults = edits_apply(c, &cluster->defaults).level;
    }
}

static void follow_defaults(const struct cluster_facts *before, const struct cluster_facts *after,
                            struct topic_facts *topic)
{
    struct topic_facts was = *topic;
    struct topic_facts now = *topic;
    facts_resolve(before, &was);
    facts_resolve(after, &now);
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        int64_t recorded = config_get(&topic->config, s);
        int64_t old_value = config_get(&was.config, s);
        int64_t new_value = config_get(&now.config, s);
        bool still_drifted =
            setting_is_weaker(s, recorded, old_value) && setting_is_weaker(s, recorded, new_value);
        if (new_value != old_value && !still_drifted) {
            config_set(&topic->config, s, new_value);
        }
    }
}

static void edit_topic(const struct change *c, const struct cluster_facts *cluster,
                       struct topic_facts *topic)
{
    struct config level = edits_topic_level(topic);
    struct edited e = edits_apply(c, &level);
    struct topic_facts resolved = {.config = e.level, .overridden = e.level.present};
    facts_resolve(cluster, &resolved);
    topic->overridden = e.level.present;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (((e.level.present | e.removed) & setting_bit(s)) != 0) {
            config_set(&topic->config, s, config_get(&resolved.config, s));
        }
    }
}

static void create_topic(const struct change *c, const struct cluster_facts *cluster,
                         struct topic_facts *topic)
{
    topic->gone = false;
    topic->partition_count =
        c->partition_count == CLUSTER_DEFAULT ? cluster->default_partitions : c->partition_count;
    topic->replicas = c->replicas == CLUSTER_DEFAULT ? cluster->default_replicas : c->replicas;
    topic->config = edits_apply(c, &(struct config){0}).level;
    topic->overridden = topic->config.present;
    topic->partitions = NULL;
    facts_resolve(cluster, topic);
}

void change_apply_to_topic(const struct change *c, const struct cluster_facts *before,
                           const struct cluster_facts *after, struct topic_facts *topic)
{
    if (c->resource.kind != RESOURCE_TOPIC) {
        if (change_is_of_config(c) && !topic->gone) {
            follow_defaults(before, after, topic);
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
