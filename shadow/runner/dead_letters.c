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

struct letter_writer {
    char *default_topic;
    char topic[LETTER_TOPIC_NAME_SIZE]; /* the one that new letters go to */
    size_t topic_count;                 /* in the queue's list */
    bool has_topic;
    bool is_preparing;
    uint64_t prepare_ms;
    size_t refused_bytes;        /* of the largest letter that did not fit since the last prepare */
    struct failure size_failure; /* why the topic's limit could not be raised, or empty */
};

/* One write that is under way. */
struct posting {
    struct queue_instance *queue_instance; /* NULL once the queue has stopped waiting for it */
    struct queue_dead_letter dead;
    enum producer_style style;
    size_t bytes;
    struct posting *prev, *next;
};

struct preparation {
    struct job job;
    const char *topic;
    size_t refused_bytes;
};

void letters_init(struct queue_instance *s)
{
    s->letters.writer = mem_alloc(sizeof *s->letters.writer);
    s->letters.writer->default_topic = mem_format("%s" LETTER_SUFFIX, s->topic);
    s->letters.counter = letter_count_new();
}

void letters_fini(struct queue_instance *s)
{
    free(s->letters.writer->default_topic);
    free(s->letters.writer);
    free(s->letters.counter);
    free(s->letter_topic);
}

static void report_trouble(struct queue_instance *s, const char *topic, const char *cause)
{
    struct failure failure;
    failure_set(&failure, "dead letters wait for %s: %s", topic, cause);
    summary_alarm(s, ALARM_DEAD_LETTERS, failure.cause);
    s->letters.writer->has_topic = false;
}

/* The queue's list of topics. */

void letters_load(struct queue_instance *s)
{
    struct letter_writer *w = s->letters.writer;
    struct letter_topics topics;
    queue_letter_topics(s->queue, &topics);
    memcpy(w->topic, topics.items[topics.current].name, sizeof w->topic);
    w->topic_count = topics.count;
    w->has_topic = false;
    free(s->letter_topic);
    s->letter_topic = mem_string(topics.items[0].name);
    letter_count_reset(s);
}

/* Letters in a queue's own topic would be delivered again, and fail again, without end. */
static const char *configured_topic(const struct queue_instance *s)
{
    const char *name = s->rule->dead_letter_topic;
    return name != NULL && strcmp(name, s->topic) != 0 ? name : s->letters.writer->default_topic;
}

/* The topic's place in the list, or LETTER_TOPICS_MAX if there is no room. An earlier topic with no
 * letters is kept while there is: its cursor says which of its letters have been redriven. */
static size_t place_of(struct letter_topics *topics, const char *name)
{
    size_t spare = topics->count;
    for (size_t i = 0; i < topics->count; i++) {
        if (strcmp(topics->items[i].name, name) == 0) {
            return i;
        }
        if (spare == LETTER_TOPICS_MAX && i > 0 && topics->items[i].letters == 0) {
            spare = i;
        }
    }
    if (spare < LETTER_TOPICS_MAX) {
        topics->count += spare == topics->count;
        topics->items[spare] = (struct letter_topic){0};
        snprintf(topics->items[spare].name, LETTER_TOPIC_NAME_SIZE, "%s", name);
    }
    return spare;
}

/* Returns whether letters go to the configured topic now. */
static bool follow_setting(struct queue_instance *s)
{
    struct letter_writer *w = s->letters.writer;
    const char *name = configured_topic(s);
    if (strcmp(name, w->topic) == 0) {
        return true;
    }
    if (s->letters.postings != NULL || w->is_preparing) {
        return false;
    }
    struct letter_topics topics;
    queue_letter_topics(s->queue, &topics);
    topics.current = place_of(&topics, name);
    if (topics.current == LETTER_TOPICS_MAX) {
        report_trouble(s, name,
                       "the queue has letters in too many earlier topics: redrive them, or set "
                       "dead_letter_topic back");
        return false;
    }
    queue_set_letter_topics(s->queue, &topics);
    memcpy(w->topic, topics.items[topics.current].name, sizeof w->topic);
    w->topic_count = topics.count;
    w->has_topic = false;
    w->prepare_ms = 0;
    letter_count_reset(s);
    return true;
}

/* A queue redrives from one topic at a time. This turns to the next once that one is finished. */
static void follow_redrive(struct queue_instance *s)
{
    if (s->letters.writer->topic_count == 1 || queue_is_redriving(s->queue) ||
        s->survey.is_running) { /* which reads `letter_topic` on its own thread */
        return;
    }
    struct letter_topics topics;
    queue_letter_topics(s->queue, &topics);
    for (size_t i = 1; i < topics.count; i++) {
        struct letter_topic next = topics.items[i];
        if (next.cursor < next.returns.end) {
            topics.items[i] = topics.items[0];
            topics.items[0] = next;
            topics.current = topics.current == i ? 0 : topics.current == 0 ? i : topics.current;
            reading_close(s);
            *queue_instance_track(s, QUEUE_RETURNS) = (struct track){.stuck_at = QUEUE_NO_OFFSET};
            queue_set_letter_topics(s->queue, &topics);
            letters_load(s);
            queue_instance_stir(s);
            return;
        }
    }
}

bool letters_follow_topic(struct queue_instance *s, struct uuid id)
{
    if (uuid_equal(id, queue_returns(s->queue).topic_id)) {
        return true;
    }
    if (queue_position(s->queue, QUEUE_RETURNS).cursor > 0) {
        queue_instance_recall(s, RUNNER_UNAVAILABLE, "the dead-letter topic was replaced");
    }
    queue_reset_returns(s->queue, id);
    letter_count_reset(s);
    return false;
}

/* Writing. */

static bool prepare_topic(struct job *job)
{
    const struct preparation *p = (struct preparation *)job;
    return letter_topic_prepare(job, p->topic, p->refused_bytes);
}

static void topic_prepared(struct job *job)
{
    struct queue_instance *s = job->queue_instance;
    struct letter_writer *w = s->letters.writer;
    w->is_preparing = false;
    w->has_topic = job->ok;
    w->prepare_ms = s->runner->time.now_ms + PREPARE_RETRY_MS;
    if (job->ok && ((struct preparation *)job)->refused_bytes > 0) {
        w->size_failure = job->failure;
    }
    if (!job->ok && !s->runner->is_stopping) {
        report_trouble(s, w->topic, job->failure.cause);
    }
}

static void begin_preparing(struct queue_instance *s)
{
    struct letter_writer *w = s->letters.writer;
    struct preparation *p = job_new(s->runner, s, sizeof *p);
    p->topic = arena_string(&p->job.arena, slice_of(w->topic));
    p->refused_bytes = w->refused_bytes;
    w->refused_bytes = 0;
    w->is_preparing = true;
    job_run(&p->job, s->executor, prepare_topic, topic_prepared);
}

static void end_posting(struct queue_instance *s, struct posting *posting, bool written)
{
    DL_DELETE(s->letters.postings, posting);
    posting->queue_instance = NULL;
    queue_dead_letter_done(s->queue, posting->dead.delivery.entry, written,
                           queue_instance_now_ms(s));
    queue_instance_stir(s);
}

static void on_answer(void *ticket, enum producer_result result, const char *error);

/* On false, no answer follows. */
static bool send_letter(struct posting *posting, struct failure *failure)
{
    struct queue_instance *s = posting->queue_instance;
    const struct queue_dead_letter *dead = &posting->dead;
    struct arena arena = {0};
    struct record sealed = letter_seal(
        &(struct letter){*dead->delivery.record, slice_of(s->group), slice_of(s->topic),
                         slice_of(queue_cause_name(dead->cause)), dead->delivery.deliveries},
        &arena);
    posting->bytes = record_size(&sealed);
    struct producer *outbox = outboxes_get(s->runner, posting->style, on_answer, failure);
    bool ok = outbox != NULL &&
              producer_send(outbox, s->letters.writer->topic, &sealed, posting, failure);
    arena_fini(&arena);
    return ok;
}

/* A letter that is too large goes out again at once, in the next style. */
static void on_answer(void *ticket, enum producer_result result, const char *error)
{
    struct posting *posting = ticket;
    struct queue_instance *s = posting->queue_instance;
    if (s == NULL) {
        free(posting);
        return;
    }
    struct letter_writer *w = s->letters.writer;
    struct failure failure;
    if (result == PRODUCER_TOO_LARGE && posting->style + 1 < PRODUCER_STYLE_COUNT) {
        posting->style++;
        if (owner_epoch_holds(s) && send_letter(posting, &failure)) {
            return;
        }
    } else if (result == PRODUCER_TOO_LARGE) {
        w->refused_bytes = posting->bytes > w->refused_bytes ? posting->bytes : w->refused_bytes;
        error = w->size_failure.cause[0] != '\0' ? w->size_failure.cause : error;
    }
    end_posting(s, posting, result == PRODUCER_WRITTEN);
    if (result != PRODUCER_WRITTEN) {
        report_trouble(s, w->topic, error);
    }
    free(posting);
}

static void post(struct queue_instance *s, const struct queue_dead_letter *dead)
{
    size_t bytes = dead->delivery.record->size;
    struct posting *posting = mem_alloc(sizeof *posting);
    *posting = (struct posting){.queue_instance = s, .dead = *dead};
    posting->style = bytes > ZSTD_FROM_BYTES                       ? PRODUCER_ZSTD
                     : bytes > GZIP_FROM_BYTES || dead->has_failed ? PRODUCER_GZIP
                                                                   : PRODUCER_BATCHED;
    struct failure failure;
    if (send_letter(posting, &failure)) {
        DL_APPEND(s->letters.postings, posting);
        return;
    }
    queue_dead_letter_done(s->queue, dead->delivery.entry, false, queue_instance_now_ms(s));
    report_trouble(s, s->letters.writer->topic, failure.cause);
    free(posting);
}

void letters_abandon(struct queue_instance *s)
{
    while (s->letters.postings != NULL) {
        s->letters.strays_ms = s->runner->time.now_ms + PRODUCER_WRITE_MS;
        end_posting(s, s->letters.postings, false);
    }
    letter_count_reset(s);
}

void letters_step(struct queue_instance *s)
{
    struct letter_writer *w = s->letters.writer;
    bool has_name = follow_setting(s);
    follow_redrive(s);
    letter_count_step(s);
    if (!has_name) {
        return;
    }
    if (queue_stats(s->queue).dying == 0) {
        summary_alarm(s, ALARM_DEAD_LETTERS, NULL);
        w->size_failure.cause[0] = '\0';
        /* It may be deleted before the next one, and a write would then only time out. */
        w->has_topic &= s->runner->time.now_ms < w->prepare_ms;
        return;
    }
    if (!w->has_topic && !w->is_preparing && queue_instance_is_due(s, w->prepare_ms)) {
        begin_preparing(s);
    }
    struct queue_dead_letter dead;
    for (size_t i = 0;
         i < LETTERS_PER_STEP && w->has_topic && !letter_count_holds_letters(s) &&
         save_is_settled(s) && owner_epoch_holds(s) && queue_take_dead_letter(s->queue, &dead);
         i++) {
        post(s, &dead);
        queue_instance_stir(s);
    }
}
