/* What becomes of a record that is read for the first time. */
#include "shadow/queue/dead_letter.h"
#include "shadow/queue/table_internal.h"

bool filter_unwrap(const struct queue *queue, const struct record *parts, struct record *out)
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

static bool is_duplicate(struct queue *queue, const struct record *record, struct slice id)
{
    uint64_t window_ms = queue->config.rule.deduplicate_ms;
    if (window_ms == 0 || id.size == 0) {
        return false;
    }
    if (!dedup_admit(&queue->seen, id, record->timestamp_ms, window_ms, queue->unix_ms)) {
        return true;
    }
    filter_trim_ids(queue);
    return false;
}

/* Sets `cause` for a record that goes straight to the dead-letter topic. It does not use up its id,
 * so its producer may send it again, corrected. */
static bool is_welcome(struct queue *queue, const struct record *record, enum queue_cause *cause)
{
    const struct queue_rule *rule = &queue->config.rule;
    if (!control_headers_matches(record, rule)) {
        table_count(queue, QUEUE_TOTAL_FILTERED, 1);
        return false;
    }
    struct control_headers steering = control_headers_of(record, rule);
    table_count(queue, QUEUE_TOTAL_MALFORMED, steering.malformed);
    *cause = steering.cause;
    if (*cause == QUEUE_CAUSE_NONE && is_duplicate(queue, record, steering.id)) {
        table_count(queue, QUEUE_TOTAL_DUPLICATES, 1);
        return false;
    }
    return true;
}

void filter_offer(struct queue *queue, struct partition *partition, const struct record *parts)
{
    struct record record;
    if (!filter_unwrap(queue, parts, &record)) {
        return;
    }
    struct history history = {0};
    if (partition->index == QUEUE_RETURNS) {
        table_count(queue, QUEUE_TOTAL_REDRIVEN, 1);
    } else if (!is_welcome(queue, &record, &history.cause)) {
        return;
    }
    struct queue_entry *entry = table_add(queue, partition, parts->offset, history);
    table_fill(queue, entry, &record);
    if (history.cause == QUEUE_CAUSE_NONE) {
        keys_enter(queue, entry, keys_hash(queue, record.key));
        table_put_new(queue, entry);
    } else {
        table_put_due(queue, entry);
    }
    table_touch(queue, entry);
}

static void forget_oldest_ids(struct queue *queue)
{
    state_forget_ids(queue, queue->seen.chunks->number);
    dedup_drop_oldest(&queue->seen);
}

void filter_trim_ids(struct queue *queue)
{
    struct dedup *seen = &queue->seen;
    uint64_t window_ms = queue->config.rule.deduplicate_ms;
    while (seen->chunks != NULL &&
           (window_ms == 0 || dedup_oldest_is_stale(seen, window_ms, queue->unix_ms))) {
        forget_oldest_ids(queue);
    }
    while (seen->chunks != NULL &&
           seen->chunk_count > queue->config.limits.ids / DEDUP_CHUNK_IDS + 1) {
        table_count(queue, QUEUE_TOTAL_IDS_EVICTED, seen->chunks->count);
        forget_oldest_ids(queue);
    }
}

void filter_forget_ids(struct queue *queue)
{
    while (queue->seen.chunks != NULL) {
        forget_oldest_ids(queue);
    }
}
