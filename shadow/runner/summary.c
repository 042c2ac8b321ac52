/* A queue instance's figures, as a summary for other threads and as metrics; and its alarms. */
#include <inttypes.h>

#include "shadow/queue/dead_letter_topics.h"
#include "shadow/runner/commands.h"
#include "shadow/runner/queue_instance.h"

enum {
    PUBLISH_INTERVAL_MS = 200,
    OUTAGE_WARNING_MS = 2000, /* the first probes get past most runs of poison records */
    SKIP_NOTED_MS = 7 * 24 * 3600 * 1000,
    TRANSACTION_WARNING_MS = 5000, /* most transactions end far sooner, and need no warning */
};

enum gauge {
    GAUGE_READY = QUEUE_TOTAL_COUNT,
    GAUGE_IN_FLIGHT,
    GAUGE_RETRYING,
    GAUGE_DELAYED,
    GAUGE_BLOCKED,
    GAUGE_BEHIND_TRANSACTION,
    GAUGE_DEAD,
    GAUGE_DYING,
    GAUGE_AT_RISK,
    GAUGE_OLDEST_AGE,
    GAUGE_WORKERS,
    GAUGE_MEMORY,
    GAUGE_FULL,
    GAUGE_PAUSED,
    GAUGE_PROBING,
    GAUGE_UP,
    GAUGE_ALARMS,
    GAUGE_COUNT,
};

_Static_assert((int)GAUGE_COUNT <= (int)GAUGES_MAX, "an instance has room for every series");

#define FAMILY(name, type, help) \
    {                            \
        name, type, help,        \
        {                        \
            "group", "topic"     \
        }                        \
    }
#define TOTAL(name, help) FAMILY(name, METRIC_COUNTER, help)
#define GAUGE(name, help) FAMILY(name, METRIC_GAUGE, help)

static const struct metric_family families[GAUGE_COUNT] = {
    [QUEUE_TOTAL_ACCEPTED] =
        TOTAL("holdfast_queue_accepted_total", "Records that a worker accepted."),
    [QUEUE_TOTAL_DEAD_LETTERED] =
        TOTAL("holdfast_queue_dead_lettered_total", "Records written as dead letters."),
    [QUEUE_TOTAL_GONE] = TOTAL("holdfast_queue_gone_total",
                               "Unfinished records and dead letters that the log no longer had."),
    [QUEUE_TOTAL_EXPIRED] = TOTAL("holdfast_queue_expired_total", "Records whose time ran out."),
    [QUEUE_TOTAL_FILTERED] =
        TOTAL("holdfast_queue_filtered_total", "Records that did not match the queue."),
    [QUEUE_TOTAL_DUPLICATES] =
        TOTAL("holdfast_queue_duplicates_total", "Records dropped for their holdfast-id."),
    [QUEUE_TOTAL_REDRIVEN] =
        TOTAL("holdfast_queue_redriven_total", "Dead letters that were taken back."),
    [QUEUE_TOTAL_DELIVERIES] =
        TOTAL("holdfast_queue_deliveries_total", "Deliveries, first and repeated."),
    [QUEUE_TOTAL_FAILURES] = TOTAL("holdfast_queue_failures_total", "Deliveries that failed."),
    [QUEUE_TOTAL_MALFORMED] =
        TOTAL("holdfast_queue_malformed_headers_total", "Steering headers that could not be read."),
    [QUEUE_TOTAL_IDS_EVICTED] =
        TOTAL("holdfast_queue_ids_evicted_total", "Ids forgotten early, for want of memory."),
    [QUEUE_TOTAL_REWINDS] =
        TOTAL("holdfast_queue_rewinds_total", "Times that the log was truncated or replaced."),
    [QUEUE_TOTAL_SKIPPED] =
        TOTAL("holdfast_queue_skipped_total",
              "Offsets that the queue began after or was moved past, and purged dead letters."),
    [QUEUE_TOTAL_DISCARDED] =
        TOTAL("holdfast_queue_discarded_total", "Dead letters that an operator discarded."),
    [QUEUE_TOTAL_REOPENED] = TOTAL("holdfast_queue_reopened_total",
                                   "Accepts that were undone, because the job may not have ended."),
    [GAUGE_READY] = GAUGE("holdfast_queue_ready_records",
                          "Records that wait for a worker, the unread included."),
    [GAUGE_IN_FLIGHT] = GAUGE("holdfast_queue_in_flight_records", "Records that workers hold."),
    [GAUGE_RETRYING] = GAUGE("holdfast_queue_retrying_records", "Records in back-off."),
    [GAUGE_DELAYED] = GAUGE("holdfast_queue_delayed_records", "Records whose time has not come."),
    [GAUGE_BLOCKED] =
        GAUGE("holdfast_queue_blocked_records", "Records behind another of their key."),
    [GAUGE_BEHIND_TRANSACTION] = GAUGE("holdfast_queue_behind_transaction_records",
                                       "Records that cannot be read until a transaction ends."),
    [GAUGE_DEAD] =
        GAUGE("holdfast_queue_dead_letters", "Dead letters that have not been redriven."),
    [GAUGE_DYING] =
        GAUGE("holdfast_queue_dead_letters_unwritten", "Records bound for the dead-letter topic."),
    [GAUGE_AT_RISK] = GAUGE("holdfast_queue_at_risk_records",
                            "Unfinished records that retention will soon delete."),
    [GAUGE_OLDEST_AGE] =
        GAUGE("holdfast_queue_oldest_age_seconds", "Age of the oldest unfinished record."),
    [GAUGE_WORKERS] = GAUGE("holdfast_queue_workers", "Workers that have joined."),
    [GAUGE_MEMORY] =
        GAUGE("holdfast_queue_memory_bytes", "Memory for the table, payloads and ids."),
    [GAUGE_FULL] =
        GAUGE("holdfast_queue_full", "1 while a memory limit holds up reading or delivery."),
    [GAUGE_PAUSED] = GAUGE("holdfast_queue_paused", "1 while the queue is paused."),
    [GAUGE_PROBING] =
        GAUGE("holdfast_queue_probing", "1 while every record fails, and the queue only probes."),
    [GAUGE_UP] = GAUGE("holdfast_queue_up", "0 while the queue is down."),
    [GAUGE_ALARMS] =
        GAUGE("holdfast_queue_warnings", "Warnings that `holdfast queue show` has for it."),
};

static struct metric *series_of(struct runner *runner, size_t gauge, const char *group,
                                const char *topic)
{
    return metrics_series_within(runner->env->metrics, &families[gauge],
                                 (const char *const[]){group, topic},
                                 QUEUE_COUNT_MAX + ABANDONED_MAX);
}

void summary_alarm(struct queue_instance *s, enum alarm alarm, const char *cause)
{
    char *old = s->summary.alarms[alarm];
    if (cause == NULL ? old == NULL : old != NULL && strcmp(old, cause) == 0) {
        return;
    }
    struct log *log = s->runner->env->log;
    struct log_field group = log_text("group", s->group);
    struct log_field topic = log_text("topic", s->topic);
    if (cause == NULL) {
        log_info(log, "a queue's trouble is over", group, topic, log_text("was", old));
    } else if (alarm == ALARM_DOWN) {
        log_warn(log, "a queue is down", group, topic, log_text("cause", cause));
    } else {
        log_warn(log, "a queue needs attention", group, topic, log_text("cause", cause));
    }
    pthread_mutex_lock(&s->runner->lock);
    s->summary.alarms[alarm] = cause != NULL ? mem_string(cause) : NULL;
    pthread_mutex_unlock(&s->runner->lock);
    free(old);
}

uint64_t summary_ready(const struct queue_summary *summary)
{
    return summary->stats.ready + summary->unread - summary->behind_transaction;
}

static int64_t higher(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void count_unread(struct queue_instance *s, struct queue_summary *summary)
{
    summary->unread = summary->behind_transaction = 0;
    for (int32_t i = 0; i < queue_partition_count(s->queue); i++) {
        const struct partition_io *state = queue_instance_partition(s, i);
        int64_t from = higher(queue_position(s->queue, i).fetch_offset, state->log_start);
        summary->unread += (uint64_t)higher(state->high_watermark - from, 0);
        if (state->last_stable_offset >=
            from) { /* or the transaction has ended since it was seen */
            summary->behind_transaction +=
                (uint64_t)higher(state->high_watermark - state->last_stable_offset, 0);
        }
    }
}

static void report_transaction(struct queue_instance *s)
{
    for (int32_t i = 0; i < queue_partition_count(s->queue); i++) {
        const struct partition_io *state = queue_instance_partition(s, i);
        if (state->last_stable_offset < state->high_watermark &&
            s->log_check.ended_ms >= state->open_since_ms + TRANSACTION_WARNING_MS &&
            queue_position(s->queue, i).fetch_offset <= state->last_stable_offset) {
            struct failure failure;
            failure_set(&failure,
                        "records wait behind an open transaction, at offset %" PRId64
                        " of partition %" PRId32 ": they come when its producer ends it or it "
                        "times out. `kafka-transactions.sh describe-producers` names the producer",
                        state->last_stable_offset, i);
            summary_alarm(s, ALARM_TRANSACTION, failure.cause);
            return;
        }
    }
    summary_alarm(s, ALARM_TRANSACTION, NULL);
}

static void report_outage(struct queue_instance *s, const struct queue_stats *stats)
{
    const char *cause = NULL;
    if (stats->is_probing && !stats->excuses_failures) {
        cause = "every record has failed for longer than max_outage: the queue tries one a second, "
                "and dead-letters those that reach max_deliveries";
    } else if (stats->is_probing && stats->outage_ms >= OUTAGE_WARNING_MS) {
        cause = "every record fails, as if something that the workers need is down: the queue "
                "tries one a second until one succeeds, and dead-letters none until the outage has "
                "lasted for max_outage";
    }
    summary_alarm(s, ALARM_OUTAGE, cause);
}

static void report_share_settings(struct queue_instance *s)
{
    struct failure failure;
    bool ok = true;
    const struct property *p = s->handles.share_count > 0 ? s->group_config.values : NULL;
    for (; ok && p != NULL && p->name != NULL; p++) {
        ok = share_setting_check(slice_of(p->name), slice_of(p->value), &failure);
    }
    summary_alarm(s, ALARM_SHARE_SETTING, ok ? NULL : failure.cause);
}

static void report(struct queue_instance *s, const struct queue_stats *stats)
{
    uint64_t gone = stats->totals[QUEUE_TOTAL_GONE];
    if (gone > s->reported_gone) {
        log_error(s->runner->env->log, "unfinished records are gone from the log",
                  log_text("group", s->group), log_text("topic", s->topic),
                  log_number("count", (int64_t)(gone - s->reported_gone)));
    }
    s->reported_gone = gone;
    report_transaction(s);
    report_outage(s, stats);
    report_share_settings(s);
    summary_alarm(s, ALARM_FULL,
                  stats->table_is_full ? "reading waits, because the queue has as many unfinished "
                                         "records as its limit or queue_limits.memory allows"
                                       : NULL);
}

static void set_metrics(struct queue_instance *s)
{
    const struct queue_summary *summary = &s->summary;
    const struct queue_stats *stats = &summary->stats;
    uint64_t values[GAUGE_COUNT] = {
        [GAUGE_READY] = summary_ready(summary),
        [GAUGE_IN_FLIGHT] = summary->is_up ? stats->held : 0,
        [GAUGE_RETRYING] = stats->waiting,
        [GAUGE_DELAYED] = stats->delayed,
        [GAUGE_BLOCKED] = stats->blocked,
        [GAUGE_BEHIND_TRANSACTION] = summary->behind_transaction,
        [GAUGE_DEAD] = summary->dead_letters,
        [GAUGE_DYING] = stats->dying,
        [GAUGE_AT_RISK] = summary->at_risk,
        [GAUGE_OLDEST_AGE] = summary->oldest_age_ms / 1000,
        [GAUGE_WORKERS] = summary->workers,
        [GAUGE_MEMORY] = summary->is_up ? stats->memory_bytes : 0,
        [GAUGE_FULL] = stats->table_is_full || stats->inflight_is_full,
        [GAUGE_PAUSED] = stats->is_paused,
        [GAUGE_PROBING] = summary->alarms[ALARM_OUTAGE] != NULL,
        [GAUGE_UP] = summary->is_up,
    };
    memcpy(values, stats->totals, sizeof stats->totals);
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        values[GAUGE_ALARMS] += summary->alarms[i] != NULL;
    }
    for (size_t i = 0; i < GAUGE_COUNT; i++) {
        if (s->gauges[i] == NULL) {
            /* A total that leapt from 0 to its stored value would look like a burst of work. */
            if (!summary->is_up && i != GAUGE_UP && i != GAUGE_ALARMS) {
                continue;
            }
            s->gauges[i] = series_of(s->runner, i, s->group, s->topic);
        }
        metric_set(s->gauges[i], (int64_t)values[i]);
    }
}

/* The figures of an unloaded queue stay as they were, but for what its topic has gained. */
static void count_unloaded(const struct queue_instance *s, struct queue_summary *summary)
{
    summary->stats.memory_bytes = 0;
    summary->stats.table_is_full = false;
    summary->unread = summary->behind_transaction = 0;
    for (size_t i = 0; i < s->idle.partition_count; i++) {
        const struct shown_partition *p = &s->idle.partitions[i];
        summary->unread += (uint64_t)(p->end - p->position.fetch_offset);
    }
    if (s->idle.is_retired) {
        struct queue_stats totals_only = {0};
        memcpy(totals_only.totals, summary->stats.totals, sizeof totals_only.totals);
        summary->stats = totals_only;
        summary->at_risk = 0;
    }
}

/* A queue that has just been loaded counts from then, unless it has never accepted a record. */
static uint64_t count_failed_in_a_row(const struct queue_summary *last, const uint64_t *totals)
{
    const uint64_t *before = last->stats.totals;
    if (totals[QUEUE_TOTAL_ACCEPTED] != before[QUEUE_TOTAL_ACCEPTED]) {
        return 0;
    }
    int64_t failures = (int64_t)(totals[QUEUE_TOTAL_FAILURES] - before[QUEUE_TOTAL_FAILURES]);
    return last->failed_in_a_row + (uint64_t)higher(failures, 0);
}

void summary_publish(struct queue_instance *s)
{
    if (s->queue != NULL) {
        struct queue_stats stats = queue_stats(s->queue);
        report(s, &stats);
    }
    int64_t unix_ms = s->runner->time.unix_ms;
    struct queue_summary next = s->summary;
    next.is_up = s->queue != NULL || s->idle.is_unloaded;
    next.is_retired = s->idle.is_retired;
    next.is_abandoned = next.is_up && s->row.abandoned_ms != 0 && !next.is_retired;
    next.skipped_at_start = unix_ms - s->row.started_ms < SKIP_NOTED_MS ? s->row.skipped : 0;
    next.workers = s->handles.consumer_count;
    int64_t oldest_ms = s->queue != NULL ? queue_oldest_timestamp(s->queue) : -1;
    if (s->queue != NULL) {
        next.stats = queue_stats(s->queue);
        next.failed_in_a_row = count_failed_in_a_row(&s->summary, next.stats.totals);
        count_unread(s, &next);
        next.dead_letters = queue_dead_letter_count(s->queue);
        next.at_risk = s->log_check.at_risk;
    } else if (s->idle.is_unloaded) {
        count_unloaded(s, &next);
    }
    if (next.is_abandoned && oldest_ms <= 0 && next.stats.unfinished + next.unread > 0) {
        oldest_ms = s->idle.oldest_ms;
    }
    if (next.is_up) {
        next.oldest_age_ms =
            oldest_ms > 0 && unix_ms > oldest_ms ? (uint64_t)(unix_ms - oldest_ms) : 0;
    }
    pthread_mutex_lock(&s->runner->lock);
    s->summary = next;
    pthread_mutex_unlock(&s->runner->lock);
    /* A name that a client merely tried gets no series. */
    if (s->is_stored) {
        set_metrics(s);
    }
}

void summary_step(struct queue_instance *s)
{
    if (!s->idle.is_unloaded && queue_instance_is_due(s, s->summary_ms)) {
        s->summary_ms = s->runner->time.now_ms + PUBLISH_INTERVAL_MS;
        summary_publish(s);
    }
}

void summary_clear(struct queue_instance *s)
{
    for (size_t i = 0; i < GAUGE_COUNT; i++) {
        if (s->gauges[i] != NULL) {
            metrics_release(s->runner->env->metrics, s->gauges[i]);
            s->gauges[i] = NULL;
        }
    }
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        free(s->summary.alarms[i]);
    }
}

void summary_show_backlog(struct runner *runner, struct backlog_series *series,
                          const struct queue_rule *rule, uint64_t backlog)
{
    if (series->ready == NULL) {
        series->ready = series_of(runner, GAUGE_READY, rule->group, rule->topic);
        series->in_flight = series_of(runner, GAUGE_IN_FLIGHT, rule->group, rule->topic);
    }
    metric_set(series->ready, (int64_t)backlog);
    metric_set(series->in_flight, 0);
}

void summary_hide_backlog(struct runner *runner, struct backlog_series *series)
{
    if (series->ready != NULL) {
        metrics_release(runner->env->metrics, series->ready);
        metrics_release(runner->env->metrics, series->in_flight);
        *series = (struct backlog_series){0};
    }
}

void runner_summarise(struct runner *runner,
                      void (*visit)(void *context, const struct queue_summary *summary),
                      void *context)
{
    pthread_mutex_lock(&runner->lock);
    for (const struct queue_instance *s = runner->instances; s != NULL; s = s->hh.next) {
        visit(context, &s->summary);
    }
    pthread_mutex_unlock(&runner->lock);
}

struct summary_search {
    struct slice name;
    uint64_t count;
};

static void add_unfinished(void *context, const struct queue_summary *summary)
{
    struct summary_search *search = context;
    if (slice_is(search->name, summary->topic)) {
        search->count += summary->stats.unfinished + summary->unread;
    }
}

uint64_t runner_unfinished(struct runner *runner, struct slice topic)
{
    struct summary_search search = {topic, 0};
    runner_summarise(runner, add_unfinished, &search);
    const struct owner_epoch_source *ownership = &runner->ownership;
    if (ownership->unfinished_elsewhere != NULL) {
        search.count += ownership->unfinished_elsewhere(ownership->context, topic);
    }
    return search.count;
}

bool runner_knows_group(struct runner *runner, struct slice group)
{
    pthread_mutex_lock(&runner->lock);
    bool is_known = group.data != NULL && queue_instance_find_group(runner, group) != NULL;
    pthread_mutex_unlock(&runner->lock);
    return is_known;
}

bool runner_has_discovered(const struct runner *runner)
{
    return runner->is_discovered;
}
