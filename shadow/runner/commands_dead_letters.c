/* The commands that list and redrive dead letters. */
#include <poll.h>

#include "base/clock.h"
#include "shadow/queue/dead_letter.h"
#include "shadow/runner/command_internal.h"
#include "shadow/runner/dead_letters.h"

enum {
    SCAN_MS = 5000, /* other queues' look-ups wait meanwhile */
    SCAN_POLL_MS = 5,
};

/* A position in the list is an offset, plus this stride for each topic that comes before its own.
 * Every position stays below 2^53, where JavaScript's numbers are exact. */
#define TOPIC_STRIDE (INT64_C(1) << 48)

struct letter_listing {
    struct job job;
    struct queue_command *cmd;
    struct dlq_topics topics;
    uint64_t end_ms;
};

static struct slice excerpt(struct arena *arena, struct slice bytes)
{
    return arena_slice(arena, slice_head(bytes, bytes.size < QUEUE_COMMAND_SHOWN_BYTES
                                                    ? bytes.size
                                                    : QUEUE_COMMAND_SHOWN_BYTES));
}

static void note_letter(struct queue_command *cmd, const struct record *record)
{
    struct dead_letter letter;
    cmd->next_offset = record->offset + 1;
    if (dead_letter_decode(record, cmd->group, cmd->topic, &letter)) {
        cmd->letters[cmd->letter_count++] = (struct shown_letter){
            .origin = {letter.original.partition, letter.original.offset, letter.deliveries},
            .offset = record->offset,
            .written_ms = record->timestamp_ms,
            .cause = excerpt(&cmd->arena, letter.cause),
            .key = excerpt(&cmd->arena, record->key),
            .value = excerpt(&cmd->arena, record->value),
        };
    }
}

/* Leaves `next_offset` at QUEUE_NO_OFFSET if it has reached the topic's end. */
static bool scan(struct letter_listing *l, struct consumer *kafka_consumer, const char *name)
{
    struct queue_command *cmd = l->cmd;
    while (cmd->letter_count < cmd->limit && clock_monotonic_ms() < l->end_ms) {
        struct consumer_item item;
        if (!consumer_next(kafka_consumer, &item)) {
            (void)poll(NULL, 0, SCAN_POLL_MS);
        } else if (item.event == CONSUMER_RECORD) {
            note_letter(cmd, &item.record);
        } else if (item.event == CONSUMER_END || item.event == CONSUMER_OUT_OF_RANGE) {
            cmd->next_offset = QUEUE_NO_OFFSET;
            break;
        } else if (item.event == CONSUMER_BROKEN) {
            consumer_stop(kafka_consumer, CONSUMER_DLQ);
            consumer_start(kafka_consumer, CONSUMER_DLQ, cmd->next_offset);
        } else {
            return failure_set(&l->job.failure, "cannot read %s: %s", name, item.cause);
        }
    }
    return true;
}

static bool read_topic(struct letter_listing *l, const struct dlq_topic *topic, int64_t from)
{
    struct job *job = &l->job;
    struct cluster_view view;
    if (!dlq_topic_describe(job, topic->name, &view)) {
        return false;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        return true;
    }
    const int64_t *start = job_list_offsets(job, &view.topics[0], 1, QUEUE_ADMIN_START);
    if (start == NULL) {
        return false;
    }
    if (*start < 0) {
        return failure_set(&job->failure, "%s has no leader", topic->name);
    }
    from = from > *start ? from : *start;
    if (uuid_equal(topic->redrive.topic_id, view.topics[0].id) && topic->fetch_offset > from) {
        from = topic->fetch_offset;
    }
    struct consumer *kafka_consumer =
        consumer_open(job->runner->fetch_pool, topic->name, topic->name, NULL, NULL);
    l->cmd->next_offset = from;
    consumer_start(kafka_consumer, CONSUMER_DLQ, from);
    bool ok = scan(l, kafka_consumer, topic->name);
    consumer_close(kafka_consumer);
    return ok;
}

static bool read_letters(struct job *job)
{
    struct letter_listing *l = (struct letter_listing *)job;
    struct queue_command *cmd = l->cmd;
    int64_t position = cmd->offset > 0 ? cmd->offset : 0;
    cmd->letters = arena_array(&cmd->arena, cmd->limit, sizeof *cmd->letters);
    cmd->next_offset = QUEUE_NO_OFFSET;
    l->end_ms = clock_monotonic_ms() + SCAN_MS;
    int64_t from = position % TOPIC_STRIDE;
    for (size_t i = (size_t)(position / TOPIC_STRIDE); i < l->topics.count; i++, from = 0) {
        const struct dlq_topic *topic = &l->topics.items[i];
        if ((topic->letters > 0 || i == l->topics.current) && !read_topic(l, topic, from)) {
            return false;
        }
        if (cmd->next_offset != QUEUE_NO_OFFSET) {
            cmd->next_offset += (int64_t)i * TOPIC_STRIDE;
            break;
        }
    }
    return true;
}

static void letters_read(struct job *job)
{
    struct queue_command *cmd = ((struct letter_listing *)job)->cmd;
    cmd->has_job = false;
    if (job->ok) {
        queue_command_end(cmd);
    } else {
        queue_command_fail_job(cmd, job);
    }
}

void queue_command_list_letters(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    if (queue_command_has_queue(cmd)) {
        struct letter_listing *l = job_new(s->runner, s, sizeof *l);
        l->cmd = cmd;
        queue_dlq_topics(s->queue, &l->topics);
        cmd->has_job = true;
        job_run(&l->job, s->executor, read_letters, letters_read);
    }
}

static void await_count(struct queue_command *cmd)
{
    if (!queue_command_has_queue(cmd) || !dlq_count_is_fresh(cmd->instance)) {
        return;
    }
    struct failure failure;
    if (dlq_count_redrive(cmd->instance, &cmd->count, &failure)) {
        queue_command_end_when_saved(cmd);
    } else {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "%s", failure.cause);
    }
}

void queue_command_redrive(struct queue_command *cmd)
{
    if (queue_command_has_queue(cmd)) {
        dlq_count_refresh(cmd->instance);
        cmd->resume = await_count;
    }
}
