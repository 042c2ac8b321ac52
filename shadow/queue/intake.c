#include "shadow/queue/intake.h"

#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table.h"

enum {
    SWEEP_RECORDS = 16384,
    SWEEP_PAUSE_MS =
        250, /* between two sweeps, so that a trickle of retries cannot starve reading */
    SKIP_BYTES = 2 * 1024 * 1024, /* past this, a seek is cheaper than reading on */
};

void queue_add_partition(struct queue *queue, int64_t cursor, int32_t leader_epoch)
{
    CHECK(cursor >= 0 && queue->partition_count < QUEUE_PARTITIONS_MAX);
    struct partition *partition = mem_alloc(sizeof *partition);
    *partition = (struct partition){
        .index = queue->partition_count,
        .cursor = cursor,
        .leader_epoch = leader_epoch,
        .anchor = QUEUE_NO_OFFSET,
        .trust = TRUST_DOUBTED,
        .observed_epoch = leader_epoch,
        .stream = QUEUE_NO_OFFSET,
    };
    size_t count = (size_t)queue->partition_count++;
    if ((count & (count - 1)) == 0) {
        queue->partitions =
            mem_resize(queue->partitions, 2 * count + 1, sizeof(struct partition *));
    }
    queue->partitions[count] = partition;
    queue->head_is_changed = true;
    table_touch_partition(queue, partition);
}

int32_t queue_partition_count(const struct queue *queue)
{
    return queue->partition_count;
}

struct queue_position queue_position(const struct queue *queue, int32_t partition)
{
    const struct partition *p = table_partition(queue, partition);
    const struct page *page = p->pages;
    while (page != NULL && page->entries == NULL) {
        page = page->next;
    }
    return (struct queue_position){
        .floor = page != NULL ? page->entries->offset : p->cursor,
        .cursor = p->cursor,
        .leader_epoch = p->leader_epoch,
    };
}

/* Planning. */

static bool has_room(const struct queue *queue)
{
    return !queue->read_ahead_is_full && queue->unfinished < queue->config.limits.unfinished;
}

static bool errand_has_room(const struct queue *queue, enum errand errand)
{
    return table_errand_bytes(queue, errand) <= queue->config.limits.cache_bytes / 2;
}

static uint64_t plan_sweep(struct queue *queue, struct partition *p, uint64_t now_ms)
{
    if (p->sweep.count > 0) {
        return QUEUE_NEVER;
    }
    if (p->next_sweep_ms == QUEUE_NEVER) {
        p->next_sweep_ms = now_ms + SWEEP_PAUSE_MS;
    }
    for (enum errand errand = 0; errand < ERRAND_COUNT; errand++) {
        if (p->cold[errand] == NULL || !errand_has_room(queue, errand)) {
            continue;
        }
        if (now_ms < p->next_sweep_ms) {
            return p->next_sweep_ms;
        }
        for (size_t i = 0; i < SWEEP_RECORDS && p->cold[errand] != NULL; i++) {
            struct queue_entry *entry = p->cold[errand];
            table_lift(queue, entry);
            table_put(queue, entry, PLACE_WANTED);
        }
    }
    if (p->sweep.count > 0) {
        p->next_sweep_ms = QUEUE_NEVER;
    }
    return QUEUE_NEVER;
}

uint64_t intake_plan(struct queue *queue, uint64_t now_ms)
{
    if (queue->bytes[PLACE_FRESH] <= queue->config.limits.read_ahead_bytes / 2) {
        queue->read_ahead_is_full = false;
    }
    uint64_t next_ms = QUEUE_NEVER;
    for (int32_t i = 0; i < queue->partition_count; i++) {
        uint64_t due_ms = plan_sweep(queue, queue->partitions[i], now_ms);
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
    bool is_wanted = p->trust < TRUST_DOUBTED && (p->sweep.count > 0 || has_room(queue));
    return is_wanted ? next_needed(p) : QUEUE_NO_OFFSET;
}

bool queue_stream_is_useful(const struct queue *queue, int32_t partition)
{
    return is_useful(table_partition(queue, partition));
}

void queue_stream_started(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->stream == QUEUE_NO_OFFSET && offset >= 0);
    p->stream = offset;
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
    if (leader_epoch <= p->observed_epoch) {
        return true; /* a broker's metadata may lag */
    }
    p->observed_epoch = leader_epoch;
    distrust(p);
    if (p->trust == TRUST_FULL) {
        adopt_epoch(queue, p);
    }
    return p->trust == TRUST_FULL;
}

static void count_gone(struct queue *queue, struct queue_entry *entry)
{
    queue->totals.gone++;
    table_remove(queue, entry);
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
        p->cursor = offset;
        table_touch_partition(queue, p);
    }
    p->stream = offset;
}

static void check_anchor(struct queue *queue, struct partition *p, const struct record *parts)
{
    if (record_fingerprint(parts) != p->anchor_fingerprint) {
        p->trust = TRUST_ANCHOR_REPLACED;
        return;
    }
    p->trust = TRUST_FULL;
    adopt_epoch(queue, p);
}

static void refill(struct queue *queue, struct partition *p, const struct record *parts)
{
    struct queue_entry *entry = first_wanted(p);
    enum errand errand = table_errand(entry);
    if (table_errand_bytes(queue, errand) >= queue->config.limits.cache_bytes) {
        table_cool(queue, p, errand);
        return;
    }
    table_lift(queue, entry);
    entry->record = record_new(parts);
    table_put_due(queue, entry);
    p->skipped_bytes = 0;
}

static void admit(struct queue *queue, struct partition *p, const struct record *parts)
{
    struct queue_entry *entry = table_add(queue, p, parts->offset, (struct history){0});
    entry->record = record_new(parts);
    table_put(queue, entry, PLACE_FRESH);
    table_touch(queue, entry);
    queue->read_ahead_is_full = queue->bytes[PLACE_FRESH] >= queue->config.limits.read_ahead_bytes;

    p->cursor = parts->offset + 1;
    p->anchor = parts->offset;
    p->anchor_fingerprint = record_fingerprint(parts);
    p->skipped_bytes = 0;
    table_touch_partition(queue, p);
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
        if (p->trust != TRUST_FULL || !has_room(queue)) {
            return false;
        }
        admit(queue, p, parts);
    } else if (p->sweep.count > 0 && first_wanted(p)->offset == parts->offset) {
        refill(queue, p, parts);
    } else if (parts->offset != p->anchor) {
        p->skipped_bytes += record_size(parts);
    }
    return p->skipped_bytes <= SKIP_BYTES && (p->sweep.count > 0 || has_room(queue));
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

static bool can_check_anchor(const struct partition *p, const struct queue_log_facts *facts)
{
    return p->trust == TRUST_DOUBTED && p->anchor != QUEUE_NO_OFFSET && p->anchor >= facts->start;
}

static bool epoch_has_changed(const struct partition *p, const struct queue_log_facts *facts)
{
    return p->leader_epoch != QUEUE_NO_EPOCH && facts->leader_epoch != QUEUE_NO_EPOCH &&
           p->leader_epoch != facts->leader_epoch;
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

/* Unless the fork is known, these records may still be in the log, and are not counted as gone. */
static void rewind_to(struct queue *queue, struct partition *p, int64_t target, bool are_gone)
{
    CHECK(queue->counts[PLACE_HELD] == 0 && queue->counts[PLACE_WRITING] == 0);
    struct page *page;
    DL_FOREACH (p->pages, page) {
        while (page->entries != NULL && page->entries->page_prev->offset >= target) {
            queue->totals.gone += are_gone;
            table_remove(queue, page->entries->page_prev);
        }
    }
    p->cursor = target;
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
}

static void skip_to(struct queue *queue, struct partition *p, int64_t start)
{
    bool is_new = p->cursor == 0 && p->leader_epoch == QUEUE_NO_EPOCH;
    if (!is_new) {
        queue->totals.gone += (uint64_t)(start - p->cursor);
        queue->head_is_changed = true;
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
        rewind_to(queue, p, target, fork_offset(p, facts) != QUEUE_NO_OFFSET);
    }
    queue_observe_start(queue, partition, facts->start);
    if (p->cursor < facts->start) {
        skip_to(queue, p, facts->start);
    }

    bool metadata_lags = facts->leader_epoch < p->leader_epoch && facts->knows_epoch;
    p->observed_epoch = metadata_lags ? p->leader_epoch : facts->leader_epoch;
    p->trust = keeps_anchor ? TRUST_UNCHECKED : TRUST_FULL;
    if (!keeps_anchor) {
        p->anchor = QUEUE_NO_OFFSET;
        p->anchor_fingerprint = 0;
        adopt_epoch(queue, p);
        table_touch_partition(queue, p);
    }
}
