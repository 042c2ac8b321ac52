#include "shadow/client/consumer_fetcher.h"
#include "shadow/client/fetch_conn.h"

#include <utlist.h>

enum {
    WAIT_MS = 100, /* a stream that is started waits for the fetch that its broker is holding */
    QUEUED_BYTES = 4 << 20,
    ANSWER_BYTES = 1 << 20,
    GROWN_BYTES = 16 << 20,
};

/* One fetch. The two arrays have an item for each stream. */
struct consumer_fetch {
    struct fetch_buffer *haul;
    struct fetch_conn_read *reads;
    struct partition_data *yields;
    size_t count;
};

static bool is_short(const struct consumer_pool *pool)
{
    return pool->held_bytes >= pool->limit_bytes / 2;
}

/* A fetcher's share covers two hauls, one queued and one being read, and each has an answer and
 * what that grows by. */
static size_t within_share(const struct consumer_pool *pool, size_t most_bytes)
{
    size_t share = 1 + pool->limit_bytes / 2 / pool->fetcher_count / 4;
    return is_short(pool) && share < most_bytes ? share : most_bytes;
}

bool consumer_has_room(const struct consumer *feed)
{
    return feed->hauls == NULL || (feed->queued_bytes < QUEUED_BYTES && !is_short(feed->pool));
}

static void count_in(struct consumer *feed, struct fetch_buffer *haul, size_t bytes)
{
    haul->bytes += bytes;
    feed->pool->held_bytes += bytes;
}

void fetch_buffer_free(struct consumer *feed, struct fetch_buffer *haul)
{
    if (haul != NULL) {
        feed->pool->held_bytes -= haul->bytes;
        arena_fini(&haul->arena);
        free(haul);
    }
}

/* With the lock, like the next. Takes the haul over. */
static void hand_in(struct consumer *feed, struct fetch_buffer *haul)
{
    if (haul->yields == NULL) {
        fetch_buffer_free(feed, haul);
        return;
    }
    bool was_empty = feed->hauls == NULL;
    DL_APPEND(feed->hauls, haul);
    feed->queued_bytes += haul->bytes;
    if (was_empty && feed->wake != NULL) {
        feed->wake(feed->context);
    }
}

/* Returns how many streams to fetch, or 0 when the fetcher is to end. */
static size_t await_streams(struct fetcher *f)
{
    struct consumer *feed = f->feed;
    while (!feed->is_closing) {
        size_t routed = 0;
        size_t wanted = 0;
        for (size_t i = 0; i < feed->stream_count; i++) {
            routed += feed->streams[i].fetcher == f;
            wanted += feed->streams[i].fetcher == f && feed->streams[i].is_wanted;
        }
        if (routed == 0 || (wanted > 0 && consumer_has_room(feed))) {
            return wanted;
        }
        feed->wants_room |= wanted > 0;
        pthread_cond_wait(&feed->fetches_wanted, &feed->lock);
    }
    return 0;
}

static struct consumer_fetch plan_trip(struct fetcher *f, size_t count)
{
    struct consumer *feed = f->feed;
    struct consumer_fetch trip = {.haul = mem_alloc(sizeof *trip.haul)};
    trip.reads = arena_array(&trip.haul->arena, count, sizeof *trip.reads);
    trip.yields = arena_array(&trip.haul->arena, count, sizeof *trip.yields);
    count_in(feed, trip.haul, count * (sizeof *trip.reads + sizeof *trip.yields));
    for (size_t i = 0; i < feed->stream_count; i++) {
        int32_t partition = (int32_t)((f->turn + i) % feed->stream_count) + CONSUMER_DLQ;
        const struct consumer_partition *stream = consumer_stream(feed, partition);
        if (stream->fetcher == f && stream->is_wanted) {
            trip.reads[trip.count] =
                (struct fetch_conn_read){.partition = f->is_side ? 0 : partition,
                                         .leader_epoch = stream->leader_epoch,
                                         .offset = stream->offset};
            trip.yields[trip.count++] =
                (struct partition_data){.partition = partition,
                                        .run = stream->run,
                                        .leader_epoch = stream->leader_epoch,
                                        .first_offset = stream->offset,
                                        .next_offset = stream->offset};
        }
    }
    return trip;
}

static enum consumer_event event_of(const struct fetch_conn_read *read,
                                    const struct decoded_batches *unpacked)
{
    if (read->outcome == FETCH_CONN_MOVED || read->outcome == FETCH_CONN_OUT_OF_RANGE) {
        return read->outcome == FETCH_CONN_MOVED ? CONSUMER_BROKEN : CONSUMER_OUT_OF_RANGE;
    }
    if (read->outcome == FETCH_CONN_REFUSED || unpacked->error != NULL) {
        return CONSUMER_ERROR;
    }
    return unpacked->next_offset == read->stable_end ? CONSUMER_END : CONSUMER_RECORD;
}

/* Only the first partition that has anything is sure of a whole batch, so each gets to be that. */
static void unpack_trip(struct fetcher *f, struct consumer_fetch *trip)
{
    struct consumer_pool *pool = f->feed->pool;
    size_t room_bytes = within_share(pool, GROWN_BYTES);
    bool is_first = true;
    for (size_t i = 0; i < trip->count; i++) {
        struct fetch_conn_read *read = &trip->reads[i];
        struct partition_data *yield = &trip->yields[i];
        struct decoded_batches unpacked =
            record_batch_read_batches(read, room_bytes, &f->decompressor, &trip->haul->arena);
        room_bytes -= unpacked.grown_bytes < room_bytes ? unpacked.grown_bytes : room_bytes;
        count_in(f->feed, trip->haul, read->records.size + unpacked.grown_bytes);
        if (is_first && read->records.size > 0) {
            is_first = false;
            metric_add(pool->cut_fetches, is_short(pool));
            f->turn = (size_t)(yield->partition - CONSUMER_DLQ) + 1;
            if (unpacked.error == NULL && unpacked.next_offset == read->offset) {
                unpacked.error = "the batch is cut short";
            }
        }
        yield->batches = unpacked.batches;
        yield->passed = unpacked.passed;
        yield->next_offset = unpacked.next_offset;
        yield->event = event_of(read, &unpacked);
        yield->cause = unpacked.error != NULL ? unpacked.error : read->cause;
    }
}

/* With the lock. A stream that was stopped meanwhile gets nothing. */
static void end_trip(struct consumer *feed, struct consumer_fetch *trip)
{
    for (size_t i = trip->count; i-- > 0;) {
        struct partition_data *yield = &trip->yields[i];
        struct consumer_partition *stream = consumer_stream(feed, yield->partition);
        if (stream->run != yield->run) {
            continue;
        }
        stream->has_told_end &= yield->next_offset == stream->offset;
        stream->offset = yield->next_offset;
        if (yield->event == CONSUMER_END && stream->has_told_end) {
            continue;
        }
        stream->has_told_end |= yield->event == CONSUMER_END;
        stream->is_wanted = yield->event == CONSUMER_RECORD || yield->event == CONSUMER_END;
        stream->fetcher = yield->event == CONSUMER_BROKEN ? NULL : stream->fetcher;
        if (yield->next_offset != yield->first_offset || yield->event != CONSUMER_RECORD) {
            LL_PREPEND(trip->haul->yields, yield);
        }
    }
    hand_in(feed, trip->haul);
}

/* With the lock, which it lets go meanwhile. Returns false when the fetcher is to end. */
static bool make_trip(struct fetcher *f, struct fetch_conn *tap, struct failure *failure)
{
    struct consumer *feed = f->feed;
    size_t count = await_streams(f);
    if (count == 0) {
        return false;
    }
    struct consumer_fetch trip = plan_trip(f, count);
    pthread_mutex_unlock(&feed->lock);
    struct fetch_conn_request request = {.topic = feed->topics[f->is_side],
                                         .reads = trip.reads,
                                         .count = trip.count,
                                         .wait_ms = WAIT_MS,
                                         .max_bytes =
                                             (int32_t)within_share(feed->pool, ANSWER_BYTES)};
    bool ok = fetch_conn_fetch(tap, &request, &trip.haul->arena, failure);
    if (ok) {
        unpack_trip(f, &trip);
    }
    pthread_mutex_lock(&feed->lock);
    if (ok) {
        end_trip(feed, &trip);
    } else {
        fetch_buffer_free(feed, trip.haul);
    }
    return ok;
}

/* With the lock. */
static void break_streams(struct fetcher *f, const char *cause)
{
    struct consumer *feed = f->feed;
    struct fetch_buffer *haul = mem_alloc(sizeof *haul);
    cause = arena_string(&haul->arena, slice_of(cause));
    for (size_t i = 0; i < feed->stream_count; i++) {
        struct consumer_partition *stream = &feed->streams[i];
        if (stream->fetcher == f && stream->is_wanted) {
            struct partition_data *yield = arena_array(&haul->arena, 1, sizeof *yield);
            *yield = (struct partition_data){.partition = (int32_t)i + CONSUMER_DLQ,
                                             .run = stream->run,
                                             .next_offset = stream->offset,
                                             .event = CONSUMER_BROKEN,
                                             .cause = cause};
            LL_PREPEND(haul->yields, yield);
            stream->is_wanted = false;
        }
        stream->fetcher = stream->fetcher == f ? NULL : stream->fetcher;
    }
    hand_in(feed, haul);
}

static void *run(void *context)
{
    struct fetcher *f = context;
    struct consumer *feed = f->feed;
    struct failure failure = {""};
    pthread_setname_np(pthread_self(), "queue-fetch");
    struct fetch_conn *tap = fetch_conn_open(feed->client, &f->address, feed->stop_fd, &failure);

    pthread_mutex_lock(&feed->lock);
    feed->pool->fetcher_count++;
    while (tap != NULL && make_trip(f, tap, &failure)) {
    }
    feed->pool->fetcher_count--;
    break_streams(f, failure.cause);
    f->has_ended = true;
    bool has_failed = !feed->is_closing && failure.cause[0] != '\0';
    pthread_mutex_unlock(&feed->lock);

    if (has_failed) { /* the owner warns if it lasts */
        log_debug(feed->env->log, "lost a queue's connection", log_text("host", f->address.host),
                  log_text("cause", failure.cause));
    }
    if (tap != NULL) {
        fetch_conn_close(tap);
    }
    decompressor_fini(&f->decompressor);
    return NULL;
}

struct fetcher *fetcher_start(struct consumer *feed, const struct address *address, bool is_side)
{
    struct fetcher *f = mem_alloc(sizeof *f);
    *f = (struct fetcher){.feed = feed, .address = *address, .is_side = is_side};
    if (pthread_create(&f->thread, NULL, run, f) != 0) {
        free(f);
        return NULL;
    }
    LL_PREPEND(feed->fetchers, f);
    return f;
}
