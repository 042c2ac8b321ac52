/* Writes a queue's dead letters, and follows its `dead_letter_topic`. */
#include "shadow/runner/dead_letters.h"

#include <stdio.h>
#include <utlist.h>

#include "shadow/queue/dead_letter.h"

enum {
    LETTERS_PER_STEP = 2000,
    PREPARE_RETRY_MS = 2000,
    /* Records above these sizes begin with gzip, and with zstd. A broker answers a request above
     * its socket.request.max.bytes by closing the connection, and not with "too large". */
    GZIP_FROM_BYTES = 1 << 20,
    ZSTD_FROM_BYTES = 64 << 20,
};

struct dlq_writer {
    char *default_topic;
    char topic[DLQ_TOPIC_NAME_SIZE]; /* the one that new dead letters go to */
    size_t topic_count;              /* in the queue's list */
    bool has_topic;
    bool is_preparing;
    uint64_t prepare_ms;
    size_t refused_bytes;        /* the largest write refused since the last prepare */
    struct failure size_failure; /* why the topic's limit could not be raised, or empty */
};

/* One write that is in flight. */
struct dlq_write {
    struct queue_instance *instance; /* NULL once the queue has stopped waiting for it */
    struct queue_dead_letter dead;
    enum producer_style style;
    size_t bytes;
    struct dlq_write *prev, *next;
};

struct prepare_job {
    struct job job;
    const char *topic;
    size_t refused_bytes;
};

void dead_letters_init(struct queue_instance *s)
{
    s->dlq.writer = mem_alloc(sizeof *s->dlq.writer);
    s->dlq.writer->default_topic = mem_format("%s" DLQ_SUFFIX, s->topic);
    s->dlq.counter = dlq_count_new();
}

void dead_letters_fini(struct queue_instance *s)
{
    free(s->dlq.writer->default_topic);
    free(s->dlq.writer);
    free(s->dlq.counter);
    free(s->dlq_topic);
}

static void report_write_failure(struct queue_instance *s, const char *topic, const char *cause)
{
    struct failure failure;
    failure_set(&failure, "dead letters wait for %s: %s", topic, cause);
    summary_alarm(s, ALARM_DEAD_LETTERS, failure.cause);
    s->dlq.writer->has_topic = false;
}

/* The queue's list of topics. */

void dead_letters_load(struct queue_instance *s)
{
    struct dlq_writer *w = s->dlq.writer;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    memcpy(w->topic, topics.items[topics.current].name, sizeof w->topic);
    w->topic_count = topics.count;
    w->has_topic = false;
    free(s->dlq_topic);
    s->dlq_topic = mem_string(topics.items[0].name);
    dlq_count_reset(s);
}

/* Dead letters in a queue's own topic would be delivered again, and fail again, without end. */
static const char *configured_topic(const struct queue_instance *s)
{
    const char *name = s->rule->dead_letter_topic;
    return name != NULL && strcmp(name, s->topic) != 0 ? name : s->dlq.writer->default_topic;
}

/* The topic's index in the list, or DLQ_TOPICS_MAX if the list is full. An earlier topic with no
 * dead letters is kept while there is room: its fetch offset says which of its dead letters have
 * been redriven. */
static size_t index_of(struct dlq_topics *topics, const char *name)
{
    size_t spare = topics->count;
    for (size_t i = 0; i < topics->count; i++) {
        if (strcmp(topics->items[i].name, name) == 0) {
            return i;
        }
        if (spare == DLQ_TOPICS_MAX && i > 0 && topics->items[i].letters == 0) {
            spare = i;
        }
    }
    if (spare < DLQ_TOPICS_MAX) {
        topics->count += spare == topics->count;
        topics->items[spare] = (struct dlq_topic){0};
        snprintf(topics->items[spare].name, DLQ_TOPIC_NAME_SIZE, "%s", name);
    }
    return spare;
}

/* Returns whether dead letters go to the configured topic now. */
static bool follow_setting(struct queue_instance *s)
{
    struct dlq_writer *w = s->dlq.writer;
    const char *name = configured_topic(s);
    if (strcmp(name, w->topic) == 0) {
        return true;
    }
    if (s->dlq.writes != NULL || w->is_preparing) {
        return false;
    }
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    topics.current = index_of(&topics, name);
    if (topics.current == DLQ_TOPICS_MAX) {
        report_write_failure(
            s, name,
            "the queue has letters in too many earlier topics: redrive them, or set "
            "dead_letter_topic back");
        return false;
    }
    queue_set_dlq_topics(s->queue, &topics);
    memcpy(w->topic, topics.items[topics.current].name, sizeof w->topic);
    w->topic_count = topics.count;
    w->has_topic = false;
    w->prepare_ms = 0;
    dlq_count_reset(s);
    return true;
}

void dead_letters_turn_to(struct queue_instance *s, size_t index)
{
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    struct dlq_topic next = topics.items[index];
    topics.items[index] = topics.items[0];
    topics.items[0] = next;
    topics.current = topics.current == index ? 0 : topics.current == 0 ? index : topics.current;
    reading_close(s);
    *queue_instance_partition(s, QUEUE_REDRIVE) =
        (struct partition_io){.stuck_at = QUEUE_NO_OFFSET};
    queue_set_dlq_topics(s->queue, &topics);
    dead_letters_load(s);
    queue_instance_schedule(s);
}

/* A queue redrives from one topic at a time. This turns to the next once that one is finished. */
static void follow_redrive(struct queue_instance *s)
{
    if (s->dlq.writer->topic_count == 1 || queue_is_redriving(s->queue) ||
        s->log_check.is_running) { /* it reads `dlq_topic` on another thread */
        return;
    }
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    for (size_t i = 1; i < topics.count; i++) {
        if (topics.items[i].fetch_offset < topics.items[i].redrive.end) {
            dead_letters_turn_to(s, i);
            return;
        }
    }
}

bool dead_letters_follow_topic(struct queue_instance *s, struct uuid id)
{
    if (uuid_equal(id, queue_redrive_source(s->queue).topic_id)) {
        return true;
    }
    if (queue_position(s->queue, QUEUE_REDRIVE).fetch_offset > 0) {
        queue_instance_recall(s, RUNNER_UNAVAILABLE, "the dead-letter topic was replaced");
    }
    queue_reset_redrive(s->queue, id);
    dlq_count_reset(s);
    return false;
}

/* Writing. */

static bool prepare_topic(struct job *job)
{
    const struct prepare_job *p = (struct prepare_job *)job;
    return dlq_topic_prepare(job, p->topic, p->refused_bytes);
}

static void topic_prepared(struct job *job)
{
    struct queue_instance *s = job->instance;
    struct dlq_writer *w = s->dlq.writer;
    w->is_preparing = false;
    w->has_topic = job->ok;
    w->prepare_ms = s->runner->time.now_ms + PREPARE_RETRY_MS;
    if (job->ok && ((struct prepare_job *)job)->refused_bytes > 0) {
        w->size_failure = job->failure;
    }
    if (!job->ok && !s->runner->is_stopping) {
        report_write_failure(s, w->topic, job->failure.cause);
    }
}

static void begin_preparing(struct queue_instance *s)
{
    struct dlq_writer *w = s->dlq.writer;
    struct prepare_job *p = job_new(s->runner, s, sizeof *p);
    p->topic = arena_string(&p->job.arena, slice_of(w->topic));
    p->refused_bytes = w->refused_bytes;
    w->refused_bytes = 0;
    w->is_preparing = true;
    job_run(&p->job, s->executor, prepare_topic, topic_prepared);
}

static void end_write(struct queue_instance *s, struct dlq_write *write, bool written)
{
    DL_DELETE(s->dlq.writes, write);
    write->instance = NULL;
    queue_dead_letter_done(s->queue, write->dead.delivery.entry, written, queue_instance_now_ms(s));
    queue_instance_schedule(s);
}

static void on_produced(void *context, enum producer_result result, const char *error);

/* On false, on_produced() will not be called. */
static bool send_letter(struct dlq_write *write, struct failure *failure)
{
    struct queue_instance *s = write->instance;
    const struct queue_dead_letter *dead = &write->dead;
    struct arena arena = {0};
    struct record encoded = dead_letter_encode(
        &(struct dead_letter){*dead->delivery.record, slice_of(s->group), slice_of(s->topic),
                              slice_of(queue_cause_name(dead->cause)), dead->delivery.deliveries,
                              queue_error_of(s->queue, dead->delivery.entry)},
        &arena);
    write->bytes = record_size(&encoded);
    struct producer *producer = dlq_producers_get(s->runner, write->style, on_produced, failure);
    bool ok =
        producer != NULL && producer_send(producer, s->dlq.writer->topic, &encoded, write, failure);
    arena_fini(&arena);
    return ok;
}

/* A dead letter that is too large goes out again at once, in the next style. */
static void on_produced(void *context, enum producer_result result, const char *error)
{
    struct dlq_write *write = context;
    struct queue_instance *s = write->instance;
    if (s == NULL) {
        free(write);
        return;
    }
    struct dlq_writer *w = s->dlq.writer;
    struct failure failure;
    if (result == PRODUCER_TOO_LARGE && write->style + 1 < PRODUCER_STYLE_COUNT) {
        write->style++;
        if (owner_epoch_holds(s) && send_letter(write, &failure)) {
            return;
        }
    } else if (result == PRODUCER_TOO_LARGE) {
        w->refused_bytes = write->bytes > w->refused_bytes ? write->bytes : w->refused_bytes;
        error = w->size_failure.cause[0] != '\0' ? w->size_failure.cause : error;
    }
    end_write(s, write, result == PRODUCER_WRITTEN);
    if (result != PRODUCER_WRITTEN) {
        report_write_failure(s, w->topic, error);
    }
    free(write);
}

static void begin_write(struct queue_instance *s, const struct queue_dead_letter *dead)
{
    size_t bytes = dead->delivery.record->size;
    struct dlq_write *write = mem_alloc(sizeof *write);
    *write = (struct dlq_write){.instance = s, .dead = *dead};
    write->style = bytes > ZSTD_FROM_BYTES                       ? PRODUCER_ZSTD
                   : bytes > GZIP_FROM_BYTES || dead->has_failed ? PRODUCER_GZIP
                                                                 : PRODUCER_BATCHED;
    struct failure failure;
    if (send_letter(write, &failure)) {
        DL_APPEND(s->dlq.writes, write);
        return;
    }
    queue_dead_letter_done(s->queue, dead->delivery.entry, false, queue_instance_now_ms(s));
    report_write_failure(s, s->dlq.writer->topic, failure.cause);
    free(write);
}

void dead_letters_abandon(struct queue_instance *s)
{
    while (s->dlq.writes != NULL) {
        s->dlq.abandoned_until_ms = s->runner->time.now_ms + PRODUCER_WRITE_MS;
        end_write(s, s->dlq.writes, false);
    }
    dlq_count_reset(s);
}

static bool may_write(const struct queue_instance *s)
{
    return s->dlq.writer->has_topic && !dlq_count_blocks_writes(s) && commit_is_mirrored(s) &&
           owner_epoch_holds(s);
}

void dead_letters_step(struct queue_instance *s)
{
    struct dlq_writer *w = s->dlq.writer;
    bool has_name = follow_setting(s);
    follow_redrive(s);
    dlq_count_step(s);
    if (!has_name) {
        return;
    }
    if (queue_stats(s->queue).dying == 0) {
        summary_alarm(s, ALARM_DEAD_LETTERS, NULL);
        w->size_failure.cause[0] = '\0';
        /* The topic may be deleted before the next dead letter, whose write would then only time
         * out. */
        w->has_topic &= s->runner->time.now_ms < w->prepare_ms;
        return;
    }
    if (!w->has_topic && !w->is_preparing && queue_instance_is_due(s, w->prepare_ms)) {
        begin_preparing(s);
    }
    for (size_t i = 0; i < LETTERS_PER_STEP && may_write(s); i++) {
        struct queue_dead_letter dead;
        if (!queue_take_dead_letter(s->queue, &dead)) {
            break;
        }
        begin_write(s, &dead);
        queue_instance_schedule(s);
    }
}
