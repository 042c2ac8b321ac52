#include "shadow/queue/ingest.h"

#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

void queue_add_partition(struct queue *queue, int64_t fetch_offset, int32_t leader_epoch)
{
    CHECK(fetch_offset >= 0 && queue->partition_count < QUEUE_PARTITIONS_MAX);
    table_add_partition(queue, queue->partition_count, fetch_offset, leader_epoch);
}

int32_t queue_partition_count(const struct queue *queue)
{
    return queue->partition_count;
}

struct queue_position queue_position(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    int64_t first = table_first(p, 0).offset;
    return (struct queue_position){
        .start_offset = first != QUEUE_NO_OFFSET ? first : p->fetch_offset,
        .fetch_offset = p->fetch_offset,
        .leader_epoch = p->leader_epoch,
    };
}

size_t queue_unfinished_below(const struct queue *queue, int32_t partition, int64_t offset)
{
    const struct partition *p = table_partition(queue, partition);
    if (offset >= p->fetch_offset) {
        return p->unfinished;
    }
    size_t count = 0;
    const struct page *page = p->pages;
    for (; page != NULL && page->first_offset < offset; page = page->next) {
        const struct queue_entry *entry;
        DL_FOREACH2 (page->entries, entry, page_next) {
            int64_t end = entry_end(entry) < offset ? entry_end(entry) : offset;
            count += end > entry->offset ? (size_t)(end - entry->offset) : 0;
        }
        count += packed_below(page, offset);
    }
    return count;
}

/* Planning. */

static bool has_more(const struct queue *queue, const struct partition *p)
{
    return p->index != QUEUE_REDRIVE || p->fetch_offset < queue->redrive.end;
}

static bool takes_new(const struct queue *queue, const struct partition *p)
{
    return read_ahead_takes_new(queue, p->index != QUEUE_REDRIVE) && has_more(queue, p);
}

bool queue_wants_records(const struct queue *queue)
{
    return read_ahead_takes_new(queue, true) || queue->counts[ENTRY_WANTED] > 0 ||
           (queue->packed.counts[PACKED_BACKLOG] > 0 && read_ahead_takes_backlog(queue));
}

uint64_t ingest_plan(struct queue *queue, uint64_t now_ms)
{
    uint64_t next_ms = read_ahead_plan(queue, now_ms);
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        uint64_t due_ms = refetch_plan(queue, table_partition(queue, i), now_ms);
        next_ms = due_ms < next_ms ? due_ms : next_ms;
    }
    return next_ms;
}

/* Streams. */

static struct queue_entry *first_wanted(const struct partition *p)
{
    struct heap_node *node = heap_first(&p->refetch);
    return node != NULL ? CONTAINER_OF(node, struct queue_entry, node) : NULL;
}

/* The lowest offset that the stream has yet to show, whether or not there is room for more. */
static int64_t next_needed(const struct queue *queue, const struct partition *p)
{
    if (p->refetch.count > 0) {
        return first_wanted(p)->offset;
    }
    if (p->backlog.count > 0 && read_ahead_needs_backlog(queue, p)) {
        return p->backlog.offset;
    }
    return p->validation == VALIDATION_REREADING ? p->last_offset : p->fetch_offset;
}

static bool is_useful(const struct queue *queue, const struct partition *p)
{
    return p->validation < VALIDATION_NEEDS_LEADER && p->stream <= next_needed(queue, p);
}

int64_t queue_stream_wanted(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    bool is_wanted = p->validation < VALIDATION_NEEDS_LEADER &&
                     (p->refetch.count > 0 || takes_new(queue, p) ||
                      (p->backlog.count > 0 && read_ahead_takes_backlog(queue)));
    return is_wanted ? next_needed(queue, p) : QUEUE_NO_OFFSET;
}

bool queue_stream_is_useful(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    return is_useful(queue, p) && (p->refetch.count > 0 || has_more(queue, p));
}

void queue_stream_started(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->stream == QUEUE_NO_OFFSET && offset >= 0);
    p->stream = offset;
    p->markers = 0;
    p->skipped_bytes = p->refill_bytes = 0;
}

static void require_validation(struct partition *p)
{
    /* At offset 0 nothing has been read that could differ. */
    if (p->validation == VALIDATION_PASSED && p->fetch_offset > 0) {
        p->validation =
            p->last_offset != QUEUE_NO_OFFSET ? VALIDATION_REREADING : VALIDATION_NEEDS_LEADER;
    }
}

void queue_stream_stopped(struct queue *queue, int32_t partition)
{
    struct partition *p = table_partition(queue, partition);
    p->stream = QUEUE_NO_OFFSET;
    require_validation(p);
}

void ingest_adopt_epoch(struct queue *queue, struct partition *p)
{
    if (p->leader_epoch != p->observed_epoch) {
        p->leader_epoch = p->observed_epoch;
        table_touch_partition(queue, p);
    }
}

bool queue_observe_epoch(struct queue *queue, int32_t partition, int32_t leader_epoch)
{
    struct partition *p = table_partition(queue, partition);
    if (p->epoch_checks_left > 0 && p->last_offset != QUEUE_NO_OFFSET &&
        leader_epoch == p->leader_epoch && --p->epoch_checks_left == 0) {
        table_touch_partition(queue, p);
    }
    if (leader_epoch <= p->observed_epoch) {
        return true; /* a broker's metadata may lag */
    }
    p->observed_epoch = leader_epoch;
    if (p->epoch_checks_left > 0 && p->validation < VALIDATION_NEEDS_LEADER) {
        p->validation = VALIDATION_NEEDS_LEADER;
    }
    require_validation(p);
    if (p->validation == VALIDATION_PASSED) {
        ingest_adopt_epoch(queue, p);
    }
    return p->validation == VALIDATION_PASSED;
}

static void count_gone(struct queue *queue, struct queue_entry *entry)
{
    table_count(queue, QUEUE_TOTAL_GONE, 1);
    table_remove(queue, entry);
}

void queue_stream_markers(struct queue *queue, int32_t partition, uint64_t count)
{
    struct partition *p = table_partition(queue, partition);
    p->markers += count;
    p->has_markers |= count > 0;
}

/* The dead-letter topic is not compacted, and its gaps need not have been this queue's dead
 * letters. */
static void count_compacted(struct queue *queue, struct partition *p, int64_t offset)
{
    int64_t counted_to = p->counted_to > p->fetch_offset ? p->counted_to : p->fetch_offset;
    if (p->index == QUEUE_REDRIVE || offset <= counted_to) {
        return;
    }
    uint64_t passed_again = p->stream < counted_to ? p->counted_markers : 0;
    uint64_t markers = p->markers > passed_again ? p->markers - passed_again : 0;
    uint64_t uncounted = (uint64_t)(offset - counted_to);
    p->counted_markers += markers;
    if (uncounted > markers) {
        table_count(queue, QUEUE_TOTAL_GONE, uncounted - markers);
    }
}

/* The log has nothing from the stream's position up to `offset`. */
static void step_over(struct queue *queue, struct partition *p, int64_t offset)
{
    while (p->refetch.count > 0 && first_wanted(p)->offset < offset) {
        count_gone(queue, first_wanted(p));
    }
    if (p->backlog.count > 0) {
        read_ahead_step_over(queue, p, offset);
    }
    if (p->validation == VALIDATION_REREADING && p->stream <= p->last_offset &&
        p->last_offset < offset) {
        p->validation = VALIDATION_RECORD_MISSING;
    }
    if (p->validation == VALIDATION_PASSED && p->fetch_offset < offset) {
        count_compacted(queue, p, offset);
        p->fetch_offset = offset;
        table_touch_partition(queue, p);
    }
    p->stream = offset;
    p->markers = 0;
}

void ingest_update_fingerprint(struct queue *queue)
{
    if (queue->unfingerprinted != NULL) {
        const struct record_fingerprint_input *input = &queue->fingerprint_input;
        queue->unfingerprinted->last_fingerprint = record_fingerprint_input_fingerprint(input);
        queue->unfingerprinted->last_content =
            (struct record_content){input->timestamp_ms > 0 ? input->timestamp_ms : 0,
                                    record_fingerprint_input_content(input)};
        queue->unfingerprinted = NULL;
    }
}

static void check_last_record(struct queue *queue, struct partition *p,
                              const struct record *fetched)
{
    ingest_update_fingerprint(queue);
    if (record_fingerprint(fetched) != p->last_fingerprint) {
        p->validation = VALIDATION_RECORD_REPLACED;
        return;
    }
    p->validation = VALIDATION_PASSED;
    ingest_adopt_epoch(queue, p);
    /* A matching last record proves nothing about a gap above it, where another log may have
     * records. */
    if (p->fetch_offset > p->last_offset + 1) {
        p->counted_to = p->fetch_offset > p->counted_to ? p->fetch_offset : p->counted_to;
        p->fetch_offset = p->last_offset + 1;
        table_touch_partition(queue, p);
    }
}

static void refill(struct queue *queue, struct partition *p, const struct record *fetched)
{
    struct queue_entry *entry = first_wanted(p);
    if (!table_has_room_when_due(queue, entry)) {
        if (!cache_refill(queue, p, fetched)) {
            table_put_back(queue, &p->wanted[table_refetch_reason(entry)], ENTRY_COLD);
        }
        return;
    }
    struct record record;
    if (!filter_unwrap(queue, fetched, &record)) {
        count_gone(queue, entry);
        return;
    }
    table_unlink(queue, entry);
    table_set_payload(queue, entry, &record, false);
    table_put_due(queue, entry);
}

void ingest_note_read(struct queue *queue, struct partition *p, const struct record *fetched)
{
    p->fetch_offset = fetched->offset + 1;
    p->last_offset = fetched->offset;
    p->counted_markers = 0;
    if (queue->unfingerprinted != p) {
        ingest_update_fingerprint(queue);
        queue->unfingerprinted = p;
    }
    record_take_fingerprint_input(fetched, &queue->fingerprint_input);
    table_touch_partition(queue, p);
}

static void admit(struct queue *queue, struct partition *p, const struct record *fetched)
{
    filter_offer(queue, p, fetched);
    read_ahead_note_fresh(queue);
    ingest_note_read(queue, p, fetched);
    if (p->old_backlog != NULL) {
        old_backlog_compare(p->old_backlog, fetched);
        old_backlog_check(queue, p);
    }
}

bool queue_stream_record(struct queue *queue, const struct record *fetched)
{
    struct partition *p = table_partition(queue, fetched->partition);
    CHECK(p->stream != QUEUE_NO_OFFSET);
    if (!is_useful(queue, p) || fetched->offset < p->stream || fetched->offset == INT64_MAX) {
        return false;
    }
    step_over(queue, p, fetched->offset);
    if (p->validation == VALIDATION_REREADING && fetched->offset == p->last_offset) {
        check_last_record(queue, p, fetched);
    }
    if (p->validation >= VALIDATION_NEEDS_LEADER) {
        return false;
    }
    p->stream++;
    if (fetched->offset >= p->fetch_offset) {
        if (p->validation != VALIDATION_PASSED || !takes_new(queue, p)) {
            return false;
        }
        admit(queue, p, fetched);
    } else if (p->refetch.count > 0 && first_wanted(p)->offset == fetched->offset) {
        refill(queue, p, fetched);
    } else if (read_ahead_needs_backlog(queue, p) && p->backlog.offset == fetched->offset &&
               read_ahead_takes_backlog(queue)) {
        read_ahead_take_backlog(queue, p, fetched);
    } else {
        return cache_refill_in_passing(queue, p, fetched) || fetched->offset == p->last_offset;
    }
    p->skipped_bytes = p->refill_bytes = 0;
    return true;
}

bool queue_stream_end(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->stream != QUEUE_NO_OFFSET);
    if (!is_useful(queue, p)) {
        return false;
    }
    if (offset < p->fetch_offset) {
        p->validation = VALIDATION_NEEDS_LEADER;
        return false;
    }
    step_over(queue, p, offset);
    old_backlog_check(queue, p);
    return p->validation < VALIDATION_NEEDS_LEADER;
}

void queue_stream_out_of_range(struct queue *queue, int32_t partition)
{
    struct partition *p = table_partition(queue, partition);
    if (p->validation < VALIDATION_NEEDS_LEADER) {
        p->validation = VALIDATION_NEEDS_LEADER;
    }
}

void queue_observe_start(struct queue *queue, int32_t partition, int64_t start)
{
    struct partition *p = table_partition(queue, partition);
    for (struct page *page = p->pages; page != NULL && page->first_offset < start;
         page = page->next) {
        struct queue_entry *entry, *next;
        DL_FOREACH_SAFE2 (page->entries, entry, next, page_next) {
            /* A payload that is still in memory can be delivered all the same. */
            if (entry->offset < start && entry->record == NULL) {
                count_gone(queue, entry);
            }
        }
        size_t deleted = packed_below(page, start);
        table_count(queue, QUEUE_TOTAL_GONE, deleted);
        packed_remove(queue, page, 0, deleted);
    }
    if (p->fetch_offset < start && p->stream == QUEUE_NO_OFFSET) {
        queue_stream_out_of_range(queue, partition);
    }
}

void queue_observe_end(struct queue *queue, int32_t partition, int64_t end)
{
    struct partition *p = table_partition(queue, partition);
    if (end > p->fetch_offset && end != p->log_end) {
        p->log_end = end;
        p->log_end_ms = queue->unix_ms;
        table_touch_partition(queue, p);
    }
}

bool queue_is_redriving(const struct queue *queue)
{
    const struct partition *p = table_partition(queue, QUEUE_REDRIVE);
    return has_more(queue, p) || p->unfinished > 0;
}
