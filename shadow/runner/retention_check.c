#include "shadow/runner/retention_check.h"

#include "shadow/queue/retention.h"

enum {
    RISK_INTERVAL_MS = 30000,
    RISK_RECOUNT_MS = 5000, /* while any record is at risk, so that the warning ends soon */
};

static bool has_backlog(struct queue_instance *s, const struct queue_stats *stats)
{
    for (int32_t i = 0; i < queue_partition_count(s->queue); i++) {
        if (queue_position(s->queue, i).fetch_offset <
            queue_instance_partition(s, i)->high_watermark) {
            return true;
        }
    }
    return stats->unfinished > 0;
}

void retention_check_plan(struct queue_instance *s, struct topic_lookup *lookup)
{
    uint64_t now_ms = s->runner->time.now_ms;
    /* Not in the first round, which the first delivery waits for. */
    bool is_first = s->log_check.ended_ms == 0;
    s->log_check.counts_risk = !is_first && s->log_check.retention_ms <= now_ms;
    if (s->log_check.counts_risk) {
        s->log_check.retention_ms = runner_next_round_ms(now_ms, RISK_INTERVAL_MS);
    }
    struct queue_stats stats = queue_stats(s->queue);
    lookup->wants_safe_from = s->log_check.counts_risk && has_backlog(s, &stats);
    lookup->wants_kept_from = !is_first && stats.delayed + stats.waiting > 0;
    lookup->wants_retention = s->log_check.counts_risk || lookup->wants_kept_from;
    lookup->oldest_ms = lookup->wants_kept_from ? queue_oldest_timestamp(s->queue) : -1;
}

static int64_t higher(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A partition with no leader was not asked. */
static int64_t reach_by_time(const int64_t *offsets, int32_t partition,
                             const struct partition_io *state)
{
    if (offsets == NULL || !state->has_leader) {
        return 0;
    }
    return offsets[partition] >= 0 ? offsets[partition] : state->high_watermark;
}

static int64_t reach_by_size(const struct topic_lookup *lookup, const struct partition_io *state)
{
    if (lookup->retention.bytes < 0) {
        return 0;
    }
    uint64_t safe_bytes =
        (uint64_t)(lookup->retention.bytes - lookup->retention.bytes / RISK_MARGIN);
    return higher(
        state->log_start,
        state->size != NULL ? log_size_find(state->size, state->high_watermark, safe_bytes) : 0);
}

static uint64_t count_at_risk(const struct topic_lookup *lookup, struct queue_instance *s,
                              int32_t partition)
{
    const struct partition_io *state = queue_instance_partition(s, partition);
    int64_t safe_from =
        higher(reach_by_time(lookup->safe_from, partition, state), reach_by_size(lookup, state));
    /* The size is an estimate. A log that has begun to lose its start may be at its limit. */
    if (lookup->retention.bytes >= 0 && state->log_start > 0) {
        safe_from = higher(safe_from, state->log_start +
                                          (state->high_watermark - state->log_start) / RISK_MARGIN);
    }
    int64_t unread_from =
        higher(queue_position(s->queue, partition).fetch_offset, state->log_start);
    return queue_unfinished_below(s->queue, partition, safe_from) +
           (uint64_t)higher(safe_from - unread_from, 0);
}

static void report_risk(const struct topic_lookup *lookup, struct queue_instance *s)
{
    s->log_check.at_risk = 0;
    for (int32_t i = 0; (size_t)i < lookup->partition_count; i++) {
        s->log_check.at_risk += count_at_risk(lookup, s, i);
    }
    if (s->log_check.at_risk > 0) {
        s->log_check.retention_ms = s->runner->time.now_ms + RISK_RECOUNT_MS;
    }
    summary_alarm(s, ALARM_RETENTION,
                  s->log_check.at_risk == 0
                      ? NULL
                      : "retention is about to delete unfinished records: add workers, or "
                        "raise the topic's retention");
}

static void protect_waits(const struct topic_lookup *lookup, struct queue_instance *s)
{
    size_t count = 0;
    for (int32_t i = 0; (size_t)i < lookup->partition_count; i++) {
        const struct partition_io *state = queue_instance_partition(s, i);
        const struct retention_facts facts = {
            .retention_ms = lookup->retention.ms,
            .start = state->log_start,
            .by_time = reach_by_time(lookup->kept_from, i, state),
            .by_size = reach_by_size(lookup, state),
        };
        count += queue_observe_retention(s->queue, i, &facts, queue_instance_now_ms(s));
    }
    if (count > 0) {
        log_warn(s->runner->env->log, "dead-lettering records that are due after retention",
                 log_text("group", s->group), log_text("topic", s->topic),
                 log_number("count", (int64_t)count));
    }
}

void retention_check_apply(struct queue_instance *s, const struct topic_lookup *lookup)
{
    if (!lookup->has_retention_facts) {
        return;
    }
    summary_alarm(s, ALARM_COMPACTED,
                  lookup->retention.is_compacted
                      ? "the topic is compacted, so a record may be removed before it is delivered "
                        "when a later one has its key: set the topic's cleanup.policy to delete"
                      : NULL);
    if (lookup->wants_kept_from) {
        protect_waits(lookup, s);
    }
    if (s->log_check.counts_risk) {
        report_risk(lookup, s);
    }
}
