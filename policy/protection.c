#include "policy/protection.h"

#include "base/units.h"
#include "policy/effective_rule.h"
#include "policy/format.h"

const char *protection_level_name(enum protection_level level)
{
    static const char *const names[] = {"sound", "weak", "below-floor", "at-risk"};
    CHECK(level < COUNT_OF(names));
    return names[level];
}

static int64_t must_confirm(const struct topic_facts *topic)
{
    int64_t wanted = config_get(&topic->config, SETTING_MIN_IN_SYNC);
    return wanted < topic->replicas ? wanted : topic->replicas;
}

static const char *kept(const struct topic_facts *topic, struct arena *arena)
{
    int64_t ms = config_get(&topic->config, SETTING_RETENTION_MS);
    int64_t bytes = config_get(&topic->config, SETTING_RETENTION_BYTES);
    const char *compacted = config_compacts(&topic->config) ? "compacted, " : "";
    if (config_expires(&topic->config) && config_is_unknown(&topic->config, SETTING_RETENTION_MS)) {
        return arena_format(arena, "%sretention not reported", compacted);
    }
    if (!config_expires(&topic->config) || (ms == CONFIG_UNLIMITED && bytes == CONFIG_UNLIMITED)) {
        return arena_format(arena, "%skept for ever", compacted);
    }
    if (bytes == CONFIG_UNLIMITED) {
        return arena_format(arena, "%skept %s", compacted, format_duration(arena, ms));
    }
    char size[UNITS_TEXT_SIZE];
    return arena_format(arena, "%skept %s%sup to %s a partition", compacted,
                        ms != CONFIG_UNLIMITED ? format_duration(arena, ms) : "",
                        ms != CONFIG_UNLIMITED ? " and " : "",
                        units_format_size((uint64_t)bytes, size));
}

static const char *of_partitions(struct arena *arena, const struct topic_facts *topic,
                                 int32_t count, const char *what)
{
    return count == 0
               ? NULL
               : arena_format(arena, "%d of %d partitions %s", count, topic->partition_count, what);
}

static const char *with_floor(struct arena *arena, const char *fact, const char *floor)
{
    return floor == NULL ? NULL : arena_format(arena, "%s, %s", fact, floor);
}

struct protection protection_assess(const struct policy_settings *policy,
                                    const struct topic_facts *topic, struct arena *arena)
{
    struct effective_rule rule =
        effective_rule_find(policy, RESOURCE_TOPIC, slice_of(topic->name), NULL);
    const struct config *config = &topic->config;
    int32_t leaderless = 0;
    int32_t alone = 0;
    for (int32_t i = 0; topic->partitions != NULL && i < topic->partition_count; i++) {
        const struct partition_facts *p = &topic->partitions[i];
        leaderless += p->has_leader ? 0 : 1;
        alone += p->has_leader && p->replicas > 1 && p->in_sync <= 1 ? 1 : 0;
    }
    bool single = topic->replicas == 1;
    const char *replicas =
        single ? "one replica" : arena_format(arena, "%d replicas", topic->replicas);

    const char *confirming = arena_format(arena, "%d must confirm", (int)must_confirm(topic));
    const char *time = format_duration(arena, config_get(config, SETTING_RETENTION_MS));

    /* Worst first: each outranks all later ones together. One that does not apply has no text. */
    const struct {
        enum protection_level level;
        const char *text;
    } concerns[] = {
        {PROTECTION_AT_RISK, of_partitions(arena, topic, leaderless, "have no leader")},
        {PROTECTION_AT_RISK,
         config_keeps_nothing(config)
             ? "retention.bytes keeps next to nothing: records are deleted within minutes"
             : NULL},
        {PROTECTION_BELOW_FLOOR,
         with_floor(arena, replicas,
                    effective_rule_broken_replica_floor(&rule, topic->replicas, arena))},
        {PROTECTION_BELOW_FLOOR,
         with_floor(arena, confirming,
                    effective_rule_broken_floor(&rule, config, SETTING_MIN_IN_SYNC, arena))},
        {PROTECTION_BELOW_FLOOR,
         with_floor(arena, arena_format(arena, "kept %s", time),
                    effective_rule_broken_floor(&rule, config, SETTING_RETENTION_MS, arena))},
        {PROTECTION_WEAK, single ? "one replica: lost with its broker" : NULL},
        {PROTECTION_WEAK, of_partitions(arena, topic, alone, "have one copy in sync")},
        {PROTECTION_WEAK, !single && config_get(config, SETTING_UNCLEAN_ELECTION) != 0
                              ? "unclean election: a stale replica may lead, and erase records"
                              : NULL},
        {PROTECTION_WEAK, !single && must_confirm(topic) <= 1
                              ? "min.insync.replicas is 1: one copy may confirm a write"
                              : NULL},
    };
    struct protection p = {.concerns = arena_array(arena, COUNT_OF(concerns), sizeof *p.concerns)};
    for (size_t i = 0; i < COUNT_OF(concerns); i++) {
        p.rank = 2 * p.rank + (concerns[i].text != NULL);
        if (concerns[i].text != NULL) {
            p.concerns[p.concern_count++] = concerns[i].text;
            p.level = concerns[i].level > p.level ? concerns[i].level : p.level;
        }
    }
    p.summary = single
                    ? arena_format(arena, "%s, %s", replicas, kept(topic, arena))
                    : arena_format(arena, "%s, %s, %s", replicas, confirming, kept(topic, arena));
    return p;
}
