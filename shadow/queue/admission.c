/* What becomes of a record that is read for the first time. */
#include "shadow/queue/letter.h"
#include "shadow/queue/table.h"

bool admission_unwrap(const struct queue *queue, const struct record *parts, struct record *out)
{
    if (parts->partition != QUEUE_RETURNS) {
        *out = *parts;
        return true;
    }
    struct letter letter;
    if (!letter_open(parts, queue->config.rule.group, queue->config.rule.topic, &letter)) {
        return false;
    }
    *out = letter.original;
    return true;
}

static bool is_welcome(struct queue *queue, const struct record *record)
{
    const struct queue_rule *rule = &queue->config.rule;
    if (!steering_matches(record, rule)) {
        table_count(queue, QUEUE_TOTAL_FILTERED, 1);
        return false;
    }
    struct steering steering = steering_of(record, rule);
    table_count(queue, QUEUE_TOTAL_MALFORMED, steering.malformed);
    if (rule->deduplicate_ms == 0 || steering.id.size == 0) {
        return true;
    }
    if (!seen_admit(&queue->seen, steering.id, record->timestamp_ms, rule->deduplicate_ms,
                    queue->unix_ms)) {
        table_count(queue, QUEUE_TOTAL_DUPLICATES, 1);
        return false;
    }
    admission_trim_ids(queue);
    return true;
}

void admission_offer(struct queue *queue, struct partition *partition, const struct record *parts)
{
    struct record record;
    if (!admission_unwrap(queue, parts, &record)) {
        return;
    }
    if (partition->index == QUEUE_RETURNS) {
        table_count(queue, QUEUE_TOTAL_REDRIVEN, 1);
    } else if (!is_welcome(queue, &record)) {
        return;
    }
    struct queue_entry *entry = table_add(queue, partition, parts->offset, (struct history){0});
    keys_enter(queue, entry, keys_hash(queue, record.key));
    table_fill(queue, entry, &record);
    table_put_new(queue, entry);
    table_touch(queue, entry);
}

static void forget_oldest_ids(struct queue *queue)
{
    state_forget_ids(queue, queue->seen.chunks->number);
    seen_drop_oldest(&queue->seen);
}

void admission_trim_ids(struct queue *queue)
{
    struct seen *seen = &queue->seen;
    uint64_t window_ms = queue->config.rule.deduplicate_ms;
    while (seen->chunks != NULL &&
           (window_ms == 0 || seen_oldest_is_stale(seen, window_ms, queue->unix_ms))) {
        forget_oldest_ids(queue);
    }
    while (seen->chunks != NULL &&
           seen->chunk_count > queue->config.limits.ids / SEEN_CHUNK_IDS + 1) {
        table_count(queue, QUEUE_TOTAL_IDS_EVICTED, seen->chunks->count);
        forget_oldest_ids(queue);
    }
}

void admission_forget_ids(struct queue *queue)
{
    while (queue->seen.chunks != NULL) {
        forget_oldest_ids(queue);
    }
}
