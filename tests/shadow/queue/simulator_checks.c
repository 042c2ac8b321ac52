/* The simulator's own account of each record, against which the queue is held. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/shadow/queue/simulator.h"

enum {
    RECORD_BYTES_MAX = 1024
};

void sim_require(const struct sim *sim, bool condition, const char *promise)
{
    if (!condition) {
        fprintf(stderr, "seed %" PRIu64 " (faults %#x) breaks: %s\n", sim->seed, sim->suffered,
                promise);
        abort();
    }
}

struct sim_record *sim_record_of(struct sim *sim, const struct record *record)
{
    int64_t index = -1;
    sim_require(sim, slice_to_int64(record->value, &index) && (size_t)index < sim->record_count,
                "a record comes as it was produced");
    struct sim_record *r = &sim->records[index];
    sim_require(sim, r->partition == record->partition && r->offset == record->offset,
                "a record names its origin");
    return r;
}

struct sim_record *sim_record_at(struct sim *sim, const struct queue_delivery *run, uint32_t index)
{
    struct run_member room;
    return sim_record_of(sim, record_run_at(run->record, index, &room));
}

bool sim_is_finished(const struct queue_delivery *delivery)
{
    return queue_record_id(delivery->entry).offset == QUEUE_NO_OFFSET;
}

static void check_order(struct sim *sim, const struct sim_record *r)
{
    for (size_t i = 0; i < sim->record_count; i++) {
        sim_require(sim, !sim->records[i].is_held || sim->records[i].key != r->key,
                    "one record of a key is held at a time");
    }
    if (!r->may_return) {
        sim_require(sim, r->offset >= sim->delivered_to[r->partition][r->key],
                    "a key's records come in log order");
        sim->delivered_to[r->partition][r->key] = r->offset;
    }
}

void sim_check_delivery(struct sim *sim, const struct queue_delivery *delivery, uint32_t index)
{
    struct sim_record *r = sim_record_at(sim, delivery, index);
    /* Until a truncation is noticed, a re-read may bring another record than was asked for. */
    bool is_forked = (sim->suffered & FAULT_TRUNCATION) != 0;
    sim_require(sim, r->deliver_at_ms <= sim->latest_unix_ms, "no record comes early");
    struct queue_record_id id = queue_record_id(delivery->entry);
    sim_require(sim,
                id.partition == QUEUE_REDRIVE ||
                    (id.partition == r->partition && id.offset + index == r->offset),
                "a payload is its own record's");
    if (!r->may_return) {
        sim_require(sim, !r->is_malformed, "a malformed record is not delivered");
        /* Behind a redriven record of its key, it is not known to be delayed. */
        sim_require(sim, !r->was_read_early || (sim->suffered & FAULT_REDRIVE) != 0,
                    "no record waits past retention");
        sim_require(sim, !r->is_confirmed, "P7: a confirmed ack is not redelivered");
        sim_require(sim, !r->is_held, "a record has one holder");
        sim_require(sim, r->open_transactions == 0,
                    "a record in an open transaction goes to nobody");
        sim_require(sim, r->expires_at_ms > sim->world.time.unix_ms, "no record comes late");
        sim_require(sim, !r->is_filtered || is_forked, "the filter holds");
    }
    if (sim->world.config.rule.order == QUEUE_ORDER_KEY && r->key >= 0 && !is_forked) {
        check_order(sim, r);
    }
    r->is_held = true;
}

static bool has_earned(const struct sim *sim, const struct sim_record *r, enum queue_cause cause)
{
    switch (cause) {
    case QUEUE_CAUSE_EXPIRED:
        return r->expires_at_ms <= sim->latest_unix_ms;
    case QUEUE_CAUSE_REJECTED:
        return r->is_rejected;
    case QUEUE_CAUSE_MALFORMED_PRIORITY:
        return r->is_malformed;
    case QUEUE_CAUSE_RETENTION:
        return r->outlasts_retention ||
               r->timestamp_ms + SIM_RETENTION_MS <= sim->latest_unix_ms + RETENTION_NOTICE_MS;
    default:
        return r->failures >= sim->world.config.rule.max_deliveries;
    }
}

void sim_check_letter(struct sim *sim, const struct queue_dead_letter *dead)
{
    const struct sim_record *r = sim_record_of(sim, dead->delivery.record);
    sim_require(sim, has_earned(sim, r, dead->cause) || (sim->suffered & FAULT_TRUNCATION) != 0,
                "no record is dead-lettered for its neighbour");
}

void sim_check_limits(const struct sim *sim)
{
    const struct queue_limits *limits = &sim->world.config.limits;
    struct queue_stats stats = queue_stats(sim->world.queue);
    size_t held = 0;
    for (size_t i = 0; i < SIM_WORKERS; i++) {
        for (size_t k = 0; k < sim->workers[i].count; k++) {
            const struct queue_delivery *delivery = &sim->workers[i].held[k];
            held += sim_is_finished(delivery) ? 0 : record_run_count(delivery->record);
        }
    }
    sim_require(sim, stats.held - stats.pending == held && stats.ready <= stats.unfinished,
                "the figures add up");
    size_t reopened = stats.totals[QUEUE_TOTAL_REOPENED];
    /* Packed records may become entries in a full table: some when due, and some as dead letters.
     */
    size_t unpacked = 2 * (limits->unfinished / 16 + 1);
    sim_require(sim, stats.unfinished - stats.packed <= limits->unfinished + unpacked + reopened,
                "P8: the table is bounded");
    sim_require(sim, stats.packed * 16 <= limits->table_bytes + 16 * limits->unfinished,
                "P8: packed records are bounded");
    sim->coverage->steps_with_packed_delays += stats.packed > stats.backlog;
    sim->coverage->steps_with_backlog += stats.backlog > 0;
    size_t allowed = limits->read_ahead_bytes + limits->held_bytes + 4 * limits->cache_bytes +
                     6 * RECORD_BYTES_MAX;
    allowed += sim->world.batch_records > 0 ? limits->read_ahead_bytes / 2 : 0;
    sim_require(sim, stats.payload_bytes <= allowed, "P8: payloads are bounded");
}

void sim_check_store(struct sim *sim)
{
    struct world *w = &sim->world;
    struct queue_rows rows = {0};
    world_apply(&rows, &w->store);
    world_apply(&rows, &sim->commit);
    struct failure failure;
    struct queue *copy = queue_load(&rows, &w->config, 1, w->time, &failure);
    sim_require(sim, copy != NULL, "what is stored loads");
    sim_require(sim, queue_stats(copy).backlog == queue_stats(w->queue).backlog,
                "a backlog is stored");
    sim_require(sim, queue_stats(copy).pending == queue_stats(w->queue).pending,
                "open transactions are stored");
    for (int32_t i = QUEUE_REDRIVE; i < w->partition_count; i++) {
        struct queue_position position = queue_position(w->queue, i);
        int64_t offset = (int64_t)sim_below(sim, (uint64_t)position.fetch_offset + 1);
        sim_require(sim,
                    queue_position(copy, i).start_offset == position.start_offset &&
                        queue_unfinished_below(copy, i, offset) ==
                            queue_unfinished_below(w->queue, i, offset),
                    "each unfinished record is stored");
    }
    queue_free(copy);
    queue_rows_fini(&rows);
}

void sim_confirm(struct sim *sim)
{
    sim_transactions_confirm(sim);
    for (size_t i = 0; i < sim->record_count; i++) {
        struct sim_record *r = &sim->records[i];
        if (r->accepted_in == 0 || r->accepted_in > sim->commits) {
            continue;
        }
        r->accepted_in = 0;
        r->is_confirmed = true;
        if (r->key >= 0 && !r->may_return && r->offset > sim->confirmed_to[r->partition][r->key]) {
            sim->confirmed_to[r->partition][r->key] = r->offset;
        }
    }
}

void sim_allow_again(struct sim *sim, const struct sim_record *r)
{
    if (r->key >= 0 && sim->delivered_to[r->partition][r->key] > r->offset) {
        sim->delivered_to[r->partition][r->key] = r->offset;
    }
    if (r->key >= 0 && sim->confirmed_to[r->partition][r->key] > r->offset) {
        sim->confirmed_to[r->partition][r->key] = r->offset;
    }
}

void sim_forget_unconfirmed(struct sim *sim)
{
    for (size_t i = 0; i < sim->record_count; i++) {
        struct sim_record *r = &sim->records[i];
        if (r->was_tentative && !r->is_confirmed) {
            sim_allow_again(sim, r);
        }
        r->accepted_in = 0;
    }
    /* A record that had expired may be due again, once the clock has gone back. */
    if ((sim->suffered & FAULT_CLOCK) != 0 && sim->is_steered) {
        memcpy(sim->delivered_to, sim->confirmed_to, sizeof sim->delivered_to);
    }
}

void sim_forgive(struct sim *sim, int32_t partition)
{
    for (size_t i = 0; i < sim->record_count; i++) {
        if (sim->records[i].partition == partition) {
            sim->records[i].accepted_in = 0;
            sim->records[i].is_confirmed = false;
            sim->records[i].open_transactions = 0;
        }
    }
    memset(sim->delivered_to[partition], 0, sizeof sim->delivered_to[0]);
    memset(sim->confirmed_to[partition], 0, sizeof sim->confirmed_to[0]);
}

static bool is_in_log(struct sim *sim, const struct sim_record *r)
{
    const struct world_log *log = world_log(&sim->world, r->partition);
    return r->offset < log->end && log->records[r->offset] != NULL &&
           sim_record_of(sim, log->records[r->offset]) == r;
}

static bool has_ended(struct sim *sim, const struct sim_record *r)
{
    /* The mirror has it as accepted, and a new start goes by that alone. */
    unsigned amnesia = FAULT_STORE_LOSS | FAULT_FAILOVER;
    if (r->was_tentative && (sim->suffered & amnesia) != 0) {
        return true;
    }
    return r->is_accepted || r->is_dead_lettered || r->expires_at_ms <= sim->latest_unix_ms ||
           !is_in_log(sim, r);
}

static bool has_twin_that_ended(struct sim *sim, const struct sim_record *r)
{
    for (size_t i = 0; r->id >= 0 && i < sim->record_count; i++) {
        const struct sim_record *twin = &sim->records[i];
        if (twin->id == r->id && !twin->is_filtered && !twin->is_malformed &&
            has_ended(sim, twin)) {
            return true;
        }
    }
    return false;
}

static bool suffered_all(const struct sim *sim, unsigned faults)
{
    return (sim->suffered & faults) == faults;
}

/* The totals are stored with the table, so even a rollback leaves them exact. */
static void check_totals(const struct sim *sim)
{
    struct queue_stats stats = queue_stats(sim->world.queue);
    const uint64_t *totals = stats.totals;
    uint64_t ended = totals[QUEUE_TOTAL_ACCEPTED] + totals[QUEUE_TOTAL_DEAD_LETTERED] +
                     totals[QUEUE_TOTAL_GONE] + totals[QUEUE_TOTAL_FILTERED] +
                     totals[QUEUE_TOTAL_DUPLICATES];
    ended += sim->world.config.rule.dead_letter_expired ? 0 : totals[QUEUE_TOTAL_EXPIRED];
    unsigned losses = FAULT_TRUNCATION | FAULT_COMPACTION | FAULT_RETENTION;
    /* A failover drops a redrive, and tells a copy's records by their timestamps. With no last
     * record, as before the first read or after a replay or a lost store, it cannot tell markers
     * from missing records; after a replay it does not know their timestamps either. */
    bool is_whole = (sim->suffered & losses) == 0 &&
                    !suffered_all(sim, FAULT_FAILOVER | FAULT_REDRIVE) &&
                    !suffered_all(sim, FAULT_FAILOVER | FAULT_CLOCK) &&
                    !(sim->failed_over_unread && suffered_all(sim, FAULT_MARKERS)) &&
                    !suffered_all(sim, FAULT_FAILOVER | FAULT_REPLAY) &&
                    !suffered_all(sim, FAULT_FAILOVER | FAULT_MARKERS | FAULT_STORE_LOSS);
    sim_require(sim, !is_whole || totals[QUEUE_TOTAL_GONE] == 0,
                "nothing is gone from a log that is whole");

    /* What retention has taken unread may have been markers. */
    unsigned blurring = FAULT_STORE_LOSS | FAULT_TRUNCATION | FAULT_REPLAY;
    bool is_exact = (sim->suffered & blurring) == 0 && totals[QUEUE_TOTAL_REWINDS] == 0 &&
                    !suffered_all(sim, FAULT_RETENTION | FAULT_MARKERS);
    uint64_t again = totals[QUEUE_TOTAL_REDRIVEN] + totals[QUEUE_TOTAL_REOPENED];
    sim_require(sim, !is_exact || ended == sim->record_count + again,
                "P6: each record is counted once");
}

void sim_check_end(struct sim *sim)
{
    for (size_t i = 0; i < sim->record_count; i++) {
        const struct sim_record *r = &sim->records[i];
        sim_require(sim, r->is_filtered || has_ended(sim, r) || has_twin_that_ended(sim, r),
                    "P6: no record is lost");
    }
    check_totals(sim);
    sim_require(sim, sim->world.cache.bytes == 0, "a drained queue has nothing in the cache");
    for (size_t i = 0; i < sim->world.store.count; i++) {
        uint8_t kind = sim->world.store.items[i].key.data[0];
        sim_require(sim, kind != 'u' && kind != 'v',
                    "a drained queue stores no page and no transaction");
    }
}
