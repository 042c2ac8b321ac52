/*
 * config: the topic settings that bear on durability, and their values, read as the broker does.
 *
 * Every value is an int64: a flag is 0 or 1, a ratio is in billionths, cleanup.policy is a set of
 * CLEANUP_ bits, and each way of writing "no limit" is CONFIG_UNLIMITED.
 */
#pragma once

#include "base/slice.h"

enum setting {
    SETTING_CLEANUP_POLICY,
    SETTING_RETENTION_MS,
    SETTING_RETENTION_BYTES,
    SETTING_MIN_IN_SYNC,
    SETTING_UNCLEAN_ELECTION,
    SETTING_FLUSH_MESSAGES,
    SETTING_FLUSH_MS,
    SETTING_DELETE_RETENTION_MS,
    SETTING_MIN_COMPACTION_LAG_MS,
    SETTING_MAX_COMPACTION_LAG_MS,
    SETTING_MIN_DIRTY_RATIO,
    SETTING_REMOTE_STORAGE,
    SETTING_REMOTE_DELETE_ON_DISABLE,
    SETTING_REMOTE_COPY_DISABLE,
    SETTING_LOCAL_RETENTION_MS,
    SETTING_LOCAL_RETENTION_BYTES,
    SETTING_REMOTE_COPY_LAG_MS,
    SETTING_REMOTE_COPY_LAG_BYTES,
    SETTING_TIMESTAMP_TYPE,
    SETTING_TIMESTAMP_BEFORE_MAX_MS,
    SETTING_TIMESTAMP_AFTER_MAX_MS,
    SETTING_SEGMENT_MS,
    SETTING_SEGMENT_BYTES,
    SETTING_INTERNAL_SEGMENT_BYTES,
    SETTING_SEGMENT_INDEX_BYTES,
    SETTING_SEGMENT_JITTER_MS,
    SETTING_FILE_DELETE_DELAY_MS,
    SETTING_TIMESTAMP_DIFFERENCE_MAX_MS, /* before Kafka 4.0 */
    SETTING_WRITE_CACHING,               /* this and the rest are Redpanda's */
    SETTING_FLUSH_BYTES,
    SETTING_REMOTE_WRITE,
    SETTING_REMOTE_READ,
    SETTING_REMOTE_DELETE,
    SETTING_LOCAL_TARGET_MS,
    SETTING_LOCAL_TARGET_BYTES,
    SETTING_COUNT,
};

#define CONFIG_UNLIMITED INT64_MAX

enum {
    CLEANUP_DELETE = 1,
    CLEANUP_COMPACT = 2,
    SETTING_TEXT_SIZE = 32,
};

/* The settings made at one level. Zeroed, it has none. */
struct config {
    uint64_t present; /* of setting_bit */
    uint64_t unknown; /* likewise: those that have a value here, which cannot be read */
    int64_t values[SETTING_COUNT];
};

static inline uint64_t setting_bit(enum setting s)
{
    return UINT64_C(1) << s;
}

static inline bool config_has(const struct config *c, enum setting s)
{
    return (c->present & setting_bit(s)) != 0;
}

static inline bool config_is_unknown(const struct config *c, enum setting s)
{
    return (c->unknown & setting_bit(s)) != 0;
}

void config_set(struct config *c, enum setting s, int64_t value);
void config_set_unknown(struct config *c, enum setting s);

/* Copies one setting, whether it is present, unknown or absent. */
void config_copy(struct config *to, const struct config *from, enum setting s);

/* Its value there, or else the built-in default, which says nothing of an unknown one. */
int64_t config_get(const struct config *c, enum setting s);

bool config_equal(const struct config *a, const struct config *b);

/* Whether its cleanup.policy has `delete`, and whether it has `compact`. */
bool config_expires(const struct config *c);
bool config_compacts(const struct config *c);

/* Its name on a topic. */
const char *setting_key(enum setting s);

/* False, with SETTING_COUNT, for a key that is not guarded. */
MUST_USE bool setting_find(struct slice topic_key, enum setting *s);

/* The same for a broker's key. `unit_ms` is 1, but for synonyms such as log.retention.hours. */
MUST_USE bool setting_find_on_broker(struct slice broker_key, enum setting *s, int64_t *unit_ms);

/* The same for a cluster property of Redpanda, such as log_retention_ms. */
MUST_USE bool setting_find_cluster_property(struct slice name, enum setting *s);

/* False for text whose meaning to the broker is not certain. */
MUST_USE bool setting_parse(enum setting s, struct slice text, int64_t *value);

/* As Kafka takes it; setting_parse reads it back. Returns `text`. */
const char *setting_format(enum setting s, int64_t value, char text[SETTING_TEXT_SIZE]);

/*
 * These take one entry of a DescribeConfigs response. They ignore a key that is not guarded and a
 * null value, and return false for a value that cannot be read. A broker's setting that is already
 * present stays, so give it a level's synonyms in their order of precedence.
 */
MUST_USE bool config_read_topic_entry(struct config *c, struct slice key, struct slice value);
MUST_USE bool config_read_broker_entry(struct config *c, struct slice key, struct slice value);
