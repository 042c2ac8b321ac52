/* The payload cache with its real file and thread. */
#include "shadow/cache/payload_cache.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "tests/support/unit.h"

enum {
    MIB = 1024 * 1024,
    LARGE_BYTES = 600000, /* one to a segment */
};

/* NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): it gets no context */
static _Atomic uint64_t free_bytes;

static uint64_t free_space(const char *folder)
{
    (void)folder;
    return free_bytes;
}

struct cache_fixture {
    char folder[32];
    int log_fd;
    struct log *log;
    struct metrics *metrics;
    struct cache_file *file;
    struct payload_cache *cache;
    struct payload_cache_user users[2];
    struct queue_cache io[2];
};

static int set_up(void **state)
{
    struct cache_fixture *f = *state = mem_alloc(sizeof *f);
    snprintf(f->folder, sizeof f->folder, "/tmp/holdfast-cache-XXXXXX");
    assert_non_null(mkdtemp(f->folder));
    free_bytes = CACHE_FILE_RESERVE_BYTES + 64 * MIB;
    f->log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    f->log = log_new(f->log_fd);
    f->metrics = metrics_new();
    f->file = cache_file_new(f->log, free_space);
    f->cache = payload_cache_new(f->file, f->metrics);
    cache_file_start(f->file, f->folder);
    payload_cache_set_limits(f->cache, 8 * MIB, 64 * MIB);
    for (size_t i = 0; i < COUNT_OF(f->users); i++) {
        f->users[i].cache = f->cache;
        f->io[i] = payload_cache_interface(&f->users[i]);
    }
    return 0;
}

static int tear_down(void **state)
{
    struct cache_fixture *f = *state;
    cache_file_stop(f->file);
    payload_cache_free(f->cache);
    assert_true(rmdir(f->folder) == 0 || access(f->folder, F_OK) != 0); /* the file has no name */
    cache_file_free(f->file);
    metrics_free(f->metrics);
    log_free(f->log);
    close(f->log_fd);
    free(f);
    return 0;
}

struct read_task {
    struct task task;
    struct cache_file *file;
    struct cache_frame_address address;
    struct queue_cache_read read;
    struct completion done;
};

static void run_read(struct task *task)
{
    struct read_task *t = CONTAINER_OF(task, struct read_task, task);
    cache_file_read(t->file, &t->address, &t->read);
    completion_signal(&t->done);
}

static struct record *read_at(struct cache_fixture *f, struct cache_frame_address address)
{
    payload_cache_flush(&f->users[0]);
    struct read_task t = {
        .file = f->file, .address = address, .read = {.count = 1, .max_bytes = 1}};
    completion_init(&t.done);
    executor_submit(cache_file_executor(f->file), &t.task, run_read);
    completion_wait(&t.done);
    return t.read.records[0];
}

static struct record *read_back(struct cache_fixture *f, uint32_t location)
{
    return read_at(f, payload_cache_address(f->cache, location));
}

static uint32_t put_bytes(struct cache_fixture *f, size_t user, size_t size)
{
    static uint8_t bytes[CACHE_SEGMENT_BYTES];
    return f->io[user].put(&f->users[user], &(struct record){.value = {bytes, size}});
}

static void a_record_comes_back_as_it_was(void **state)
{
    struct cache_fixture *f = *state;
    const struct record_header headers[] = {{slice_of("a"), SLICE_NULL},
                                            {slice_of(""), slice_of("b")}};
    const struct record parts = {.partition = 3,
                                 .is_log_append_time = true,
                                 .offset = INT64_C(1) << 40,
                                 .timestamp_ms = -1,
                                 .value = slice_of(""),
                                 .headers = headers,
                                 .header_count = 2};
    uint32_t large = put_bytes(f, 0, LARGE_BYTES);
    uint32_t location = f->io[0].put(&f->users[0], &parts);
    struct record *record = read_back(f, location);
    assert_non_null(record);
    assert_true(record->partition == 3 && record->is_log_append_time &&
                record->offset == parts.offset && record->timestamp_ms == -1);
    assert_true(record->key.data == NULL && record->value.data != NULL);
    assert_true(record->header_count == 2 && record->headers[0].value.data == NULL);
    assert_slice_is(record->headers[1].value, "b");
    free(record);
    record = read_back(f, large);
    assert_true(record != NULL && record->value.size == LARGE_BYTES);
    free(record);
    f->io[0].drop(&f->users[0], location);
    f->io[0].drop(&f->users[0], large);
}

static void a_place_that_is_used_again_does_not_pass_for_what_it_had(void **state)
{
    struct cache_fixture *f = *state;
    uint32_t location = put_bytes(f, 0, 10);
    struct cache_frame_address before = payload_cache_address(f->cache, location);
    f->io[0].drop(&f->users[0], location);
    assert_int_equal(put_bytes(f, 0, 10), location);
    assert_null(read_at(f, before));
    f->io[0].drop(&f->users[0], location);
}

static void one_queue_fills_all_but_the_part_kept_for_others(void **state)
{
    struct cache_fixture *f = *state;
    assert_int_equal(put_bytes(f, 0, CACHE_SEGMENT_BYTES), QUEUE_NOT_CACHED);
    uint32_t locations[7];
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        locations[i] = put_bytes(f, 0, LARGE_BYTES);
        assert_int_not_equal(locations[i], QUEUE_NOT_CACHED);
    }
    assert_int_equal(put_bytes(f, 0, LARGE_BYTES), QUEUE_NOT_CACHED);
    assert_true(f->io[0].room(&f->users[0]).is_full);
    uint32_t other = put_bytes(f, 1, LARGE_BYTES);
    assert_int_not_equal(other, QUEUE_NOT_CACHED);
    assert_int_equal(put_bytes(f, 1, LARGE_BYTES), QUEUE_NOT_CACHED);
    assert_int_equal(metrics_sum(f->metrics, "holdfast_payload_cache_bytes", ""), 8 * MIB);
    assert_int_equal(metrics_sum(f->metrics, "holdfast_limit_hits_total", ""), 2);
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        f->io[0].drop(&f->users[0], locations[i]);
    }
    f->io[1].drop(&f->users[1], other);
    assert_int_equal(metrics_sum(f->metrics, "holdfast_payload_cache_bytes", ""), 0);
}

struct stall_task {
    struct task task;
    struct completion go;
};

static void stall(struct task *task)
{
    completion_wait(&CONTAINER_OF(task, struct stall_task, task)->go);
}

static void a_stalled_disk_has_payloads_refused_and_keeps_nobody_waiting(void **state)
{
    struct cache_fixture *f = *state;
    payload_cache_set_limits(f->cache, 8 * MIB, LARGE_BYTES);
    struct stall_task t;
    completion_init(&t.go);
    executor_submit(cache_file_executor(f->file), &t.task, stall);
    uint32_t first = put_bytes(f, 0, LARGE_BYTES);
    payload_cache_flush(&f->users[0]);
    uint32_t refused = put_bytes(f, 0, 10);
    completion_signal(&t.go);
    free(read_back(f, first));
    assert_int_equal(refused, QUEUE_NOT_CACHED);
    uint32_t second = put_bytes(f, 0, 10);
    assert_int_not_equal(second, QUEUE_NOT_CACHED);
    f->io[0].drop(&f->users[0], first);
    f->io[0].drop(&f->users[0], second);
}

static void it_takes_half_of_the_disk_and_leaves_one_that_fills_up(void **state)
{
    struct cache_fixture *f = *state;
    assert_int_equal(cache_file_allowed_bytes(f->file), 32 * MIB);
    uint32_t location = put_bytes(f, 0, 10);
    free(read_back(f, location));
    free_bytes = CACHE_FILE_RESERVE_BYTES - 1;
    for (int tries = 0; cache_file_allowed_bytes(f->file) > 0; tries++) {
        assert_true(tries < 6000);
        executor_wake(cache_file_executor(f->file));
        usleep(10000);
    }
    assert_null(read_back(f, location));
    assert_int_equal(put_bytes(f, 0, 10), QUEUE_NOT_CACHED);
    f->io[0].drop(&f->users[0], location);
}

static void a_write_that_fails_is_missed_and_stops_further_ones(void **state)
{
    struct cache_fixture *f = *state;
    assert_int_equal(rmdir(f->folder), 0);
    uint32_t location = put_bytes(f, 0, 10);
    assert_null(read_back(f, location));
    assert_int_equal(put_bytes(f, 0, 10), QUEUE_NOT_CACHED);
    f->io[0].drop(&f->users[0], location);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_record_comes_back_as_it_was),
        TEST(a_place_that_is_used_again_does_not_pass_for_what_it_had),
        TEST(one_queue_fills_all_but_the_part_kept_for_others),
        TEST(a_stalled_disk_has_payloads_refused_and_keeps_nobody_waiting),
        TEST(it_takes_half_of_the_disk_and_leaves_one_that_fills_up),
        TEST(a_write_that_fails_is_missed_and_stops_further_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
