/* What many waiting records cost in reads of the log and in memory, and when they come. */
#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "tests/shadow/queue/trace.h"

enum {
    MIB = 1024 * 1024,
    RECORDS = 20000,
    VALUE_BYTES = 1000,
    FIRST_DUE_MS = 60000,
    SPREAD_MS = 100000,
    TICK_MS = 50,
    DAY_MS = 86400000,
    DELAYS = 50000,
    ONE_MORE_BYTES = 1024, /* a limit may be passed by one record */
};

static void append_large(struct world *w, const char *key, const char *headers)
{
    static char value[VALUE_BYTES + 1];
    memset(value, 'x', VALUE_BYTES);
    world_append(w, 0, key, value, headers);
}

static const char *due_in(const struct world *w, uint64_t ms)
{
    static char header[64];
    snprintf(header, sizeof header, "holdfast-deliver-at=%" PRId64, w->time.unix_ms + (int64_t)ms);
    return header;
}

static struct queue_consumer *join(struct world *w)
{
    return queue_join(w->queue, (struct queue_lease_shape){0, 1}, w);
}

/* Returns the offset of the record that it has accepted, or QUEUE_NO_OFFSET. */
static int64_t accept_one(struct world *w, struct queue_consumer *consumer)
{
    struct queue_delivery delivery;
    if (!queue_acquire(consumer, NULL, ONE_RECORD, w->time.now_ms, &delivery)) {
        return QUEUE_NO_OFFSET;
    }
    int64_t offset = delivery.record->offset;
    assert_slices_equal(delivery.record->value, world_log(w, 0)->records[offset]->value);
    queue_acknowledge(consumer, delivery.entry, QUEUE_ACCEPT, w->time.now_ms);
    return offset;
}

static void delay_at_random(struct world *w, uint64_t cache_bytes)
{
    w->cache.room_bytes = cache_bytes;
    w->config.limits.cache_bytes = MIB / 4;
    reconfigure(w);
    struct prng prng = {1};
    for (size_t i = 0; i < RECORDS; i++) {
        append_large(w, NULL, due_in(w, FIRST_DUE_MS + prng_below(&prng, SPREAD_MS)));
    }
    world_settle(w);
    assert_figure(w, delayed, RECORDS);
    w->records_read = 0;
}

/* Returns how many came more than a tick late. */
static size_t drain_delays(struct world *w)
{
    struct queue_consumer *consumer = join(w);
    size_t late = 0;
    for (int ticks = 0; queue_stats(w->queue).unfinished > 0; ticks++) {
        assert_true(ticks < 2 * (FIRST_DUE_MS + SPREAD_MS) / TICK_MS);
        world_tick(w, TICK_MS);
        world_settle(w);
        for (int64_t offset; (offset = accept_one(w, consumer)) != QUEUE_NO_OFFSET;) {
            int64_t due_ms = 0;
            assert_true(
                slice_to_int64(world_log(w, 0)->records[offset]->headers[0].value, &due_ms));
            assert_true(due_ms <= w->time.unix_ms);
            late += w->time.unix_ms - due_ms > TICK_MS;
        }
    }
    assert_total(w, ACCEPTED, RECORDS);
    assert_int_equal(w->cache.bytes, 0);
    return late;
}

static void random_delays_come_on_time_and_are_not_read_again(void **state)
{
    struct world *w = *state;
    delay_at_random(w, 64 * MIB);
    assert_int_equal(drain_delays(w), 0);
    assert_int_equal(w->records_read, 0);
}

static void after_a_restart_they_cost_about_one_pass(void **state)
{
    struct world *w = *state;
    delay_at_random(w, 64 * MIB);
    restart(w);
    size_t stored_bytes = 0;
    for (size_t i = 0; i < w->store.count; i++) {
        stored_bytes += w->store.items[i].value.size;
    }
    assert_in_range(stored_bytes, RECORDS, 4 * RECORDS);
    assert_in_range(drain_delays(w), 0, RECORDS / 100);
    assert_in_range(w->records_read, RECORDS, 2 * RECORDS);
}

static void so_they_do_once_the_cache_is_lost(void **state)
{
    struct world *w = *state;
    delay_at_random(w, 64 * MIB);
    world_cache_lose_all(&w->cache);
    assert_in_range(drain_delays(w), 0, RECORDS / 100);
    assert_in_range(w->records_read, RECORDS * 9 / 10, 2 * RECORDS);
}

static void a_cache_that_holds_a_quarter_serves_those_due_soonest(void **state)
{
    struct world *w = *state;
    delay_at_random(w, (uint64_t)RECORDS * VALUE_BYTES / 4);
    drain_delays(w);
    assert_in_range(w->records_read, RECORDS, 20 * RECORDS);
}

static void order_by_key(struct world *w)
{
    w->cache.room_bytes = 64 * MIB;
    w->config.limits.cache_bytes = MIB / 4;
    w->config.rule.order = QUEUE_ORDER_KEY;
    reconfigure(w);
}

static void skewed_keys_are_not_read_again(void **state)
{
    struct world *w = *state;
    order_by_key(w);
    struct prng prng = {1};
    for (size_t i = 0; i < RECORDS / 4; i++) {
        char key[] = {(char)('a' + prng_below(&prng, 1 + prng_below(&prng, 26))), '\0'};
        append_large(w, key, NULL);
    }
    struct queue_consumer *consumer = join(w);
    int64_t last[26] = {0};
    do {
        world_commit(w);
        world_settle(w);
        int64_t offset = accept_one(w, consumer);
        assert_true(offset != QUEUE_NO_OFFSET);
        for (; offset != QUEUE_NO_OFFSET; offset = accept_one(w, consumer)) {
            int64_t *before = &last[world_log(w, 0)->records[offset]->key.data[0] - 'a'];
            assert_true(*before <= offset);
            *before = offset;
        }
    } while (queue_stats(w->queue).unfinished > 0);
    assert_int_equal(w->records_read, RECORDS / 4);
}

static void keys_that_move_fast_need_no_cache(void **state)
{
    struct world *w = *state;
    order_by_key(w);
    for (size_t i = 0; i < RECORDS / 4; i++) {
        append_large(w, (char[]){(char)('a' + i % 26), '\0'}, NULL);
    }
    struct queue_consumer *consumer = join(w);
    size_t accepted = 0;
    for (size_t round = 0; round <= RECORDS / 4 / 26; round++) {
        world_commit(w);
        world_pass(w, 10);
        while (accept_one(w, consumer) != QUEUE_NO_OFFSET) {
            accepted++;
        }
    }
    assert_int_equal(accepted, RECORDS / 4);
    assert_int_equal(w->cache.written, 0);
}

static void with_no_worker_all_that_a_key_blocks_is_counted(void **state)
{
    struct world *w = *state;
    order_by_key(w);
    for (size_t i = 0; i < RECORDS / 20; i++) {
        append_large(w, "key", NULL);
    }
    world_settle(w);
    assert_figure(w, blocked, RECORDS / 20 - 1);
}

static void another_key_passes_one_that_stands_still(void **state)
{
    struct world *w = *state;
    order_by_key(w);
    struct trace_worker a;
    join_worker(&a, w);
    /* The first is held, and the second is in a back-off before the rest of its key are read. */
    for (const char *key = "ab"; *key != '\0'; key++) {
        world_append(w, 0, (char[]){*key, '\0'}, "first", NULL);
        assert_takes(&a, 9, "first");
        if (*key == 'b') {
            acknowledge(&a, QUEUE_RELEASE, "first");
        }
        for (size_t i = 0; i < RECORDS / 20; i++) {
            append_large(w, (char[]){*key, '\0'}, NULL);
        }
        world_append(w, 0, "other", "other", NULL);
        world_pass(w, 101);
        assert_takes(&a, 9, "other");
        acknowledge(&a, QUEUE_ACCEPT, "other");
        while (*key == 'a' && a.count > 0) {
            queue_acknowledge(a.consumer, a.held[--a.count].entry, QUEUE_ACCEPT, w->time.now_ms);
            (void)take(&a, 1);
        }
    }
}

static void a_cached_payload_ends_with_its_log(void **state)
{
    struct world *w = *state;
    w->cache.room_bytes = MIB;
    w->config.limits.cache_bytes = 1;
    reconfigure(w);
    world_append(w, 0, NULL, "purged", due_in(w, FIRST_DUE_MS));
    world_append(w, 0, NULL, "kept", due_in(w, FIRST_DUE_MS));
    world_append(w, 0, NULL, "truncated", due_in(w, FIRST_DUE_MS));
    world_settle(w);
    assert_int_equal(w->cache.written, 3);
    world_delete_below(w, 0, 1);
    world_elect(w, 0, 2);
    w->cache.loses_writes = true;
    world_append(w, 0, NULL, "new", due_in(w, FIRST_DUE_MS + 1000));
    world_survey(w, 0);
    struct trace_worker a;
    world_pass(w, FIRST_DUE_MS);
    join_worker(&a, w);
    assert_takes(&a, 9, "kept");
    world_pass(w, 2000);
    assert_takes(&a, 9, "new");
    assert_total(w, GONE, 2);
}

/* One part in 400 of the default table, and of the 20 million records that it is to hold. */
static void fill_table_with_delays(struct world *w)
{
    w->config.limits = queue_limits_within(384 * MIB / 400, MIB, &w->config.rule);
    reconfigure(w);
    for (size_t i = 0; i < DELAYS; i++) {
        world_append(w, 0, NULL, "", due_in(w, DAY_MS));
    }
    world_settle(w);
    assert_figure(w, delayed, DELAYS);
}

static void assert_table_is_within_its_limit(const struct world *w)
{
    assert_true(queue_stats(w->queue).table_bytes <= w->config.limits.table_bytes + ONE_MORE_BYTES);
}

static void undelayed_records_pass_a_table_of_delays_that_then_fall_due_at_once(void **state)
{
    struct world *w = *state;
    fill_table_with_delays(w);
    restart(w);
    assert_figure(w, delayed, DELAYS);
    produce(w, "now");
    struct trace_worker a;
    join_worker(&a, w);
    acknowledge(&a, QUEUE_ACCEPT, take(&a, 9));
    assert_string_equal(a.taken, "now");
    assert_int_equal(queue_position(w->queue, 0).start_offset, 0);
    assert_int_equal(queue_unfinished_below(w->queue, 0, DELAYS / 2), DELAYS / 2);

    world_tick(w, DAY_MS);
    restart(w);
    assert_figure(w, ready, DELAYS);
    struct queue_consumer *consumer = join(w);
    for (int ticks = 0; queue_stats(w->queue).unfinished > 0; ticks++) {
        assert_true(ticks < 1000);
        world_pass(w, 250);
        assert_table_is_within_its_limit(w);
        while (accept_one(w, consumer) != QUEUE_NO_OFFSET) {
        }
    }
    assert_total(w, ACCEPTED, DELAYS + 1);
}

static void a_cut_retention_dead_letters_a_table_of_delays_within_its_limit(void **state)
{
    struct world *w = *state;
    fill_table_with_delays(w);
    w->retention_ms = DAY_MS / 2;
    for (int ticks = 0; queue_stats(w->queue).unfinished > 0; ticks++) {
        assert_true(ticks < 1000);
        world_survey(w, 0);
        world_pass(w, 250);
        assert_table_is_within_its_limit(w);
        for (struct queue_dead_letter dead; queue_take_dead_letter(w->queue, &dead);) {
            assert_int_equal(dead.cause, QUEUE_CAUSE_RETENTION);
            queue_dead_letter_done(w->queue, dead.delivery.entry, true, w->time.now_ms);
        }
    }
    assert_total(w, DEAD_LETTERED, DELAYS);
}

static void scan_backlog(struct world *w, const char *const *priorities, size_t count)
{
    w->cache.room_bytes = 64 * MIB;
    w->config.limits.cache_bytes = MIB / 4;
    reconfigure(w);
    for (size_t i = 0; i < RECORDS; i++) {
        append_large(w, NULL, priorities[i % count]);
    }
    append_large(w, NULL, "holdfast-priority=9");
    world_settle(w);
    assert_true(queue_position(w->queue, 0).fetch_offset < RECORDS / 10);
    struct queue_consumer *consumer = join(w);
    world_settle(w);
    accept_one(w, consumer);
    world_pass(w, 2000);
    assert_int_equal(queue_position(w->queue, 0).fetch_offset, RECORDS + 1);
    assert_figure(w, ready, RECORDS);
    queue_leave(consumer, QUEUE_LEFT, w->time.now_ms);
}

/* Returns how many deliveries came before the last record of the log. */
static size_t drain_backlog(struct world *w, size_t priority_count)
{
    struct queue_consumer *consumer = join(w);
    size_t place = SIZE_MAX;
    int64_t last[PRIORITY_LEVELS] = {0};
    world_settle(w);
    for (size_t i = 0; queue_stats(w->queue).unfinished > 0; i++) {
        int64_t offset = accept_one(w, consumer);
        assert_true(offset != QUEUE_NO_OFFSET);
        if (offset == RECORDS) {
            place = i;
        } else {
            assert_true(last[(size_t)offset % priority_count] <= offset);
            last[(size_t)offset % priority_count] = offset;
        }
        world_settle(w);
    }
    assert_total(w, ACCEPTED, RECORDS + 1);
    return place;
}

static void a_high_priority_passes_a_backlog_that_keeps_its_order(void **state)
{
    struct world *w = *state;
    scan_backlog(w, (const char *[]){NULL}, 1);
    assert_true(queue_stats(w->queue).table_bytes < (size_t)RECORDS * 32);
    assert_int_equal(drain_backlog(w, 1), 0);
    assert_in_range(w->records_read, RECORDS, 2 * RECORDS);
    assert_int_equal(w->cache.written, 0);
}

static void so_it_does_after_a_restart(void **state)
{
    struct world *w = *state;
    scan_backlog(w, (const char *[]){"holdfast-priority=5"}, 1);
    restart(w);
    assert_figure(w, ready, RECORDS);
    assert_in_range(drain_backlog(w, 1), 0, 1);
}

static void and_in_a_backlog_of_several_priorities(void **state)
{
    struct world *w = *state;
    scan_backlog(w, (const char *[]){NULL, "holdfast-priority=3", "holdfast-priority=8"}, 3);
    assert_in_range(drain_backlog(w, 3), 0, 1);
    assert_in_range(w->records_read, RECORDS, 2 * RECORDS);
}

static void also_after_a_restart_that_leaves_more_to_read_than_one_refetch_takes(void **state)
{
    struct world *w = *state;
    const char *priorities[PRIORITY_LEVELS] = {NULL};
    for (size_t i = 1; i < COUNT_OF(priorities); i++) {
        priorities[i] = "holdfast-priority=3";
    }
    scan_backlog(w, priorities, COUNT_OF(priorities));
    restart(w);
    w->cache.room_bytes = 0;
    struct queue_consumer *consumer = join(w);
    world_settle(w);
    assert_int_equal(accept_one(w, consumer), RECORDS);
    for (int ticks = 0; queue_stats(w->queue).unfinished > 0; ticks++) {
        assert_true(ticks < 1000);
        world_pass(w, 250);
        while (accept_one(w, consumer) != QUEUE_NO_OFFSET) {
        }
    }
    assert_total(w, ACCEPTED, RECORDS + 1);
}

static void a_fast_drain_reads_the_log_once(void **state)
{
    struct world *w = *state;
    for (size_t i = 0; i < RECORDS; i++) {
        append_large(w, NULL, i % 2 == 0 ? NULL : "holdfast-priority=1");
    }
    struct queue_consumer *consumer = join(w);
    world_pass(w, 5000); /* its workers take a while to start */
    for (size_t i = 0; i < RECORDS; i++) {
        assert_true(accept_one(w, consumer) != QUEUE_NO_OFFSET);
        world_pass(w, i % 10 == 0);
    }
    assert_int_equal(w->records_read, RECORDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(random_delays_come_on_time_and_are_not_read_again),
        TRACE(after_a_restart_they_cost_about_one_pass),
        TRACE(so_they_do_once_the_cache_is_lost),
        TRACE(a_cache_that_holds_a_quarter_serves_those_due_soonest),
        TRACE(skewed_keys_are_not_read_again),
        TRACE(keys_that_move_fast_need_no_cache),
        TRACE(with_no_worker_all_that_a_key_blocks_is_counted),
        TRACE(another_key_passes_one_that_stands_still),
        TRACE(a_cached_payload_ends_with_its_log),
        TRACE(undelayed_records_pass_a_table_of_delays_that_then_fall_due_at_once),
        TRACE(a_cut_retention_dead_letters_a_table_of_delays_within_its_limit),
        TRACE(a_high_priority_passes_a_backlog_that_keeps_its_order),
        TRACE(so_it_does_after_a_restart),
        TRACE(and_in_a_backlog_of_several_priorities),
        TRACE(also_after_a_restart_that_leaves_more_to_read_than_one_refetch_takes),
        TRACE(a_fast_drain_reads_the_log_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
