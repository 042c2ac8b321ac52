/* A consumer's threads against a made-up leader, which has an endless log of one batch a read. */
#include "shadow/client/consumer.h"

#include <poll.h>
#include <stdatomic.h>

#include "shadow/queue/dead_letter.h"
#include "tests/shadow/client/log_bytes.h"
#include "tests/support/fake_client.h"
#include "tests/support/unit.h"

enum {
    PARTITIONS = 3,
    BATCH_RECORDS = 4,
    VALUE_BYTES = 64 * 1024,
};

_Static_assert((int)CONSUMER_DLQ_HEADERS == (int)DEAD_LETTER_HEADERS, "a dead letter can be read");

struct fake_leader {
    struct context env;
    struct fake_client fake;
    atomic_int epoch;
    atomic_bool is_cut_off; /* and so serves any epoch that it has had */
    atomic_int reads;
    atomic_int max_bytes; /* of the last */
    struct consumer_pool pool;
    struct consumer *consumer;
};

static bool describe(void *context, const char *const *topics, size_t count, struct arena *arena,
                     struct cluster_view *view, struct failure *failure)
{
    (void)topics, (void)count, (void)failure;
    struct fake_leader *leader = context;
    static const struct address address = {"leader", 1};
    *view = (struct cluster_view){.topics = arena_array(arena, 1, sizeof *view->topics)};
    view->topics->partitions = arena_array(arena, PARTITIONS, sizeof(struct partition_view));
    view->topics->partition_count = PARTITIONS;
    for (size_t i = 0; i < PARTITIONS; i++) {
        view->topics->partitions[i].leader_epoch = leader->epoch;
        view->topics->partitions[i].leader_address = &address;
    }
    return true;
}

/* Like a broker whose response is full, it serves only the first partition. */
static bool fetch(void *context, const struct fetch_conn_request *request, struct arena *arena,
                  struct failure *failure)
{
    (void)failure;
    struct fake_leader *leader = context;
    struct fetch_conn_read *reads = request->reads;
    leader->max_bytes = request->max_bytes;
    leader->reads++;
    for (size_t i = 0; i < request->count; i++) {
        bool leads = leader->is_cut_off || reads[i].leader_epoch == leader->epoch;
        reads[i].outcome = leads ? FETCH_CONN_READ : FETCH_CONN_MOVED;
        reads[i].stable_end = INT64_MAX;
    }
    if (reads->outcome == FETCH_CONN_READ) {
        struct buffer log = {0};
        log_bytes_add(&log, (struct log_entry){
                                .offset = reads->offset - reads->offset % BATCH_RECORDS,
                                .count = BATCH_RECORDS,
                                .value = {arena_array(arena, VALUE_BYTES, 1), VALUE_BYTES},
                            });
        reads->records = arena_slice(arena, buffer_slice(&log));
        buffer_fini(&log);
    }
    return true;
}

static struct consumer *open_consumer(struct fake_leader *leader)
{
    struct failure failure;
    return consumer_open(&leader->env, fake_client_of(&leader->fake), &leader->pool, "t", "t.dlq",
                         NULL, NULL, &failure);
}

static int set_up(void **state)
{
    struct fake_leader *leader = *state = mem_alloc(sizeof *leader);
    leader->env.metrics = metrics_new();
    leader->pool.cut_fetches = metrics_limit(leader->env.metrics, "pool");
    leader->pool.limit_bytes = 1 << 30;
    leader->fake = (struct fake_client){leader, .describe_topics = describe, .fetch = fetch};
    leader->consumer = open_consumer(leader);
    return leader->consumer == NULL;
}

static int tear_down(void **state)
{
    struct fake_leader *leader = *state;
    consumer_close(leader->consumer);
    bool is_all_given_back = leader->pool.held_bytes == 0 && leader->pool.fetcher_count == 0;
    metrics_free(leader->env.metrics);
    free(leader);
    return !is_all_given_back;
}

static struct consumer_item next(struct consumer *consumer)
{
    struct consumer_item item;
    for (int waits = 0; !consumer_next(consumer, &item); waits++) {
        assert_true(waits < 60000);
        (void)poll(NULL, 0, 1);
    }
    return item;
}

static void expect_reads(struct fake_leader *leader, int count)
{
    while (leader->reads < count) {
        (void)poll(NULL, 0, 1);
    }
    (void)poll(NULL, 0, 50);
    assert_int_equal(leader->reads, count);
}

static void every_partition_has_its_turn_from_its_own_offset(void **state)
{
    struct consumer *consumer = ((struct fake_leader *)*state)->consumer;
    int64_t offsets[PARTITIONS] = {0, 6, 13};
    for (int32_t i = 0; i < PARTITIONS; i++) {
        consumer_start(consumer, i, offsets[i]);
    }
    for (int count = 0; offsets[0] < 40 || offsets[1] < 40 || offsets[2] < 40; count++) {
        struct consumer_item item = next(consumer);
        assert_true(item.event == CONSUMER_RECORD && count < 100000);
        assert_int_equal(item.record.offset, offsets[item.record.partition]++);
    }
}

static void an_unread_consumer_stops_fetching_and_a_restart_drops_its_buffers(void **state)
{
    struct fake_leader *leader = *state;
    const int enough = (4 << 20) / (BATCH_RECORDS * VALUE_BYTES);
    consumer_start(leader->consumer, 0, 0);
    expect_reads(leader, enough);
    assert_int_equal(next(leader->consumer).record.offset, 0);
    consumer_stop(leader->consumer, 0);
    consumer_start(leader->consumer, 0, 1001);
    assert_int_equal(next(leader->consumer).record.offset, 1001);
    assert_int_equal(leader->fake.fetch_conns_opened, 1);
}

static void a_consumer_that_fills_the_pool_leaves_others_a_share(void **state)
{
    struct fake_leader *leader = *state;
    const int batches = 4; /* to fill half of it */
    leader->pool.limit_bytes = 2 << 20;
    consumer_start(leader->consumer, 0, 0);
    expect_reads(leader, batches);
    assert_int_equal(leader->max_bytes, 1 << 20);

    struct consumer *other = open_consumer(leader);
    consumer_start(other, 0, 0);
    expect_reads(leader, batches + 1);
    assert_in_range(leader->max_bytes, 1, leader->pool.limit_bytes / 8);
    for (int64_t offset = 0; offset < 100; offset++) {
        assert_int_equal(next(other).record.offset, offset);
        assert_true(leader->pool.held_bytes <= leader->pool.limit_bytes);
    }
    assert_true(metrics_sum(leader->env.metrics, "holdfast_limit_hits_total", "") >= 25);
    consumer_close(other);
}

static void a_new_epoch_breaks_the_stream_after_what_came_before(void **state)
{
    struct fake_leader *leader = *state;
    consumer_start(leader->consumer, 2, 0);
    struct consumer_item item = next(leader->consumer);
    leader->epoch++;
    int64_t count = 0;
    for (; item.event == CONSUMER_RECORD; item = next(leader->consumer)) {
        assert_true(item.record.offset == count++ && count < 1000);
    }
    assert_int_equal(item.event, CONSUMER_BROKEN);
    consumer_stop(leader->consumer, 2);
    consumer_start(leader->consumer, 2, count);
    item = next(leader->consumer);
    assert_true(item.event == CONSUMER_RECORD && item.record.offset == count);
    assert_int_equal(item.leader_epoch, 1);
}

static void a_leader_that_never_hears_of_its_successor_is_left(void **state)
{
    struct fake_leader *leader = *state;
    leader->is_cut_off = true;
    consumer_start(leader->consumer, 0, 0);
    assert_int_equal(next(leader->consumer).leader_epoch, 0);
    assert_false(consumer_observe_epoch(leader->consumer, 0, 0));
    assert_false(consumer_observe_epoch(leader->consumer, 1000, 1));
    leader->epoch++;
    assert_true(consumer_observe_epoch(leader->consumer, 0, 1));
    consumer_stop(leader->consumer, 0);
    consumer_start(leader->consumer, 0, 1);
    struct consumer_item item = next(leader->consumer);
    assert_true(item.event == CONSUMER_RECORD && item.record.offset == 1);
    assert_int_equal(item.leader_epoch, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_partition_has_its_turn_from_its_own_offset),
        TEST(an_unread_consumer_stops_fetching_and_a_restart_drops_its_buffers),
        TEST(a_consumer_that_fills_the_pool_leaves_others_a_share),
        TEST(a_new_epoch_breaks_the_stream_after_what_came_before),
        TEST(a_leader_that_never_hears_of_its_successor_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
