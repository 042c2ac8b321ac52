#include "policy/protection.h"

#include "base/units.h"
#include "policy/effective_rule.h"
#include "policy/format.h"

enum {
    CONCERNS_MAX = 10
};

struct assessment {
    struct protection result;
    const struct topic_facts *topic;
    struct effective_rule effective;
    struct arena *arena;
    unsigned weight; /* of the next concern; it halves each time, so earlier ones outrank later */
};

const char *protection_level_name(enum protection_level level)
{
    static const char *const names[] = {"sound", "weak", "below-floor", "at-risk"};
    CHECK(level < COUNT_OF(names));
    return names[level];
}

/* Concerns are raised worst first. `text` is NULL when this one does not apply. */
static void consider(struct assessment *a, enum protection_level level, const char *text)
{
    CHECK(a->weight > 0);
    if (text != NULL) {
        a->result.concerns[a->result.concern_count++] = text;
        a->result.level = level > a->result.level ? level : a->result.level;
        a->result.rank += a->weight;
    }
    a->weight /= 2;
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

static const char *of_partitions(const struct assessment *a, int32_t count, const char *what)
{
    return count == 0 ? NULL
                      : arena_format(a->arena, "%d of %d partitions %s", count,
                                     a->topic->partition_count, what);
}

static const char *with_floor(const struct assessment *a, const char *fact, const char *floor)
{
    return floor == NULL ? NULL : arena_format(a->arena, "%s, %s", fact, floor);
}

static void consider_floors(struct assessment *a, const char *replicas)
{
    const struct config *config = &a->topic->config;
    struct arena *arena = a->arena;
    const char *time = format_duration(arena, config_get(config, SETTING_RETENTION_MS));
    consider(
        a, PROTECTION_BELOW_FLOOR,
        with_floor(a, replicas,
                   effective_rule_broken_replica_floor(&a->effective, a->topic->replicas, arena)));
    consider(
        a, PROTECTION_BELOW_FLOOR,
        with_floor(a, arena_format(arena, "%d must confirm", (int)must_confirm(a->topic)),
                   effective_rule_broken_floor(&a->effective, config, SETTING_MIN_IN_SYNC, arena)));
    consider(a, PROTECTION_BELOW_FLOOR,
             with_floor(
                 a, arena_format(arena, "kept %s", time),
                 effective_rule_broken_floor(&a->effective, config, SETTING_RETENTION_MS, arena)));
}

struct protection protection_assess(const struct policy_settings *policy,
                                    const struct topic_facts *topic, struct arena *arena)
{
    struct assessment a = {
        .result.concerns = arena_array(arena, CONCERNS_MAX, sizeof(const char *)),
        .topic = topic,
        .effective = effective_rule_find(policy, RESOURCE_TOPIC, slice_of(topic->name), NULL),
        .arena = arena,
        .weight = 1U << (CONCERNS_MAX - 1),
    };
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

    consider(&a, PROTECTION_AT_RISK, of_partitions(&a, leaderless, "have no leader"));
    consider(&a, PROTECTION_AT_RISK,
             config_keeps_nothing(&topic->config)
                 ? "retention.bytes keeps next to nothing: records are deleted within minutes"
                 : NULL);
    consider_floors(&a, replicas);
    consider(&a, PROTECTION_WEAK, single ? "one replica: lost with its broker" : NULL);
    consider(&a, PROTECTION_WEAK, of_partitions(&a, alone, "have one copy in sync"));
    consider(&a, PROTECTION_WEAK,
             !single && config_get(&topic->config, SETTING_UNCLEAN_ELECTION) != 0
                 ? "unclean election: a stale replica may lead, and erase records"
                 : NULL);
    consider(&a, PROTECTION_WEAK,
             !single && must_confirm(topic) <= 1
                 ? "min.insync.replicas is 1: one copy may confirm a write"
                 : NULL);

    a.result.summary = single ? arena_format(arena, "%s, %s", replicas, kept(topic, arena))
                              : arena_format(arena, "%s, %d must confirm, %s", replicas,
                                             (int)must_confirm(topic), kept(topic, arena));
    return a.result;
}
