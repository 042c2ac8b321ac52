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
    size_t step; /* lanes that are reserved at once */
    struct topic_lanes *topics;
};

struct lane_reservations *lane_reservations_new(size_t lane_count)
{
    struct lane_reservations *reservations = mem_alloc(sizeof *reservations);
    pthread_mutex_init(&reservations->lock, NULL);
    reservations->lane_count = lane_count;
    size_t step = lane_count / STEP_SHARE;
    reservations->step = step > STEP_MAX ? STEP_MAX : step > 0 ? step : 1;
    return reservations;
}

static void topic_lanes_free(struct lane_reservations *reservations, struct topic_lanes *entry)
{
    HASH_REMOVE(reservations->topics, entry);
    free(entry->name);
    free(entry);
}

void lane_reservations_free(struct lane_reservations *reservations)
{
    while (reservations->topics != NULL) {
        topic_lanes_free(reservations, reservations->topics);
    }
    pthread_mutex_destroy(&reservations->lock);
    free(reservations);
}

static struct topic_lanes *topic_lanes_find(const struct lane_reservations *reservations,
                                            struct uuid topic)
{
    struct topic_lanes *entry = NULL;
    HASH_FIND(hh, reservations->topics, &topic, sizeof topic, entry);
    return entry;
}

static size_t count_lanes(const struct lane_reservations *reservations,
                          const struct topic_lanes *entry, enum lane_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < reservations->lane_count; i++) {
        count += entry->lanes[i] == state;
    }
    return count;
}

enum supply_state lane_reservations_ask(struct lane_reservations *reservations, struct uuid topic,
                                        struct slice name, uint64_t since_ms, uint64_t now_ms)
{
    pthread_mutex_lock(&reservations->lock);
    struct topic_lanes *entry = topic_lanes_find(reservations, topic);
    if (entry == NULL) {
        entry = mem_alloc(sizeof *entry + reservations->lane_count);
        entry->topic = topic;
        entry->name = slice_to_string(name);
        HASH_ADD(hh, reservations->topics, topic, sizeof topic, entry);
    }
    enum supply_state state = count_lanes(reservations, entry, LANE_SPARE) > 0 ? LANES_SPARE
                              : entry->ran_out_ms > since_ms                   ? LANES_RUN_OUT
                                                                               : LANES_COMING;
    entry->is_wanted |= state == LANES_COMING;
    entry->asked_ms = now_ms;
    pthread_mutex_unlock(&reservations->lock);
    return state;
}

int32_t lane_reservations_take(struct lane_reservations *reservations, struct uuid topic,
                               int32_t (*choose)(void *context, const bool *is_spare),
                               void *context)
{
    bool *is_spare = mem_array(reservations->lane_count, sizeof *is_spare);
    pthread_mutex_lock(&reservations->lock);
    struct topic_lanes *entry = topic_lanes_find(reservations, topic);
    int32_t lane = -1;
    if (entry != NULL) {
        for (size_t i = 0; i < reservations->lane_count; i++) {
            is_spare[i] = entry->lanes[i] == LANE_SPARE;
        }
        lane = choose(context, is_spare);
        if (lane >= 0) {
            entry->lanes[lane] = LANE_IN_USE;
        }
    }
    pthread_mutex_unlock(&reservations->lock);
    free(is_spare);
    return lane;
}

void lane_reservations_give_back(struct lane_reservations *reservations, struct uuid topic,
                                 int32_t lane)
{
    pthread_mutex_lock(&reservations->lock);
    struct topic_lanes *entry = topic_lanes_find(reservations, topic);
    CHECK(entry != NULL);
    entry->lanes[lane] = entry->lanes[lane] == LANE_IN_USE ? LANE_SPARE : LANE_FOREIGN;
    pthread_mutex_unlock(&reservations->lock);
}

/* With null bits if the ownership table has none. */
static struct lane_block own_lane_block(const struct ownership *ownership,
                                        const struct topic_lanes *entry, struct uuid self)
{
    size_t count = 0;
    const struct lane_block *lane_blocks = ownership_lane_blocks(ownership, entry->topic, &count);
    for (size_t i = 0; i < count; i++) {
        if (uuid_equal(lane_blocks[i].owner, self)) {
            return lane_blocks[i];
        }
    }
    return (struct lane_block){entry->topic, self, slice_of(entry->name), SLICE_NULL};
}

bool lane_reservations_follow(struct lane_reservations *reservations,
                              const struct ownership *ownership, struct uuid self)
{
    bool is_whole = true;
    pthread_mutex_lock(&reservations->lock);
    for (struct topic_lanes *entry = reservations->topics; entry != NULL; entry = entry->hh.next) {
        struct lane_block block = own_lane_block(ownership, entry, self);
        for (size_t i = 0; i < reservations->lane_count; i++) {
            bool is_ours = lane_block_has(&block, (int32_t)i);
            if (entry->lanes[i] <= LANE_SPARE) {
                entry->lanes[i] = is_ours ? LANE_SPARE : LANE_FOREIGN;
            }
            is_whole &= is_ours || entry->lanes[i] != LANE_IN_USE;
        }
        entry->is_wanted &= count_lanes(reservations, entry, LANE_SPARE) == 0;
    }
    pthread_mutex_unlock(&reservations->lock);
    return is_whole;
}

void lane_reservations_forfeit(struct lane_reservations *reservations)
{
    pthread_mutex_lock(&reservations->lock);
    for (struct topic_lanes *entry = reservations->topics; entry != NULL; entry = entry->hh.next) {
        for (size_t i = 0; i < reservations->lane_count; i++) {
            entry->lanes[i] = entry->lanes[i] <= LANE_SPARE ? LANE_FOREIGN : LANE_FORFEIT;
        }
    }
    pthread_mutex_unlock(&reservations->lock);
}

static void set_bit(uint8_t *bits, size_t lane)
{
    bits[lane / 8] |= (uint8_t)(1U << lane % 8);
}

/* Reserves neighbouring lanes, since they have different leaders. They are spare only once the
 * ownership table shows them. */
static void reserve_more(const struct reservation_plan *p, struct topic_lanes *entry, uint8_t *bits)
{
    size_t lane_count = p->reservations->lane_count;
    size_t found = 0;
    for (size_t i = 0; i < lane_count && found < p->reservations->step; i++) {
        size_t lane = (p->random % lane_count + i) % lane_count;
        if (entry->lanes[lane] == LANE_FOREIGN &&
            ownership_lane_owner(p->ownership, p->instances, entry->topic, (int32_t)lane) == NULL) {
            set_bit(bits, lane);
            found++;
        }
    }
    if (found == 0) {
        entry->ran_out_ms = p->now_ms;
        entry->is_wanted = false;
    }
}

/* The lanes stop being spare at once, so that none is given out while the commit is on its way. */
static void release_spare(const struct reservation_plan *p, struct topic_lanes *entry)
{
    size_t spare = count_lanes(p->reservations, entry, LANE_SPARE);
    size_t step = p->reservations->step;
    bool is_used = count_lanes(p->reservations, entry, LANE_IN_USE) > 0;
    bool is_asked_for = p->now_ms < entry->asked_ms + KEEP_MS;
    size_t kept = !is_used && !is_asked_for ? 0 : spare > 2 * step ? step : spare;
    for (size_t i = 0; i < p->reservations->lane_count && spare > kept; i++) {
        size_t lane = (p->random % p->reservations->lane_count + i) % p->reservations->lane_count;
        if (entry->lanes[lane] == LANE_SPARE) {
            entry->lanes[lane] = LANE_FOREIGN;
            spare--;
        }
    }
}

static void plan_topic(const struct reservation_plan *p, struct topic_lanes *entry)
{
    size_t lane_count = p->reservations->lane_count;
    size_t size = (lane_count + 7) / 8;
    uint8_t *bits = arena_array(&p->txn->arena, size, 1);
    if (entry->is_wanted) {
        reserve_more(p, entry, bits);
    } else {
        release_spare(p, entry);
    }
    struct lane_block block = own_lane_block(p->ownership, entry, p->self);
    struct lane_block planned = {block.topic, block.owner, block.name, {bits, size}};
    bool has_any = false;
    for (size_t i = 0; i < lane_count; i++) {
        if (entry->lanes[i] == LANE_SPARE || entry->lanes[i] == LANE_IN_USE) {
            set_bit(bits, i);
        }
        has_any |= lane_block_has(&planned, (int32_t)i);
    }
    planned.bits = has_any ? planned.bits : SLICE_NULL;
    if (!slice_equal(planned.bits, block.bits)) {
        ownership_set_lanes(p->txn, &planned);
    } else if (count_lanes(p->reservations, entry, LANE_FOREIGN) == lane_count &&
               p->now_ms >= entry->asked_ms + KEEP_MS) {
        topic_lanes_free(p->reservations, entry);
    }
}

void lane_reservations_plan(const struct reservation_plan *p)
{
    pthread_mutex_lock(&p->reservations->lock);
    struct topic_lanes *entry, *next;
    HASH_ITER (hh, p->reservations->topics, entry, next) {
        plan_topic(p, entry);
    }
    pthread_mutex_unlock(&p->reservations->lock);
}
