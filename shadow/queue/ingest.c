#include "shadow/queue/ingest.h"

#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

enum {
    SKIP_BYTES = 2 * 1024 * 1024, /* past this, a seek is cheaper than reading on */
    PROBATION = 2,                /* the first look may have begun before the anchor was read */
};

void queue_add_partition(struct queue *queue, int64_t cursor, int32_t leader_epoch)
{
    CHECK(cursor >= 0 && queue->partition_count < QUEUE_PARTITIONS_MAX);
    table_add_partition(queue, queue->partition_count, cursor, leader_epoch);
}

int32_t queue_partition_count(const struct queue *queue)
{
    return queue->partition_count;
}

struct queue_position queue_position(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    const struct queue_entry *first = table_first(p);
    return (struct queue_position){
        .floor = first != NULL ? first->offset : p->cursor,
        .cursor = p->cursor,
        .leader_epoch = p->leader_epoch,
    };
}

size_t queue_unfinished_below(const struct queue *queue, int32_t partition, int64_t offset)
{
    const struct partition *p = table_partition(queue, partition);
    if (offset >= p->cursor) {
        return p->unfinished;
    }
    size_t count = 0;
    const struct page *page = p->pages;
    for (; page != NULL && page->first_offset < offset; page = page->next) {
        const struct queue_entry *entry;
        DL_FOREACH2 (page->entries, entry, page_next) {
            count += entry->offset < offset;
        }
    }
    return count;
}

/* Planning. */

static bool has_room(const struct queue *queue)
{
    return !queue->read_ahead_is_full &&
           queue->unfinished + queue->resting.count < queue->config.limits.unfinished;
}

static bool has_more(const struct queue *queue, const struct partition *p)
{
    return p->index != QUEUE_RETURNS || p->cursor < queue->returns.end;
}

bool queue_wants_records(const struct queue *queue)
{
    return has_room(queue) || queue->counts[PLACE_WANTED] > 0;
}

uint64_t ingest_plan(struct queue *queue, uint64_t now_ms)
{
    if (queue->bytes[PLACE_FRESH] <= queue->config.limits.read_ahead_bytes / 2) {
        queue->read_ahead_is_full = false;
    }
    uint64_t next_ms = QUEUE_NEVER;
    for (int32_t i = QUEUE_RETURNS; i < queue->partition_count; i++) {
        uint64_t due_ms = refetch_plan(queue, table_partition(queue, i), now_ms);
        next_ms = due_ms < next_ms ? due_ms : next_ms;
    }
    return next_ms;
}

/* Streams. */

static struct queue_entry *first_wanted(const struct partition *p)
{
    struct heap_node *node = heap_first(&p->sweep);
    return node != NULL ? CONTAINER_OF(node, struct queue_entry, node) : NULL;
}

/* The lowest offset that the stream has yet to show, whether or not there is room for more. */
static int64_t next_needed(const struct partition *p)
{
    if (p->sweep.count > 0) {
        return first_wanted(p)->offset;
    }
    return p->trust == TRUST_UNCHECKED ? p->anchor : p->cursor;
}

static bool is_useful(const struct partition *p)
{
    return p->trust < TRUST_DOUBTED && p->stream <= next_needed(p);
}

int64_t queue_stream_wanted(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    bool is_wanted =
        p->trust < TRUST_DOUBTED && (p->sweep.count > 0 || (has_room(queue) && has_more(queue, p)));
    return is_wanted ? next_needed(p) : QUEUE_NO_OFFSET;
}

bool queue_stream_is_useful(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    return is_useful(p) && (p->sweep.count > 0 || has_more(queue, p));
}

void queue_stream_started(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->stream == QUEUE_NO_OFFSET && offset >= 0);
    p->stream = offset;
    p->markers = 0;
    p->skipped_bytes = 0;
}

static void distrust(struct partition *p)
{
    /* At offset 0 nothing has been read that could differ. */
    if (p->trust == TRUST_FULL && p->cursor > 0) {
        p->trust = p->anchor != QUEUE_NO_OFFSET ? TRUST_UNCHECKED : TRUST_DOUBTED;
    }
}

void queue_stream_stopped(struct queue *queue, int32_t partition)
{
    struct partition *p = table_partition(queue, partition);
    p->stream = QUEUE_NO_OFFSET;
    distrust(p);
}

static void adopt_epoch(struct queue *queue, struct partition *p)
{
    if (p->leader_epoch != p->observed_epoch) {
        p->leader_epoch = p->observed_epoch;
        table_touch_partition(queue, p);
    }
}

bool queue_observe_epoch(struct queue *queue, int32_t partition, int32_t leader_epoch)
{
    struct partition *p = table_partition(queue, partition);
    if (p->probation > 0 && p->anchor != QUEUE_NO_OFFSET && leader_epoch == p->leader_epoch &&
        --p->probation == 0) {
        table_touch_partition(queue, p);
    }
    if (leader_epoch <= p->observed_epoch) {
        return true; /* a broker's metadata may lag */
    }
    p->observed_epoch = leader_epoch;
    if (p->probation > 0 && p->trust < TRUST_DOUBTED) {
        p->trust = TRUST_DOUBTED;
    }
    distrust(p);
    if (p->trust == TRUST_FULL) {
        adopt_epoch(queue, p);
    }
    return p->trust == TRUST_FULL;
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

/* The dead-letter topic is not compacted, and its gaps need not have been this queue's letters. */
static void count_compacted(struct queue *queue, const struct partition *p, int64_t offset)
{
    uint64_t gap = (uint64_t)(offset - p->stream);
    int64_t counted_to = p->counted_to > p->cursor ? p->counted_to : p->cursor;
    if (p->index != QUEUE_RETURNS && gap > p->markers && offset > counted_to) {
        uint64_t uncounted = (uint64_t)(offset - counted_to);
        table_count(queue, QUEUE_TOTAL_GONE,
                    gap - p->markers < uncounted ? gap - p->markers : uncounted);
    }
}

/* The log has nothing from the stream's position up to `offset`. */
static void step_over(struct queue *queue, struct partition *p, int64_t offset)
{
    while (p->sweep.count > 0 && first_wanted(p)->offset < offset) {
        count_gone(queue, first_wanted(p));
    }
    if (p->trust == TRUST_UNCHECKED && p->stream <= p->anchor && p->anchor < offset) {
        p->trust = TRUST_ANCHOR_MISSING;
    }
    if (p->trust == TRUST_FULL && p->cursor < offset) {
        count_compacted(queue, p, offset);
        p->cursor = offset;
        table_touch_partition(queue, p);
    }
    p->stream = offset;
    p->markers = 0;
}

void ingest_seal_anchor(struct queue *queue)
{
    if (queue->unsealed != NULL) {
        const struct record_fingerprint_input *gist = &queue->unsealed_gist;
        queue->unsealed->anchor_fingerprint = record_fingerprint_input_fingerprint(gist);
        queue->unsealed->anchor_content =
            (struct anchor_content){gist->timestamp_ms > 0 ? gist->timestamp_ms : 0,
                                    record_fingerprint_input_content(gist)};
        queue->unsealed = NULL;
    }
}

static void check_anchor(struct queue *queue, struct partition *p, const struct record *parts)
{
    ingest_seal_anchor(queue);
    if (record_fingerprint(parts) != p->anchor_fingerprint) {
        p->trust = TRUST_ANCHOR_REPLACED;
        return;
    }
    p->trust = TRUST_FULL;
    adopt_epoch(queue, p);
    /* The anchor cannot vouch for a gap above it, where another log may have records. */
    if (p->cursor > p->anchor + 1) {
        p->counted_to = p->cursor > p->counted_to ? p->cursor : p->counted_to;
        p->cursor = p->anchor + 1;
        table_touch_partition(queue, p);
    }
}

static void refill(struct queue *queue, struct partition *p, const struct record *parts)
{
    struct queue_entry *entry = first_wanted(p);
    enum refetch_reason errand = table_refetch_reason(entry);
    if (table_refetch_reason_bytes(queue, errand) >= queue->config.limits.cache_bytes) {
        table_cool(queue, p, errand);
        return;
    }
    struct record record;
    if (!filter_unwrap(queue, parts, &record)) {
        count_gone(queue, entry);
        return;
    }
    table_lift(queue, entry);
    table_fill(queue, entry, &record);
    table_put_due(queue, entry);
    p->skipped_bytes = 0;
}

static void admit(struct queue *queue, struct partition *p, const struct record *parts)
{
    filter_offer(queue, p, parts);
    queue->read_ahead_is_full = queue->bytes[PLACE_FRESH] >= queue->config.limits.read_ahead_bytes;

    p->cursor = parts->offset + 1;
    p->anchor = parts->offset;
    if (queue->unsealed != p) {
        ingest_seal_anchor(queue);
        queue->unsealed = p;
    }
    record_take_fingerprint_input(parts, &queue->unsealed_gist);
    p->skipped_bytes = 0;
    table_touch_partition(queue, p);
    if (p->old_backlog != NULL) {
        old_backlog_compare(p->old_backlog, parts);
        old_backlog_check(queue, p);
    }
}

bool queue_stream_record(struct queue *queue, const struct record *parts)
{
    struct partition *p = table_partition(queue, parts->partition);
    CHECK(p->stream != QUEUE_NO_OFFSET);
    if (!is_useful(p) || parts->offset < p->stream || parts->offset == INT64_MAX) {
        return false;
    }
    step_over(queue, p, parts->offset);
    if (p->trust == TRUST_UNCHECKED && parts->offset == p->anchor) {
        check_anchor(queue, p, parts);
    }
    if (p->trust >= TRUST_DOUBTED) {
        return false;
    }
    p->stream++;
    if (parts->offset >= p->cursor) {
        if (p->trust != TRUST_FULL || !has_room(queue) || !has_more(queue, p)) {
            return false;
        }
        admit(queue, p, parts);
    } else if (p->sweep.count > 0 && first_wanted(p)->offset == parts->offset) {
        refill(queue, p, parts);
    } else if (parts->offset != p->anchor) {
        p->skipped_bytes += record_size(parts);
    }
    return p->skipped_bytes <= SKIP_BYTES;
}

bool queue_stream_end(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->stream != QUEUE_NO_OFFSET);
    if (!is_useful(p)) {
        return false;
    }
    if (offset < p->cursor) {
        p->trust = TRUST_DOUBTED;
        return false;
    }
    step_over(queue, p, offset);
    old_backlog_check(queue, p);
    return p->trust < TRUST_DOUBTED;
}

void queue_stream_out_of_range(struct queue *queue, int32_t partition)
{
    struct partition *p = table_partition(queue, partition);
    if (p->trust < TRUST_DOUBTED) {
        p->trust = TRUST_DOUBTED;
    }
}

/* Doubt. */

bool queue_in_doubt(const struct queue *queue, int32_t partition)
{
    return table_partition(queue, partition)->trust >= TRUST_DOUBTED;
}

static bool epoch_has_changed(const struct partition *p, const struct queue_log_facts *facts)
{
    return p->leader_epoch != QUEUE_NO_EPOCH && facts->leader_epoch != QUEUE_NO_EPOCH &&
           p->leader_epoch != facts->leader_epoch;
}

static bool can_check_anchor(const struct partition *p, const struct queue_log_facts *facts)
{
    return p->trust == TRUST_DOUBTED && p->anchor != QUEUE_NO_OFFSET && p->anchor >= facts->start &&
           (p->probation == 0 || !epoch_has_changed(p, facts));
}

/* Where the leader says that its log parts from ours, if that explains a divergence. */
static int64_t fork_offset(const struct partition *p, const struct queue_log_facts *facts)
{
    int64_t last_read = p->trust == TRUST_ANCHOR_REPLACED ? p->anchor : p->cursor - 1;
    bool is_known = epoch_has_changed(p, facts) && facts->leader_epoch > p->leader_epoch &&
                    facts->knows_epoch && facts->epoch_end <= last_read &&
                    facts->epoch_end <= facts->end;
    return is_known ? facts->epoch_end : QUEUE_NO_OFFSET;
}

int64_t queue_rewind_target(const struct queue *queue, int32_t partition,
                            const struct queue_log_facts *facts)
{
    const struct partition *p = table_partition(queue, partition);
    /* A clean election also ends an epoch below the cursor, if reading went on. Only the anchor
     * tells the two apart; without it, deliver again. */
    bool may_have_forked =
        !can_check_anchor(p, facts) && epoch_has_changed(p, facts) && facts->epoch_end < p->cursor;
    if (p->trust != TRUST_ANCHOR_REPLACED && facts->end >= p->cursor && !may_have_forked) {
        return QUEUE_NO_OFFSET;
    }
    int64_t fork = fork_offset(p, facts);
    int64_t target = fork > facts->start ? fork : facts->start;
    return target < p->cursor ? target : QUEUE_NO_OFFSET;
}

static void rewind_to(struct queue *queue, struct partition *p, int64_t target, bool are_gone)
{
    CHECK(queue->counts[PLACE_HELD] == 0 && queue->counts[PLACE_WRITING] == 0);
    struct page *page;
    DL_FOREACH (p->pages, page) {
        while (page->entries != NULL && page->entries->page_prev->offset >= target) {
            table_count(queue, QUEUE_TOTAL_GONE, are_gone);
            table_remove(queue, page->entries->page_prev);
        }
    }
    p->cursor = target;
    p->counted_to = 0;
    if (p->index == QUEUE_RETURNS) {
        queue->returns.end = target;
    } else {
        filter_forget_ids(queue);
    }
    queue->head_is_changed = true;
}

static void drop_anchor(struct queue *queue, struct partition *p)
{
    ingest_seal_anchor(queue);
    p->anchor = QUEUE_NO_OFFSET;
    p->anchor_fingerprint = 0;
    p->anchor_content = (struct anchor_content){0};
    table_touch_partition(queue, p);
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
    }
    if (p->cursor < start && p->stream == QUEUE_NO_OFFSET) {
        queue_stream_out_of_range(queue, partition);
    }
}

void queue_observe_end(struct queue *queue, int32_t partition, int64_t end)
{
    struct partition *p = table_partition(queue, partition);
    if (end > p->cursor && end != p->log_end) {
        p->log_end = end;
        p->log_end_ms = queue->unix_ms;
        table_touch_partition(queue, p);
    }
}

static void skip_to(struct queue *queue, struct partition *p, int64_t start)
{
    bool is_new = p->cursor == 0 && p->leader_epoch == QUEUE_NO_EPOCH;
    if (!is_new && p->index != QUEUE_RETURNS) {
        table_count(queue, QUEUE_TOTAL_GONE, (uint64_t)(start - p->cursor));
    }
    p->cursor = start;
}

void queue_learn(struct queue *queue, int32_t partition, const struct queue_log_facts *facts)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->trust >= TRUST_DOUBTED && p->stream == QUEUE_NO_OFFSET);
    int64_t target = queue_rewind_target(queue, partition, facts);
    bool keeps_anchor = target == QUEUE_NO_OFFSET && can_check_anchor(p, facts);
    if (target != QUEUE_NO_OFFSET) {
        /* Unless the fork is known, the unfinished records may still be in the log. */
        bool knows_fork = fork_offset(p, facts) != QUEUE_NO_OFFSET;
        if (!knows_fork && partition != QUEUE_RETURNS) {
            p->old_backlog = old_backlog_take(queue, p, target);
        }
        rewind_to(queue, p, target, knows_fork);
        p->log_end = 0;
        table_count(queue, QUEUE_TOTAL_REWINDS, 1);
    }
    queue_observe_start(queue, partition, facts->start);
    if (p->cursor < facts->start) {
        skip_to(queue, p, facts->start);
    }

    if (p->old_backlog != NULL && p->old_backlog->new_end == QUEUE_NO_OFFSET) {
        p->old_backlog->new_end = facts->end;
        table_touch_partition(queue, p);
    }
    old_backlog_check(queue, p);

    bool metadata_lags = facts->leader_epoch < p->leader_epoch && facts->knows_epoch;
    p->observed_epoch = metadata_lags ? p->leader_epoch : facts->leader_epoch;
    p->trust = keeps_anchor ? TRUST_UNCHECKED : TRUST_FULL;
    if (!keeps_anchor) {
        drop_anchor(queue, p);
        adopt_epoch(queue, p);
        p->probation =
            p->cursor > facts->start && p->leader_epoch != QUEUE_NO_EPOCH ? PROBATION : 0;
    }
}

/* Orders. */

static void start_again(struct queue *queue, struct partition *p, int64_t offset, bool are_gone)
{
    CHECK(p->stream == QUEUE_NO_OFFSET);
    rewind_to(queue, p, offset, are_gone);
    drop_anchor(queue, p);
    p->trust = TRUST_DOUBTED;
}

void queue_replay(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(partition != QUEUE_RETURNS && offset >= 0);
    if (offset < p->cursor) {
        start_again(queue, p, offset, false);
        queue->era++;
    }
}

void queue_seek(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(partition != QUEUE_RETURNS && offset >= 0);
    table_count(queue, QUEUE_TOTAL_SKIPPED,
                queue_unfinished_below(queue, partition, offset) +
                    (uint64_t)(offset > p->cursor ? offset - p->cursor : 0));
    start_again(queue, p, 0, false);
    p->cursor = offset;
    p->leader_epoch = QUEUE_NO_EPOCH; /* the new position may lie in a later one */
    queue->era++;
}

void queue_reset_returns(struct queue *queue, struct uuid topic_id)
{
    struct partition *p = table_partition(queue, QUEUE_RETURNS);
    if (p->cursor > 0) {
        start_again(queue, p, 0, true);
    }
    queue->returns = (struct queue_returns){.topic_id = topic_id};
    queue->head_is_changed = true;
}

void queue_redrive(struct queue *queue, int64_t end)
{
    queue->returns.end = end;
    queue->head_is_changed = true;
}

struct queue_returns queue_returns(const struct queue *queue)
{
    return queue->returns;
}

bool queue_is_redriving(const struct queue *queue)
{
    const struct partition *p = table_partition(queue, QUEUE_RETURNS);
    return has_more(queue, p) || table_first(p) != NULL;
}

uint64_t queue_era(const struct queue *queue)
{
    return queue->era;
}

void queue_set_era(struct queue *queue, uint64_t era)
{
    queue->era = era;
    queue->head_is_changed = true;
}
