#include "shadow/queue/dead_letter_topics.h"

#include <stdio.h>

#include "shadow/queue/dead_letter.h"
#include "shadow/queue/table_internal.h"

void queue_letter_topics(const struct queue *queue, struct letter_topics *out)
{
    *out = queue->letter_topics;
    struct letter_topic *first = &out->items[0];
    if (out->count == 0) {
        out->count = 1;
        snprintf(first->name, sizeof first->name, "%s" LETTER_SUFFIX, queue->config.rule.topic);
    }
    uint64_t written = queue->totals[QUEUE_TOTAL_DEAD_LETTERED] - out->dead_lettered;
    uint64_t redriven = queue->totals[QUEUE_TOTAL_REDRIVEN] - out->redriven;
    out->items[out->current].letters += written;
    first->letters -= redriven < first->letters ? redriven : first->letters;
    out->dead_lettered += written;
    out->redriven += redriven;
    first->returns = queue->returns;
    first->cursor = table_partition(queue, QUEUE_RETURNS)->cursor;
}

static void move_returns(struct queue *queue, int64_t cursor)
{
    struct partition *p = table_partition(queue, QUEUE_RETURNS);
    CHECK(p->unfinished == 0 && p->stream == QUEUE_NO_OFFSET);
    ingest_seal_anchor(queue);
    p->cursor = cursor;
    p->anchor = QUEUE_NO_OFFSET;
    p->anchor_fingerprint = 0;
    p->trust = TRUST_DOUBTED;
    table_touch_partition(queue, p);
}

void queue_set_letter_topics(struct queue *queue, const struct letter_topics *topics)
{
    CHECK(topics->count <= LETTER_TOPICS_MAX && topics->current < topics->count);
    struct letter_topics old;
    queue_letter_topics(queue, &old);
    const struct letter_topic *first = &topics->items[0];
    bool is_renamed = strcmp(first->name, old.items[0].name) != 0;
    if (is_renamed || first->cursor != old.items[0].cursor ||
        !uuid_equal(first->returns.topic_id, queue->returns.topic_id)) {
        move_returns(queue, first->cursor);
    }
    queue->returns = first->returns;
    if (is_renamed || topics->count > 1 || old.count > 1 ||
        first->letters != old.items[0].letters) {
        queue->letter_topics = *topics;
        queue->letter_topics_are_changed = true;
    }
    queue->head_is_changed = true;
}

void queue_count_missing_letters(struct queue *queue, enum queue_total total, uint64_t count)
{
    CHECK(total == QUEUE_TOTAL_GONE || total == QUEUE_TOTAL_SKIPPED);
    table_count(queue, total, count);
}

uint64_t queue_letter_count(const struct queue *queue)
{
    struct letter_topics topics;
    queue_letter_topics(queue, &topics);
    uint64_t count = 0;
    for (size_t i = 0; i < topics.count; i++) {
        count += topics.items[i].letters;
    }
    return count;
}
