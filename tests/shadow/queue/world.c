#include "tests/shadow/queue/world.h"

#include "base/wire/records/record_batch_writer.h"
#include "shadow/queue/dead_letter.h"
#include "shadow/queue/dead_letter_topics.h"

enum {
    HEADERS_MAX = 8
};

struct queue_config world_config(void)
{
    struct queue_config config = {.rule = {
                                      .group = "workers",
                                      .topic = "jobs",
                                      .lease_ms = 30000,
                                      .max_deliveries = 3,
                                      .backoff_first_ms = 1000,
                                      .backoff_max_ms = 60000,
                                      .read_ahead_bytes = 1 << 20,
                                      .deduplicate_ms = 600000,
                                  }};
    config.limits = queue_limits_within(1 << 29, 1 << 27, &config.rule);
    return config;
}

struct world_log *world_log(struct world *w, int32_t partition)
{
    return &w->logs[partition - QUEUE_REDRIVE];
}

void world_init(struct world *w, int32_t partition_count, struct queue_config config)
{
    *w = (struct world){.config = config,
                        .time = {1000, WORLD_BEGINS_MS},
                        .partition_count = partition_count,
                        .retention_ms = QUEUE_NO_RETENTION};
    struct queue_position starts[WORLD_PARTITIONS_MAX];
    for (size_t i = 0; i < WORLD_PARTITIONS_MAX; i++) {
        starts[i] = (struct queue_position){.leader_epoch = QUEUE_NO_EPOCH};
    }
    world_restart(w, starts);
}

static void drop_batch(struct world_log *log)
{
    arena_fini(&log->batch_arena);
    log->batch_arena = (struct arena){0};
    log->batch = NULL;
}

static void erase(struct world_log *log, int64_t from, int64_t to)
{
    drop_batch(log);
    for (int64_t offset = from; offset < to; offset++) {
        free(log->records[offset]);
        log->records[offset] = NULL;
    }
}

void world_fini(struct world *w)
{
    queue_free(w->queue);
    world_cache_fini(&w->cache);
    queue_rows_fini(&w->store);
    for (size_t i = 0; i < COUNT_OF(w->logs); i++) {
        erase(&w->logs[i], 0, w->logs[i].end);
        free(w->logs[i].records);
        free(w->logs[i].is_marker);
    }
}

static void append(struct world *w, int32_t partition, struct record parts)
{
    struct world_log *log = world_log(w, partition);
    if ((size_t)log->end == log->capacity) {
        log->capacity = 2 * log->capacity + 64;
        log->records = mem_resize(log->records, log->capacity, sizeof(struct record *));
        log->is_marker = mem_resize(log->is_marker, log->capacity, sizeof(bool));
    }
    log->is_marker[log->end] = false;
    parts.partition = partition;
    parts.offset = log->end;
    parts.timestamp_ms = w->time.unix_ms;
    log->records[log->end++] = record_new(&parts);
    log->has_told_end = false;
}

void world_append(struct world *w, int32_t partition, const char *key, const char *value,
                  const char *headers)
{
    struct record_header list[HEADERS_MAX];
    struct record parts = {.key = slice_of(key), .value = slice_of(value), .headers = list};
    for (struct slice rest = slice_of(headers); rest.size > 0;) {
        struct slice header = slice_split(&rest, ',');
        struct slice name = slice_split(&header, '=');
        CHECK(parts.header_count < HEADERS_MAX);
        list[parts.header_count++] = (struct record_header){name, header};
    }
    append(w, partition, parts);
}

void world_write_letter(struct world *w, const struct queue_dead_letter *dead)
{
    struct arena arena = {0};
    struct dead_letter letter = {
        *dead->delivery.record,         slice_of(w->config.rule.group),
        slice_of(w->config.rule.topic), slice_of(queue_cause_name(dead->cause)),
        dead->delivery.deliveries,      queue_error_of(w->queue, dead->delivery.entry)};
    append(w, QUEUE_REDRIVE, dead_letter_encode(&letter, &arena));
    arena_fini(&arena);
}

void world_compact(struct world *w, int32_t partition, int64_t offset)
{
    erase(world_log(w, partition), offset, offset + 1);
}

void world_append_marker(struct world *w, int32_t partition)
{
    struct world_log *log = world_log(w, partition);
    append(w, partition, (struct record){0});
    erase(log, log->end - 1, log->end);
    log->is_marker[log->end - 1] = true;
}

void world_delete_below(struct world *w, int32_t partition, int64_t offset)
{
    struct world_log *log = world_log(w, partition);
    erase(log, log->start, offset);
    log->start = offset;
}

void world_elect(struct world *w, int32_t partition, int64_t end)
{
    struct world_log *log = world_log(w, partition);
    CHECK(log->epoch + 1 < WORLD_EPOCHS_MAX && end >= log->start);
    erase(log, end, log->end);
    log->end = end;
    for (int32_t epoch = 0; epoch <= log->epoch; epoch++) {
        log->epoch_starts[epoch] = log->epoch_starts[epoch] < end ? log->epoch_starts[epoch] : -1;
    }
    log->epoch_starts[++log->epoch] = end;
    world_stop_stream(w, partition);
}

void world_stop_stream(struct world *w, int32_t partition)
{
    struct world_log *log = world_log(w, partition);
    if (log->stream != QUEUE_NO_OFFSET) {
        log->stream = QUEUE_NO_OFFSET;
        queue_stream_stopped(w->queue, partition);
    }
}

static void fetch_batch(struct world_log *log, size_t most)
{
    struct buffer bytes = {0};
    struct batch_writer writer = batch_writer_start(&bytes);
    for (int64_t at = log->stream; most-- > 0 && at < log->end && log->records[at] != NULL; at++) {
        batch_writer_add(&writer, at, log->records[at], NULL, 0);
    }
    batch_writer_finish(&writer);
    drop_batch(log);
    struct fetch_conn_read read = {.offset = log->stream,
                                   .records = arena_slice(&log->batch_arena, buffer_slice(&bytes))};
    log->batch = record_batch_read_batches(&read, SIZE_MAX, NULL, &log->batch_arena).batches;
    buffer_fini(&bytes);
}

static bool yield_from_batch(struct world *w, int32_t partition)
{
    struct world_log *log = world_log(w, partition);
    if (log->batch == NULL || log->batch->rest.size == 0 ||
        log->batch->next_offset != log->stream) {
        fetch_batch(log, w->batch_records);
    }
    struct run_member fetched = {.record.partition = partition};
    struct header_room room = {fetched.headers, .capacity = RUN_HEADERS_MAX};
    CHECK(record_batch_read_record(log->batch, &room, &fetched.record));
    log->stream++;
    bool goes_on = queue_stream_record(w->queue, &fetched.record);
    if (goes_on && queue_stream_rest_of_batch(w->queue, &fetched.record)) {
        log->stream = log->batch->last_offset + 1;
    }
    return goes_on;
}

/* Returns whether the stream goes on. */
static bool yield(struct world *w, int32_t partition)
{
    struct world_log *log = world_log(w, partition);
    if (log->stream < log->start || log->stream > log->end) {
        queue_stream_out_of_range(w->queue, partition);
        return false;
    }
    if (!log->has_told_epoch) {
        log->has_told_epoch = true;
        if (!queue_observe_epoch(w->queue, partition, log->epoch)) {
            return false;
        }
    }
    while (log->stream < log->end && log->records[log->stream] == NULL) {
        queue_stream_markers(w->queue, partition, log->is_marker[log->stream++]);
    }
    if (log->stream == log->end) {
        log->has_told_end = true;
        return queue_stream_end(w->queue, partition, log->end);
    }
    w->records_read++;
    return w->batch_records > 0 ? yield_from_batch(w, partition)
                                : queue_stream_record(w->queue, log->records[log->stream++]);
}

bool world_read_one(struct world *w, int32_t partition)
{
    struct world_log *log = world_log(w, partition);
    if (log->stream != QUEUE_NO_OFFSET && !queue_stream_is_useful(w->queue, partition)) {
        world_stop_stream(w, partition);
    }
    if (log->stream == QUEUE_NO_OFFSET) {
        log->stream = queue_stream_wanted(w->queue, partition);
        if (log->stream == QUEUE_NO_OFFSET) {
            return false;
        }
        log->has_told_epoch = log->has_told_end = false;
        queue_stream_started(w->queue, partition, log->stream);
    }
    if (log->has_told_end || !queue_wants_records(w->queue)) {
        return false;
    }
    if (!yield(w, partition)) {
        world_stop_stream(w, partition);
    }
    return true;
}

/* As a broker answers OffsetForLeaderEpoch: from the epochs that have left a trace in its log. */
static struct queue_log_facts facts_for(const struct world_log *log, int32_t epoch)
{
    struct queue_log_facts facts = {log->start, log->end, log->epoch, QUEUE_NO_OFFSET, false};
    if (epoch == QUEUE_NO_EPOCH || epoch >= log->epoch) {
        return facts;
    }
    bool has_floor = false;
    for (int32_t lower = 0; lower <= epoch; lower++) {
        has_floor |= log->epoch_starts[lower] >= 0;
    }
    facts.knows_epoch = log->epoch_starts[epoch] >= 0 || !has_floor;
    for (int32_t higher = epoch + 1; facts.epoch_end < 0; higher++) {
        facts.epoch_end = log->epoch_starts[higher];
    }
    return facts;
}

bool world_answer_doubt(struct world *w, int32_t partition)
{
    struct world_log *log = world_log(w, partition);
    if (!queue_needs_validation(w->queue, partition)) {
        return false;
    }
    log->has_facts = !log->has_facts;
    if (log->has_facts) {
        log->facts = facts_for(log, queue_position(w->queue, partition).leader_epoch);
        return true;
    }
    world_stop_stream(w, partition);
    if (w->recall != NULL &&
        queue_rewind_target(w->queue, partition, &log->facts) != QUEUE_NO_OFFSET) {
        w->recall(w, partition);
    }
    queue_validate(w->queue, partition, &log->facts);
    return true;
}

/* As ListOffsets finds it. */
static int64_t first_kept(const struct world *w, const struct world_log *log)
{
    int64_t kept_ms = w->time.unix_ms + RETENTION_NOTICE_MS - w->retention_ms;
    int64_t offset = w->retention_ms >= 0 ? log->start : 0;
    while (w->retention_ms >= 0 && offset < log->end &&
           (log->records[offset] == NULL || log->records[offset]->timestamp_ms < kept_ms)) {
        offset++;
    }
    return offset;
}

void world_survey(struct world *w, int32_t partition)
{
    const struct world_log *log = world_log(w, partition);
    if (!queue_needs_validation(w->queue, partition)) {
        queue_observe_start(w->queue, partition, log->start);
    }
    if (partition != QUEUE_REDRIVE && !queue_needs_validation(w->queue, partition)) {
        queue_observe_end(w->queue, partition, log->end);
    }
    if (partition != QUEUE_REDRIVE) {
        struct retention_facts facts = {w->retention_ms, log->start, first_kept(w, log), 0};
        queue_observe_retention(w->queue, partition, &facts, w->time.now_ms);
    }
    if (!queue_observe_epoch(w->queue, partition, log->epoch)) {
        world_stop_stream(w, partition);
    }
}

void world_settle(struct world *w)
{
    for (bool is_busy = true; is_busy;) {
        queue_advance(w->queue, w->time.now_ms);
        is_busy = world_cache_step(&w->cache, w->queue);
        for (int32_t i = QUEUE_REDRIVE; i < queue_partition_count(w->queue); i++) {
            while (world_answer_doubt(w, i) || world_read_one(w, i)) {
                is_busy = true;
            }
        }
    }
}

void world_tick(struct world *w, uint64_t ms)
{
    w->time.now_ms += ms;
    w->time.unix_ms += (int64_t)ms;
    queue_set_wall_clock(w->queue, w->time.unix_ms);
}

void world_pass(struct world *w, uint64_t ms)
{
    uint64_t end_ms = w->time.now_ms + ms;
    world_settle(w);
    while (w->time.now_ms < end_ms) {
        uint64_t next_ms = queue_advance(w->queue, w->time.now_ms);
        CHECK(next_ms > w->time.now_ms);
        world_tick(w, (next_ms < end_ms ? next_ms : end_ms) - w->time.now_ms);
        world_settle(w);
    }
}

static void apply_one(struct queue_rows *store, const struct store_change *change)
{
    size_t at = store->count;
    while (at > 0 && slice_compare(store->items[at - 1].key, change->key) >= 0) {
        at--;
    }
    if (at < store->count && slice_equal(store->items[at].key, change->key)) {
        store->count--;
        memmove(&store->items[at], &store->items[at + 1], (store->count - at) * sizeof *change);
    }
    if (change->value.data != NULL) {
        queue_rows_add(store, change->key, change->value);
        struct store_change added = store->items[store->count - 1];
        memmove(&store->items[at + 1], &store->items[at], (store->count - 1 - at) * sizeof added);
        store->items[at] = added;
    }
}

void world_redrive(struct world *w, int64_t end)
{
    struct dlq_topics topics;
    queue_dlq_topics(w->queue, &topics);
    topics.items[0].redrive.end = end;
    queue_set_dlq_topics(w->queue, &topics);
}

void world_apply(struct queue_rows *store, const struct queue_rows *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        apply_one(store, &changes->items[i]);
    }
}

void world_commit(struct world *w)
{
    struct queue_rows changes = {0};
    queue_take_changes(w->queue, w->time, &changes);
    world_apply(&w->store, &changes);
    queue_changes_committed(w->queue);
    queue_rows_fini(&changes);
}

void world_restart(struct world *w, const struct queue_position *starts)
{
    queue_free(w->queue);
    world_cache_abandon_read(&w->cache);
    CHECK(w->cache.bytes == 0);
    for (size_t i = 0; i < COUNT_OF(w->logs); i++) {
        w->logs[i].stream = QUEUE_NO_OFFSET;
        w->logs[i].has_facts = false;
    }
    if (starts == NULL) {
        struct failure failure;
        w->queue = queue_load(&w->store, &w->config, w->time.now_ms, w->time, &failure);
        CHECK(w->queue != NULL);
        queue_use_cache(w->queue, world_cache_interface(&w->cache));
        return;
    }
    queue_rows_fini(&w->store);
    w->queue = queue_new(&(struct queue_identity){"cluster", {{7}}}, &w->config, w->time.now_ms);
    queue_use_cache(w->queue, world_cache_interface(&w->cache));
    queue_set_wall_clock(w->queue, w->time.unix_ms);
    for (int32_t i = 0; i < w->partition_count; i++) {
        queue_add_partition(w->queue, starts[i].start_offset, starts[i].leader_epoch);
    }
    world_commit(w);
}

void world_fail_over(struct world *w)
{
    struct queue_position starts[WORLD_PARTITIONS_MAX];
    for (size_t i = 0; i < WORLD_PARTITIONS_MAX; i++) {
        starts[i] = (struct queue_position){.leader_epoch = QUEUE_NO_EPOCH};
    }
    world_restart(w, NULL);
    queue_start_over(w->queue, &(struct queue_identity){"standby", {{7}}}, true, starts,
                     (size_t)w->partition_count);
    world_commit(w);
}
