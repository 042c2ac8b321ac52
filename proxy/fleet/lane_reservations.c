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

struct shelf {
    struct uuid topic;
    char *name;
    bool is_wanted;
    uint64_t asked_ms;
    uint64_t ran_out_ms;
    UT_hash_handle hh;
    uint8_t lanes[]; /* each an enum lane_state */
};

struct stock {
    pthread_mutex_t lock;
    size_t lane_count;
    struct shelf *shelves;
};

struct stock *stock_new(size_t lane_count)
{
    struct stock *stock = mem_alloc(sizeof *stock);
    pthread_mutex_init(&stock->lock, NULL);
    stock->lane_count = lane_count;
    return stock;
}

static void shelf_free(struct stock *stock, struct shelf *shelf)
{
    HASH_REMOVE(stock->shelves, shelf);
    free(shelf->name);
    free(shelf);
}

void stock_free(struct stock *stock)
{
    while (stock->shelves != NULL) {
        shelf_free(stock, stock->shelves);
    }
    pthread_mutex_destroy(&stock->lock);
    free(stock);
}

static struct shelf *shelf_find(const struct stock *stock, struct uuid topic)
{
    struct shelf *shelf = NULL;
    HASH_FIND(hh, stock->shelves, &topic, sizeof topic, shelf);
    return shelf;
}

static size_t count_lanes(const struct stock *stock, const struct shelf *shelf,
                          enum lane_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < stock->lane_count; i++) {
        count += shelf->lanes[i] == state;
    }
    return count;
}

enum supply_state stock_ask(struct stock *stock, struct uuid topic, struct slice name,
                            uint64_t since_ms, uint64_t now_ms)
{
    pthread_mutex_lock(&stock->lock);
    struct shelf *shelf = shelf_find(stock, topic);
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

int32_t stock_take(struct stock *stock, struct uuid topic,
                   int32_t (*choose)(void *context, const bool *is_spare), void *context)
{
    bool *is_spare = mem_array(stock->lane_count, sizeof *is_spare);
    pthread_mutex_lock(&stock->lock);
    struct shelf *shelf = shelf_find(stock, topic);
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

void stock_give_back(struct stock *stock, struct uuid topic, int32_t lane)
{
    pthread_mutex_lock(&stock->lock);
    struct shelf *shelf = shelf_find(stock, topic);
    CHECK(shelf != NULL);
    shelf->lanes[lane] = shelf->lanes[lane] == LANE_IN_USE ? LANE_SPARE : LANE_FOREIGN;
    pthread_mutex_unlock(&stock->lock);
}

/* With null bits if the chart has none. */
static struct plot own_plot(const struct chart *chart, const struct shelf *shelf, struct uuid self)
{
    size_t count = 0;
    const struct plot *plots = chart_plots(chart, shelf->topic, &count);
    for (size_t i = 0; i < count; i++) {
        if (uuid_equal(plots[i].owner, self)) {
            return plots[i];
        }
    }
    return (struct plot){shelf->topic, self, slice_of(shelf->name), SLICE_NULL};
}

bool stock_follow(struct stock *stock, const struct chart *chart, struct uuid self)
{
    bool is_whole = true;
    pthread_mutex_lock(&stock->lock);
    for (struct shelf *shelf = stock->shelves; shelf != NULL; shelf = shelf->hh.next) {
        struct plot plot = own_plot(chart, shelf, self);
        for (size_t i = 0; i < stock->lane_count; i++) {
            bool is_ours = plot_has(&plot, (int32_t)i);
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

void stock_forfeit(struct stock *stock)
{
    pthread_mutex_lock(&stock->lock);
    for (struct shelf *shelf = stock->shelves; shelf != NULL; shelf = shelf->hh.next) {
        for (size_t i = 0; i < stock->lane_count; i++) {
            shelf->lanes[i] = shelf->lanes[i] <= LANE_SPARE ? LANE_FOREIGN : LANE_FORFEIT;
        }
    }
    pthread_mutex_unlock(&stock->lock);
}

struct planning {
    struct stock *stock;
    const struct chart *chart;
    const struct badges *badges;
    struct uuid self;
    size_t step;
    uint64_t random;
    uint64_t now_ms;
    struct amendment *amendment;
};

static void set_bit(uint8_t *bits, size_t lane)
{
    bits[lane / 8] |= (uint8_t)(1U << lane % 8);
}

/* Neighbours, since they have different leaders. They are spare only once the chart shows them. */
static void plan_more(const struct planning *p, struct shelf *shelf, uint8_t *bits)
{
    size_t lane_count = p->stock->lane_count;
    size_t found = 0;
    for (size_t i = 0; i < lane_count && found < p->step; i++) {
        size_t lane = (p->random % lane_count + i) % lane_count;
        if (shelf->lanes[lane] == LANE_FOREIGN &&
            chart_lane_owner(p->chart, p->badges, shelf->topic, (int32_t)lane) == NULL) {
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
static void plan_fewer(const struct planning *p, struct shelf *shelf)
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

static void plan_shelf(const struct planning *p, struct shelf *shelf)
{
    size_t lane_count = p->stock->lane_count;
    size_t size = (lane_count + 7) / 8;
    uint8_t *bits = arena_array(&p->amendment->arena, size, 1);
    if (shelf->is_wanted) {
        plan_more(p, shelf, bits);
    } else {
        plan_fewer(p, shelf);
    }
    struct plot plot = own_plot(p->chart, shelf, p->self);
    struct plot planned = {plot.topic, plot.owner, plot.name, {bits, size}};
    bool has_any = false;
    for (size_t i = 0; i < lane_count; i++) {
        if (shelf->lanes[i] == LANE_SPARE || shelf->lanes[i] == LANE_IN_USE) {
            set_bit(bits, i);
        }
        has_any |= plot_has(&planned, (int32_t)i);
    }
    planned.bits = has_any ? planned.bits : SLICE_NULL;
    if (!slice_equal(planned.bits, plot.bits)) {
        amend_plot(p->amendment, &planned);
    } else if (count_lanes(p->stock, shelf, LANE_FOREIGN) == lane_count &&
               p->now_ms >= shelf->asked_ms + KEEP_MS) {
        shelf_free(p->stock, shelf);
    }
}

void stock_plan(struct stock *stock, const struct chart *chart, const struct badges *badges,
                struct uuid self, uint64_t random, uint64_t now_ms, struct amendment *amendment)
{
    size_t step = stock->lane_count / STEP_SHARE;
    step = step > STEP_MAX ? STEP_MAX : step > 0 ? step : 1;
    const struct planning p = {stock, chart, badges, self, step, random, now_ms, amendment};
    pthread_mutex_lock(&stock->lock);
    struct shelf *shelf, *next;
    HASH_ITER (hh, stock->shelves, shelf, next) {
        plan_shelf(&p, shelf);
    }
    pthread_mutex_unlock(&stock->lock);
}
