/* Writes a queue's dead letters, and creates their topic. */
#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "shadow/cluster/lookup.h"
#include "shadow/queue/letter.h"
#include "shadow/runner/station.h"

enum {
    LETTERS_PER_STEP = 2000,
    PREPARE_RETRY_MS = 2000,
    LABEL_ROOM_BYTES = 64 * 1024, /* a group's name alone may have 32 KiB */
};

/* One write that is under way. */
struct posting {
    struct station *station; /* NULL once the queue has stopped waiting for it */
    struct queue_entry *entry;
    struct posting *prev, *next;
};

static bool create_topic(struct job *job)
{
    struct station *s = job->station;
    struct cluster_view view;
    if (!job_describe(job, s->topic, &view)) {
        return false;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        return failure_set(&job->failure, "the topic %s does not exist", s->topic);
    }
    struct property copied[] = {
        {"max.message.bytes", NULL}, {"min.insync.replicas", NULL}, {NULL, NULL}};
    if (!job_read_settings(job, s->topic, copied)) {
        return false;
    }
    int64_t size = 0;
    char size_text[24];
    bool has_size = slice_to_int64(slice_of(copied[0].value), &size);
    snprintf(size_text, sizeof size_text, "%" PRId64,
             size < INT32_MAX - LABEL_ROOM_BYTES ? size + LABEL_ROOM_BYTES : INT32_MAX);
    const struct property settings[] = {
        {"max.message.bytes", has_size ? size_text : NULL},
        copied[1],
        {"cleanup.policy", "delete"},
        {"retention.ms", "-1"},
        {"retention.bytes", "-1"},
        {NULL, NULL},
    };
    if (!tenure_check(job)) {
        return false;
    }
    if (!inquiry_create_topic(s->inquiry, s->letter_topic,
                              view.topics[0].partitions[0].replica_count, settings,
                              &job->failure)) {
        return job_blame(job, s->inquiry, "create it");
    }
    log_info(job->runner->env->log, "created a dead-letter topic",
             log_text("topic", s->letter_topic));
    return true;
}

/* One whose configuration holdfast may not read is trusted. */
static bool check_topic(struct job *job)
{
    struct station *s = job->station;
    struct property settings[] = {{"cleanup.policy", NULL}, {NULL, NULL}};
    if (!job_read_settings(job, s->letter_topic, settings)) {
        return job->trouble == RUNNER_REFUSED;
    }
    return settings[0].value == NULL || strstr(settings[0].value, "compact") == NULL ||
           failure_set(&job->failure, "it is compacted, so letters of one key would erase each "
                                      "other: set its cleanup.policy to delete");
}

static bool prepare_topic(struct job *job)
{
    const char *name = job->station->letter_topic;
    if (!lookup_is_topic_name(slice_of(name))) {
        return failure_set(&job->failure, "Kafka allows no topic so long a name");
    }
    struct cluster_view view;
    return job_describe(job, name, &view) &&
           (view.topics[0].presence == TOPIC_PRESENT ? check_topic(job) : create_topic(job));
}

static void report_trouble(struct station *s, const char *cause)
{
    struct failure failure;
    failure_set(&failure, "dead letters wait for %s: %s", s->letter_topic, cause);
    summary_alarm(s, ALARM_DEAD_LETTERS, failure.cause);
    s->letters.has_topic = false;
}

static void topic_prepared(struct job *job)
{
    struct station *s = job->station;
    s->letters.is_preparing = false;
    s->letters.has_topic = job->ok;
    s->letters.prepare_ms = s->runner->time.now_ms + PREPARE_RETRY_MS;
    if (!job->ok && !s->runner->is_stopping) {
        report_trouble(s, job->failure.cause);
    }
}

static void end_posting(struct station *s, struct posting *posting, bool written)
{
    DL_DELETE(s->letters.postings, posting);
    posting->station = NULL;
    queue_dead_letter_done(s->queue, posting->entry, written, station_now_ms(s));
}

static void on_answer(void *ticket, const char *error)
{
    struct posting *posting = ticket;
    struct station *s = posting->station;
    if (s != NULL) {
        end_posting(s, posting, error == NULL);
        station_stir(s);
        if (error != NULL) {
            report_trouble(s, error);
        }
    }
    free(posting);
}

void letters_abandon(struct station *s)
{
    while (s->letters.postings != NULL) {
        s->letters.strays_ms = s->runner->time.now_ms + OUTBOX_WRITE_MS;
        end_posting(s, s->letters.postings, false);
    }
}

bool letters_follow_topic(struct station *s, struct uuid id)
{
    if (uuid_equal(id, queue_returns(s->queue).topic_id)) {
        return true;
    }
    if (queue_position(s->queue, QUEUE_RETURNS).cursor > 0) {
        station_recall(s, RUNNER_UNAVAILABLE, "the dead-letter topic was replaced");
    }
    queue_reset_returns(s->queue, id);
    return false;
}

static void post(struct station *s, const struct queue_dead_letter *dead)
{
    struct posting *posting = mem_alloc(sizeof *posting);
    *posting = (struct posting){.station = s, .entry = dead->delivery.entry};
    DL_APPEND(s->letters.postings, posting);

    struct arena arena = {0};
    struct record sealed = letter_seal(
        &(struct letter){*dead->delivery.record, slice_of(s->group), slice_of(s->topic),
                         slice_of(queue_cause_name(dead->cause)), dead->delivery.deliveries},
        &arena);
    enum outbox_style style = dead->has_failed ? OUTBOX_SINGLE : OUTBOX_BATCHED;
    struct outbox **outbox = &s->runner->outboxes[style];
    struct failure failure;
    if (*outbox == NULL) {
        *outbox = outbox_open(s->runner->env, style, on_answer, runner_wake, s->runner, &failure);
    }
    if (*outbox == NULL || !outbox_send(*outbox, s->letter_topic, &sealed, posting, &failure)) {
        on_answer(posting, failure.cause);
    }
    arena_fini(&arena);
}

void letters_step(struct station *s)
{
    if (queue_stats(s->queue).dying == 0) {
        summary_alarm(s, ALARM_DEAD_LETTERS, NULL);
        /* It may be deleted before the next one, and a write would then only time out. */
        s->letters.has_topic &= s->runner->time.now_ms < s->letters.prepare_ms;
        return;
    }
    if (!s->letters.has_topic && !s->letters.is_preparing &&
        station_is_due(s, s->letters.prepare_ms)) {
        s->letters.is_preparing = true;
        job_run(job_new(s->runner, s, sizeof(struct job)), s->crew, prepare_topic, topic_prepared);
    }
    struct queue_dead_letter dead;
    for (size_t i = 0; i < LETTERS_PER_STEP && s->letters.has_topic && save_is_settled(s) &&
                       tenure_holds(s) && queue_take_dead_letter(s->queue, &dead);
         i++) {
        post(s, &dead);
        station_stir(s);
    }
}
