/* The orders that list and redrive dead letters. */
#include <poll.h>

#include "base/clock.h"
#include "shadow/queue/dead_letter.h"
#include "shadow/runner/command_internal.h"
#include "shadow/runner/dead_letters.h"

enum {
    SCAN_MS = 5000, /* other queues' look-ups wait meanwhile */
    SCAN_NAP_MS = 5,
};

/* A place in the list is an offset, plus this for each topic that comes before its own. It keeps
 * every place below 2^53, where JavaScript's numbers are exact. */
#define TOPIC_STRIDE (INT64_C(1) << 48)

struct letter_listing {
    struct job job;
    struct queue_command *order;
    struct letter_topics topics;
    uint64_t end_ms;
};

static struct slice excerpt(struct arena *arena, struct slice bytes)
{
    return arena_slice(arena, slice_head(bytes, bytes.size < QUEUE_COMMAND_SHOWN_BYTES
                                                    ? bytes.size
                                                    : QUEUE_COMMAND_SHOWN_BYTES));
}

static void note_letter(struct queue_command *order, const struct record *record)
{
    struct letter letter;
    order->next_offset = record->offset + 1;
    if (letter_open(record, order->group, order->topic, &letter)) {
        order->letters[order->letter_count++] = (struct shown_letter){
            .origin = {letter.original.partition, letter.original.offset, letter.deliveries},
            .offset = record->offset,
            .written_ms = record->timestamp_ms,
            .cause = excerpt(&order->arena, letter.cause),
            .key = excerpt(&order->arena, record->key),
            .value = excerpt(&order->arena, record->value),
        };
    }
}

/* Leaves `next_offset` at QUEUE_NO_OFFSET if it has reached the topic's end. */
static bool scan(struct letter_listing *l, struct consumer *feed, const char *name)
{
    struct queue_command *order = l->order;
    while (order->letter_count < order->limit && clock_monotonic_ms() < l->end_ms) {
        struct consumer_item item;
        if (!consumer_next(feed, &item)) {
            (void)poll(NULL, 0, SCAN_NAP_MS);
        } else if (item.event == CONSUMER_RECORD) {
            note_letter(order, &item.record);
        } else if (item.event == CONSUMER_END || item.event == CONSUMER_OUT_OF_RANGE) {
            order->next_offset = QUEUE_NO_OFFSET;
            break;
        } else if (item.event == CONSUMER_BROKEN) {
            consumer_stop(feed, CONSUMER_SIDE);
            consumer_start(feed, CONSUMER_SIDE, order->next_offset);
        } else {
            return failure_set(&l->job.failure, "cannot read %s: %s", name, item.cause);
        }
    }
    return true;
}

static bool read_topic(struct letter_listing *l, const struct letter_topic *topic, int64_t from)
{
    struct job *job = &l->job;
    struct cluster_view view;
    if (!letter_topic_describe(job, topic->name, &view)) {
        return false;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        return true;
    }
    const int64_t *start = job_find_offsets(job, &view.topics[0], 1, QUEUE_ADMIN_START);
    if (start == NULL) {
        return false;
    }
    if (*start < 0) {
        return failure_set(&job->failure, "%s has no leader", topic->name);
    }
    from = from > *start ? from : *start;
    if (uuid_equal(topic->returns.topic_id, view.topics[0].id) && topic->cursor > from) {
        from = topic->cursor;
    }
    struct consumer *feed =
        consumer_open(job->runner->env, job->runner->topology, &job->runner->feeds, topic->name,
                      topic->name, NULL, NULL, &job->failure);
    if (feed == NULL) {
        return false;
    }
    l->order->next_offset = from;
    consumer_start(feed, CONSUMER_SIDE, from);
    bool ok = scan(l, feed, topic->name);
    consumer_close(feed);
    return ok;
}

static bool read_letters(struct job *job)
{
    struct letter_listing *l = (struct letter_listing *)job;
    struct queue_command *order = l->order;
    int64_t place = order->offset > 0 ? order->offset : 0;
    order->letters = arena_array(&order->arena, order->limit, sizeof *order->letters);
    order->next_offset = QUEUE_NO_OFFSET;
    l->end_ms = clock_monotonic_ms() + SCAN_MS;
    int64_t from = place % TOPIC_STRIDE;
    for (size_t i = (size_t)(place / TOPIC_STRIDE); i < l->topics.count; i++, from = 0) {
        const struct letter_topic *topic = &l->topics.items[i];
        if ((topic->letters > 0 || i == l->topics.current) && !read_topic(l, topic, from)) {
            return false;
        }
        if (order->next_offset != QUEUE_NO_OFFSET) {
            order->next_offset += (int64_t)i * TOPIC_STRIDE;
            break;
        }
    }
    return true;
}

static void letters_read(struct job *job)
{
    struct queue_command *order = ((struct letter_listing *)job)->order;
    order->has_job = false;
    if (job->ok) {
        queue_command_end(order);
    } else {
        queue_command_fail(
            order, job->trouble == RUNNER_UNAVAILABLE ? COMMAND_UNAVAILABLE : COMMAND_CONFLICT,
            "%s", job->failure.cause);
    }
}

void queue_command_list_letters(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    if (queue_command_has_queue(order)) {
        struct letter_listing *l = job_new(s->runner, s, sizeof *l);
        l->order = order;
        queue_letter_topics(s->queue, &l->topics);
        order->has_job = true;
        job_run(&l->job, s->executor, read_letters, letters_read);
    }
}

static void await_count(struct queue_command *order)
{
    if (!queue_command_has_queue(order) || !letter_count_is_fresh(order->queue_instance)) {
        return;
    }
    struct failure failure;
    if (letter_count_redrive(order->queue_instance, &order->count, &failure)) {
        queue_command_end_when_saved(order);
    } else {
        queue_command_fail(order, COMMAND_UNAVAILABLE, "%s", failure.cause);
    }
}

void queue_command_redrive(struct queue_command *order)
{
    if (queue_command_has_queue(order)) {
        letter_count_refresh(order->queue_instance);
        order->resume = await_count;
    }
}
