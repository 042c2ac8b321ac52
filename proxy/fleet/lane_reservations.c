#include "proxy/fleet/lane_reservations.h"

#include <pthread.h>

#include "base/hash.h"

enum {
    STEP_MAX = 8,    /* lanes that are got at once */
    STEP_SHARE = 32, /* and at most this part of all, so that few lanes still go round */
    KEEP_MS = 2000,  /* none is returned so soon after one was asked for */
};

enum lane_state {
    LANE_FOREIGN,
    LANE_SPARE,
    LANE_IN_USE,
    LANE_FORFEIT, /* in use by a worker that is about to be sent away */
};

struct topic_lanes {
    struct uuid topic;
    char *name;
    bool is_wanted;
    uint64_t asked_ms;
    uint64_t ran_out_ms;
    UT_hash_handle hh;
    uint8_t lanes[]; /* each an enum lane_state */
};

struct lane_reservations {
    pthread_mutex_t lock;
    size_t lane_count;
    struct topic_lanes *shelves;
};

struct lane_reservations *lane_reservations_new(size_t lane_count)
{
    struct lane_reservations *stock = mem_alloc(sizeof *stock);
    pthread_mutex_init(&stock->lock, NULL);
    stock->lane_count = lane_count;
    return stock;
}

static void topic_lanes_free(struct lane_reservations *stock, struct topic_lanes *shelf)
{
    HASH_REMOVE(stock->shelves, shelf);
    free(shelf->name);
    free(shelf);
}

void lane_reservations_free(struct lane_reservations *stock)
{
    while (stock->shelves != NULL) {
        topic_lanes_free(stock, stock->shelves);
    }
    pthread_mutex_destroy(&stock->lock);
    free(stock);
}

static struct topic_lanes *topic_lanes_find(const struct lane_reservations *stock,
                                            struct uuid topic)
{
    struct topic_lanes *shelf = NULL;
    HASH_FIND(hh, stock->shelves, &topic, sizeof topic, shelf);
    return shelf;
}

static size_t count_lanes(const struct lane_reservations *stock, const struct topic_lanes *shelf,
                          enum lane_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < stock->lane_count; i++) {
        count += shelf->lanes[i] == state;
    }
    return count;
}

enum supply_state lane_reservations_ask(struct lane_reservations *stock, struct uuid topic,
                                        struct slice name, uint64_t since_ms, uint64_t now_ms)
{
    pthread_mutex_lock(&stock->lock);
    struct topic_lanes *shelf = topic_lanes_find(stock, topic);
    if (shelf == NULL) {
        shelf = mem_alloc(sizeof *shelf + stock->lane_count);
        shelf->topic = topic;
        shelf->name = slice_to_string(name);
        HASH_ADD(hh, stock->shelves, topic, sizeof topic, shelf);
    }
    enum supply_state state = count_lanes(stock, shelf, LANE_SPARE) > 0 ? LANES_SPARE
                              : shelf->ran_out_ms > since_ms            ? LANES_RUN_OUT
                                                                        : LANES_COMING;
    shelf->is_wanted |= state == LANES_COMING;
    shelf->asked_ms = now_ms;
    pthread_mutex_unlock(&stock->lock);
    return state;
}

int32_t lane_reservations_take(struct lane_reservations *stock, struct uuid topic,
                               int32_t (*choose)(void *context, const bool *is_spare),
                               void *context)
{
    bool *is_spare = mem_array(stock->lane_count, sizeof *is_spare);
    pthread_mutex_lock(&stock->lock);
    struct topic_lanes *shelf = topic_lanes_find(stock, topic);
    int32_t lane = -1;
    if (shelf != NULL) {
        for (size_t i = 0; i < stock->lane_count; i++) {
            is_spare[i] = shelf->lanes[i] == LANE_SPARE;
        }
        lane = choose(context, is_spare);
        if (lane >= 0) {
            shelf->lanes[lane] = LANE_IN_USE;
        }
    }
    pthread_mutex_unlock(&stock->lock);
    free(is_spare);
    return lane;
}

void lane_reservations_give_back(struct lane_reservations *stock, struct uuid topic, int32_t lane)
{
    pthread_mutex_lock(&stock->lock);
    struct topic_lanes *shelf = topic_lanes_find(stock, topic);
    CHECK(shelf != NULL);
    shelf->lanes[lane] = shelf->lanes[lane] == LANE_IN_USE ? LANE_SPARE : LANE_FOREIGN;
    pthread_mutex_unlock(&stock->lock);
}

/* With null bits if the chart has none. */
static struct lane_block own_lane_block(const struct ownership *chart,
                                        const struct topic_lanes *shelf, struct uuid self)
{
    size_t count = 0;
    const struct lane_block *plots = ownership_plots(chart, shelf->topic, &count);
    for (size_t i = 0; i < count; i++) {
        if (uuid_equal(plots[i].owner, self)) {
            return plots[i];
        }
    }
    return (struct lane_block){shelf->topic, self, slice_of(shelf->name), SLICE_NULL};
}

bool lane_reservations_follow(struct lane_reservations *stock, const struct ownership *chart,
                              struct uuid self)
{
    bool is_whole = true;
    pthread_mutex_lock(&stock->lock);
    for (struct topic_lanes *shelf = stock->shelves; shelf != NULL; shelf = shelf->hh.next) {
        struct lane_block plot = own_lane_block(chart, shelf, self);
        for (size_t i = 0; i < stock->lane_count; i++) {
            bool is_ours = lane_block_has(&plot, (int32_t)i);
            if (shelf->lanes[i] <= LANE_SPARE) {
                shelf->lanes[i] = is_ours ? LANE_SPARE : LANE_FOREIGN;
            }
            is_whole &= is_ours || shelf->lanes[i] != LANE_IN_USE;
        }
        shelf->is_wanted &= count_lanes(stock, shelf, LANE_SPARE) == 0;
    }
    pthread_mutex_unlock(&stock->lock);
    return is_whole;
}

void lane_reservations_forfeit(struct lane_reservations *stock)
{
    pthread_mutex_lock(&stock->lock);
    for (struct topic_lanes *shelf = stock->shelves; shelf != NULL; shelf = shelf->hh.next) {
        for (size_t i = 0; i < stock->lane_count; i++) {
            shelf->lanes[i] = shelf->lanes[i] <= LANE_SPARE ? LANE_FOREIGN : LANE_FORFEIT;
        }
    }
    pthread_mutex_unlock(&stock->lock);
}

struct reservation_plan {
    struct lane_reservations *stock;
    const struct ownership *chart;
    const struct instances *badges;
    struct uuid self;
    size_t step;
    uint64_t random;
    uint64_t now_ms;
    struct ownership_txn *amendment;
};

static void set_bit(uint8_t *bits, size_t lane)
{
    bits[lane / 8] |= (uint8_t)(1U << lane % 8);
}

/* Neighbours, since they have different leaders. They are spare only once the chart shows them. */
static void rebalance_more(const struct reservation_plan *p, struct topic_lanes *shelf,
                           uint8_t *bits)
{
    size_t lane_count = p->stock->lane_count;
    size_t found = 0;
    for (size_t i = 0; i < lane_count && found < p->step; i++) {
        size_t lane = (p->random % lane_count + i) % lane_count;
        if (shelf->lanes[lane] == LANE_FOREIGN &&
            ownership_lane_owner(p->chart, p->badges, shelf->topic, (int32_t)lane) == NULL) {
            set_bit(bits, lane);
            found++;
        }
    }
    if (found == 0) {
        shelf->ran_out_ms = p->now_ms;
        shelf->is_wanted = false;
    }
}

/* They stop being spare at once, so that none is given out while the commit is on its way. */
static void rebalance_fewer(const struct reservation_plan *p, struct topic_lanes *shelf)
{
    size_t spare = count_lanes(p->stock, shelf, LANE_SPARE);
    bool is_used = count_lanes(p->stock, shelf, LANE_IN_USE) > 0;
    bool is_asked_for = p->now_ms < shelf->asked_ms + KEEP_MS;
    size_t kept = !is_used && !is_asked_for ? 0 : spare > 2 * p->step ? p->step : spare;
    for (size_t i = 0; i < p->stock->lane_count && spare > kept; i++) {
        size_t lane = (p->random % p->stock->lane_count + i) % p->stock->lane_count;
        if (shelf->lanes[lane] == LANE_SPARE) {
            shelf->lanes[lane] = LANE_FOREIGN;
            spare--;
        }
    }
}

static void rebalance_topic_lanes(const struct reservation_plan *p, struct topic_lanes *shelf)
{
    size_t lane_count = p->stock->lane_count;
    size_t size = (lane_count + 7) / 8;
    uint8_t *bits = arena_array(&p->amendment->arena, size, 1);
    if (shelf->is_wanted) {
        rebalance_more(p, shelf, bits);
    } else {
        rebalance_fewer(p, shelf);
    }
    struct lane_block plot = own_lane_block(p->chart, shelf, p->self);
    struct lane_block planned = {plot.topic, plot.owner, plot.name, {bits, size}};
    bool has_any = false;
    for (size_t i = 0; i < lane_count; i++) {
        if (shelf->lanes[i] == LANE_SPARE || shelf->lanes[i] == LANE_IN_USE) {
            set_bit(bits, i);
        }
        has_any |= lane_block_has(&planned, (int32_t)i);
    }
    planned.bits = has_any ? planned.bits : SLICE_NULL;
    if (!slice_equal(planned.bits, plot.bits)) {
        amend_lane_block(p->amendment, &planned);
    } else if (count_lanes(p->stock, shelf, LANE_FOREIGN) == lane_count &&
               p->now_ms >= shelf->asked_ms + KEEP_MS) {
        topic_lanes_free(p->stock, shelf);
    }
}

void lane_reservations_plan(struct lane_reservations *stock, const struct ownership *chart,
                            const struct instances *badges, struct uuid self, uint64_t random,
                            uint64_t now_ms, struct ownership_txn *amendment)
{
    size_t step = stock->lane_count / STEP_SHARE;
    step = step > STEP_MAX ? STEP_MAX : step > 0 ? step : 1;
    const struct reservation_plan p = {stock, chart, badges, self, step, random, now_ms, amendment};
    pthread_mutex_lock(&stock->lock);
    struct topic_lanes *shelf, *next;
    HASH_ITER (hh, stock->shelves, shelf, next) {
        rebalance_topic_lanes(&p, shelf);
    }
    pthread_mutex_unlock(&stock->lock);
}
