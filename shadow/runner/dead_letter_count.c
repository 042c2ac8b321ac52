/*
 * Keeps a queue's count of dead letters equal to what their topics hold, and warns of a retention
 * that would delete them.
 *
 * Queues share a dead-letter topic, so only reading it tells which dead letters are this queue's. A
 * round looks one topic up, and reads it from where the last round ended. After a load, and
 * whenever the log has lost its start, shrunk or been replaced, it reads from the queue's fetch
 * offset instead.
 *
 * Invariants  No dead letter is being written while the topic's end is looked up. So the dead
 *             letters below that end should number what the queue has counted, and the difference
 *             corrects the count.
 *             A loss is believed only when two rounds in a row find it, because a broker's metadata
 *             may lag.
 */
#include "shadow/gate/gate.h"
#include "shadow/queue/dead_letter.h"
#include "shadow/queue/left_letters.h"
#include "shadow/runner/dead_letter_retention.h"
#include "shadow/runner/dead_letters.h"

enum {
    TICK_MS = 1000,
    INTERVAL_MS = 5000,
    EMPTY_INTERVAL_MS = 15000, /* for a topic that has no dead letters of this queue */
    STALL_MS = 10000,
    RECORDS_PER_STEP = 2000,
};

/* What the last round found in one topic. */
struct counted_topic {
    bool is_counted; /* else the next round reads from the fetch offset */
    int64_t start;
    int64_t end;
    int64_t fetch_offset;
    int64_t first_letter;   /* at or below that */
    uint64_t dead_lettered; /* the queue's total at that round */
    int64_t last_offset;    /* the last record read, or QUEUE_NO_OFFSET */
    uint64_t last_fingerprint;
    int64_t oldest_ms; /* the earliest timestamp of its dead letters, or 0 if that is unknown */
    struct topic_retention retention;

    bool is_suspect; /* of a loss, which the next round must find again */
    bool is_forked;  /* a different record is now at `last_offset` */
    bool has_failed;
    bool is_fresh;     /* a round has begun and ended since dlq_count_refresh() */
    uint64_t ended_ms; /* 0 before the first round */
};

struct dlq_lookup {
    struct topic_lookup topic;
    uint64_t round;
    const char *name;
    bool is_present;
    struct uuid id;
    int64_t start;
    int64_t end;
    struct topic_retention retention;
};

struct dlq_counter {
    struct counted_topic topics[DLQ_TOPICS_MAX]; /* in the order of the queue's list */
    uint64_t tick_ms;
    bool is_awaited;
    struct failure failure; /* of the last round that failed */

    enum {
        COUNT_IDLE,
        COUNT_DRAINING, /* until the writes in flight have been acknowledged */
        COUNT_LOOKING_UP,
        COUNT_READING,
    } phase;
    uint64_t round;
    size_t index;
    char name[DLQ_TOPIC_NAME_SIZE];
    bool began_awaited;
    bool is_present;
    struct uuid id;
    bool restarts; /* the log is a different one, with nothing redriven */
    struct counted_topic next;
    uint64_t expected;
    uint64_t found;
    struct consumer *kafka_consumer;
    int64_t count_from;
    int64_t read_offset;
    uint64_t progress_ms;
};

struct dlq_counter *dlq_count_new(void)
{
    return mem_alloc(sizeof(struct dlq_counter));
}

void dlq_count_stop(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    consumer_close(c->kafka_consumer);
    c->kafka_consumer = NULL;
    c->phase = COUNT_IDLE;
    c->round++;
}

void dlq_count_reset(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    dlq_count_stop(s);
    memset(c->topics, 0, sizeof c->topics);
    c->tick_ms = s->runner->time.now_ms + TICK_MS; /* the first delivery goes first */
}

bool dlq_count_blocks_writes(const struct queue_instance *s)
{
    const struct dlq_counter *c = s->dlq.counter;
    return c->phase == COUNT_DRAINING || c->phase == COUNT_LOOKING_UP;
}

/* Warnings. */

static void warn(struct queue_instance *s)
{
    const struct dlq_counter *c = s->dlq.counter;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    struct failure warning;
    bool has_warning = false;
    bool has_failed = false;
    for (size_t i = 0; i < topics.count; i++) {
        const struct dlq_topic *topic = &topics.items[i];
        const struct counted_topic *t = &c->topics[i];
        int64_t age_ms = t->oldest_ms > 0 ? s->runner->time.unix_ms - t->oldest_ms : 0;
        bool is_near = topic->letters > 0 && dlq_retention_is_near(&t->retention, age_ms, t->start);
        if (topic->letters > 0 || (i == topics.current && !has_warning)) {
            has_warning |= dlq_retention_warn(&t->retention, topic->name, is_near, &warning);
        }
        has_failed |= topic->letters > 0 && t->has_failed;
    }
    summary_alarm(s, ALARM_DLQ_RETENTION, has_warning ? warning.cause : NULL);
    summary_alarm(s, ALARM_DLQ_COUNT, has_failed ? c->failure.cause : NULL);
}

/* The end of a round. */

/* The topic gets another round at the next tick. */
static void try_again(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    dlq_count_stop(s);
    c->topics[c->index].is_counted = false;
    c->topics[c->index].ended_ms = 0;
    c->tick_ms = s->runner->time.now_ms + TICK_MS;
}

static void end_round(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    dlq_count_stop(s);
    c->topics[c->index].ended_ms = s->runner->time.now_ms;
    c->topics[c->index].is_fresh = c->began_awaited;
    c->tick_ms = 0;
    warn(s);
    queue_instance_schedule(s);
}

static void fail_round(struct queue_instance *s, const char *cause)
{
    struct dlq_counter *c = s->dlq.counter;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    failure_set(&c->failure, "cannot count the dead letters in %s: %s", topics.items[c->index].name,
                cause);
    c->topics[c->index].has_failed = true;
    end_round(s);
}

/* Whether the log's start has passed dead letters that its retention, then or now, would have
 * kept. */
static bool was_purged(const struct queue_instance *s)
{
    const struct dlq_counter *c = s->dlq.counter;
    const struct counted_topic *last = &c->topics[c->index];
    int64_t age_ms = last->oldest_ms > 0 ? s->runner->time.unix_ms - last->oldest_ms : INT64_MAX;
    return c->is_present && !c->restarts && c->next.end >= last->end &&
           c->next.start > last->start && c->next.start > c->next.first_letter &&
           !dlq_retention_may_delete(&c->next.retention, age_ms) &&
           !(last->retention.is_known && dlq_retention_may_delete(&last->retention, age_ms));
}

static void report_missing(struct queue_instance *s, const char *name, uint64_t count)
{
    struct log *log = s->runner->env->log;
    struct log_field group = log_text("group", s->group);
    struct log_field topic = log_text("topic", name);
    if (was_purged(s)) {
        queue_count_missing_dead_letters(s->queue, QUEUE_TOTAL_SKIPPED, count);
        log_warn(log, "dead letters were purged", group, topic,
                 log_number("count", (int64_t)count));
    } else {
        queue_count_missing_dead_letters(s->queue, QUEUE_TOTAL_GONE, count);
        s->reported_gone += count;
        log_error(log, "dead letters are gone from the log", group, topic,
                  log_number("count", (int64_t)count));
    }
}

static void conclude(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    struct counted_topic *t = &c->topics[c->index];
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    struct dlq_topic *topic = &topics.items[c->index];
    bool ends_redrive = !c->is_present && c->index == 0 && queue_is_redriving(s->queue);
    bool is_loss =
        c->found < c->expected || (c->restarts && topic->fetch_offset > 0) || ends_redrive;
    if (is_loss && !t->is_suspect) {
        t->is_suspect = true;
        try_again(s);
        return;
    }
    if (c->found < c->expected) {
        report_missing(s, topic->name, c->expected - c->found);
    }
    struct dlq_topic before = *topic;
    uint64_t with_found = topic->letters + c->found;
    topic->letters = with_found > c->expected ? with_found - c->expected : 0;
    if (c->restarts) {
        topic->fetch_offset = topic->redrive.end = 0;
    } else if (!c->is_present) {
        topic->redrive.end = topic->fetch_offset;
    }
    topic->redrive.topic_id = c->id;
    if (topic->letters != before.letters || topic->fetch_offset != before.fetch_offset ||
        topic->redrive.end != before.redrive.end || !uuid_equal(c->id, before.redrive.topic_id)) {
        if (c->index == 0 && !queue_is_redriving(s->queue)) {
            reading_stop(s, QUEUE_REDRIVE);
        }
        queue_set_dlq_topics(s->queue, &topics);
    }
    queue_trim_left_letters(s->queue, topic->name, c->next.start, c->is_present ? INT64_MAX : 0);
    if (ends_redrive) {
        queue_observe_start(s->queue, QUEUE_REDRIVE, topic->fetch_offset);
    }
    *t = c->next;
    end_round(s);
}

/* Reading. */

static void note_record(struct queue_instance *s, const struct record *record)
{
    struct dlq_counter *c = s->dlq.counter;
    struct dead_letter letter;
    if (record->offset >= c->count_from &&
        (record->offset >= c->next.fetch_offset ||
         queue_has_left_letter(s->queue, c->name, record->offset)) &&
        dead_letter_decode(record, s->group, s->topic, &letter)) {
        c->found++;
        int64_t written_ms = record->timestamp_ms > 0 ? record->timestamp_ms : 1;
        if (c->next.oldest_ms == 0 || written_ms < c->next.oldest_ms) {
            c->next.oldest_ms = written_ms;
        }
    }
    if (record->offset == c->next.end - 1) {
        c->next.last_offset = record->offset;
        c->next.last_fingerprint = record_fingerprint(record);
    }
}

static void take_item(struct queue_instance *s, const struct consumer_item *item)
{
    struct dlq_counter *c = s->dlq.counter;
    struct counted_topic *t = &c->topics[c->index];
    int64_t offset = item->record.offset;
    if (item->event == CONSUMER_ERROR) {
        fail_round(s, item->cause);
    } else if (item->event == CONSUMER_OUT_OF_RANGE) {
        try_again(s);
    } else if (item->event == CONSUMER_BROKEN) {
        consumer_stop(c->kafka_consumer, CONSUMER_DLQ);
        consumer_start(c->kafka_consumer, CONSUMER_DLQ, c->read_offset);
    } else if (item->event == CONSUMER_RECORD && offset == t->last_offset &&
               offset < c->count_from && record_fingerprint(&item->record) != t->last_fingerprint) {
        t->is_forked = true;
        try_again(s);
    } else {
        if (item->event == CONSUMER_RECORD && offset < c->next.end) {
            note_record(s, &item->record);
        }
        c->read_offset = offset + (item->event == CONSUMER_RECORD);
        c->progress_ms = s->runner->time.now_ms;
        if (c->read_offset >= c->next.end) {
            conclude(s);
        }
    }
}

static void read_some(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    size_t taken = 0;
    struct consumer_item item;
    while (taken < RECORDS_PER_STEP && c->phase == COUNT_READING &&
           consumer_next(c->kafka_consumer, &item)) {
        take_item(s, &item);
        taken++;
    }
    if (taken > 0) {
        queue_instance_schedule(s);
    }
    if (c->phase == COUNT_READING && queue_instance_is_due(s, c->progress_ms + STALL_MS)) {
        fail_round(s, "its leader does not answer, or an open transaction holds it up");
    }
}

static void begin_reading(struct queue_instance *s, const char *name)
{
    struct dlq_counter *c = s->dlq.counter;
    struct runner *runner = s->runner;
    if (c->read_offset >= c->next.end) {
        conclude(s);
        return;
    }
    c->kafka_consumer = consumer_open(runner->fetch_pool, name, name, reading_on_fetched, s);
    consumer_start(c->kafka_consumer, CONSUMER_DLQ, c->read_offset);
    c->progress_ms = runner->time.now_ms;
    c->phase = COUNT_READING;
}

/* Whether all that the last round counted is still there, and still to be redriven. */
static bool can_continue(struct queue_instance *s, const struct dlq_lookup *l)
{
    const struct dlq_counter *c = s->dlq.counter;
    const struct counted_topic *t = &c->topics[c->index];
    bool is_redriving = c->index == 0 && queue_is_redriving(s->queue);
    return t->is_counted && l->is_present && !c->restarts && !l->retention.is_compacted &&
           l->end >= t->end && (l->start == t->start || l->start <= t->first_letter) &&
           (c->next.fetch_offset == t->fetch_offset ||
            (is_redriving && c->next.fetch_offset > t->fetch_offset));
}

static void plan_reading(struct queue_instance *s, const struct dlq_lookup *l,
                         const struct dlq_topics *topics)
{
    struct dlq_counter *c = s->dlq.counter;
    const struct counted_topic *t = &c->topics[c->index];
    const struct dlq_topic *topic = &topics->items[c->index];
    c->found = 0;
    memcpy(c->name, topic->name, sizeof c->name);
    c->next = (struct counted_topic){
        .is_counted = true,
        .start = l->start,
        .end = l->end,
        .fetch_offset = c->restarts ? 0 : topic->fetch_offset,
        .first_letter = c->restarts ? 0 : queue_first_letter(s->queue, topic),
        .dead_lettered = topics->dead_lettered,
        .last_offset = QUEUE_NO_OFFSET,
        .retention = l->retention,
    };
    if (!can_continue(s, l)) {
        c->expected = topic->letters;
        c->read_offset = c->count_from =
            l->start > c->next.first_letter ? l->start : c->next.first_letter;
        return;
    }
    c->expected = c->index == topics->current ? topics->dead_lettered - t->dead_lettered : 0;
    c->next.oldest_ms = t->oldest_ms;
    c->count_from = t->end > c->next.fetch_offset ? t->end : c->next.fetch_offset;
    bool checks_anchor = t->last_offset >= l->start && (l->end > t->end || c->began_awaited);
    c->read_offset = checks_anchor ? t->last_offset : c->count_from;
    if (l->end == t->end) {
        c->next.last_offset = t->last_offset;
        c->next.last_fingerprint = t->last_fingerprint;
    }
}

/* Looking a topic up. */

static bool take_answer(struct dlq_lookup *l)
{
    const struct topic_lookup *found = &l->topic;
    if (found->job.failure.cause[0] != '\0' && !found->is_retention_forbidden) {
        return false;
    }
    if (found->view.topics[0].presence == TOPIC_ABSENT) {
        return true;
    }
    l->is_present = true;
    l->id = found->view.topics[0].id;
    l->start = found->bounds[0].start;
    l->end = found->bounds[0].end;
    l->retention = found->retention;
    return (l->start >= 0 && l->end >= l->start) ||
           failure_set(&l->topic.job.failure, "it has no leader");
}

static void looked_up(struct job *job)
{
    struct dlq_lookup *l = (struct dlq_lookup *)job;
    struct queue_instance *s = job->instance;
    struct dlq_counter *c = s->dlq.counter;
    if (l->round != c->round || s->runner->is_stopping) {
        return;
    }
    if (!take_answer(l)) {
        fail_round(s, job->failure.cause);
        return;
    }
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    const struct dlq_topic *topic = &topics.items[c->index];
    bool is_redriving = c->index == 0 && queue_is_redriving(s->queue);
    struct uuid known = topic->redrive.topic_id;
    c->is_present = l->is_present;
    c->id = l->is_present ? l->id : known;
    bool is_another =
        !uuid_equal(c->id, known) && (!uuid_is_zero(known) || topic->fetch_offset > 0);
    /* Without an id, a topic that comes back cannot be told from the one that went. */
    c->restarts = l->is_present
                      ? is_another || l->end < topic->fetch_offset || c->topics[c->index].is_forked
                      : uuid_is_zero(known) && !is_redriving;
    if (is_redriving && (c->restarts || !uuid_equal(c->id, known))) {
        c->topics[0].is_forked = false;
        fail_round(s, "it was truncated or replaced while letters were being redriven from it");
        c->topics[0].is_counted = false; /* the log check rewinds the queue */
        return;
    }
    if (is_redriving && topic->fetch_offset < l->start) {
        reading_stop(
            s, QUEUE_REDRIVE); /* or dead letters that it has fetched would count as missing */
    }
    plan_reading(s, l, &topics);
    begin_reading(s, l->name);
}

static void begin_lookup(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    const char *name = topics.items[c->index].name;
    c->began_awaited = c->is_awaited;
    if (s->runner->gate != NULL &&
        gate_holds_topic(s->runner->gate, slice_of(name), (struct uuid){0})) {
        fail_round(s, "the recovery gate holds it: see holdfast status");
        return;
    }
    struct dlq_lookup *l = job_new(s->runner, s, sizeof *l);
    l->round = c->round;
    l->name = arena_string(&l->topic.job.arena, slice_of(name));
    l->topic.partition_count = 1;
    l->topic.wants_retention = true;
    c->phase = COUNT_LOOKING_UP;
    topic_lookup_run(&l->topic, name, looked_up);
}

/* Takes the topic that has waited longest, among those that are due. */
static void choose_topic(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    uint64_t now_ms = s->runner->time.now_ms;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    c->tick_ms = now_ms - now_ms % TICK_MS + TICK_MS;
    for (size_t i = 0; i < topics.count; i++) {
        const struct counted_topic *t = &c->topics[i];
        bool has_letters = topics.items[i].letters > 0 || (i == 0 && queue_is_redriving(s->queue));
        bool is_watched = has_letters || i == topics.current || t->has_failed;
        bool is_due = t->ended_ms == 0 || (c->is_awaited && !t->is_fresh) ||
                      (is_watched &&
                       now_ms >= runner_next_round_ms(
                                     t->ended_ms, has_letters ? INTERVAL_MS : EMPTY_INTERVAL_MS));
        if (is_due && (c->phase == COUNT_IDLE || t->ended_ms < c->topics[c->index].ended_ms)) {
            c->phase = COUNT_DRAINING;
            c->index = i;
        }
    }
}

void dlq_count_step(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    c->is_awaited &= s->commands != NULL;
    if (c->phase == COUNT_READING) {
        read_some(s);
    } else if (c->phase == COUNT_IDLE && queue_instance_is_due(s, c->tick_ms)) {
        choose_topic(s);
    }
    if (c->phase == COUNT_DRAINING && s->dlq.writes == NULL) {
        begin_lookup(s);
    }
}

/* Redriving. */

void dlq_count_refresh(struct queue_instance *s)
{
    struct dlq_counter *c = s->dlq.counter;
    for (size_t i = 0; i < DLQ_TOPICS_MAX; i++) {
        c->topics[i].is_fresh = false;
    }
    c->is_awaited = true;
    c->began_awaited = false;
    c->tick_ms = 0;
    queue_instance_schedule(s);
}

bool dlq_count_is_fresh(const struct queue_instance *s)
{
    const struct dlq_counter *c = s->dlq.counter;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    bool is_fresh = true;
    for (size_t i = 0; i < topics.count; i++) {
        is_fresh &= c->topics[i].is_fresh;
    }
    return is_fresh;
}

bool dlq_count_bounds(const struct queue_instance *s, size_t index, int64_t *start, int64_t *end,
                      struct failure *failure)
{
    const struct dlq_counter *c = s->dlq.counter;
    *start = c->topics[index].start;
    *end = c->topics[index].end;
    return !c->topics[index].has_failed || failure_set(failure, "%s", c->failure.cause);
}

/* An earlier topic that cannot be read keeps its dead letters and its warning, and stops no
 * other. */
bool dlq_count_redrive(struct queue_instance *s, uint64_t *count, struct failure *failure)
{
    struct dlq_counter *c = s->dlq.counter;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    dlq_count_stop(s);
    c->is_awaited = false;
    *count = 0;
    bool has_left_letters = false;
    for (size_t i = 0; i < topics.count; i++) {
        const struct counted_topic *t = &c->topics[i];
        struct dlq_topic *topic = &topics.items[i];
        uint64_t later = i == topics.current ? topics.dead_lettered - t->dead_lettered : 0;
        if (t->has_failed) {
            has_left_letters |= topic->letters > 0 || i == topics.current;
        } else if (topic->letters > later) {
            *count += topic->letters - later;
            topic->redrive.end = t->end;
        }
    }
    if (has_left_letters && *count == 0) {
        *failure = c->failure;
        return false;
    }
    queue_set_dlq_topics(s->queue, &topics);
    return true;
}
