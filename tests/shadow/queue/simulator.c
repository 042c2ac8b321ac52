#include "tests/shadow/queue/simulator.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/settings.h"

enum {
    STEPS = 1700,
    DRAIN_ROUNDS_MAX = 20000,
};

uint64_t sim_below(struct sim *sim, uint64_t bound)
{
    return prng_below(&sim->prng, bound);
}

bool sim_one_in(struct sim *sim, uint64_t odds)
{
    return sim_below(sim, odds) == 0;
}

bool sim_strikes(struct sim *sim, enum sim_fault fault, uint64_t odds)
{
    bool does = (sim->faults & fault) != 0 && sim_one_in(sim, odds);
    sim->suffered |= does ? fault : 0;
    return does;
}

static int32_t some_partition(struct sim *sim)
{
    return (int32_t)sim_below(sim, (uint64_t)queue_partition_count(sim->world.queue));
}

static int64_t some_offset(struct sim *sim, const struct world_log *log)
{
    return log->start + (int64_t)sim_below(sim, (uint64_t)(log->end - log->start + 1));
}

/* Producers. */

static void add_headers(struct sim *sim, struct sim_record *r, struct buffer *headers)
{
    int64_t unix_ms = sim->world.time.unix_ms;
    r->outlasts_retention = sim_strikes(sim, FAULT_LONG_DELAY, 20);
    if (r->outlasts_retention || sim_one_in(sim, 6)) {
        r->deliver_at_ms = unix_ms + (r->outlasts_retention ? 3 * SIM_RETENTION_MS
                                                            : (int64_t)sim_below(sim, 20000));
        buffer_format(headers, ",holdfast-deliver-at=%" PRId64, r->deliver_at_ms);
    }
    if (sim_one_in(sim, 8)) {
        r->expires_at_ms = unix_ms + (int64_t)sim_below(sim, 20000);
        buffer_format(headers, ",holdfast-expires-at=%" PRId64, r->expires_at_ms);
    }
    if (sim_one_in(sim, 3)) {
        uint64_t priority = sim_below(sim, PRIORITY_LEVELS + 1);
        r->is_malformed = priority == PRIORITY_LEVELS;
        buffer_format(headers, ",holdfast-priority=%" PRIu64, priority);
    }
    if (sim_one_in(sim, 4)) {
        r->id = (int)sim_below(sim, 40);
        buffer_format(headers, ",holdfast-id=%d", r->id);
        if (sim_one_in(sim, 4)) {
            r->id = -1; /* a worker's copy is nobody's twin */
            buffer_format(headers, ",holdfast-deliveries=1");
        }
    }
}

/* To any partition, for -1. */
static void produce(struct sim *sim, int32_t partition)
{
    if (sim->record_count == SIM_RECORDS_MAX) {
        return;
    }
    char value[16];
    snprintf(value, sizeof value, "%zu", sim->record_count);
    struct sim_record *r = &sim->records[sim->record_count++];
    partition = partition >= 0 ? partition : some_partition(sim);
    *r = (struct sim_record){.partition = partition, .id = -1, .expires_at_ms = INT64_MAX};
    r->offset = world_log(&sim->world, r->partition)->end;
    r->timestamp_ms = sim->world.time.unix_ms;
    r->key = (int)sim_below(sim, SIM_KEYS + 1) - 1;
    r->is_poison = sim_strikes(sim, FAULT_POISON, 40);
    r->is_filtered =
        sim->is_steered && sim->world.config.rule.match_header_count > 0 && sim_one_in(sim, 10);

    struct buffer headers = {0};
    buffer_format(&headers, "kind=%s", r->is_filtered ? "other" : "ours");
    if (sim->is_steered && (sim->world.batch_records == 0 || sim_one_in(sim, 20))) {
        add_headers(sim, r, &headers);
    }
    if (sim->world.batch_records > 0) {
        buffer_format(&headers, ",padding=%*s", SIM_PADDING_BYTES, "");
    }
    const char key[] = {(char)('a' + r->key), '\0'};
    world_append(&sim->world, r->partition, r->key >= 0 ? key : NULL, value,
                 buffer_string(&headers));
    buffer_fini(&headers);
    if (sim_strikes(sim, FAULT_MARKERS, 4)) {
        world_append_marker(&sim->world, r->partition);
    }
}

/* The runner. */

static void end_letter(struct sim *sim, bool lands, bool is_acknowledged)
{
    struct queue_dead_letter *dead = &sim->letters[--sim->letter_count];
    if (lands) {
        sim_record_of(sim, dead->delivery.record)->is_dead_lettered = true;
        world_write_letter(&sim->world, dead);
    }
    queue_dead_letter_done(sim->world.queue, dead->delivery.entry, is_acknowledged,
                           sim->world.time.now_ms);
}

static void write_letters(struct sim *sim)
{
    if (sim->letter_count > 0) {
        bool fails = sim_strikes(sim, FAULT_LETTERS, 2);
        end_letter(sim, !fails || sim_one_in(sim, 2), !fails);
    }
    while (sim->letter_count < SIM_LETTERS_MAX &&
           queue_take_dead_letter(sim->world.queue, &sim->letters[sim->letter_count])) {
        sim_check_letter(sim, &sim->letters[sim->letter_count++]);
    }
}

static void recall(struct sim *sim)
{
    for (size_t i = 0; i < SIM_WORKERS; i++) {
        sim_leave(sim, &sim->workers[i], QUEUE_RECALLED);
        sim->late_jobs[i].record = NULL;
    }
    while (sim->letter_count > 0) {
        end_letter(sim, sim_one_in(sim, 2), false);
    }
    for (int32_t i = QUEUE_REDRIVE; i < queue_partition_count(sim->world.queue); i++) {
        world_stop_stream(&sim->world, i);
    }
}

static void before_rewind(struct world *world, int32_t partition)
{
    struct sim *sim = CONTAINER_OF(world, struct sim, world);
    unsigned reasons = FAULT_TRUNCATION | FAULT_COMPACTION;
    sim_require(sim, (sim->suffered & reasons) != 0, "a log that is intact is not rewound");
    recall(sim);
    sim_forgive(sim, partition);
}

static void end_commit(struct sim *sim, bool lands)
{
    if (lands) {
        world_apply(&sim->world.store, &sim->commit);
        queue_changes_committed(sim->world.queue);
    }
    queue_rows_fini(&sim->commit);
    sim->is_committing = false;
}

static void restart(struct sim *sim, const struct queue_position *starts)
{
    recall(sim);
    end_commit(sim, false);
    sim_forget_unconfirmed(sim);
    world_restart(&sim->world, starts);
    sim_transactions_restore(sim);
}

static void save(struct sim *sim)
{
    struct world *w = &sim->world;
    if (!sim->is_committing) {
        sim->is_committing = true;
        sim->commits++;
        queue_take_changes(w->queue, w->time, &sim->commit);
        if (sim_one_in(sim, 10)) {
            sim_check_store(sim);
        }
        for (int32_t i = 0; i < w->partition_count; i++) {
            sim->commit_floors[i] = queue_position(w->queue, i);
        }
    } else if (sim_strikes(sim, FAULT_CRASH, 15)) {
        end_commit(sim, sim_one_in(sim, 2));
        restart(sim, NULL);
    } else {
        end_commit(sim, true);
        sim_confirm(sim);
        if (sim_one_in(sim, 5)) {
            memcpy(sim->mirror, sim->commit_floors, sizeof sim->mirror);
        }
    }
}

static void pass_time(struct sim *sim, uint64_t ms)
{
    struct world *w = &sim->world;
    for (size_t i = 0; i < sim->record_count && (sim->suffered & FAULT_LONG_DELAY) != 0; i++) {
        struct sim_record *r = &sim->records[i];
        r->was_read_early |= r->outlasts_retention &&
                             r->deliver_at_ms - w->time.unix_ms > SIM_RETENTION_MS / 10 &&
                             r->offset < queue_position(w->queue, r->partition).fetch_offset;
    }
    w->time.unix_ms +=
        sim_strikes(sim, FAULT_CLOCK, 30) ? (int64_t)sim_below(sim, 60000) - 30000 : 0;
    world_tick(w, ms);
    sim->latest_unix_ms =
        w->time.unix_ms > sim->latest_unix_ms ? w->time.unix_ms : sim->latest_unix_ms;
    queue_advance(w->queue, w->time.now_ms);
    for (struct sim_worker *late; (late = queue_take_expired(w->queue, w->time.now_ms)) != NULL;) {
        sim_leave(sim, late, QUEUE_EXPIRED);
    }
}

static void read_some(struct sim *sim)
{
    int32_t partition = sim_one_in(sim, 5) ? QUEUE_REDRIVE : some_partition(sim);
    world_answer_doubt(&sim->world, partition);
    for (uint64_t count = sim_below(sim, 12); count > 0; count--) {
        world_read_one(&sim->world, partition);
    }
    if (sim_one_in(sim, 10)) {
        world_survey(&sim->world, partition);
    }
}

/* Faults. */

static void harm_store(struct sim *sim)
{
    struct world *w = &sim->world;
    bool is_lost = sim_strikes(sim, FAULT_STORE_LOSS, 12);
    if (is_lost || sim_strikes(sim, FAULT_ROLLBACK, 8)) {
        queue_rows_fini(&w->store);
        world_apply(&w->store, &sim->backup);
        restart(sim, is_lost ? sim->mirror : NULL);
        for (int32_t i = 0; i < w->partition_count; i++) {
            sim_forgive(sim, i);
        }
    } else if (sim_strikes(sim, FAULT_FAILOVER, 12)) {
        restart(sim, NULL);
        for (int32_t i = 0; i < w->partition_count; i++) {
            sim->failed_over_unread |= queue_position(w->queue, i).fetch_offset == 0;
        }
        world_fail_over(w);
        sim_transactions_restore(sim);
        for (int32_t i = 0; i < w->partition_count; i++) {
            sim_forgive(sim, i);
        }
    } else if (sim_strikes(sim, FAULT_CRASH, 5)) {
        restart(sim, NULL);
    } else if (sim_one_in(sim, 3)) {
        queue_rows_fini(&sim->backup);
        world_apply(&sim->backup, &w->store);
    }
}

static void harm_log(struct sim *sim)
{
    int32_t partition = some_partition(sim);
    struct world_log *log = world_log(&sim->world, partition);
    int64_t offset = some_offset(sim, log);
    bool may_elect = log->epoch + 1 < WORLD_EPOCHS_MAX;
    if (may_elect && sim_strikes(sim, FAULT_TRUNCATION, 6)) {
        world_elect(&sim->world, partition, offset);
    } else if (may_elect && sim_strikes(sim, FAULT_ELECTION, 3)) {
        world_elect(&sim->world, partition, log->end);
    } else if (sim_strikes(sim, FAULT_RETENTION, 6)) {
        world_delete_below(&sim->world, partition, offset);
    } else if (offset < log->end && sim_strikes(sim, FAULT_COMPACTION, 1)) {
        world_compact(&sim->world, partition, sim_one_in(sim, 3) ? log->end - 1 : offset);
    } else {
        world_stop_stream(&sim->world, partition);
    }
}

static void harm_cache(struct sim *sim)
{
    struct world_cache *cache = &sim->world.cache;
    cache->is_refusing = sim_strikes(sim, FAULT_CACHE, 6);
    cache->loses_writes = sim_strikes(sim, FAULT_CACHE, 6);
    if (sim_strikes(sim, FAULT_CACHE, 20)) {
        world_cache_lose_all(cache);
    } else if (sim_strikes(sim, FAULT_CACHE, 1)) {
        world_cache_corrupt(cache, sim_below(sim, UINT32_MAX));
    }
}

static void give_orders(struct sim *sim)
{
    struct world *w = &sim->world;
    if (sim_strikes(sim, FAULT_REPLAY, 10)) {
        int32_t partition = some_partition(sim);
        recall(sim);
        queue_replay(w->queue, partition, some_offset(sim, world_log(w, partition)));
        world_log(w, partition)->has_facts = false;
        sim_forgive(sim, partition);
    } else if (sim_strikes(sim, FAULT_REDRIVE, 5)) {
        world_redrive(w, world_log(w, QUEUE_REDRIVE)->end);
        for (size_t i = 0; i < sim->record_count; i++) {
            sim->records[i].may_return |= sim->records[i].is_dead_lettered;
        }
    } else if (sim_strikes(sim, FAULT_WORKERS, 1)) {
        sim_leave(sim, &sim->workers[sim_below(sim, SIM_WORKERS)],
                  (enum queue_leave_reason)sim_below(sim, 4));
    }
}

static void step(struct sim *sim)
{
    uint64_t roll = sim_below(sim, 112);
    struct sim_worker *worker = &sim->workers[sim_below(sim, SIM_WORKERS)];
    if (roll < 15) {
        bool is_burst = sim->world.batch_records > 0 && sim_one_in(sim, 8);
        int32_t partition = is_burst ? some_partition(sim) : -1;
        for (uint64_t count = is_burst ? sim_below(sim, 24) : 1; count > 0; count--) {
            produce(sim, partition);
        }
    } else if (roll < 30) {
        read_some(sim);
    } else if (roll < 45) {
        if (sim_one_in(sim, sim->slowness)) {
            sim_fetch(sim, worker);
        }
    } else if (roll < 67) {
        sim_work(sim, worker);
    } else if (roll < 68) {
        sim_accept_late(sim, &sim->late_jobs[worker - sim->workers]);
    } else if (roll < 78) {
        save(sim);
    } else if (roll < 82) {
        write_letters(sim);
    } else if (roll < 94) {
        pass_time(sim, sim_below(sim, sim_one_in(sim, 20) ? 10000 : 300));
    } else if (roll < 96) {
        harm_store(sim);
    } else if (roll < 98) {
        harm_log(sim);
    } else if (roll < 100) {
        give_orders(sim);
    } else if (roll < 102) {
        harm_cache(sim);
    } else {
        world_cache_step(&sim->world.cache, sim->world.queue);
        sim_transaction_step(sim, (size_t)(worker - sim->workers));
    }
    sim_check_limits(sim);
}

static size_t tight_or_ample(struct sim *sim, uint64_t tight)
{
    return sim_one_in(sim, 2) ? 1 + sim_below(sim, tight) : 1000000;
}

/* Mostly with settings and limits that allow runs. */
static void set_up_batches(struct sim *sim, struct queue_config *config)
{
    config->rule.order = sim_one_in(sim, 8) ? QUEUE_ORDER_KEY : QUEUE_ORDER_NONE;
    config->rule.match_header_count = sim_one_in(sim, 8);
    config->limits.unfinished = tight_or_ample(sim, 200);
    config->limits.read_ahead_bytes = tight_or_ample(sim, 40000);
    config->limits.held_bytes = tight_or_ample(sim, 100000);
}

static void set_up(struct sim *sim, struct property *filter)
{
    struct queue_config config = world_config();
    config.rule.lease_ms = 1000 + sim_below(sim, 10000);
    config.rule.max_deliveries = 1 + sim_below(sim, 4);
    config.rule.max_outage_ms = sim_one_in(sim, 2) ? 0 : 1000 + sim_below(sim, 30000);
    config.rule.backoff_first_ms = sim_below(sim, 3) * 400;
    config.rule.backoff_max_ms = config.rule.backoff_first_ms + sim_below(sim, 10000);
    config.rule.order = sim_one_in(sim, 2) ? QUEUE_ORDER_KEY : QUEUE_ORDER_NONE;
    config.rule.dead_letter_expired = sim_one_in(sim, 2);
    config.rule.deduplicate_ms = 1000 + sim_below(sim, 60000);
    config.rule.match_headers = filter;
    config.rule.match_header_count = 1;
    config.limits.unfinished = tight_or_ample(sim, 40);
    config.limits.table_bytes = tight_or_ample(sim, 20000);
    queue_limits_share_scans(&config.limits, config.limits.table_bytes, 0);
    config.limits.read_ahead_bytes = tight_or_ample(sim, 3000);
    config.limits.held_bytes = tight_or_ample(sim, 3000);
    config.limits.cache_bytes = tight_or_ample(sim, 2000);
    sim->faults = (unsigned)sim_below(sim, FAULT_END);
    sim->faults &= sim_one_in(sim, 2) ? (unsigned)sim_below(sim, FAULT_END) : ~0U;
    sim->is_steered = sim_one_in(sim, 2);
    sim->slowness = sim_one_in(sim, 3) ? 8 : 1;
    sim->latest_unix_ms = WORLD_BEGINS_MS;
    sim->has_transactions = sim->seed % 3 == 0;
    bool has_batches = sim->seed % 2 == 1;
    if (has_batches) {
        set_up_batches(sim, &config);
    }

    world_init(&sim->world, 1 + (int32_t)sim_below(sim, WORLD_PARTITIONS_MAX), config);
    sim->world.batch_records = has_batches ? 4 + sim_below(sim, 30) : 0;
    sim->world.recall = before_rewind;
    sim->world.cache.room_bytes = sim_one_in(sim, 5) ? 0 : tight_or_ample(sim, 5000);
    sim->world.retention_ms = SIM_RETENTION_MS;
    world_settle(&sim->world);
    world_commit(&sim->world);
    world_apply(&sim->backup, &sim->world.store);
    for (int32_t i = 0; i < sim->world.partition_count; i++) {
        sim->mirror[i] = queue_position(sim->world.queue, i);
    }
}

/* Each takes a commit, its own end, the queue's learning of that, and another commit. */
static void end_transactions(struct sim *sim)
{
    for (size_t round = 0; round < 3; round++) {
        for (size_t i = 0; i < SIM_WORKERS; i++) {
            sim_transaction_step(sim, i);
        }
        save(sim);
        save(sim);
    }
}

static void drain(struct sim *sim)
{
    sim->faults = 0;
    if (sim->is_committing) {
        end_commit(sim, true);
    }
    pass_time(sim, QUEUE_REJOIN_MS);
    for (size_t round = 0; round == 0 || queue_stats(sim->world.queue).unfinished > 0; round++) {
        sim_require(sim, round < DRAIN_ROUNDS_MAX, "a queue that is left in peace drains");
        for (size_t i = 0; i < SIM_WORKERS; i++) {
            sim_fetch(sim, &sim->workers[i]);
            while (sim->workers[i].count > 0 || sim->workers[i].tentative != NULL) {
                sim_work(sim, &sim->workers[i]);
            }
        }
        write_letters(sim);
        if (sim->has_transactions) {
            end_transactions(sim);
        } else if (queue_awaits_commit(sim->world.queue)) {
            world_commit(&sim->world);
        }
        struct queue_stats stats = queue_stats(sim->world.queue);
        pass_time(sim, stats.delayed + stats.blocked == stats.unfinished ? 5000 : 300);
        for (int32_t i = 0; i < sim->world.partition_count; i++) {
            world_survey(&sim->world, i);
        }
        world_settle(&sim->world);
    }
    world_commit(&sim->world);
}

void sim_run(uint64_t seed, struct sim_coverage *coverage)
{
    struct sim *sim = mem_alloc(sizeof *sim);
    sim->seed = sim->prng.state = seed;
    sim->coverage = coverage;
    struct property filter = {"kind", "o*s"};
    set_up(sim, &filter);
    for (size_t i = 0; i < STEPS; i++) {
        step(sim);
    }
    drain(sim);
    sim_check_end(sim);

    struct queue_stats stats = queue_stats(sim->world.queue);
    for (size_t i = 0; i < QUEUE_TOTAL_COUNT; i++) {
        coverage->totals[i] += stats.totals[i];
    }
    coverage->cache_reads += sim->world.cache.read;
    coverage->cache_losses += sim->world.cache.lost;
    queue_rows_fini(&sim->backup);
    world_fini(&sim->world);
    free(sim);
}
