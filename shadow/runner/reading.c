/* Runs the streams that a queue asks for, and tells it what they yield. ingest.h has the rules. */
#include <inttypes.h>

#include "shadow/runner/queue_instance.h"

enum {
    /* Then the front ends get their turn. A whole batch may be one item. */
    ITEMS_PER_STEP = 2000,
    BYTES_PER_STEP = 1 << 20,
    RETRY_MS = 2000,
    BREAKS_TO_WARN = 10, /* in a row, which takes about five seconds */
    CACHE_PATIENCE_MS = 2000,
    CACHE_POLL_MS = 2,
    UNWANTED_MS = 5000, /* after so long without room, the Kafka consumer's memory goes */
};

_Static_assert((int)CONSUMER_DLQ == (int)QUEUE_REDRIVE, "the consumer's second topic is redriven");

void reading_stop(struct queue_instance *s, int32_t partition)
{
    struct partition_io *state = queue_instance_partition(s, partition);
    if (state->is_running) {
        state->is_running = false;
        s->reading.running--;
        consumer_stop(s->reading.kafka_consumer, partition);
        queue_stream_stopped(s->queue, partition);
    }
}

void reading_observe_epoch(struct queue_instance *s, int32_t partition, int32_t leader_epoch)
{
    if (s->reading.kafka_consumer != NULL &&
        consumer_observe_epoch(s->reading.kafka_consumer, partition, leader_epoch)) {
        reading_stop(s, partition);
    }
}

static void stop_all(struct queue_instance *s)
{
    for (int32_t i = QUEUE_REDRIVE; s->reading.running > 0; i++) {
        reading_stop(s, i);
    }
}

void reading_close(struct queue_instance *s)
{
    stop_all(s);
    consumer_close(s->reading.kafka_consumer);
    s->reading.kafka_consumer = NULL;
}

void reading_on_fetched(void *context)
{
    queue_instance_wake(context);
}

static void start_stream(struct queue_instance *s, int32_t partition, int64_t offset)
{
    if (s->reading.kafka_consumer == NULL) {
        s->reading.kafka_consumer =
            consumer_open(s->runner->fetch_pool, s->topic, s->dlq_topic, reading_on_fetched, s);
    }
    struct partition_io *state = queue_instance_partition(s, partition);
    state->is_running = true;
    state->has_reported_epoch = partition == QUEUE_REDRIVE; /* only its last record is checked */
    s->reading.running++;
    consumer_start(s->reading.kafka_consumer, partition, offset);
    queue_stream_started(s->queue, partition, offset);
}

static void start_and_stop_streams(struct queue_instance *s)
{
    bool is_stuck = false;
    for (int32_t i = QUEUE_REDRIVE; i < queue_partition_count(s->queue); i++) {
        struct partition_io *state = queue_instance_partition(s, i);
        is_stuck |= state->stuck_at != QUEUE_NO_OFFSET;
        if (state->is_running && !queue_stream_is_useful(s->queue, i)) {
            reading_stop(s, i);
        }
        int64_t offset = state->is_running ? QUEUE_NO_OFFSET : queue_stream_wanted(s->queue, i);
        if (offset != QUEUE_NO_OFFSET && queue_instance_is_due(s, state->retry_ms)) {
            start_stream(s, i, offset);
        }
    }
    if (!is_stuck && s->reading.kafka_consumer != NULL) {
        summary_alarm(s, ALARM_READING, NULL);
    }
}

static void report_stuck(struct queue_instance *s, struct partition_io *state,
                         const struct consumer_item *item)
{
    int32_t partition = item->record.partition;
    bool is_redrive = partition == QUEUE_REDRIVE;
    state->stuck_at = item->record.offset > 0 ? item->record.offset : 0;
    state->retry_ms = s->runner->time.now_ms + RETRY_MS;
    struct failure failure;
    failure_set(&failure, "partition %" PRId32 " of %s is stopped at offset %" PRId64 ": %s",
                is_redrive ? 0 : partition, is_redrive ? s->dlq_topic : s->topic, state->stuck_at,
                item->cause);
    summary_alarm(s, ALARM_READING, failure.cause);
}

/* Returns whether the stream goes on. */
static bool ingest_item(struct queue_instance *s, struct partition_io *state,
                        const struct consumer_item *item)
{
    const struct record *record = &item->record;
    if (item->event == CONSUMER_ERROR) {
        report_stuck(s, state, item);
        return false;
    }
    if (item->event == CONSUMER_OUT_OF_RANGE) {
        queue_stream_out_of_range(s->queue, record->partition);
        return false;
    }
    state->breaks = item->event == CONSUMER_BROKEN ? state->breaks + 1 : 0;
    if (item->event == CONSUMER_BROKEN) {
        if (state->breaks >= BREAKS_TO_WARN) {
            report_stuck(s, state, item);
            state->retry_ms = 0; /* the Kafka consumer has a back-off of its own */
        }
        return false;
    }
    if (!state->has_reported_epoch) {
        state->has_reported_epoch = true;
        if (!queue_observe_epoch(s->queue, record->partition, item->leader_epoch)) {
            return false;
        }
    }
    if (record->offset >= state->stuck_at) {
        state->stuck_at = QUEUE_NO_OFFSET;
    }
    if (item->passed.markers > 0) {
        queue_stream_markers(s->queue, record->partition, item->passed.markers);
    }
    if (item->passed.bytes > 0 && record->partition != QUEUE_REDRIVE) {
        state->size = state->size != NULL ? state->size : mem_alloc(sizeof *state->size);
        log_size_add(state->size, record->offset, item->batch_end, item->passed.bytes);
    }
    if (item->event == CONSUMER_END) {
        return queue_stream_end(s->queue, record->partition, record->offset);
    }
    bool goes_on = queue_stream_record(s->queue, record);
    if (goes_on && queue_stream_rest_of_batch(s->queue, record)) {
        consumer_skip_batch(s->reading.kafka_consumer);
    }
    return goes_on;
}

static void take(struct queue_instance *s, const struct consumer_item *item)
{
    struct partition_io *state = queue_instance_partition(s, item->record.partition);
    if (!ingest_item(s, state, item)) {
        reading_stop(s, item->record.partition);
    }
}

/* A payload that the cache refuses costs a second read of the log. So reading waits for the cache's
 * writes, unless the disk hangs. */
static bool waits_for_cache(struct queue_instance *s)
{
    uint64_t now_ms = s->runner->time.now_ms;
    if (!payload_cache_is_behind(&s->cache)) {
        s->reading.cache_kept_up_ms = now_ms;
        return false;
    }
    return now_ms - s->reading.cache_kept_up_ms < CACHE_PATIENCE_MS &&
           !queue_instance_is_due(s, now_ms + CACHE_POLL_MS);
}

void reading_step(struct queue_instance *s)
{
    start_and_stop_streams(s);
    size_t taken = 0;
    size_t bytes = 0;
    struct consumer_item item;
    while (taken < ITEMS_PER_STEP && bytes < BYTES_PER_STEP && s->reading.kafka_consumer != NULL &&
           queue_wants_records(s->queue) && !waits_for_cache(s) &&
           consumer_next(s->reading.kafka_consumer, &item)) {
        take(s, &item);
        taken++;
        bytes += item.passed.bytes;
    }
    if (taken > 0) {
        queue_instance_schedule(s);
    }
    if (queue_wants_records(s->queue)) {
        s->reading.wanted_ms = s->runner->time.now_ms;
    } else if (s->runner->time.now_ms - s->reading.wanted_ms > UNWANTED_MS) {
        reading_close(s);
    } else if (s->reading.kafka_consumer != NULL) {
        consumer_pause(s->reading.kafka_consumer);
    }
}
