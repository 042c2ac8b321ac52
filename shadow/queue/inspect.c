#include "shadow/queue/inspect.h"

#include <utlist.h>

#include "shadow/queue/table_internal.h"

enum {
    PAGES_PER_VISIT = 128
};

static const char *const state_names[JOB_STATE_COUNT] = {
    [JOB_UNREAD] = "unread",
    [JOB_READY] = "ready",
    [JOB_HELD] = "held",
    [JOB_IN_TRANSACTION] = "in-transaction",
    [JOB_RETRYING] = "retrying",
    [JOB_DELAYED] = "delayed",
    [JOB_BLOCKED] = "blocked",
    [JOB_DEAD_LETTERING] = "dead-lettering",
    [JOB_DEAD_LETTERED] = "dead-lettered",
    [JOB_FINISHED] = "finished",
};

const char *job_state_name(enum job_state state)
{
    return state_names[state];
}

bool job_state_parse(const char *name, enum job_state *state)
{
    *state = (enum job_state)slice_index_in(slice_of(name), state_names, JOB_STATE_COUNT);
    return *state != JOB_STATE_COUNT;
}

static enum job_state state_of(const struct queue_entry *entry)
{
    if (entry->history.cause != QUEUE_CAUSE_NONE) {
        return JOB_DEAD_LETTERING;
    }
    switch (entry->state) {
    case ENTRY_HELD:
        return JOB_HELD;
    case ENTRY_PENDING:
        return JOB_IN_TRANSACTION;
    case ENTRY_WAITING:
        return JOB_RETRYING;
    case ENTRY_DELAYED:
        return JOB_DELAYED;
    default:
        return entry->is_blocked ? JOB_BLOCKED : JOB_READY;
    }
}

static struct queue_job job_of_entry(const struct queue *queue, const struct queue_entry *entry,
                                     int64_t offset, uint64_t now_ms)
{
    struct queue_job job = {
        .partition = entry->page->partition->index,
        .offset = offset,
        .state = state_of(entry),
        .deliveries = entry->history.deliveries,
        .owner = entry->state == ENTRY_HELD ? entry->consumer->owner : NULL,
        .record = entry->record,
        .run_index = (uint32_t)(offset - entry->offset),
        .error = queue_error_of(queue, entry),
        .cause = entry->history.cause,
        .ahead.offset = QUEUE_NO_OFFSET,
    };
    if (job.state == JOB_DELAYED) {
        job.due_unix_ms = (int64_t)heap_key(&queue->delayed, &entry->node);
    } else if (job.state == JOB_RETRYING) {
        job.due_unix_ms =
            queue->unix_ms + (int64_t)(heap_key(&queue->waiting, &entry->node) - now_ms);
    } else if (job.state == JOB_BLOCKED) {
        const struct queue_entry *first = key_order_first(entry);
        job.ahead = first != entry && first->page != NULL ? queue_record_id(first) : job.ahead;
    }
    return job;
}

static struct queue_job job_of_packed(const struct page *page, size_t at)
{
    struct packed_record record = packed_at(page, at);
    bool is_delayed = record.kind == PACKED_DELAYED;
    return (struct queue_job){
        .partition = page->partition->index,
        .offset = record.offset,
        .state = is_delayed ? JOB_DELAYED : JOB_READY,
        .due_unix_ms = is_delayed ? record.due_unix_ms : 0,
    };
}

static const struct page *page_from(const struct page *page, int64_t offset)
{
    while (page != NULL && page->first_offset <= offset - PAGE_OFFSETS) {
        page = page->next;
    }
    return page;
}

struct queue_job queue_inspect(const struct queue *queue, struct queue_job_cursor *cursor,
                               int32_t partition, int64_t offset, uint64_t now_ms)
{
    const struct partition *p = table_partition(queue, partition);
    struct queue_job job = {partition, offset, .state = JOB_UNREAD};
    if (offset >= p->fetch_offset) {
        return job;
    }
    const struct page *page = page_from(cursor->page != NULL ? cursor->page : p->pages, offset);
    cursor->page = page != NULL || p->pages == NULL ? page : p->pages->prev;
    size_t at = 0;
    if (page != NULL && page->first_offset <= offset) {
        const struct queue_entry *entry = table_find_in_page(page, offset);
        if (entry != NULL) {
            return job_of_entry(queue, entry, offset, now_ms);
        }
        if (packed_find(page, offset, &at)) {
            return job_of_packed(page, at);
        }
    }
    job.state = JOB_FINISHED;
    const struct queue_consumer *consumer;
    DL_FOREACH (queue->consumers, consumer) {
        struct queue_record_id id = consumer->tentative.id;
        if (consumer->has_tentative && id.partition == partition && id.offset == offset) {
            job.owner = consumer->owner;
        }
    }
    return job;
}

int64_t queue_visit_jobs(const struct queue *queue, int32_t partition, int64_t offset,
                         enum job_state state, uint64_t now_ms,
                         bool (*visit)(void *context, const struct queue_job *job), void *context)
{
    const size_t *counts = queue->packed.counts;
    bool may_be_packed = (state == JOB_DELAYED && counts[PACKED_DELAYED] > 0) ||
                         (state == JOB_READY && counts[PACKED_DUE] + counts[PACKED_BACKLOG] > 0);
    const struct page *page = page_from(table_partition(queue, partition)->pages, offset);
    for (size_t pages = 0; page != NULL && pages < PAGES_PER_VISIT; page = page->next) {
        const struct queue_entry *entry = page->entries;
        size_t packed = may_be_packed ? packed_count(page) : 0;
        pages += entry != NULL || packed > 0;
        for (size_t at = 0, index = 0; entry != NULL || at < packed;) {
            struct queue_job job = {.state = JOB_STATE_COUNT};
            if (entry == NULL || (at < packed && packed_at(page, at).offset < entry->offset)) {
                job = job_of_packed(page, at++);
            } else {
                bool fits = state_of(entry) == state;
                job =
                    fits ? job_of_entry(queue, entry, entry->offset + (int64_t)index, now_ms) : job;
                index = fits && index < entry->following ? index + 1 : 0;
                entry = index > 0 ? entry : entry->page_next;
            }
            if (job.state == state && job.offset >= offset && !visit(context, &job)) {
                return job.offset + 1;
            }
        }
    }
    return page != NULL ? page->first_offset : QUEUE_NO_OFFSET;
}

const char *queue_obstacle(const struct queue *queue)
{
    return queue->is_paused             ? "the queue is paused"
           : queue->consumer_count == 0 ? "the queue has no worker"
           : queue->outage.is_on        ? "every record fails, so the queue only probes"
           : throttle_is_full(queue)    ? "the workers hold max_in_flight records"
           : queue->throttle.is_spent   ? "the queue is at its rate_limit"
                                        : NULL;
}
