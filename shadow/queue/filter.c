/* What becomes of a record that is read for the first time. */
#include "shadow/queue/dead_letter.h"
#include "shadow/queue/table_internal.h"

bool filter_unwrap(const struct queue *queue, const struct record *fetched, struct record *out)
{
    if (fetched->partition != QUEUE_REDRIVE) {
        *out = *fetched;
        return true;
    }
    struct dead_letter letter;
    if (!dead_letter_decode(fetched, queue->config.rule.group, queue->config.rule.topic, &letter)) {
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
    if (!dedup_admit(&queue->dedup, id, record->timestamp_ms, window_ms, queue->unix_ms)) {
        return true;
    }
    filter_trim_ids(queue);
    return false;
}

/* Sets `cause` for a record that goes straight to the dead-letter topic. It does not use up its id,
 * so its producer may send it again, corrected. */
static bool passes_filters(struct queue *queue, const struct record *record,
                           enum queue_cause *cause)
{
    const struct queue_rule *rule = &queue->config.rule;
    if (!control_headers_matches(record, rule)) {
        table_count(queue, QUEUE_TOTAL_FILTERED, 1);
        return false;
    }
    struct control_headers controls = control_headers_of(record, rule, queue->unix_ms);
    table_count(queue, QUEUE_TOTAL_MALFORMED, controls.malformed);
    *cause = controls.cause;
    if (*cause == QUEUE_CAUSE_NONE && is_duplicate(queue, record, controls.id)) {
        table_count(queue, QUEUE_TOTAL_DUPLICATES, 1);
        return false;
    }
    return true;
}

void filter_offer(struct queue *queue, struct partition *partition, const struct record *fetched)
{
    const struct record *record = fetched;
    struct record original;
    struct history history = {0};
    if (partition->index == QUEUE_REDRIVE) {
        if (!filter_unwrap(queue, fetched, &original)) {
            return;
        }
        record = &original;
        table_count(queue, QUEUE_TOTAL_REDRIVEN, 1);
    } else if (!passes_filters(queue, record, &history.cause)) {
        return;
    }
    bool is_scanned = queue->read_ahead.is_full && history.cause == QUEUE_CAUSE_NONE;
    if (is_scanned && read_ahead_defer(queue, partition, record)) {
        return;
    }
    struct queue_entry *entry = table_add(queue, partition, fetched->offset, history);
    table_set_payload(queue, entry, record, partition->index != QUEUE_REDRIVE);
    if (history.cause == QUEUE_CAUSE_NONE) {
        key_order_add(queue, entry, key_order_hash(queue, record->key));
        table_put_new(queue, entry);
    } else {
        table_put_due(queue, entry);
    }
    table_touch(queue, entry);
    if (entry->state == ENTRY_DELAYED) {
        packed_replace_entry(queue, entry);
    } else if (is_scanned) {
        read_ahead_make_room(queue, entry->priority);
    }
}

static void forget_oldest_ids(struct queue *queue)
{
    rows_forget_ids(queue, queue->dedup.chunks->number);
    dedup_drop_oldest(&queue->dedup);
}

void filter_trim_ids(struct queue *queue)
{
    struct dedup *dedup = &queue->dedup;
    uint64_t window_ms = queue->config.rule.deduplicate_ms;
    while (dedup->chunks != NULL &&
           (window_ms == 0 || dedup_oldest_is_stale(dedup, window_ms, queue->unix_ms))) {
        forget_oldest_ids(queue);
    }
    while (dedup->chunks != NULL &&
           dedup->chunk_count > queue->config.limits.ids / DEDUP_CHUNK_IDS + 1) {
        table_count(queue, QUEUE_TOTAL_IDS_EVICTED, dedup->chunks->count);
        forget_oldest_ids(queue);
    }
}

void filter_forget_ids(struct queue *queue)
{
    while (queue->dedup.chunks != NULL) {
        forget_oldest_ids(queue);
    }
}
