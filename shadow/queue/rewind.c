/* Moves a partition's position: when the leader's log is no longer the one that was read, and on an
 * operator's command. */
#include <utlist.h>

#include "shadow/queue/ingest.h"
#include "shadow/queue/table_internal.h"

enum {
    EPOCH_CHECKS = 2, /* the first check may have begun before the last record was read */
};

/* Validation. */

bool queue_needs_validation(const struct queue *queue, int32_t partition)
{
    return table_partition(queue, partition)->validation >= VALIDATION_NEEDS_LEADER;
}

static bool epoch_has_changed(const struct partition *p, const struct queue_log_facts *facts)
{
    return p->leader_epoch != QUEUE_NO_EPOCH && facts->leader_epoch != QUEUE_NO_EPOCH &&
           p->leader_epoch != facts->leader_epoch;
}

static bool can_check_last_record(const struct partition *p, const struct queue_log_facts *facts)
{
    return p->validation == VALIDATION_NEEDS_LEADER && p->last_offset != QUEUE_NO_OFFSET &&
           p->last_offset >= facts->start &&
           (p->epoch_checks_left == 0 || !epoch_has_changed(p, facts));
}

/* Where the leader says that its log diverges from the one that was read, or QUEUE_NO_OFFSET. */
static int64_t fork_offset(const struct partition *p, const struct queue_log_facts *facts)
{
    int64_t last_read =
        p->validation == VALIDATION_RECORD_REPLACED ? p->last_offset : p->fetch_offset - 1;
    bool is_known = epoch_has_changed(p, facts) && facts->leader_epoch > p->leader_epoch &&
                    facts->knows_epoch && facts->epoch_end <= last_read &&
                    facts->epoch_end <= facts->end;
    return is_known ? facts->epoch_end : QUEUE_NO_OFFSET;
}

int64_t queue_rewind_target(const struct queue *queue, int32_t partition,
                            const struct queue_log_facts *facts)
{
    const struct partition *p = table_partition(queue, partition);
    /* A clean election also ends an epoch below the fetch offset, if reading went on. Only the last
     * record tells the two apart; without it, deliver again. */
    bool may_have_forked = !can_check_last_record(p, facts) && epoch_has_changed(p, facts) &&
                           facts->epoch_end < p->fetch_offset;
    if (p->validation != VALIDATION_RECORD_REPLACED && facts->end >= p->fetch_offset &&
        !may_have_forked) {
        return QUEUE_NO_OFFSET;
    }
    int64_t fork = fork_offset(p, facts);
    int64_t target = fork > facts->start ? fork : facts->start;
    return target < p->fetch_offset ? target : QUEUE_NO_OFFSET;
}

static void rewind_to(struct queue *queue, struct partition *p, int64_t target, bool are_gone)
{
    CHECK(queue->counts[ENTRY_HELD] == 0 && queue->counts[ENTRY_WRITING] == 0);
    tentative_forget_from(queue, p, target);
    runs_split_at(queue, p, target);
    struct page *page;
    DL_FOREACH (p->pages, page) {
        while (page->entries != NULL && page->entries->page_prev->offset >= target) {
            table_count(queue, QUEUE_TOTAL_GONE,
                        are_gone ? entry_count(page->entries->page_prev) : 0);
            table_remove(queue, page->entries->page_prev);
        }
        size_t kept = packed_below(page, target);
        table_count(queue, QUEUE_TOTAL_GONE, are_gone ? packed_count(page) - kept : 0);
        packed_remove(queue, page, kept, packed_count(page));
    }
    p->fetch_offset = target;
    p->counted_to = 0;
    p->counted_markers = 0;
    if (p->index == QUEUE_REDRIVE) {
        struct dlq_topics topics;
        queue_dlq_topics(queue, &topics);
        queue_trim_left_letters(queue, topics.items[0].name, 0, target);
        queue->redrive.end = target;
    } else {
        filter_forget_ids(queue);
    }
    queue->head_is_changed = true;
}

static void forget_last_record(struct queue *queue, struct partition *p)
{
    ingest_update_fingerprint(queue);
    p->last_offset = QUEUE_NO_OFFSET;
    p->last_fingerprint = 0;
    p->last_content = (struct record_content){0};
    table_touch_partition(queue, p);
}

static void skip_to(struct queue *queue, struct partition *p, int64_t start)
{
    bool is_new = p->fetch_offset == 0 && p->leader_epoch == QUEUE_NO_EPOCH;
    if (!is_new && p->index != QUEUE_REDRIVE) {
        table_count(queue, QUEUE_TOTAL_GONE, (uint64_t)(start - p->fetch_offset));
    }
    p->fetch_offset = start;
}

void queue_validate(struct queue *queue, int32_t partition, const struct queue_log_facts *facts)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(p->validation >= VALIDATION_NEEDS_LEADER && p->stream == QUEUE_NO_OFFSET);
    int64_t target = queue_rewind_target(queue, partition, facts);
    bool keeps_last_record = target == QUEUE_NO_OFFSET && can_check_last_record(p, facts);
    if (target != QUEUE_NO_OFFSET) {
        /* Unless the fork is known, the unfinished records may still be in the log. */
        bool knows_fork = fork_offset(p, facts) != QUEUE_NO_OFFSET;
        if (!knows_fork && partition != QUEUE_REDRIVE) {
            runs_split_at(queue, p, target);
            p->old_backlog = old_backlog_take(queue, p, target);
        }
        rewind_to(queue, p, target, knows_fork);
        p->log_end = 0;
        table_count(queue, QUEUE_TOTAL_REWINDS, 1);
    }
    queue_observe_start(queue, partition, facts->start);
    if (p->fetch_offset < facts->start) {
        skip_to(queue, p, facts->start);
    }

    if (p->old_backlog != NULL && p->old_backlog->new_end == QUEUE_NO_OFFSET) {
        p->old_backlog->new_end = facts->end;
        table_touch_partition(queue, p);
    }
    old_backlog_check(queue, p);

    bool metadata_lags = facts->leader_epoch < p->leader_epoch && facts->knows_epoch;
    p->observed_epoch = metadata_lags ? p->leader_epoch : facts->leader_epoch;
    p->validation = keeps_last_record ? VALIDATION_REREADING : VALIDATION_PASSED;
    if (!keeps_last_record) {
        forget_last_record(queue, p);
        ingest_adopt_epoch(queue, p);
        p->epoch_checks_left =
            p->fetch_offset > facts->start && p->leader_epoch != QUEUE_NO_EPOCH ? EPOCH_CHECKS : 0;
    }
}

/* Operators' commands. */

static void start_again(struct queue *queue, struct partition *p, int64_t offset, bool are_gone)
{
    CHECK(p->stream == QUEUE_NO_OFFSET);
    rewind_to(queue, p, offset, are_gone);
    forget_last_record(queue, p);
    p->validation = VALIDATION_NEEDS_LEADER;
}

void queue_replay(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(partition != QUEUE_REDRIVE && offset >= 0);
    if (offset < p->fetch_offset) {
        start_again(queue, p, offset, false);
        queue->replay_epoch++;
    }
}

void queue_seek(struct queue *queue, int32_t partition, int64_t offset)
{
    struct partition *p = table_partition(queue, partition);
    CHECK(partition != QUEUE_REDRIVE && offset >= 0);
    table_count(queue, QUEUE_TOTAL_SKIPPED,
                queue_unfinished_below(queue, partition, offset) +
                    (uint64_t)(offset > p->fetch_offset ? offset - p->fetch_offset : 0));
    start_again(queue, p, 0, false);
    p->fetch_offset = offset;
    p->leader_epoch = QUEUE_NO_EPOCH; /* the new position may lie in a later one */
    queue->replay_epoch++;
}

void queue_drop_redriven(struct queue *queue)
{
    struct partition *p = table_partition(queue, QUEUE_REDRIVE);
    CHECK(queue->counts[ENTRY_HELD] == 0 && queue->counts[ENTRY_WRITING] == 0);
    tentative_forget_from(queue, p, 0);
    table_count(queue, QUEUE_TOTAL_SKIPPED, p->unfinished);
    struct page *page;
    DL_FOREACH (p->pages, page) {
        while (page->entries != NULL) {
            table_remove(queue, page->entries->page_prev);
        }
        packed_remove(queue, page, 0, packed_count(page));
    }
    queue->redrive.end = p->fetch_offset;
    queue->head_is_changed = true;
}

void queue_reset_redrive(struct queue *queue, struct uuid topic_id)
{
    struct partition *p = table_partition(queue, QUEUE_REDRIVE);
    if (p->fetch_offset > 0) {
        start_again(queue, p, 0, true);
    }
    queue->redrive = (struct queue_redrive_source){.topic_id = topic_id};
    queue->head_is_changed = true;
}

struct queue_redrive_source queue_redrive_source(const struct queue *queue)
{
    return queue->redrive;
}

uint64_t queue_replay_epoch(const struct queue *queue)
{
    return queue->replay_epoch;
}

void queue_set_replay_epoch(struct queue *queue, uint64_t replay_epoch)
{
    queue->replay_epoch = replay_epoch;
    queue->head_is_changed = true;
}
