/*
 * Tells an outage, in which every record fails, from records that fail for reasons of their own.
 *
 * A streak is the failures since the last success. It becomes an outage once many records have
 * failed in it, or once one of several fails again. A record that fails alone is never an outage:
 * nothing tells it from a poison record. Nor do the records of an earlier streak start one, since
 * another record has succeeded after they failed.
 *
 * In an outage the queue delivers one probe a second, and no failure counts for `max_outage`. After
 * that they count again, so records that are all poison still end as dead letters, though slowly.
 *
 * A long run of poison records looks the same from its front. So every other probe is the newest
 * record that has been read. If that succeeds, it takes twice as many failures to start the next
 * outage, and a run of n records is crossed in log n outages.
 */
#include "base/bounds.h"
#include "shadow/queue/table_internal.h"

enum {
    STREAK_RECORDS = 32,
    PROBE_INTERVAL_MS = 1000,
    TOLERANCE_MS = 300000,
    /* An outage's time passes only while workers fail, and not while there are none. */
    FAILURE_GAP_MAX_MS = 60000,
    /* A record waits for this part of the outage so far, so a few are not run every second. */
    WAIT_PART = 16,
    WAIT_MAX_MS = 30000,
};

/* A queue that allows one delivery has asked that no job be run twice. */
static bool is_enabled(const struct queue *queue)
{
    return queue->config.rule.max_outage_ms > 0 && queue->config.rule.max_deliveries > 1;
}

/* Never 0, which marks a record that has not failed. */
static uint16_t streak_mark(const struct outage *outage)
{
    return (uint16_t)(outage->streaks % UINT16_MAX + 1);
}

static void end_streak(struct queue *queue)
{
    struct outage *outage = &queue->outage;
    queue->has_new_work |= outage->is_on;
    queue->head_is_changed |= outage->is_on;
    *outage = (struct outage){.streaks = outage->streaks + 1,
                              .tolerance = outage->tolerance,
                              .tolerance_until_ms = outage->tolerance_until_ms};
}

static bool is_outage(const struct outage *outage, bool is_repeated, uint64_t now_ms)
{
    bool is_tolerated = now_ms < outage->tolerance_until_ms && outage->records < outage->tolerance;
    return !is_tolerated && outage->records >= (is_repeated ? 2 : STREAK_RECORDS);
}

bool outage_note_failure(struct queue *queue, struct queue_entry *entry, uint64_t now_ms)
{
    struct outage *outage = &queue->outage;
    if (!is_enabled(queue)) {
        return false;
    }
    uint64_t gap_ms = now_ms - outage->failed_ms;
    if (outage->is_on) {
        outage->lasted_ms += smaller(gap_ms, FAILURE_GAP_MAX_MS);
    } else if (gap_ms > queue->config.rule.max_outage_ms) {
        end_streak(queue);
    }
    outage->failed_ms = now_ms;

    bool is_repeated = entry->streak == streak_mark(outage);
    if (entry->streak == 0) {
        entry->streak = streak_mark(outage);
        /* A redriven record has failed before, and would otherwise be its own second witness. */
        bool is_witness = entry->page->partition->index != QUEUE_REDRIVE || outage->records != 1;
        if (is_witness && outage->records++ == 0) {
            outage->first_delivery = entry->delivery;
        }
    }
    if (!outage->is_on && is_outage(outage, is_repeated, now_ms)) {
        outage->is_on = true;
        outage->probes_newest = true;
    }
    return outage_excuses_failures(queue);
}

bool outage_excuses_failures(const struct queue *queue)
{
    return queue->outage.is_on && queue->outage.lasted_ms < queue->config.rule.max_outage_ms;
}

uint64_t outage_wait_ms(const struct queue *queue)
{
    return smaller(queue->outage.lasted_ms / WAIT_PART, WAIT_MAX_MS);
}

void outage_note_success(struct queue *queue, uint32_t delivery, bool had_failed, uint64_t now_ms)
{
    struct outage *outage = &queue->outage;
    if (had_failed) {
        outage->tolerance = 0;
    }
    /* Workers commit late, so the success of an earlier delivery may be older than the streak. */
    bool is_later = (int32_t)(delivery - outage->first_delivery) > 0;
    if (outage->records == 0 ? !outage->is_on : !is_later && !had_failed) {
        return;
    }
    if (outage->is_on && !had_failed) {
        outage->tolerance = 2 * outage->records;
        outage->tolerance_until_ms = now_ms + TOLERANCE_MS;
    }
    end_streak(queue);
}

bool outage_allows_delivery(const struct queue *queue)
{
    return !queue->outage.is_on || queue->outage.may_probe;
}

struct queue_entry *outage_far_probe(const struct queue *queue)
{
    for (size_t level = 0; queue->outage.probes_newest && level <= queue->top_priority; level++) {
        if (queue->fresh[level] != NULL) {
            return queue->fresh[level]->prev;
        }
    }
    return NULL;
}

void outage_note_delivery(struct queue *queue, const struct queue_entry *entry, uint64_t now_ms)
{
    struct outage *outage = &queue->outage;
    if (outage->is_on) {
        outage->probes_newest = entry != outage_far_probe(queue);
        outage->may_probe = false;
        outage->probe_ms = now_ms + PROBE_INTERVAL_MS;
    }
}

uint64_t outage_advance(struct queue *queue, uint64_t now_ms)
{
    struct outage *outage = &queue->outage;
    size_t delayed = queue->counts[ENTRY_DELAYED] + queue->packed.counts[PACKED_DELAYED];
    bool is_empty = queue->unfinished == delayed + queue->dying;
    if (outage->is_on && (!is_enabled(queue) || is_empty)) {
        end_streak(queue);
    }
    if (outage_allows_delivery(queue)) {
        return QUEUE_NEVER;
    }
    if (now_ms < outage->probe_ms) {
        return outage->probe_ms;
    }
    outage->may_probe = true;
    queue->has_new_work = true;
    return QUEUE_NEVER;
}
