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
        TYPE_CLEANUP, WEAKER_ADDED, .built_in = CLEANUP_DELETE, .universal = true,
        .cluster_property = "log_cleanup_policy"},
    [SETTING_RETENTION_MS] = {"retention.ms",
        {"log.retention.ms", "log.retention.minutes", "log.retention.hours"},
        TYPE_MS, WEAKER_LOWER, WEEK_MS, SCOPE_DELETED, NEGATIVE_UNLIMITED, .universal = true,
        .cluster_property = "log_retention_ms"},
    [SETTING_RETENTION_BYTES] = {"retention.bytes", {"log.retention.bytes"},
        TYPE_BYTES, WEAKER_LOWER, CONFIG_UNLIMITED, SCOPE_DELETED, NEGATIVE_UNLIMITED,
        .universal = true, .cluster_property = "retention_bytes"},

    [SETTING_MIN_IN_SYNC] = {"min.insync.replicas", {"min.insync.replicas"},
        TYPE_COUNT, WEAKER_LOWER, 1, .replication = true},
    [SETTING_UNCLEAN_ELECTION] = {"unclean.leader.election.enable",
        {"unclean.leader.election.enable"},
        TYPE_FLAG, WEAKER_HIGHER, false, .replication = true},
    [SETTING_FLUSH_MESSAGES] = {"flush.messages", {"log.flush.interval.messages"},
        TYPE_COUNT, WEAKER_HIGHER, CONFIG_UNLIMITED, .replication = true},
    [SETTING_FLUSH_MS] = {"flush.ms", {"log.flush.interval.ms", "log.flush.scheduler.interval.ms"},
        TYPE_MS, WEAKER_HIGHER, CONFIG_UNLIMITED, .replication = true,
        .cluster_property = "raft_replica_max_flush_delay_ms"},

    [SETTING_DELETE_RETENTION_MS] = {"delete.retention.ms", {"log.cleaner.delete.retention.ms"},
        TYPE_MS, WEAKER_LOWER, DAY_MS, SCOPE_COMPACTED, NEGATIVE_DISABLES,
        .cluster_property = "tombstone_retention_ms"},
    [SETTING_MIN_COMPACTION_LAG_MS] = {"min.compaction.lag.ms",
        {"log.cleaner.min.compaction.lag.ms"},
        TYPE_MS, WEAKER_LOWER, 0, SCOPE_COMPACTED, .cluster_property = "min_compaction_lag_ms"},
    [SETTING_MAX_COMPACTION_LAG_MS] = {"max.compaction.lag.ms",
        {"log.cleaner.max.compaction.lag.ms"},
        TYPE_MS, WEAKER_LOWER, CONFIG_UNLIMITED, SCOPE_COMPACTED,
        .cluster_property = "max_compaction_lag_ms"},
    [SETTING_MIN_DIRTY_RATIO] = {"min.cleanable.dirty.ratio", {"log.cleaner.min.cleanable.ratio"},
        TYPE_RATIO, WEAKER_LOWER, RATIO_ONE / 2, SCOPE_COMPACTED,
        .cluster_property = "min_cleanable_dirty_ratio"},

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
        TYPE_TIMESTAMP, WEAKER_LOWER, TIMESTAMP_CREATE_TIME,
        .cluster_property = "log_message_timestamp_type"},
    [SETTING_TIMESTAMP_BEFORE_MAX_MS] = {"message.timestamp.before.max.ms",
        {"log.message.timestamp.before.max.ms"},
        TYPE_MS, WEAKER_HIGHER, CONFIG_UNLIMITED, SCOPE_CREATE_TIME,
        .cluster_property = "log_message_timestamp_before_max_ms"},
    [SETTING_TIMESTAMP_DIFFERENCE_MAX_MS] = {"message.timestamp.difference.max.ms",
        {"log.message.timestamp.difference.max.ms"},
        TYPE_MS, WEAKER_HIGHER, CONFIG_UNLIMITED, .scope = SCOPE_CREATE_TIME},
    [SETTING_TIMESTAMP_AFTER_MAX_MS] = {"message.timestamp.after.max.ms",
        {"log.message.timestamp.after.max.ms"},
        TYPE_MS, WEAKER_HIGHER, HOUR_MS, SCOPE_CREATE_TIME, .minor = true},

    [SETTING_SEGMENT_MS] = {"segment.ms", {"log.roll.ms", "log.roll.hours"},
        TYPE_MS, WEAKER_LOWER, WEEK_MS, .negative = NEGATIVE_DISABLES, .minor = true,
        .cluster_property = "log_segment_ms"},
    [SETTING_SEGMENT_BYTES] = {"segment.bytes", {"log.segment.bytes"},
        TYPE_BYTES, WEAKER_LOWER, 1 << 30, .minor = true, .cluster_property = "log_segment_size"},
    [SETTING_INTERNAL_SEGMENT_BYTES] = {"internal.segment.bytes", {NULL},
        TYPE_BYTES, WEAKER_LOWER, CONFIG_UNLIMITED, .minor = true},
    [SETTING_SEGMENT_INDEX_BYTES] = {"segment.index.bytes", {"log.index.size.max.bytes"},
        TYPE_BYTES, WEAKER_LOWER, 10 << 20, .minor = true},
    [SETTING_SEGMENT_JITTER_MS] = {"segment.jitter.ms",
        {"log.roll.jitter.ms", "log.roll.jitter.hours"},
        TYPE_MS, WEAKER_HIGHER, 0, .minor = true},
    [SETTING_FILE_DELETE_DELAY_MS] = {"file.delete.delay.ms", {"log.segment.delete.delay.ms"},
        TYPE_MS, WEAKER_LOWER, MINUTE_MS, .minor = true},

    [SETTING_WRITE_CACHING] = {"write.caching", {NULL},
        TYPE_FLAG, WEAKER_HIGHER, false, .replication = true,
        .cluster_property = "write_caching_default"},
    [SETTING_FLUSH_BYTES] = {"flush.bytes", {NULL},
        TYPE_BYTES, WEAKER_HIGHER, 256 << 10, SCOPE_WRITE_CACHING, .replication = true,
        .cluster_property = "raft_replica_max_pending_flush_bytes"},
    [SETTING_REMOTE_WRITE] = {"redpanda.remote.write", {NULL},
        TYPE_FLAG, WEAKER_LOWER, false, .cluster_property = "cloud_storage_enable_remote_write"},
    [SETTING_REMOTE_READ] = {"redpanda.remote.read", {NULL},
        TYPE_FLAG, WEAKER_LOWER, false, .cluster_property = "cloud_storage_enable_remote_read"},
    [SETTING_REMOTE_DELETE] = {"redpanda.remote.delete", {NULL},
        TYPE_FLAG, WEAKER_HIGHER, true, .scope = SCOPE_TIERED},
    [SETTING_LOCAL_TARGET_MS] = {"retention.local.target.ms", {NULL},
        TYPE_MS, WEAKER_LOWER, DAY_MS, SCOPE_TIERED, NEGATIVE_UNLIMITED,
        .cluster_property = "retention_local_target_ms_default"},
    [SETTING_LOCAL_TARGET_BYTES] = {"retention.local.target.bytes", {NULL},
        TYPE_BYTES, WEAKER_LOWER, CONFIG_UNLIMITED, SCOPE_TIERED, NEGATIVE_UNLIMITED,
        .cluster_property = "retention_local_target_bytes_default"},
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

bool setting_find_cluster_property(struct slice name, enum setting *s)
{
    if (slice_is(name, "delete_retention_ms")) { /* the former name, which Redpanda still takes */
        *s = SETTING_RETENTION_MS;
        return true;
    }
    for (*s = 0; *s < SETTING_COUNT; (*s)++) {
        if (rows[*s].cluster_property != NULL && slice_is(name, rows[*s].cluster_property)) {
            return true;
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
    if (rows[s].negative == NEGATIVE_DISABLES) {
        before = before < 0 ? CONFIG_UNLIMITED : before;
        after = after < 0 ? CONFIG_UNLIMITED : after;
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

/* The strongest or the weakest value that a setting can have. */
static int64_t extreme(enum setting s, bool is_weakest)
{
    bool is_highest = is_weakest != (rows[s].weaker == WEAKER_LOWER);
    switch (rows[s].type) {
    case TYPE_CLEANUP:
        return is_highest ? CLEANUP_DELETE | CLEANUP_COMPACT : 0;
    case TYPE_FLAG:
    case TYPE_TIMESTAMP:
        return is_highest;
    case TYPE_RATIO:
        return is_highest ? RATIO_ONE : 0;
    default:
        return is_highest ? CONFIG_UNLIMITED : s == SETTING_MIN_IN_SYNC;
    }
}

static int64_t value_or_extreme(const struct config *c, enum setting s, bool is_weakest)
{
    return config_is_unknown(c, s) ? extreme(s, is_weakest) : config_get(c, s);
}

static bool has_effect(enum setting s, const struct config *before, const struct config *after,
                       bool explicit)
{
    if (s == SETTING_TIMESTAMP_DIFFERENCE_MAX_MS &&
        config_get(after, SETTING_TIMESTAMP_BEFORE_MAX_MS) != CONFIG_UNLIMITED) {
        return false;
    }
    int64_t cleanup = value_or_extreme(after, SETTING_CLEANUP_POLICY, true);
    switch (rows[s].scope) {
    case SCOPE_DELETED:
        return explicit || (cleanup & CLEANUP_DELETE) != 0;
    case SCOPE_COMPACTED:
        return (cleanup & CLEANUP_COMPACT) != 0;
    case SCOPE_TIERED:
        return config_get(before, SETTING_REMOTE_STORAGE) != 0 ||
               config_get(before, SETTING_REMOTE_WRITE) != 0;
    case SCOPE_CREATE_TIME:
        return config_get(after, SETTING_TIMESTAMP_TYPE) == TIMESTAMP_CREATE_TIME;
    case SCOPE_WRITE_CACHING:
        return config_get(after, SETTING_WRITE_CACHING) != 0;
    default:
        return true;
    }
}

static int64_t value_in_effect(const struct config *c, enum setting s, bool is_weakest)
{
    int64_t value = value_or_extreme(c, s, is_weakest);
    if (rows[s].built_in == LOCAL_AS_RETENTION && value == LOCAL_AS_RETENTION) {
        return value_or_extreme(
            c, rows[s].type == TYPE_MS ? SETTING_RETENTION_MS : SETTING_RETENTION_BYTES,
            is_weakest);
    }
    /* Kafka 3.6 to 3.9 have both keys, and go by the older while the newer sets no limit. */
    int64_t newer = config_get(c, SETTING_TIMESTAMP_BEFORE_MAX_MS);
    if (s == SETTING_TIMESTAMP_DIFFERENCE_MAX_MS && newer != CONFIG_UNLIMITED) {
        return newer;
    }
    if (s == SETTING_TIMESTAMP_BEFORE_MAX_MS && value == CONFIG_UNLIMITED && config_has(c, s)) {
        return config_get(c, SETTING_TIMESTAMP_DIFFERENCE_MAX_MS);
    }
    return value;
}

uint64_t config_weakened(const struct config *before, const struct config *after, uint64_t explicit)
{
    uint64_t weakened = 0;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        bool is_explicit = (explicit & setting_bit(s)) != 0;
        bool may_differ = config_get(before, s) != config_get(after, s) ||
                          config_is_unknown(before, s) != config_is_unknown(after, s) ||
                          (is_explicit && config_is_unknown(after, s));
        if (may_differ &&
            setting_is_weaker(s, value_in_effect(before, s, false),
                              value_in_effect(after, s, true)) &&
            has_effect(s, before, after, is_explicit)) {
            weakened |= setting_bit(s);
        }
    }
    return weakened;
}
