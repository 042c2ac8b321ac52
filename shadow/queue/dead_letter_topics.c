#include "shadow/queue/dead_letter_topics.h"

#include <stdio.h>

#include "shadow/queue/dead_letter.h"
#include "shadow/queue/table_internal.h"

void queue_dlq_topics(const struct queue *queue, struct dlq_topics *out)
{
    *out = queue->dlq_topics;
    struct dlq_topic *first = &out->items[0];
    if (out->count == 0) {
        out->count = 1;
        snprintf(first->name, sizeof first->name, "%s" DLQ_SUFFIX, queue->config.rule.topic);
    }
    uint64_t written = queue->totals[QUEUE_TOTAL_DEAD_LETTERED] - out->dead_lettered;
    uint64_t redriven = queue->totals[QUEUE_TOTAL_REDRIVEN] - out->redriven;
    out->items[out->current].letters += written;
    first->letters -= redriven < first->letters ? redriven : first->letters;
    out->dead_lettered += written;
    out->redriven += redriven;
    first->redrive = queue->redrive;
    first->fetch_offset = table_partition(queue, QUEUE_REDRIVE)->fetch_offset;
}

static void move_returns(struct queue *queue, int64_t fetch_offset)
{
    struct partition *p = table_partition(queue, QUEUE_REDRIVE);
    CHECK(p->unfinished == 0 && p->stream == QUEUE_NO_OFFSET);
    ingest_update_fingerprint(queue);
    tentative_forget_from(queue, p, 0);
    p->generation++;
    p->fetch_offset = fetch_offset;
    p->last_offset = QUEUE_NO_OFFSET;
    p->last_fingerprint = 0;
    p->validation = VALIDATION_NEEDS_LEADER;
    table_touch_partition(queue, p);
}

void queue_set_dlq_topics(struct queue *queue, const struct dlq_topics *topics)
{
    CHECK(topics->count <= DLQ_TOPICS_MAX && topics->current < topics->count);
    struct dlq_topics old;
    queue_dlq_topics(queue, &old);
    for (size_t i = 0; i < old.count; i++) {
        int64_t end = 0;
        for (size_t k = 0; k < topics->count; k++) {
            bool is_same = strcmp(topics->items[k].name, old.items[i].name) == 0;
            end = is_same ? topics->items[k].fetch_offset : end;
        }
        if (end < old.items[i].fetch_offset) {
            queue_trim_left_letters(queue, old.items[i].name, 0, end);
        }
    }
    const struct dlq_topic *first = &topics->items[0];
    bool is_renamed = strcmp(first->name, old.items[0].name) != 0;
    if (is_renamed || first->fetch_offset != old.items[0].fetch_offset ||
        !uuid_equal(first->redrive.topic_id, queue->redrive.topic_id)) {
        move_returns(queue, first->fetch_offset);
    }
    queue->redrive = first->redrive;
    if (is_renamed || topics->count > 1 || old.count > 1 ||
        first->letters != old.items[0].letters) {
        queue->dlq_topics = *topics;
        queue->dlq_topics_are_changed = true;
    }
    queue->head_is_changed = true;
}

void queue_count_missing_dead_letters(struct queue *queue, enum queue_total total, uint64_t count)
{
    CHECK(total == QUEUE_TOTAL_GONE || total == QUEUE_TOTAL_SKIPPED);
    table_count(queue, total, count);
}

uint64_t queue_dead_letter_count(const struct queue *queue)
{
    struct dlq_topics topics;
    queue_dlq_topics(queue, &topics);
    uint64_t count = 0;
    for (size_t i = 0; i < topics.count; i++) {
        count += topics.items[i].letters;
    }
    return count;
}
