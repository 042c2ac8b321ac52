#include "tests/shadow/queue/outage_simulator.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "tests/shadow/queue/world.h"

enum {
    WORKERS_MAX = 4,
    WINDOW_MAX = 8,
    TICK_MS = 250,
    JOBS_PER_TICK = 10, /* of one worker */
    MINUTE_MS = 60000,
    OUTAGE_MS = 10 * MINUTE_MS,
    MAX_OUTAGE_MS = 15 * MINUTE_MS,
    POISON_RUN = 1000,
};

enum failing {
    BY_RELEASE,
    BY_DEATH,
    BY_DEATH_AFTER_AUTO_COMMIT,
    FAILING_COUNT,
};

struct outage_sim {
    struct world world;
    uint64_t seed;
    struct prng prng;
    struct queue_consumer *workers[WORKERS_MAX];
    size_t worker_count;
    size_t window;
    enum failing failing;
    bool is_down;
    uint64_t good; /* records that were produced */
    uint64_t poison;
    uint64_t good_done;
};

static void require(const struct outage_sim *sim, bool condition, const char *promise)
{
    if (!condition) {
        fprintf(stderr, "seed %" PRIu64 " breaks: %s\n", sim->seed, promise);
        abort();
    }
}

static uint64_t below(struct outage_sim *sim, uint64_t bound)
{
    return prng_below(&sim->prng, bound);
}

static struct queue_stats stats(const struct outage_sim *sim)
{
    return queue_stats(sim->world.queue);
}

static void produce(struct outage_sim *sim, uint64_t count, bool is_poison)
{
    *(is_poison ? &sim->poison : &sim->good) += count;
    while (count-- > 0) {
        world_append(&sim->world, 0, NULL, is_poison ? "poison" : "good", NULL);
    }
}

/* Takes a window and runs it. Returns how many records that was. */
static size_t work(struct outage_sim *sim, struct queue_consumer **worker)
{
    uint64_t now_ms = sim->world.time.now_ms;
    if (*worker == NULL) {
        *worker = queue_join(sim->world.queue, (struct queue_lease_shape){0, 1}, worker);
        queue_identify(*worker, (struct queue_worker_ids){++sim->world.workers_named, 0});
    }
    struct queue_delivery held[WINDOW_MAX];
    size_t count = 0;
    while (count < sim->window && queue_acquire(*worker, NULL, ONE_RECORD, now_ms, &held[count])) {
        count++;
    }
    for (size_t i = 0; i < count; i++) {
        if (!sim->is_down && slice_is(held[i].record->value, "good")) {
            queue_acknowledge(*worker, held[i].entry, QUEUE_ACCEPT, now_ms);
            sim->good_done++;
        } else if (sim->failing == BY_RELEASE) {
            queue_acknowledge(*worker, held[i].entry, QUEUE_RELEASE, now_ms);
        } else {
            if (sim->failing == BY_DEATH_AFTER_AUTO_COMMIT) {
                queue_acknowledge(*worker, held[i].entry, QUEUE_ACCEPT_TENTATIVE, now_ms);
            }
            queue_leave(*worker, QUEUE_DIED, now_ms);
            *worker = NULL;
            return JOBS_PER_TICK;
        }
    }
    return count;
}

static void tick(struct outage_sim *sim)
{
    struct world *w = &sim->world;
    world_pass(w, TICK_MS);
    struct queue_stats before = stats(sim);
    uint64_t done = sim->good_done;
    for (size_t i = 0; i < sim->worker_count; i++) {
        for (size_t jobs = 0, more = 1; jobs < JOBS_PER_TICK && more > 0; jobs += more) {
            more = work(sim, &sim->workers[i]);
        }
    }
    uint64_t deliveries =
        stats(sim).totals[QUEUE_TOTAL_DELIVERIES] - before.totals[QUEUE_TOTAL_DELIVERIES];
    require(sim, !before.is_probing || sim->good_done > done || deliveries <= 1,
            "an outage slows the queue to probing");
    for (struct queue_dead_letter dead; queue_take_dead_letter(w->queue, &dead);) {
        require(sim, slice_is(dead.delivery.record->value, "poison"),
                "an outage dead-letters no good record");
        queue_dead_letter_done(w->queue, dead.delivery.entry, true, w->time.now_ms);
    }
}

static void restart(struct outage_sim *sim)
{
    bool was_probing = stats(sim).is_probing;
    world_commit(&sim->world);
    world_restart(&sim->world, NULL);
    memset(sim->workers, 0, sizeof sim->workers);
    require(sim, stats(sim).is_probing == was_probing, "an outage outlasts a restart");
}

static void run_outage(struct outage_sim *sim)
{
    produce(sim, 2 + below(sim, below(sim, 2) == 0 ? 4 : 300), false);
    uint64_t arrival_odds = below(sim, 2) == 0 ? UINT32_MAX : 4 + below(sim, 400);
    uint64_t restart_odds = below(sim, 2) == 0 ? UINT32_MAX : 100 + below(sim, 400);
    sim->is_down = true;
    for (uint64_t ms = 0; ms < OUTAGE_MS; ms += TICK_MS) {
        produce(sim, below(sim, arrival_odds) == 0, false);
        if (below(sim, restart_odds) == 0) {
            restart(sim);
        }
        tick(sim);
    }
    require(sim, stats(sim).is_probing, "the queue says that everything fails");
    require(sim, stats(sim).totals[QUEUE_TOTAL_FAILURES] < OUTAGE_MS / 1000 + 100,
            "an outage costs about one run a second");

    sim->is_down = false;
    for (uint64_t ms = 0; sim->good_done < sim->good; ms += TICK_MS) {
        require(sim, ms < MINUTE_MS + MINUTE_MS / 2, "the queue speeds up by itself");
        tick(sim);
    }
    require(sim, !stats(sim).is_probing, "the outage ends");
}

static void run_poison(struct outage_sim *sim)
{
    bool is_lone = below(sim, 4) == 0;
    bool has_good_behind = !is_lone && sim->failing == BY_RELEASE && below(sim, 4) > 0;
    produce(sim, below(sim, 50), false);
    produce(sim, is_lone ? 1 : has_good_behind ? POISON_RUN : 2 + below(sim, 40), true);
    produce(sim, has_good_behind ? 50 + below(sim, 200) : 0, false);
    uint64_t most_ms = is_lone || has_good_behind ? 4 * MINUTE_MS : 2 * MAX_OUTAGE_MS;
    for (uint64_t ms = 0; ms == 0 || stats(sim).unfinished > 0; ms += TICK_MS) {
        require(sim, ms < most_ms, "poison ends in the dead-letter topic");
        require(sim, sim->good_done == sim->good || ms < 3 * MINUTE_MS, "good records get past it");
        if (most_ms > MAX_OUTAGE_MS && below(sim, 1000) == 0) {
            restart(sim);
        }
        tick(sim);
    }
    require(sim, stats(sim).totals[QUEUE_TOTAL_DEAD_LETTERED] == sim->poison,
            "each poison record has one letter");
}

void outage_sim_run(uint64_t seed)
{
    struct outage_sim *sim = mem_alloc(sizeof *sim);
    sim->seed = sim->prng.state = seed;
    sim->worker_count = 1 + below(sim, WORKERS_MAX);
    sim->window = 1 + below(sim, WINDOW_MAX);
    sim->failing = below(sim, 2) == 0 ? BY_RELEASE : (enum failing)below(sim, FAILING_COUNT);
    struct queue_config config = world_config();
    config.rule.max_deliveries = 5;
    config.rule.backoff_max_ms = 5 * MINUTE_MS;
    config.rule.max_outage_ms = MAX_OUTAGE_MS;
    world_init(&sim->world, 1, config);
    if (below(sim, 3) > 0) {
        run_outage(sim);
    } else {
        run_poison(sim);
    }
    world_fini(&sim->world);
    free(sim);
}
