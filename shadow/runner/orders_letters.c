/* The orders that list and redrive dead letters. */
#include <poll.h>

#include "base/clock.h"
#include "shadow/cluster/feed.h"
#include "shadow/queue/letter.h"
#include "shadow/runner/order.h"

enum {
    SCAN_MS = 5000, /* other queues' look-ups wait meanwhile */
    SCAN_NAP_MS = 5,
};

/* Leaves `offsets` NULL when there is no such topic. */
static bool find_bound(struct order_job *job, int64_t which)
{
    struct station *s = job->job.station;
    if (!job_describe(&job->job, s->letter_topic, &job->view)) {
        return false;
    }
    if (job->view.topics[0].presence == TOPIC_ABSENT) {
        return true;
    }
    job->offsets = job_find_offsets(&job->job, &job->view.topics[0], 1, which);
    return job->offsets != NULL &&
           (job->offsets[0] >= 0 ||
            failure_set(&job->job.failure, "%s has no leader", s->letter_topic));
}

static struct slice excerpt(struct arena *arena, struct slice bytes)
{
    return arena_slice(
        arena, slice_head(bytes, bytes.size < ORDER_SHOWN_BYTES ? bytes.size : ORDER_SHOWN_BYTES));
}

static void note_letter(struct runner_order *order, const struct record *record)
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

static bool scan(struct job *job, struct feed *feed, struct runner_order *order)
{
    uint64_t end_ms = clock_monotonic_ms() + SCAN_MS;
    while (order->letter_count < order->limit && clock_monotonic_ms() < end_ms) {
        struct feed_item item;
        if (!feed_next(feed, &item)) {
            (void)poll(NULL, 0, SCAN_NAP_MS);
        } else if (item.event == FEED_RECORD) {
            note_letter(order, &item.record);
        } else if (item.event == FEED_END || item.event == FEED_OUT_OF_RANGE) {
            order->next_offset = QUEUE_NO_OFFSET;
            break;
        } else if (item.event == FEED_BROKEN) {
            feed_stop(feed, 0);
            feed_start(feed, 0, order->next_offset);
        } else {
            return failure_set(&job->failure, "cannot read %s: %s", job->station->letter_topic,
                               item.cause);
        }
    }
    return true;
}

static bool read_letters(struct job *job)
{
    struct order_job *j = (struct order_job *)job;
    struct runner_order *order = j->order;
    order->next_offset = QUEUE_NO_OFFSET;
    if (!find_bound(j, INQUIRY_START)) {
        return false;
    }
    if (j->offsets == NULL) {
        return true;
    }
    int64_t from = order->offset > j->offsets[0] ? order->offset : j->offsets[0];
    if (uuid_equal(j->returns.topic_id, j->view.topics[0].id) && j->returns_cursor > from) {
        from = j->returns_cursor;
    }
    const char *topic = job->station->letter_topic;
    struct feed *feed = feed_open(job->runner->env, job->runner->topology, &job->runner->feeds,
                                  topic, topic, NULL, NULL, &job->failure);
    if (feed == NULL) {
        return false;
    }
    order->letters = arena_array(&order->arena, order->limit, sizeof *order->letters);
    order->next_offset = from;
    feed_start(feed, 0, from);
    bool ok = scan(job, feed, order);
    feed_close(feed);
    return ok;
}

static void letters_read(struct order_job *job)
{
    order_end(job->order);
}

void order_list_letters(struct runner_order *order)
{
    if (order_has_queue(order)) {
        order_run(order, order->station->crew, read_letters, letters_read);
    }
}

static bool find_end(struct job *job)
{
    return find_bound((struct order_job *)job, INQUIRY_END);
}

static void end_found(struct order_job *job)
{
    struct runner_order *order = job->order;
    struct station *s = order->station;
    if (!order_has_queue(order)) {
        return;
    }
    if (job->offsets != NULL) {
        letters_follow_topic(s, job->view.topics[0].id);
        summary_publish(s);
        order->count = summary_dead_letters(&s->summary);
        queue_redrive(s->queue, job->offsets[0]);
    }
    order_end_when_saved(order);
}

void order_redrive(struct runner_order *order)
{
    if (order_has_queue(order)) {
        order_run(order, order->station->crew, find_end, end_found);
    }
}
