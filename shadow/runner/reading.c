/* Runs the streams that a queue asks for, and tells it what they yield. ingest.h has the rules. */
#include <inttypes.h>

#include "shadow/runner/queue_instance.h"

enum {
    ITEMS_PER_STEP = 2000, /* then the doors get their turn */
    RETRY_MS = 2000,
    BREAKS_TO_WARN = 10, /* in a row, which takes about five seconds */
    REOPEN_MS = 500,
    UNWANTED_MS = 5000, /* after so long without room, the feed's memory and threads go */
};

_Static_assert((int)CONSUMER_SIDE == (int)QUEUE_RETURNS, "the feed's side topic holds the returns");

void reading_stop(struct queue_instance *s, int32_t partition)
{
    struct track *track = queue_instance_track(s, partition);
    if (track->is_running) {
        track->is_running = false;
        s->reading.running--;
        consumer_stop(s->reading.feed, partition);
        queue_stream_stopped(s->queue, partition);
    }
}

void reading_hear_epoch(struct queue_instance *s, int32_t partition, int32_t leader_epoch)
{
    if (s->reading.feed != NULL && consumer_hear_epoch(s->reading.feed, partition, leader_epoch)) {
        reading_stop(s, partition);
    }
}

static void stop_all(struct queue_instance *s)
{
    for (int32_t i = QUEUE_RETURNS; s->reading.running > 0; i++) {
        reading_stop(s, i);
    }
}

static void close_feed(void *feed)
{
    consumer_close(feed);
}

void reading_close(struct queue_instance *s)
{
    if (s->reading.feed == NULL) {
        return;
    }
    stop_all(s);
    consumer_mute(s->reading.feed);
    job_dispose(s, close_feed, s->reading.feed);
    s->reading.feed = NULL;
}

static void on_news(void *context)
{
    struct queue_instance *s = context;
    s->reading.has_news = true;
    runner_wake(s->runner);
}

static bool open_feed(struct queue_instance *s)
{
    if (s->reading.feed == NULL && queue_instance_is_due(s, s->reading.open_ms)) {
        struct failure failure;
        s->reading.open_ms = s->runner->time.now_ms + REOPEN_MS;
        s->reading.feed = consumer_open(s->runner->env, s->runner->topology, &s->runner->feeds,
                                        s->topic, s->letter_topic, on_news, s, &failure);
        if (s->reading.feed == NULL) {
            summary_alarm(s, ALARM_READING, failure.cause);
        }
    }
    return s->reading.feed != NULL;
}

static void steer_streams(struct queue_instance *s)
{
    bool is_stuck = false;
    for (int32_t i = QUEUE_RETURNS; i < queue_partition_count(s->queue); i++) {
        struct track *track = queue_instance_track(s, i);
        is_stuck |= track->stuck_at != QUEUE_NO_OFFSET;
        if (track->is_running && !queue_stream_is_useful(s->queue, i)) {
            reading_stop(s, i);
        }
        int64_t offset = track->is_running ? QUEUE_NO_OFFSET : queue_stream_wanted(s->queue, i);
        if (offset != QUEUE_NO_OFFSET && queue_instance_is_due(s, track->retry_ms) &&
            open_feed(s)) {
            track->is_running = true;
            track->has_told_epoch = i == QUEUE_RETURNS; /* which goes by its anchor alone */
            s->reading.running++;
            consumer_start(s->reading.feed, i, offset);
            queue_stream_started(s->queue, i, offset);
        }
    }
    if (!is_stuck && s->reading.feed != NULL) {
        summary_alarm(s, ALARM_READING, NULL);
    }
}

static void report_stuck(struct queue_instance *s, struct track *track,
                         const struct consumer_item *item)
{
    int32_t partition = item->record.partition;
    bool is_returns = partition == QUEUE_RETURNS;
    track->stuck_at = item->record.offset > 0 ? item->record.offset : 0;
    track->retry_ms = s->runner->time.now_ms + RETRY_MS;
    struct failure failure;
    failure_set(&failure, "partition %" PRId32 " of %s is stopped at offset %" PRId64 ": %s",
                is_returns ? 0 : partition, is_returns ? s->letter_topic : s->topic,
                track->stuck_at, item->cause);
    summary_alarm(s, ALARM_READING, failure.cause);
}

/* Returns whether the stream goes on. */
static bool pass_on(struct queue_instance *s, struct track *track, const struct consumer_item *item)
{
    const struct record *record = &item->record;
    if (item->event == CONSUMER_ERROR) {
        report_stuck(s, track, item);
        return false;
    }
    if (item->event == CONSUMER_OUT_OF_RANGE) {
        queue_stream_out_of_range(s->queue, record->partition);
        return false;
    }
    track->breaks = item->event == CONSUMER_BROKEN ? track->breaks + 1 : 0;
    if (item->event == CONSUMER_BROKEN) {
        if (track->breaks >= BREAKS_TO_WARN) {
            report_stuck(s, track, item);
            track->retry_ms = 0; /* the feed has a back-off of its own */
        }
        return false;
    }
    if (!track->has_told_epoch) {
        track->has_told_epoch = true;
        if (!queue_observe_epoch(s->queue, record->partition, item->leader_epoch)) {
            return false;
        }
    }
    if (record->offset >= track->stuck_at) {
        track->stuck_at = QUEUE_NO_OFFSET;
    }
    if (item->passed.markers > 0) {
        queue_stream_markers(s->queue, record->partition, item->passed.markers);
    }
    if (item->passed.bytes > 0 && record->partition != QUEUE_RETURNS) {
        track->size = track->size != NULL ? track->size : mem_alloc(sizeof *track->size);
        log_size_add(track->size, record->offset, item->batch_end, item->passed.bytes);
    }
    return item->event == CONSUMER_END
               ? queue_stream_end(s->queue, record->partition, record->offset)
               : queue_stream_record(s->queue, record);
}

static void take(struct queue_instance *s, const struct consumer_item *item)
{
    struct track *track = queue_instance_track(s, item->record.partition);
    if (!pass_on(s, track, item)) {
        reading_stop(s, item->record.partition);
    }
}

void reading_step(struct queue_instance *s)
{
    steer_streams(s);
    size_t taken = 0;
    struct consumer_item item;
    while (taken < ITEMS_PER_STEP && s->reading.feed != NULL && queue_wants_records(s->queue) &&
           consumer_next(s->reading.feed, &item)) {
        take(s, &item);
        taken++;
    }
    if (taken > 0) {
        queue_instance_stir(s);
    }
    if (queue_wants_records(s->queue)) {
        s->reading.wanted_ms = s->runner->time.now_ms;
    } else if (s->runner->time.now_ms - s->reading.wanted_ms > UNWANTED_MS) {
        reading_close(s);
    }
}
