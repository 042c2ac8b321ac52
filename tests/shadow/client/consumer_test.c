/* A pool's threads against a made-up leader, which sends one batch a request. */
#include "shadow/client/consumer.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/wire/records/batch_header.h"
#include "base/wire/writer.h"
#include "shadow/queue/dead_letter.h"
#include "tests/shadow/client/log_bytes.h"
#include "tests/support/fake_client.h"
#include "tests/support/unit.h"

enum {
    PARTITIONS = 3,
    BATCH_RECORDS = 4,
    VALUE_BYTES = 64 * 1024,
    BATCH_BYTES = BATCH_RECORDS * VALUE_BYTES,
    CONSUMERS_MAX = 8,
    LONG_WAIT_MS = 100, /* from here on */
    TIMEOUT_MS = 60000,
};

_Static_assert((int)CONSUMER_DLQ_HEADERS == (int)DEAD_LETTER_HEADERS, "a dead letter can be read");

struct fake_leader {
    struct context env;
    struct fake_client fake;
    atomic_int epoch;
    atomic_int topic_id;    /* which is also the first byte of each value */
    _Atomic int64_t start;  /* of each partition, like the next */
    _Atomic int64_t end;    /* a whole number of batches */
    atomic_bool is_cut_off; /* and so serves any epoch that it has had */
    atomic_bool is_compressed;
    atomic_bool has_markers; /* every other batch is transaction markers */
    atomic_bool holds_long_polls;
    atomic_int held_long_polls;
    atomic_int batches; /* that it has sent */
    struct consumer_pool *pool;
    struct consumer *consumers[CONSUMERS_MAX];
};

static bool describe(void *context, const char *const *topics, size_t count, struct arena *arena,
                     struct cluster_view *view, struct failure *failure)
{
    (void)topics, (void)failure;
    struct fake_leader *leader = context;
    static const struct address address = {"leader", 1};
    struct partition_view *partitions = arena_array(arena, PARTITIONS, sizeof *partitions);
    for (size_t i = 0; i < PARTITIONS; i++) {
        partitions[i] =
            (struct partition_view){.leader_epoch = leader->epoch, .leader_address = &address};
    }
    *view = (struct cluster_view){.topics = arena_array(arena, count, sizeof *view->topics)};
    for (size_t i = 0; i < count; i++) {
        view->topics[i] = (struct topic_view){.id = {{(uint8_t)leader->topic_id}},
                                              .partitions = partitions,
                                              .partition_count = PARTITIONS};
    }
    return true;
}

static void compress_batch(struct buffer *log)
{
    enum {
        LENGTH_AT = 8,
        LENGTH_END = 12,
        ATTRIBUTES_AT = 21
    };
    struct buffer packed = {0};
    struct compressor compressor = {0};
    buffer_append(&packed, slice_head(buffer_slice(log), BATCH_HEADER_BYTES));
    compress_records(&compressor, CODEC_LZ4, slice_skip(buffer_slice(log), BATCH_HEADER_BYTES),
                     &packed);
    writer_patch_int32(packed.data, LENGTH_AT, (int32_t)(packed.size - LENGTH_END));
    writer_patch_int16(packed.data, ATTRIBUTES_AT, CODEC_LZ4);
    log_bytes_seal(packed.data, packed.size);
    compressor_fini(&compressor);
    buffer_fini(log);
    *log = packed;
}

static struct slice read_log(struct fake_leader *leader, int64_t offset, uint8_t topic_id,
                             struct arena *arena)
{
    uint8_t *value = mem_alloc(VALUE_BYTES);
    value[0] = topic_id;
    struct log_entry entry = {offset - offset % BATCH_RECORDS, BATCH_RECORDS,
                              .value = {value, VALUE_BYTES}};
    struct buffer log = {0};
    for (; leader->has_markers && offset / BATCH_RECORDS % 2 == 0; entry.offset = ++offset) {
        log_bytes_add(&log, (struct log_entry){offset, 1, LOG_CONTROL,
                                               .key = {(const uint8_t *)"\0\0\0\1", 4}});
    }
    log_bytes_add(&log, entry);
    if (leader->is_compressed) {
        compress_batch(&log);
    }
    struct slice records = arena_slice(arena, buffer_slice(&log));
    buffer_fini(&log);
    free(value);
    leader->batches++;
    return records;
}

/* Like a broker whose response is full, it serves only the first partition that has anything. */
static bool fetch(void *context, const struct fetch_conn_request *request, struct arena *arena,
                  struct fetch_conn_response *response, struct failure *failure)
{
    (void)failure;
    struct fake_leader *leader = context;
    if (request->wait_ms >= LONG_WAIT_MS && leader->holds_long_polls) {
        leader->held_long_polls++;
        while (leader->holds_long_polls) {
            (void)poll(NULL, 0, 1);
        }
    }
    bool is_full = false;
    for (size_t i = 0; i < response->count; i++) {
        struct fetch_conn_read *read = &response->reads[i];
        uint8_t topic_id = (uint8_t)leader->topic_id;
        read->log_start = leader->start;
        read->stable_end = leader->end;
        read->cause = "an error";
        if ((!leader->is_cut_off && read->leader_epoch != leader->epoch) ||
            (request->uses_topic_ids && read->topic_id.bytes[0] != topic_id)) {
            read->outcome = FETCH_CONN_MOVED;
        } else if (read->offset < read->log_start || read->offset > read->stable_end) {
            read->outcome = FETCH_CONN_OUT_OF_RANGE;
        } else if (!is_full && read->offset < read->stable_end) {
            read->records = read_log(leader, read->offset, topic_id, arena);
            is_full = true;
        }
    }
    (void)poll(NULL, 0, !is_full && request->wait_ms > 0);
    return true;
}

static int set_up(void **state)
{
    struct fake_leader *leader = *state = mem_alloc(sizeof *leader);
    leader->env.metrics = metrics_new();
    leader->topic_id = 1;
    leader->end = 1 << 30;
    leader->fake = (struct fake_client){leader, .describe_topics = describe, .fetch = fetch,
                                        .knows_topic_ids = true};
    leader->pool = consumer_pool_new(&leader->env, fake_client_of(&leader->fake), 1 << 30,
                                     metrics_limit(leader->env.metrics, "pool"));
    for (size_t i = 0; i < CONSUMERS_MAX; i++) {
        leader->consumers[i] = consumer_open(leader->pool, "t", "t.dlq", NULL, NULL);
    }
    return 0;
}

/* Freeing the pool checks that all its memory was given back. */
static int tear_down(void **state)
{
    struct fake_leader *leader = *state;
    leader->holds_long_polls = false;
    for (size_t i = 0; i < CONSUMERS_MAX; i++) {
        consumer_close(leader->consumers[i]);
    }
    consumer_pool_stop(leader->pool);
    consumer_pool_free(leader->pool);
    metrics_free(leader->env.metrics);
    free(leader);
    return 0;
}

static struct consumer_item next(struct consumer *consumer)
{
    struct consumer_item item;
    for (int waits = 0; !consumer_next(consumer, &item); waits++) {
        assert_true(waits < TIMEOUT_MS);
        (void)poll(NULL, 0, 1);
    }
    return item;
}

static void expect_records(struct consumer *consumer, int64_t from, int64_t to, int topic_id)
{
    for (int64_t offset = from; offset < to; offset++) {
        struct consumer_item item = next(consumer);
        assert_int_equal(item.event, CONSUMER_RECORD);
        assert_int_equal(item.record.offset, offset);
        assert_int_equal(item.record.value.data[0], topic_id);
    }
}

static void expect_event(struct consumer *consumer, enum consumer_event event, int64_t offset)
{
    struct consumer_item item = next(consumer);
    assert_int_equal(item.event, event);
    assert_int_equal(item.record.offset, offset);
}

static void restart(struct consumer *consumer, int32_t partition, int64_t offset)
{
    consumer_stop(consumer, partition);
    consumer_start(consumer, partition, offset);
}

static void await_count(atomic_int *count, int least)
{
    for (int waits = 0; *count < least; waits++) {
        assert_true(waits < TIMEOUT_MS);
        (void)poll(NULL, 0, 1);
    }
}

/* The first consumer reads a short log, which is cached because the second shares the partition.
 * Both are stopped afterwards, and no fetch is under way that could clear the cache. */
static void fill_cache(struct fake_leader *leader)
{
    leader->end = 40;
    leader->holds_long_polls = true;
    consumer_start(leader->consumers[1], 0, 40);
    expect_event(leader->consumers[1], CONSUMER_END, 40);
    await_count(&leader->held_long_polls, 1);
    consumer_stop(leader->consumers[1], 0);
    consumer_start(leader->consumers[0], 0, 0);
    while (next(leader->consumers[0]).event == CONSUMER_RECORD) {
    }
    consumer_stop(leader->consumers[0], 0);
}

static void every_partition_has_its_turn_from_its_own_offset(void **state)
{
    struct consumer *consumer = ((struct fake_leader *)*state)->consumers[0];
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
    struct consumer *consumer = leader->consumers[0];
    const int enough = (4 << 20) / BATCH_BYTES;
    consumer_start(consumer, 0, 0);
    await_count(&leader->batches, enough);
    (void)poll(NULL, 0, 50);
    assert_int_equal(leader->batches, enough);
    expect_records(consumer, 0, 1, 1);
    restart(consumer, 0, 1001);
    expect_records(consumer, 1001, 1002, 1);
    assert_int_equal(leader->fake.fetch_conns_opened, 2);
}

static void consumers_share_one_read_and_a_slow_one_holds_up_no_other(void **state)
{
    struct fake_leader *leader = *state;
    leader->end = 200;
    for (size_t i = 0; i < CONSUMERS_MAX; i++) {
        consumer_start(leader->consumers[i], 0, 200);
        expect_event(leader->consumers[i], CONSUMER_END, 200);
    }
    consumer_stop(leader->consumers[1], 0);
    restart(leader->consumers[0], 0, 0);
    consumer_start(leader->consumers[1], 0, 0);
    for (size_t i = 0; i < CONSUMERS_MAX; i++) {
        int64_t from = i < 2 ? 0 : (int64_t)i * 7;
        if (i >= 2) {
            restart(leader->consumers[i], 0, from);
        }
        expect_records(leader->consumers[i], from, 200, 1);
        expect_event(leader->consumers[i], CONSUMER_END, 200);
    }
    assert_int_equal(leader->batches, 200 / BATCH_RECORDS);
    assert_int_equal(leader->fake.fetch_conns_opened, 2);
}

static void nothing_waits_behind_a_long_poll(void **state)
{
    struct fake_leader *leader = *state;
    struct consumer *consumer = leader->consumers[0];
    leader->end = 8;
    leader->holds_long_polls = true;
    consumer_start(leader->consumers[1], 1, 8);
    await_count(&leader->held_long_polls, 1);
    consumer_start(consumer, 0, 0);
    expect_records(consumer, 0, 8, 1);
    expect_event(consumer, CONSUMER_END, 8);
    leader->end = 12;
    expect_records(consumer, 8, 12, 1);
    expect_event(consumer, CONSUMER_END, 12);
}

static void the_cache_of_a_deleted_topic_is_not_read(void **state)
{
    struct fake_leader *leader = *state;
    fill_cache(leader);
    leader->topic_id = 2;
    consumer_start(leader->consumers[0], 0, 5);
    expect_event(leader->consumers[0], CONSUMER_BROKEN, 5);
    restart(leader->consumers[0], 0, 5);
    expect_records(leader->consumers[0], 5, 40, 2);
}

static void without_topic_ids_nothing_from_before_a_start_is_read(void **state)
{
    struct fake_leader *leader = *state;
    leader->fake.knows_topic_ids = false;
    fill_cache(leader);
    leader->topic_id = 2;
    consumer_start(leader->consumers[0], 0, 5);
    expect_records(leader->consumers[0], 5, 40, 2);
}

static void the_cache_is_not_read_below_the_log_start_or_after_a_lost_connection(void **state)
{
    struct fake_leader *leader = *state;
    struct consumer *consumer = leader->consumers[0];
    fill_cache(leader);
    consumer_start(consumer, 0, 36);
    expect_records(consumer, 36, 40, 1);
    assert_int_equal(leader->batches, 10);
    consumer_pool_reconfigure(leader->pool, 1 << 30);
    restart(consumer, 0, 0);
    expect_records(consumer, 0, 40, 1);
    assert_int_equal(leader->batches, 20);

    leader->start = 20;
    restart(consumer, 0, 5);
    expect_event(consumer, CONSUMER_OUT_OF_RANGE, 5);
}

static void a_stream_that_enters_a_cached_range_counts_only_its_own_markers(void **state)
{
    struct fake_leader *leader = *state;
    struct consumer *consumer = leader->consumers[0];
    leader->has_markers = true;
    fill_cache(leader);
    for (int64_t offset = 14; offset >= 8; offset--) {
        consumer_start(consumer, 0, offset);
        struct consumer_item item = next(consumer);
        assert_int_equal(item.record.offset, offset > 12 ? offset : 12);
        assert_int_equal(item.passed.markers, item.record.offset - offset);
        consumer_stop(consumer, 0);
    }
}

static void memory_is_taken_back_from_paused_consumers_however_large_a_batch(void **state)
{
    struct fake_leader *leader = *state;
    const size_t limit_bytes = BATCH_BYTES / 2;
    consumer_pool_reconfigure(leader->pool, limit_bytes);
    leader->is_compressed = true;
    for (int64_t i = 0; i < CONSUMERS_MAX; i++) {
        consumer_start(leader->consumers[i], 0, 1000 * i);
        expect_records(leader->consumers[i], 1000 * i, 1000 * i + 9, 1);
        consumer_pause(leader->consumers[i]);
        assert_in_range(consumer_pool_held_bytes(leader->pool), 1, 2 * BATCH_BYTES);
    }
    expect_event(leader->consumers[0], CONSUMER_BROKEN, 9);
    restart(leader->consumers[0], 0, 9);
    expect_records(leader->consumers[0], 9, 20, 1);
    assert_true(metrics_sum(leader->env.metrics, "holdfast_limit_hits_total", "") > 0);
}

static void a_new_epoch_breaks_the_stream_after_what_came_before(void **state)
{
    struct fake_leader *leader = *state;
    struct consumer *consumer = leader->consumers[0];
    consumer_start(consumer, 2, 0);
    struct consumer_item item = next(consumer);
    leader->epoch++;
    int64_t count = 0;
    for (; item.event == CONSUMER_RECORD; item = next(consumer)) {
        assert_true(item.record.offset == count++ && count < 1000);
    }
    assert_int_equal(item.event, CONSUMER_BROKEN);
    restart(consumer, 2, count);
    item = next(consumer);
    assert_true(item.event == CONSUMER_RECORD && item.record.offset == count);
    assert_int_equal(item.leader_epoch, 1);
}

static void a_leader_that_never_hears_of_its_successor_is_left(void **state)
{
    struct fake_leader *leader = *state;
    struct consumer *consumer = leader->consumers[0];
    leader->is_cut_off = true;
    consumer_start(consumer, 0, 0);
    assert_int_equal(next(consumer).leader_epoch, 0);
    assert_false(consumer_observe_epoch(consumer, 0, 0));
    assert_false(consumer_observe_epoch(consumer, 1000, 1));
    leader->epoch++;
    assert_true(consumer_observe_epoch(consumer, 0, 1));
    restart(consumer, 0, 1);
    struct consumer_item item = next(consumer);
    assert_true(item.event == CONSUMER_RECORD && item.record.offset == 1);
    assert_int_equal(item.leader_epoch, 1);

    leader->epoch++;
    consumer_close(leader->consumers[1]);
    leader->consumers[1] = consumer_open(leader->pool, "t", "t.dlq", NULL, NULL);
    consumer_start(leader->consumers[1], 0, 0);
    assert_int_equal(next(leader->consumers[1]).leader_epoch, 2);
}

struct expected_stream {
    int64_t offset;
    int32_t epoch; /* or -1 before its first item */
    bool is_at_end;
};

/* Returns whether there was an item. */
static bool check_next(struct consumer *consumer, struct expected_stream *streams, int64_t end)
{
    struct consumer_item item;
    if (!consumer_next(consumer, &item)) {
        return false;
    }
    struct expected_stream *stream = &streams[item.record.partition];
    assert_int_equal(item.record.offset, stream->offset);
    if (item.event == CONSUMER_BROKEN) {
        restart(consumer, item.record.partition, stream->offset);
        *stream = (struct expected_stream){stream->offset, -1, false};
        return true;
    }
    assert_true(item.event == CONSUMER_RECORD || item.event == CONSUMER_END);
    assert_true(stream->epoch < 0 || stream->epoch == item.leader_epoch);
    stream->epoch = item.leader_epoch;
    stream->offset += item.event == CONSUMER_RECORD;
    stream->is_at_end = item.event == CONSUMER_END && stream->offset == end;
    return true;
}

static void start_all(struct consumer *consumer, struct expected_stream *streams)
{
    for (int32_t i = 0; i < PARTITIONS; i++) {
        consumer_start(consumer, i, streams[i].offset);
        streams[i].epoch = -1;
    }
}

/* The actions are seeded, but the threads' timing is not. */
static void streams_stay_in_order_and_reach_the_end_whatever_happens(void **state)
{
    struct fake_leader *leader = *state;
    struct expected_stream streams[CONSUMERS_MAX][PARTITIONS] = {0};
    leader->end = 0;
    for (size_t i = 0; i < CONSUMERS_MAX; i++) {
        start_all(leader->consumers[i], streams[i]);
    }
    unsigned seed = 17;
    for (int step = 0; step < 4000; step++) {
        int action = rand_r(&seed) % 1000;
        size_t i = (size_t)rand_r(&seed) % CONSUMERS_MAX;
        int32_t partition = rand_r(&seed) % PARTITIONS;
        if (step % 1000 == 0) {
            consumer_pool_reconfigure(leader->pool, (size_t)BATCH_BYTES << (step / 500));
            leader->is_compressed = !leader->is_compressed;
        } else if (action < 1) {
            leader->epoch++;
        } else if (action < 10) {
            leader->end += BATCH_RECORDS;
        } else if (action < 30) {
            streams[i][partition] =
                (struct expected_stream){rand_r(&seed) % (leader->end + 1), -1, false};
            restart(leader->consumers[i], partition, streams[i][partition].offset);
        } else if (action < 40) {
            consumer_close(leader->consumers[i]);
            leader->consumers[i] = consumer_open(leader->pool, "t", "t.dlq", NULL, NULL);
            start_all(leader->consumers[i], streams[i]);
        } else if (action < 200) {
            consumer_pause(leader->consumers[i]);
        } else if (!check_next(leader->consumers[i], streams[i], -1)) {
            (void)poll(NULL, 0, action % 4 == 0);
        }
    }
    leader->end += BATCH_RECORDS;
    for (int waits = 0, left = 1; left > 0; waits++) {
        assert_true(waits < TIMEOUT_MS);
        (void)poll(NULL, 0, 1);
        left = 0;
        for (size_t i = 0; i < CONSUMERS_MAX; i++) {
            while (check_next(leader->consumers[i], streams[i], leader->end)) {
            }
            for (size_t k = 0; k < PARTITIONS; k++) {
                left += !streams[i][k].is_at_end;
            }
        }
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_partition_has_its_turn_from_its_own_offset),
        TEST(an_unread_consumer_stops_fetching_and_a_restart_drops_its_buffers),
        TEST(consumers_share_one_read_and_a_slow_one_holds_up_no_other),
        TEST(nothing_waits_behind_a_long_poll),
        TEST(the_cache_of_a_deleted_topic_is_not_read),
        TEST(without_topic_ids_nothing_from_before_a_start_is_read),
        TEST(the_cache_is_not_read_below_the_log_start_or_after_a_lost_connection),
        TEST(a_stream_that_enters_a_cached_range_counts_only_its_own_markers),
        TEST(memory_is_taken_back_from_paused_consumers_however_large_a_batch),
        TEST(a_new_epoch_breaks_the_stream_after_what_came_before),
        TEST(a_leader_that_never_hears_of_its_successor_is_left),
        TEST(streams_stay_in_order_and_reach_the_end_whatever_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
