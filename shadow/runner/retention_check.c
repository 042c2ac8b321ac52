#include "shadow/runner/retention_check.h"

#include "shadow/queue/retention.h"

enum {
    RISK_INTERVAL_MS = 30000,
    RISK_RECOUNT_MS = 5000, /* while any record is at risk, so that the warning ends soon */
    RISK_MARGIN = 5,        /* work is at risk in the last fifth of its time or room */
};

struct retention_check retention_check_plan(struct queue_instance *s)
{
    struct queue_stats stats = queue_stats(s->queue);
    /* Not in the first round, which the first delivery waits for. */
    bool is_first = s->log_check.ended_ms == 0;
    struct retention_check check = {
        .counts_risk = !is_first && s->log_check.retention_ms <= s->runner->time.now_ms,
        .has_waits = !is_first && stats.delayed + stats.waiting > 0,
        .oldest_ms = queue_oldest_timestamp(s->queue),
        .unix_ms = s->runner->time.unix_ms,
    };
    if (check.counts_risk) {
        s->log_check.retention_ms = s->runner->time.now_ms + RISK_INTERVAL_MS;
    }
    return check;
}

static int64_t number_or_none(const char *text)
{
    int64_t number = -1;
    return slice_to_int64(slice_of(text), &number) && number >= 0 ? number : QUEUE_NO_RETENTION;
}

static bool ask_settings(struct retention_check *check, struct job *job)
{
    struct property settings[] = {
        {"cleanup.policy", NULL}, {"retention.ms", NULL}, {"retention.bytes", NULL}, {NULL, NULL}};
    if (!job_read_settings(job, job->instance->topic, settings)) {
        return false;
    }
    const char *policy = settings[0].value != NULL ? settings[0].value : "";
    bool deletes = strstr(policy, "delete") != NULL;
    check->is_compacted = strstr(policy, "compact") != NULL;
    check->retention_ms = deletes ? number_or_none(settings[1].value) : QUEUE_NO_RETENTION;
    check->retention_bytes = deletes ? number_or_none(settings[2].value) : QUEUE_NO_RETENTION;
    return true;
}

static bool ask_offsets(struct retention_check *check, struct job *job,
                        const struct topic_view *topic)
{
    if (check->retention_ms < 0) {
        return true;
    }
    int64_t safe_ms = check->unix_ms - (check->retention_ms - check->retention_ms / RISK_MARGIN);
    if (check->counts_risk && safe_ms > 0 &&
        (check->safe_from = job_list_offsets(job, topic, check->count, safe_ms)) == NULL) {
        return false;
    }
    int64_t kept_ms = check->unix_ms + RETENTION_NOTICE_MS - check->retention_ms;
    return !check->has_waits || kept_ms <= 0 || kept_ms <= check->oldest_ms ||
           (check->kept_from = job_list_offsets(job, topic, check->count, kept_ms)) != NULL;
}

void retention_check_ask(struct retention_check *check, struct job *job,
                         const struct topic_view *topic, size_t count)
{
    check->count = count;
    check->is_answered = (check->counts_risk || check->has_waits) && ask_settings(check, job) &&
                         ask_offsets(check, job, topic);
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

static int64_t reach_by_size(const struct retention_check *check, const struct partition_io *state)
{
    if (check->retention_bytes < 0) {
        return 0;
    }
    uint64_t safe_bytes = (uint64_t)(check->retention_bytes - check->retention_bytes / RISK_MARGIN);
    return higher(
        state->log_start,
        state->size != NULL ? log_size_find(state->size, state->high_watermark, safe_bytes) : 0);
}

static uint64_t count_at_risk(const struct retention_check *check, struct queue_instance *s,
                              int32_t partition)
{
    const struct partition_io *state = queue_instance_partition(s, partition);
    int64_t safe_from =
        higher(reach_by_time(check->safe_from, partition, state), reach_by_size(check, state));
    /* The size is an estimate. A log that has begun to lose its start may be at its limit. */
    if (check->retention_bytes >= 0 && state->log_start > 0) {
        safe_from = higher(safe_from, state->log_start +
                                          (state->high_watermark - state->log_start) / RISK_MARGIN);
    }
    int64_t unread_from =
        higher(queue_position(s->queue, partition).fetch_offset, state->log_start);
    return queue_unfinished_below(s->queue, partition, safe_from) +
           (uint64_t)higher(safe_from - unread_from, 0);
}

static void report_risk(const struct retention_check *check, struct queue_instance *s)
{
    s->log_check.at_risk = 0;
    for (int32_t i = 0; (size_t)i < check->count; i++) {
        s->log_check.at_risk += count_at_risk(check, s, i);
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

static void protect_waits(const struct retention_check *check, struct queue_instance *s)
{
    size_t count = 0;
    for (int32_t i = 0; (size_t)i < check->count; i++) {
        const struct partition_io *state = queue_instance_partition(s, i);
        const struct retention_facts facts = {
            .retention_ms = check->retention_ms,
            .start = state->log_start,
            .by_time = reach_by_time(check->kept_from, i, state),
            .by_size = reach_by_size(check, state),
        };
        count += queue_observe_retention(s->queue, i, &facts, queue_instance_now_ms(s));
    }
    if (count > 0) {
        log_warn(s->runner->env->log, "dead-lettering records that are due after retention",
                 log_text("group", s->group), log_text("topic", s->topic),
                 log_number("count", (int64_t)count));
    }
}

void retention_check_apply(const struct retention_check *check, struct queue_instance *s)
{
    if (!check->is_answered) {
        return;
    }
    summary_alarm(s, ALARM_COMPACTED,
                  check->is_compacted
                      ? "the topic is compacted, so a record may be removed before it is delivered "
                        "when a later one has its key: set the topic's cleanup.policy to delete"
                      : NULL);
    if (check->has_waits) {
        protect_waits(check, s);
    }
    if (check->counts_risk) {
        report_risk(check, s);
    }
}
