#include "shadow/runner/dead_letter_retention.h"

#include <inttypes.h>

enum {
    NEAR_PART = 5 /* dead letters are at risk in the last fifth of their time */
};

bool dlq_retention_may_delete(const struct topic_retention *r, int64_t age_ms)
{
    return !r->is_known || r->is_compacted || r->bytes >= 0 || (r->ms >= 0 && age_ms >= r->ms);
}

/* Kafka does not tell a log's size, but a log that has begun to lose its start may be at its
 * limit. */
bool dlq_retention_is_near(const struct topic_retention *r, int64_t age_ms, int64_t log_start)
{
    return (r->ms >= 0 && age_ms >= r->ms - r->ms / NEAR_PART) || (r->bytes >= 0 && log_start > 0);
}

bool dlq_retention_warn(const struct topic_retention *r, const char *topic, bool is_near,
                        struct failure *warning)
{
    if (!r->is_known || (!r->is_compacted && r->ms < 0 && r->bytes < 0)) {
        return false;
    }
    if (r->is_compacted) {
        failure_set(warning,
                    "%s is compacted, so dead letters of one key erase each other: set its "
                    "cleanup.policy to delete",
                    topic);
    } else {
        failure_set(warning,
                    "retention %s dead letters from %s, which has retention.ms=%" PRId64
                    " and retention.bytes=%" PRId64 ": set both to -1",
                    is_near ? "is about to delete" : "will delete", topic, r->ms, r->bytes);
    }
    return true;
}
