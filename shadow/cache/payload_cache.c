#include "shadow/cache/payload_cache.h"

#include "base/bounds.h"
#include "base/mem.h"
#include "base/random.h"
#include "shadow/cache/cache_format.h"

enum {
    SEGMENT_UNITS = CACHE_SEGMENT_BYTES / CACHE_FRAME_UNIT_BYTES,
    KEPT_PART = 8,        /* of the segments: for the users that have few */
    SMALL_USER_PART = 64, /* which is what few means */
};

#define NO_SEGMENT UINT32_MAX

_Static_assert(PAYLOAD_CACHE_BYTES_MAX / CACHE_FRAME_UNIT_BYTES < UINT32_MAX, "a location fits");

enum cache_event {
    CACHE_WRITTEN,
    CACHE_REFUSED,
    CACHE_READ,
    CACHE_LOST,
    CACHE_EVENT_COUNT,
};

static const struct metric_family size_family = {
    .name = "holdfast_payload_cache_bytes",
    .type = METRIC_GAUGE,
    .help = "The disk space that waiting records' payloads take."};
static const struct metric_family limit_family = {
    .name = "holdfast_payload_cache_limit_bytes",
    .type = METRIC_GAUGE,
    .help = "queue_limits.disk_cache, or less if the disk has little free."};
static const struct metric_family records_family = {
    .name = "holdfast_payload_cache_records_total",
    .type = METRIC_COUNTER,
    .help = "Payloads that the cache has written, refused, read back or lost.",
    .labels = {"event"}};

struct cache_segment {
    uint64_t first_stamp; /* new each time that it is taken */
    uint32_t payloads;
    uint32_t next_free;
};

struct payload_cache {
    struct cache_file *file;
    uint64_t disk_bytes;
    size_t memory_bytes;
    struct cache_segment *segments;
    uint32_t segment_count;
    uint32_t taken_count;
    uint32_t first_free;
    uint64_t next_stamp;
    struct metric *size, *limit, *limit_hits, *records[CACHE_EVENT_COUNT];
};

struct payload_cache *payload_cache_new(struct cache_file *file, struct metrics *metrics)
{
    static const char *const events[CACHE_EVENT_COUNT] = {"written", "refused", "read", "lost"};
    struct payload_cache *cache = mem_alloc(sizeof *cache);
    cache->file = file;
    cache->first_free = NO_SEGMENT;
    cache->next_stamp = random_u64();
    cache->size = metrics_series(metrics, &size_family, NULL);
    cache->limit = metrics_series(metrics, &limit_family, NULL);
    cache->limit_hits = metrics_limit(metrics, "queue_limits.disk_cache");
    for (size_t i = 0; i < CACHE_EVENT_COUNT; i++) {
        cache->records[i] = metrics_series(metrics, &records_family, &events[i]);
    }
    return cache;
}

void payload_cache_free(struct payload_cache *cache)
{
    CHECK(cache->taken_count == 0);
    free(cache->segments);
    free(cache);
}

static uint64_t limit_bytes(const struct payload_cache *cache)
{
    return smaller(cache->disk_bytes, cache_file_allowed_bytes(cache->file));
}

void payload_cache_set_limits(struct payload_cache *cache, uint64_t disk_bytes, size_t memory_bytes)
{
    CHECK(disk_bytes <= PAYLOAD_CACHE_BYTES_MAX);
    cache->disk_bytes = disk_bytes;
    cache->memory_bytes = memory_bytes;
    metric_set(cache->limit, (int64_t)limit_bytes(cache));
}

/* How many more it may take. */
static uint64_t segments_left(const struct payload_cache_user *user)
{
    uint64_t limit = limit_bytes(user->cache) / CACHE_SEGMENT_BYTES;
    uint64_t taken = user->cache->taken_count;
    uint64_t common = limit - limit / KEPT_PART;
    uint64_t few = limit / SMALL_USER_PART + 1;
    if (taken < common) {
        return common - taken;
    }
    return taken < limit && user->segment_count < few
               ? smaller(limit - taken, few - user->segment_count)
               : 0;
}

static struct queue_cache_room room(void *context)
{
    const struct payload_cache_user *user = context;
    uint64_t left = segments_left(user);
    uint64_t bytes = (user->segment_count + left) * CACHE_SEGMENT_BYTES;
    return (struct queue_cache_room){smaller(bytes, limit_bytes(user->cache)), left == 0};
}

static uint64_t position_of(uint32_t segment)
{
    return (uint64_t)segment * CACHE_SEGMENT_BYTES;
}

static void count_taken(struct payload_cache *cache, uint32_t count)
{
    cache->taken_count = count;
    metric_set(cache->size, (int64_t)position_of(count));
}

bool payload_cache_is_behind(const struct payload_cache_user *user)
{
    return user->has_open_segment &&
           cache_file_queued_bytes(user->cache->file) >= user->cache->memory_bytes / 2;
}

void payload_cache_flush(struct payload_cache_user *user)
{
    if (user->unwritten.size > 0) {
        uint64_t position = position_of(user->open_segment) + user->written_bytes;
        user->written_bytes += user->unwritten.size;
        cache_file_write(user->cache->file, position, &user->unwritten);
    }
}

static void open_segment(struct payload_cache_user *user)
{
    struct payload_cache *cache = user->cache;
    payload_cache_flush(user);
    uint32_t index = cache->first_free;
    if (index != NO_SEGMENT) {
        cache->first_free = cache->segments[index].next_free;
    } else {
        index = cache->segment_count++;
        if ((index & (index - 1)) == 0) {
            cache->segments =
                mem_resize(cache->segments, 2 * (size_t)index + 1, sizeof *cache->segments);
        }
    }
    cache->segments[index] = (struct cache_segment){.first_stamp = cache->next_stamp};
    cache->next_stamp += SEGMENT_UNITS;
    count_taken(cache, cache->taken_count + 1);
    user->segment_count++;
    user->has_open_segment = true;
    user->open_segment = index;
    user->written_bytes = 0;
}

static uint32_t segment_of(uint32_t location)
{
    return (location - 1) / SEGMENT_UNITS;
}

struct cache_frame_address payload_cache_address(const struct payload_cache *cache,
                                                 uint32_t location)
{
    return (struct cache_frame_address){
        .position = (uint64_t)(location - 1) * CACHE_FRAME_UNIT_BYTES,
        .stamp = cache->segments[segment_of(location)].first_stamp + (location - 1) % SEGMENT_UNITS,
    };
}

static uint32_t put(void *context, const struct record *record)
{
    struct payload_cache_user *user = context;
    struct payload_cache *cache = user->cache;
    size_t size = cache_frame_size(record);
    bool fits = user->has_open_segment &&
                user->written_bytes + user->unwritten.size + size <= CACHE_SEGMENT_BYTES;
    bool is_full = limit_bytes(cache) == 0 || (!fits && segments_left(user) == 0);
    if (is_full || size > CACHE_SEGMENT_BYTES ||
        cache_file_queued_bytes(cache->file) + user->unwritten.size >= cache->memory_bytes) {
        metric_add(cache->limit_hits, is_full && cache->disk_bytes > 0);
        metric_add(cache->records[CACHE_REFUSED], 1);
        return QUEUE_NOT_CACHED;
    }
    if (!fits) {
        open_segment(user);
    }
    size_t unit = (user->written_bytes + user->unwritten.size) / CACHE_FRAME_UNIT_BYTES;
    uint32_t location = user->open_segment * SEGMENT_UNITS + (uint32_t)unit + 1;
    cache_frame_append(&user->unwritten, record, payload_cache_address(cache, location).stamp);
    cache->segments[user->open_segment].payloads++;
    metric_add(cache->records[CACHE_WRITTEN], 1);
    return location;
}

static void drop(void *context, uint32_t location)
{
    struct payload_cache_user *user = context;
    struct payload_cache *cache = user->cache;
    uint32_t index = segment_of(location);
    CHECK(index < cache->segment_count && cache->segments[index].payloads > 0);
    if (--cache->segments[index].payloads > 0) {
        return;
    }
    if (user->has_open_segment && user->open_segment == index) {
        user->has_open_segment = false;
        buffer_fini(&user->unwritten);
    }
    user->segment_count--;
    cache->segments[index].next_free = cache->first_free;
    cache->first_free = index;
    count_taken(cache, cache->taken_count - 1);
    cache_file_release(cache->file, position_of(index));
}

struct queue_cache payload_cache_interface(struct payload_cache_user *user)
{
    return (struct queue_cache){put, drop, room, user};
}

size_t payload_cache_end_read(struct payload_cache *cache, struct queue_cache_read *read)
{
    size_t lost = 0;
    for (size_t i = 0; i < read->done; i++) {
        lost += read->records[i] == NULL;
        metric_add(cache->records[read->records[i] != NULL ? CACHE_READ : CACHE_LOST], 1);
        free(read->records[i]);
    }
    return lost;
}
