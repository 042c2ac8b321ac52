#include "proxy/fleet/lane_reservations.h"

#include "base/random.h"
#include "tests/support/unit.h"

enum {
    LANES = 70,
    OWNERS = 3,
};

static const struct uuid topic = {{7}};

/* Instances with one topic, and a store in which a commit lands only on the version that it read.
 */
struct world {
    struct lane_reservations *stocks[OWNERS];
    struct instance instances[OWNERS];
    struct store_txn rows[OWNERS]; /* each one's last commit */
    struct store_txn planned[OWNERS];
    uint64_t read_version[OWNERS];
    uint64_t version;
    size_t users[LANES]; /* the instance that has given each lane out, from 1 */
    uint64_t now_ms;
    struct prng prng;
};

static void read_and_plan(struct world *w, size_t who)
{
    struct ownership ownership = {0};
    for (size_t i = 0; i < OWNERS; i++) {
        if (w->rows[i].count > 0 && w->rows[i].changes[0].value.data != NULL) {
            ownership_add_row(&ownership, w->rows[i].changes[0].key, w->rows[i].changes[0].value);
        }
    }
    struct uuid self = w->instances[who].id;
    assert_true(lane_reservations_follow(w->stocks[who], &ownership, self));
    store_txn_fini(&w->planned[who]);
    lane_reservations_plan(&(struct reservation_plan){
        w->stocks[who], &ownership, &(struct instances){w->instances, OWNERS}, self,
        prng_next(&w->prng), w->now_ms, &w->planned[who]});
    w->read_version[who] = w->version;
    ownership_fini(&ownership);
}

static void commit(struct world *w, size_t who)
{
    if (w->planned[who].count > 0 && w->read_version[who] == w->version) {
        store_txn_fini(&w->rows[who]);
        w->rows[who] = w->planned[who];
        w->planned[who] = (struct store_txn){0};
        w->version++;
    }
}

static int32_t first_spare(void *context, const bool *is_spare)
{
    (void)context;
    for (int32_t i = 0; i < LANES; i++) {
        if (is_spare[i]) {
            return i;
        }
    }
    return -1;
}

static enum supply_state take(struct world *w, size_t who, uint64_t since_ms)
{
    enum supply_state supply =
        lane_reservations_ask(w->stocks[who], topic, slice_of("t.queue"), since_ms, w->now_ms);
    int32_t lane = lane_reservations_take(w->stocks[who], topic, first_spare, NULL);
    assert_int_equal(lane >= 0, supply == LANES_SPARE);
    if (lane >= 0) {
        assert_int_equal(w->users[lane], 0);
        w->users[lane] = who + 1;
    }
    return supply;
}

static void give_back(struct world *w, size_t lane)
{
    if (w->users[lane] != 0) {
        lane_reservations_give_back(w->stocks[w->users[lane] - 1], topic, (int32_t)lane);
        w->users[lane] = 0;
    }
}

static void random_step(struct world *w)
{
    for (size_t step = 0; step < 3000; step++) {
        size_t who = prng_below(&w->prng, OWNERS);
        uint64_t act = prng_below(&w->prng, 4);
        w->now_ms += prng_below(&w->prng, 300);
        if (act == 0) {
            read_and_plan(w, who);
        } else if (act == 1) {
            commit(w, who);
        } else if (act == 2) {
            (void)take(w, who, w->now_ms);
        } else {
            give_back(w, prng_below(&w->prng, LANES));
        }
    }
}

static void no_lane_is_given_twice_and_none_is_lost(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct world w = {.prng = {seed}};
        for (size_t i = 0; i < OWNERS; i++) {
            w.stocks[i] = lane_reservations_new(LANES);
            w.instances[i].id.bytes[0] = (uint8_t)(i + 1);
        }
        random_step(&w);
        for (size_t lane = 0; lane < LANES; lane++) {
            give_back(&w, lane);
        }
        for (size_t round = 0; round < 3 * OWNERS; round++) {
            w.now_ms += 5000;
            read_and_plan(&w, round % OWNERS);
            commit(&w, round % OWNERS);
        }
        for (uint64_t since_ms = w.now_ms++; take(&w, 0, since_ms) != LANES_RUN_OUT;) {
            read_and_plan(&w, 0);
            commit(&w, 0);
        }
        for (size_t lane = 0; lane < LANES; lane++) {
            assert_int_equal(w.users[lane], 1);
        }
        /* A store that has been rolled back. */
        assert_false(
            lane_reservations_follow(w.stocks[0], &(struct ownership){0}, w.instances[0].id));
        lane_reservations_forfeit(w.stocks[0]);
        assert_true(
            lane_reservations_follow(w.stocks[0], &(struct ownership){0}, w.instances[0].id));
        for (size_t i = 0; i < OWNERS; i++) {
            lane_reservations_free(w.stocks[i]);
            store_txn_fini(&w.rows[i]);
            store_txn_fini(&w.planned[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_lane_is_given_twice_and_none_is_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
