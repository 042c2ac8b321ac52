/*
 * Evaluates changes that erase eligible leader replicas (KIP-966).
 *
 * While a partition has fewer replicas in sync than min.insync.replicas, the controller lists those
 * that left the ISR last. They hold every committed record, so they can lead if the last in-sync
 * replica loses data. Any write of min.insync.replicas erases that list, even of a higher value:
 * for one topic if its value changes, and for every topic if it is the cluster's default.
 */
#include "policy/edits.h"
#include "policy/format.h"
#include "policy/violations.h"

static const enum setting min_in_sync = SETTING_MIN_IN_SYNC;

/* NO_PARTITION if none is. The controller caps the minimum at the number of replicas. */
static int32_t first_below_minimum(const struct topic_facts *topic)
{
    for (int32_t i = 0; topic->partitions != NULL && i < topic->partition_count; i++) {
        const struct partition_facts *p = &topic->partitions[i];
        if (p->in_sync < p->replicas && p->in_sync < config_get(&topic->config, min_in_sync)) {
            return i;
        }
    }
    return NO_PARTITION;
}

/* The controller compares texts, so "02" in place of "2" is a change. */
static bool repeats_override(const struct change *c, const struct topic_facts *topic)
{
    char stored[SETTING_TEXT_SIZE];
    setting_format(min_in_sync, config_get(&topic->config, min_in_sync), stored);
    for (size_t i = 0; i < c->edit_count; i++) {
        if (slice_is(c->edits[i].key, setting_key(min_in_sync))) {
            return c->edits[i].operation == EDIT_SET && slice_is(c->edits[i].value, stored);
        }
    }
    return false;
}

/* Whether the change writes the setting. If so, `next` is its level afterwards. */
static bool writes_minimum(const struct view *live, const struct change *c, struct config *next)
{
    const struct topic_facts *topic =
        c->resource.kind == RESOURCE_TOPIC ? view_find(live, c->resource.name) : NULL;
    /* With eligible leader replicas on, Kafka refuses to write one broker's own value. */
    if (topic == NULL && (c->resource.kind != RESOURCE_CLUSTER || c->enables_elr)) {
        return false;
    }
    struct config level = topic != NULL ? edits_topic_level(topic) : live->cluster.defaults;
    struct edited e = edits_apply(c, &level, &live->cluster);
    *next = e.level;
    if (topic != NULL && !config_has(&level, min_in_sync)) {
        return config_has(&e.level, min_in_sync);
    }
    return (e.touched & setting_bit(min_in_sync)) != 0 &&
           (topic == NULL || !repeats_override(c, topic));
}

/* The topics whose lists the change erases, and the minimum that it writes. */
struct erasure {
    const struct topic_facts *topics;
    size_t topic_count;
    int64_t minimum;
};

static struct erasure find_erasure(const struct eval_input *eval_input, const struct change *c)
{
    const struct view *live = eval_input->live;
    struct config next;
    if (live == NULL || eval_input->lacks_elr || !change_is_of_config(c) ||
        !writes_minimum(live, c, &next)) {
        return (struct erasure){0};
    }
    next = facts_with_defaults(&live->cluster, &next);
    if (c->resource.kind == RESOURCE_TOPIC) {
        return (struct erasure){view_find(live, c->resource.name), 1,
                                config_get(&next, min_in_sync)};
    }
    return (struct erasure){live->topics, live->topic_count, config_get(&next, min_in_sync)};
}

bool change_may_clear_elr(const struct eval_input *eval_input, const struct change *c)
{
    struct erasure erasure = find_erasure(eval_input, c);
    for (size_t i = 0; i < erasure.topic_count; i++) {
        if (first_below_minimum(&erasure.topics[i]) != NO_PARTITION) {
            return true;
        }
    }
    return false;
}

void evaluate_elr(struct eval_state *t)
{
    struct erasure erasure = find_erasure(t->eval_input, t->change);
    bool is_named = t->change->resource.kind == RESOURCE_TOPIC;
    for (size_t i = 0; i < erasure.topic_count; i++) {
        const struct topic_facts *topic = &erasure.topics[i];
        int32_t partition = first_below_minimum(topic);
        if (partition == NO_PARTITION) {
            continue;
        }
        eval_state_set_resource(t, (struct resource){RESOURCE_TOPIC, topic->name});
        struct violation c = {
            .finding = {ACTION_WEAKEN_REPLICATION, .key = setting_key(min_in_sync)}};
        if (eval_state_has(t, &c)) {
            continue;
        }
        c.finding.old_value = format_number(t->arena, config_get(&topic->config, min_in_sync));
        c.finding.new_value = format_number(t->arena, erasure.minimum);
        c.finding.text = arena_format(
            t->arena,
            "min.insync.replicas would be set to %s while %s has fewer than %s replicas in sync. "
            "Kafka would then forget the eligible leader replicas, which hold every committed "
            "record, so wait until the partition has recovered",
            c.finding.new_value,
            is_named ? arena_format(t->arena, "partition %d", partition) : "a partition",
            c.finding.old_value);
        c.finding.detail =
            is_named ? "" : arena_format(t->arena, "such as %s-%d", topic->name, partition);
        eval_state_add(t, c);
    }
}
