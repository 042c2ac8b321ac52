#include "policy/drift.h"

#include "policy/effective_rule.h"
#include "policy/format.h"
#include "policy/setting_table.h"

struct drift {
    struct effective_rule effective;
    uint64_t settings;
    bool records_lost; /* the topic is gone, or is another of the same name */
    bool partitions;
    enum action partitions_action;
    bool replicas;
};

static bool refuses(const struct effective_rule *t, enum action action, bool grave)
{
    return effective_rule_decide(t, action, grave) == DECISION_REFUSED;
}

static uint64_t drifted_settings(const struct effective_rule *t, const struct topic_facts *recorded,
                                 const struct topic_facts *live)
{
    struct arena scratch = {0};
    uint64_t explicit = recorded->gone ? 0 : recorded->overridden | live->overridden;
    uint64_t weakened = config_weakened(&recorded->config, &live->config, explicit) &
                        ~(recorded->config.unknown | live->config.unknown);
    uint64_t drifted = 0;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((weakened & setting_bit(s)) != 0 && !setting_row(s)->minor &&
            (refuses(t, setting_action(s), false) ||
             effective_rule_broken_floor(t, &live->config, s, &scratch) != NULL)) {
            drifted |= setting_bit(s);
        }
    }
    arena_fini(&scratch);
    return drifted;
}

static struct drift compare(const struct policy_settings *policy,
                            const struct topic_facts *recorded, const struct topic_facts *live)
{
    struct drift d = {
        .effective = effective_rule_find(policy, RESOURCE_TOPIC, slice_of(recorded->name), NULL)};
    const struct effective_rule *t = &d.effective;
    bool replaced = live == NULL || recorded->gone || topic_ids_differ(recorded->id, live->id);
    d.records_lost = replaced && !recorded->gone && facts_record_count(recorded) != 0 &&
                     refuses(t, ACTION_DELETE_TOPIC, false);
    if (live == NULL) {
        return d;
    }

    bool grew = !replaced && live->partition_count > recorded->partition_count;
    d.partitions_action = grew ? ACTION_ADD_PARTITIONS : ACTION_RECREATE_TOPIC;
    d.partitions = live->partition_count != recorded->partition_count &&
                   refuses(t, d.partitions_action, config_compacts(&live->config));

    /* Where re-creation is routine, a new topic is not held to one that was duly deleted. */
    bool was_duly_deleted = recorded->gone || (replaced && !refuses(t, ACTION_DELETE_TOPIC, false));
    if (!was_duly_deleted || refuses(t, ACTION_RECREATE_TOPIC, false)) {
        d.settings = drifted_settings(t, recorded, live);
        d.replicas = live->replicas < recorded->replicas &&
                     (refuses(t, ACTION_WEAKEN_REPLICATION, false) ||
                      live->replicas < (int64_t)t->rule->min_replicas);
    }
    return d;
}

static void add(struct findings *list, const struct drift *d, struct finding f, struct arena *arena)
{
    f.rule = effective_rule_label(&d->effective, arena);
    f.decision = DECISION_REFUSED;
    findings_add(list, f, arena);
}

static void add_count(struct findings *list, const struct drift *d, enum action action,
                      const char *key, int32_t before, int32_t after, struct arena *arena)
{
    struct finding f = {action, key, format_number(arena, before), format_number(arena, after),
                        .text = arena_format(arena, "%s went from %d to %d", key, before, after)};
    add(list, d, f, arena);
}

struct findings drift_find(const struct policy_settings *policy, const struct topic_facts *recorded,
                           const struct topic_facts *live, struct arena *arena)
{
    struct drift d = compare(policy, recorded, live);
    struct findings list = {0};
    char id[UUID_TEXT_SIZE];
    if (d.records_lost) {
        struct finding f = {ACTION_DELETE_TOPIC, "topic", .new_value = "deleted",
                            .text = "the topic was deleted"};
        f.old_value = arena_string(arena, slice_of(uuid_format(recorded->id, id)));
        if (live != NULL) {
            f.new_value = arena_string(arena, slice_of(uuid_format(live->id, id)));
            f.text = "the topic was deleted and created again";
        }
        add(&list, &d, f, arena);
    }
    if (live == NULL) {
        return list;
    }
    if (d.partitions) {
        add_count(&list, &d, d.partitions_action, "partitions", recorded->partition_count,
                  live->partition_count, arena);
    }
    if (d.replicas) {
        add_count(&list, &d, ACTION_WEAKEN_REPLICATION, "replicas", recorded->replicas,
                  live->replicas, arena);
    }
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((d.settings & setting_bit(s)) == 0) {
            continue;
        }
        int64_t before = config_get(&recorded->config, s);
        int64_t after = config_get(&live->config, s);
        struct finding f = {setting_action(s), setting_key(s),
                            .old_value = format_value(arena, s, before),
                            .new_value = format_value(arena, s, after)};
        f.text = arena_format(arena, "%s went from %s to %s", f.key,
                              format_setting(arena, s, before), format_setting(arena, s, after));
        add(&list, &d, f, arena);
    }
    return list;
}

struct topic_facts drift_keep_stronger(const struct policy_settings *policy,
                                       const struct topic_facts *recorded,
                                       const struct topic_facts *live)
{
    struct drift d = compare(policy, recorded, live);
    struct topic_facts next = *live;
    if (d.records_lost) {
        next.id = recorded->id;
    }
    if (d.partitions) {
        next.partition_count = recorded->partition_count;
        next.partitions = NULL;
    }
    if (d.replicas) {
        next.replicas = recorded->replicas;
    }
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((d.settings & setting_bit(s)) != 0) {
            config_set(&next.config, s, config_get(&recorded->config, s));
        }
    }
    next.may_be_misread = recorded->may_be_misread && d.settings != 0;
    next.overridden = (live->overridden & ~d.settings) | (recorded->overridden & d.settings);
    return next;
}
