/*
 * Accounts for what a partition had yet to finish when its log was replaced or restored.
 *
 * The new log is read from its start. It may be empty, a complete copy, or a copy that lagged, and
 * a copy may have other offsets. So nothing counts as gone until the new log has been read as far
 * as it reached when it was first seen. A copy is taken to hold the old log up to some point, and
 * that point is found by counting the records whose timestamps fit, and by the old log's last
 * record.
 */
#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

static int64_t later(int64_t a_ms, int64_t b_ms)
{
    return a_ms > b_ms ? a_ms : b_ms;
}

static struct old_backlog *describe(struct queue *queue, const struct partition *p, int64_t from)
{
    ingest_update_fingerprint(queue);
    struct first_unfinished first = table_first(p, from);
    bool has_first = first.offset != QUEUE_NO_OFFSET;
    bool has_unread = p->log_end > p->fetch_offset;
    if (!has_first && !has_unread) {
        return NULL;
    }
    struct old_backlog *old = mem_alloc(sizeof *old);
    *old = (struct old_backlog){
        .start_offset = has_first ? first.offset : p->fetch_offset,
        .fetch_offset = p->fetch_offset,
        .end = has_unread ? p->log_end : p->fetch_offset,
        .unfinished = p->unfinished - queue_unfinished_below(queue, p->index, from),
        .first_ms = later(has_first ? first.timestamp_ms : p->last_content.timestamp_ms, 0),
        .last_ms = later(p->last_content.timestamp_ms, has_unread ? p->log_end_ms : 0),
        .last_fingerprint = p->last_fingerprint,
        .last_content = p->last_content.fingerprint,
        .has_markers = p->has_markers,
        .new_end = QUEUE_NO_OFFSET,
    };
    const struct page *page;
    DL_FOREACH (p->pages, page) {
        old->last_ms = later(old->last_ms, table_first_in_page(page, 0).timestamp_ms);
    }
    return old;
}

/* The records that it stands for. */
static uint64_t size_of(const struct old_backlog *old)
{
    return old != NULL ? old->unfinished + (uint64_t)(old->end - old->fetch_offset) : 0;
}

struct old_backlog *old_backlog_take(struct queue *queue, struct partition *p, int64_t from)
{
    struct old_backlog *latest = describe(queue, p, from);
    struct old_backlog *earlier = p->old_backlog;
    p->old_backlog = NULL;
    if (earlier == NULL || size_of(earlier) < size_of(latest)) {
        free(earlier);
        return latest;
    }
    free(latest);
    earlier->new_end = QUEUE_NO_OFFSET;
    earlier->read = earlier->found = 0;
    earlier->has_found_last_record = false;
    return earlier;
}

void old_backlog_compare(struct old_backlog *old, const struct record *fetched)
{
    int64_t timestamp_ms = later(fetched->timestamp_ms, 0);
    old->read++;
    if (fetched->offset == old->start_offset && timestamp_ms == old->first_ms) {
        old->found = 0; /* the offsets are the same, so those before it had been finished */
    }
    /* Producers' clocks differ, so a later record may have an earlier timestamp. */
    if (timestamp_ms <= old->last_ms && (old->found > 0 || timestamp_ms >= old->first_ms)) {
        old->found++;
    }

    /* An earlier match would only be a record that resembles the old log's last. */
    if (old->has_found_last_record || old->read < old->unfinished) {
        return;
    }
    struct record_fingerprint_input input;
    record_take_fingerprint_input(fetched, &input);
    bool is_restamped =
        old->found == 0 && record_fingerprint_input_content(&input) == old->last_content;
    if (is_restamped || record_fingerprint_input_fingerprint(&input) == old->last_fingerprint) {
        old->has_found_last_record = true;
        old->found = (uint64_t)(old->fetch_offset - old->start_offset);
        old->last_ms = is_restamped ? INT64_MAX : old->last_ms;
    }
}

void old_backlog_close(struct queue *queue, struct old_backlog *old)
{
    /* Where some offsets are markers, the unread ones cannot be counted off one by one. */
    if (old != NULL && !(old->has_found_last_record && old->has_markers)) {
        uint64_t offsets = (uint64_t)(old->end - old->start_offset);
        uint64_t missing = offsets > old->found ? offsets - old->found : 0;
        table_count(queue, QUEUE_TOTAL_GONE, missing < size_of(old) ? missing : size_of(old));
    }
    free(old);
}

void old_backlog_check(struct queue *queue, struct partition *p)
{
    struct old_backlog *old = p->old_backlog;
    if (old != NULL && old->new_end != QUEUE_NO_OFFSET && p->fetch_offset >= old->new_end) {
        old->has_markers |= p->has_markers;
        old_backlog_close(queue, old);
        p->old_backlog = NULL;
        table_touch_partition(queue, p);
    }
}
