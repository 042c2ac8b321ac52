#include "policy/setting_table.h"

enum {
    MINUTE_MS = 60 * 1000,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS,
    WEEK_MS = 7 * DAY_MS,
};

/* clang-format off */
static const struct setting_row rows[SETTING_COUNT] = {
    [SETTING_CLEANUP_POLICY] = {"cleanup.policy", {"log.cleanup.policy"},
        TYPE_CLEANUP, WEAKER_ADDED, .built_in = CLEANUP_DELETE},
    [SETTING_RETENTION_MS] = {"retention.ms",
        {"log.retention.ms", "log.retention.minutes", "log.retention.hours"},
        TYPE_MS, WEAKER_LOWER, WEEK_MS, SCOPE_DELETED, .negative = NEGATIVE_UNLIMITED},
    [SETTING_RETENTION_BYTES] = {"retention.bytes", {"log.retention.bytes"},
        TYPE_BYTES, WEAKER_LOWER, CONFIG_UNLIMITED, SCOPE_DELETED, .negative = NEGATIVE_UNLIMITED},

    [SETTING_MIN_IN_SYNC] = {"min.insync.replicas", {"min.insync.replicas"},
        TYPE_COUNT, WEAKER_LOWER, 1, .replication = true},
    [SETTING_UNCLEAN_ELECTION] = {"unclean.leader.election.enable",
        {"unclean.leader.election.enable"},
        TYPE_FLAG, WEAKER_HIGHER, false, .replication = true},
    [SETTING_FLUSH_MESSAGES] = {"flush.messages", {"log.flush.interval.messages"},
        TYPE_COUNT, WEAKER_HIGHER, CONFIG_UNLIMITED, .replication = true},
    [SETTING_FLUSH_MS] = {"flush.ms", {"log.flush.interval.ms", "log.flush.scheduler.interval.ms"},
        TYPE_MS, WEAKER_HIGHER, CONFIG_UNLIMITED, .replication = true},

    [SETTING_DELETE_RETENTION_MS] = {"delete.retention.ms", {"log.cleaner.delete.retention.ms"},
        TYPE_MS, WEAKER_LOWER, DAY_MS, .scope = SCOPE_COMPACTED},
    [SETTING_MIN_COMPACTION_LAG_MS] = {"min.compaction.lag.ms",
        {"log.cleaner.min.compaction.lag.ms"},
        TYPE_MS, WEAKER_LOWER, 0, .scope = SCOPE_COMPACTED},
    [SETTING_MAX_COMPACTION_LAG_MS] = {"max.compaction.lag.ms",
        {"log.cleaner.max.compaction.lag.ms"},
        TYPE_MS, WEAKER_LOWER, CONFIG_UNLIMITED, .scope = SCOPE_COMPACTED},
    [SETTING_MIN_DIRTY_RATIO] = {"min.cleanable.dirty.ratio", {"log.cleaner.min.cleanable.ratio"},
        TYPE_RATIO, WEAKER_LOWER, RATIO_ONE / 2, .scope = SCOPE_COMPACTED},

    [SETTING_REMOTE_STORAGE] = {"remote.storage.enable", {NULL},
        TYPE_FLAG, WEAKER_LOWER, .built_in = false},
    [SETTING_REMOTE_DELETE_ON_DISABLE] = {"remote.log.delete.on.disable", {NULL},
        TYPE_FLAG, WEAKER_HIGHER, false, .scope = SCOPE_TIERED},
    [SETTING_REMOTE_COPY_DISABLE] = {"remote.log.copy.disable", {NULL},
        TYPE_FLAG, WEAKER_HIGHER, false, .scope = SCOPE_TIERED},
    [SETTING_LOCAL_RETENTION_MS] = {"local.retention.ms", {"log.local.retention.ms"},
        TYPE_MS, WEAKER_LOWER, LOCAL_AS_RETENTION, SCOPE_TIERED, .negative = MINUS_ONE_UNLIMITED},
    [SETTING_LOCAL_RETENTION_BYTES] = {"local.retention.bytes", {"log.local.retention.bytes"},
        TYPE_BYTES, WEAKER_LOWER, LOCAL_AS_RETENTION, SCOPE_TIERED,
        .negative = MINUS_ONE_UNLIMITED},
    [SETTING_REMOTE_COPY_LAG_MS] = {"remote.copy.lag.ms", {"log.remote.copy.lag.ms"},
        TYPE_MS, WEAKER_HIGHER, 0, SCOPE_TIERED, MINUS_ONE_UNLIMITED, .minor = true},
    [SETTING_REMOTE_COPY_LAG_BYTES] = {"remote.copy.lag.bytes", {"log.remote.copy.lag.bytes"},
        TYPE_BYTES, WEAKER_HIGHER, CONFIG_UNLIMITED, SCOPE_TIERED, MINUS_ONE_UNLIMITED,
        .minor = true},

    [SETTING_TIMESTAMP_TYPE] = {"message.timestamp.type", {"log.message.timestamp.type"},
        TYPE_TIMESTAMP, WEAKER_LOWER, .built_in = TIMESTAMP_CREATE_TIME},
    [SETTING_TIMESTAMP_BEFORE_MAX_MS] = {"message.timestamp.before.max.ms",
        {"log.message.timestamp.before.max.ms"},
        TYPE_MS, WEAKER_HIGHER, CONFIG_UNLIMITED, .scope = SCOPE_CREATE_TIME},
    [SETTING_TIMESTAMP_AFTER_MAX_MS] = {"message.timestamp.after.max.ms",
        {"log.message.timestamp.after.max.ms"},
        TYPE_MS, WEAKER_HIGHER, HOUR_MS, SCOPE_CREATE_TIME, .minor = true},

    [SETTING_SEGMENT_MS] = {"segment.ms", {"log.roll.ms", "log.roll.hours"},
        TYPE_MS, WEAKER_LOWER, WEEK_MS, .minor = true},
    [SETTING_SEGMENT_BYTES] = {"segment.bytes", {"log.segment.bytes"},
        TYPE_BYTES, WEAKER_LOWER, 1 << 30, .minor = true},
    [SETTING_INTERNAL_SEGMENT_BYTES] = {"internal.segment.bytes", {NULL},
        TYPE_BYTES, WEAKER_LOWER, CONFIG_UNLIMITED, .minor = true},
    [SETTING_SEGMENT_INDEX_BYTES] = {"segment.index.bytes", {"log.index.size.max.bytes"},
        TYPE_BYTES, WEAKER_LOWER, 10 << 20, .minor = true},
    [SETTING_SEGMENT_JITTER_MS] = {"segment.jitter.ms",
        {"log.roll.jitter.ms", "log.roll.jitter.hours"},
        TYPE_MS, WEAKER_HIGHER, 0, .minor = true},
    [SETTING_FILE_DELETE_DELAY_MS] = {"file.delete.delay.ms", {"log.segment.delete.delay.ms"},
        TYPE_MS, WEAKER_LOWER, MINUTE_MS, .minor = true},
};
/* clang-format on */

const struct setting_row *setting_row(enum setting s)
{
    CHECK(s < SETTING_COUNT);
    return &rows[s];
}

const char *setting_key(enum setting s)
{
    return setting_row(s)->key;
}

bool setting_find(struct slice topic_key, enum setting *s)
{
    for (*s = 0; *s < SETTING_COUNT; (*s)++) {
        if (slice_is(topic_key, rows[*s].key)) {
            return true;
        }
    }
    return false;
}

bool setting_find_on_broker(struct slice broker_key, enum setting *s, int64_t *unit_ms)
{
    for (*s = 0; *s < SETTING_COUNT; (*s)++) {
        for (size_t i = 0; i < SYNONYMS_MAX && rows[*s].broker_keys[i] != NULL; i++) {
            if (slice_is(broker_key, rows[*s].broker_keys[i])) {
                *unit_ms = slice_ends_with(broker_key, slice_of(".minutes")) ? MINUTE_MS : 1;
                *unit_ms *= slice_ends_with(broker_key, slice_of(".hours")) ? HOUR_MS : 1;
                return true;
            }
        }
    }
    return false;
}

enum action setting_action(enum setting s)
{
    return setting_row(s)->replication ? ACTION_WEAKEN_REPLICATION : ACTION_SHRINK_RETENTION;
}

bool setting_is_weaker(enum setting s, int64_t before, int64_t after)
{
    if (rows[s].weaker == WEAKER_ADDED) {
        return (after & ~before) != 0;
    }
    return rows[s].weaker == WEAKER_LOWER ? after < before : after > before;
}

int64_t setting_weakest(enum setting s, int64_t a, int64_t b)
{
    if (rows[s].weaker == WEAKER_ADDED) {
        return a | b;
    }
    return setting_is_weaker(s, a, b) ? b : a;
}

static bool has_effect(enum setting s, const struct config *before, const struct config *after,
                       bool explicit)
{
    switch (rows[s].scope) {
    case SCOPE_DELETED:
        return explicit || config_expires(after);
    case SCOPE_COMPACTED:
        return config_compacts(after);
    case SCOPE_TIERED:
        return config_get(before, SETTING_REMOTE_STORAGE) != 0;
    case SCOPE_CREATE_TIME:
        return config_get(after, SETTING_TIMESTAMP_TYPE) == TIMESTAMP_CREATE_TIME;
    default:
        return true;
    }
}

static int64_t value_in_effect(const struct config *c, enum setting s)
{
    int64_t value = config_get(c, s);
    if (rows[s].built_in != LOCAL_AS_RETENTION || value != LOCAL_AS_RETENTION) {
        return value;
    }
    return config_get(c, rows[s].type == TYPE_MS ? SETTING_RETENTION_MS : SETTING_RETENTION_BYTES);
}

uint32_t config_weakened(const struct config *before, const struct config *after, uint32_t explicit)
{
    uint32_t weakened = 0;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (config_get(before, s) != config_get(after, s) &&
            setting_is_weaker(s, value_in_effect(before, s), value_in_effect(after, s)) &&
            has_effect(s, before, after, (explicit & setting_bit(s)) != 0)) {
            weakened |= setting_bit(s);
        }
    }
    return weakened;
}
