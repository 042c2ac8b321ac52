/* The owner's side of a feed, and the thread that routes its streams to their leaders. */
#include "shadow/client/consumer.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "shadow/client/consumer_fetcher.h"
#include "shadow/queue/dead_letter.h"

enum {
    /* Between look-ups. It doubles while they follow each other closely. */
    PAUSE_FIRST_MS = 25,
    PAUSE_MAX_MS = 1000,
};

/* Routing. All of it runs with the lock, but for the look-up and the pause. */

static bool needs_route(const struct consumer *feed, bool is_side)
{
    size_t end = is_side ? 1 : feed->stream_count;
    for (size_t i = is_side ? 0 : 1; i < end; i++) {
        if (feed->streams[i].is_wanted && feed->streams[i].fetcher == NULL) {
            return true;
        }
    }
    return false;
}

static struct fetcher *fetcher_for(struct consumer *feed, const struct address *leader,
                                   bool is_side)
{
    struct fetcher *f;
    LL_FOREACH (feed->fetchers, f) {
        if (!f->has_ended && f->is_side == is_side && address_equal(&f->address, leader)) {
            return f;
        }
    }
    return fetcher_start(feed, leader, is_side);
}

/* A partition that has no leader stays as it is. The queue's survey says why. */
static void route(struct consumer *feed, bool is_side)
{
    const struct client *client = feed->client;
    const char *topic = feed->topics[is_side];
    struct arena arena = {0};
    struct cluster_view view;
    struct failure failure;
    pthread_mutex_unlock(&feed->lock);
    bool ok = client_describe_topics(client, &topic, 1, &arena, &view, &failure);
    pthread_mutex_lock(&feed->lock);
    size_t count = is_side ? 1 : feed->stream_count - 1;
    for (size_t i = 0; ok && i < count && i < view.topics[0].partition_count; i++) {
        const struct partition_view *partition = &view.topics[0].partitions[i];
        struct consumer_partition *stream =
            consumer_stream(feed, is_side ? CONSUMER_DLQ : (int32_t)i);
        if (stream->is_wanted && stream->fetcher == NULL && partition->leader_address != NULL) {
            stream->fetcher = fetcher_for(feed, partition->leader_address, is_side);
            stream->leader_epoch = partition->leader_epoch;
        }
    }
    arena_fini(&arena);
    pthread_cond_broadcast(&feed->fetches_wanted);
}

/* One that has ended takes the lock no more. For the others, the caller must not hold it. */
static void join_fetchers(struct consumer *feed, bool all)
{
    for (struct fetcher **link = &feed->fetchers; *link != NULL;) {
        struct fetcher *f = *link;
        if (all || f->has_ended) {
            pthread_join(f->thread, NULL);
            *link = f->next;
            free(f);
        } else {
            link = &f->next;
        }
    }
}

static void *run_router(void *context)
{
    struct consumer *feed = context;
    pthread_setname_np(pthread_self(), "queue-route");
    int pause_ms = 0;
    uint64_t calm_ms = 0;
    pthread_mutex_lock(&feed->lock);
    while (!feed->is_closing) {
        if (!needs_route(feed, false) && !needs_route(feed, true)) {
            pthread_cond_wait(&feed->routes_wanted, &feed->lock);
            continue;
        }
        pause_ms = clock_monotonic_ms() >= calm_ms ? PAUSE_FIRST_MS : 2 * pause_ms;
        pause_ms = pause_ms < PAUSE_MAX_MS ? pause_ms : PAUSE_MAX_MS;
        join_fetchers(feed, false);
        for (int side = 0; side < 2; side++) {
            if (needs_route(feed, side)) {
                route(feed, side);
            }
        }
        pthread_mutex_unlock(&feed->lock);
        (void)poll(&(struct pollfd){.fd = feed->stop_fd, .events = POLLIN}, 1, pause_ms);
        calm_ms = clock_monotonic_ms() + PAUSE_MAX_MS;
        pthread_mutex_lock(&feed->lock);
    }
    pthread_mutex_unlock(&feed->lock);
    return NULL;
}

/* The owner. */

static void free_feed(struct consumer *feed)
{
    struct fetch_buffer *haul, *next;
    DL_FOREACH_SAFE (feed->hauls, haul, next) {
        fetch_buffer_free(feed, haul);
    }
    fetch_buffer_free(feed, feed->haul);
    if (feed->stop_fd >= 0) {
        close(feed->stop_fd);
    }
    pthread_cond_destroy(&feed->routes_wanted);
    pthread_cond_destroy(&feed->fetches_wanted);
    pthread_mutex_destroy(&feed->lock);
    free(feed->topics[0]);
    free(feed->topics[1]);
    free(feed->streams);
    free(feed->headers.items);
    free(feed);
}

struct consumer *consumer_open(const struct context *env, const struct client *client,
                               struct consumer_pool *pool, const char *topic,
                               const char *side_topic, void (*wake)(void *context), void *context,
                               struct failure *failure)
{
    struct consumer *feed = mem_alloc(sizeof *feed);
    *feed = (struct consumer){
        .env = env,
        .client = client,
        .pool = pool,
        .topics = {mem_string(topic), mem_string(side_topic)},
        .wake = wake,
        .context = context,
        .streams = mem_alloc(sizeof *feed->streams),
        .stream_count = 1,
    };
    pthread_mutex_init(&feed->lock, NULL);
    pthread_cond_init(&feed->routes_wanted, NULL);
    pthread_cond_init(&feed->fetches_wanted, NULL);
    feed->stop_fd = eventfd(0, EFD_CLOEXEC);
    int error = feed->stop_fd < 0 ? errno : pthread_create(&feed->router, NULL, run_router, feed);
    if (error != 0) {
        failure_set(failure, "cannot start to read %s: %s", topic, strerror(error));
        free_feed(feed);
        return NULL;
    }
    return feed;
}

void consumer_mute(struct consumer *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->wake = NULL;
    pthread_mutex_unlock(&feed->lock);
}

void consumer_close(struct consumer *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->wake = NULL;
    feed->is_closing = true;
    pthread_cond_signal(&feed->routes_wanted);
    pthread_cond_broadcast(&feed->fetches_wanted);
    pthread_mutex_unlock(&feed->lock);
    (void)eventfd_write(feed->stop_fd, 1);
    pthread_join(feed->router, NULL);
    join_fetchers(feed, true);
    free_feed(feed);
}

void consumer_start(struct consumer *feed, int32_t partition, int64_t offset)
{
    CHECK(partition >= CONSUMER_DLQ);
    size_t slot = (size_t)(partition - CONSUMER_DLQ);
    pthread_mutex_lock(&feed->lock);
    if (slot >= feed->stream_count) {
        feed->streams = mem_resize(feed->streams, 2 * slot, sizeof *feed->streams);
        while (feed->stream_count < 2 * slot) {
            feed->streams[feed->stream_count++] = (struct consumer_partition){0};
        }
    }
    struct consumer_partition *stream = &feed->streams[slot];
    CHECK(!stream->is_wanted);
    stream->is_wanted = true;
    stream->offset = offset;
    stream->has_told_end = false;
    stream->passed = (struct log_passed){0};
    pthread_cond_broadcast(stream->fetcher != NULL ? &feed->fetches_wanted : &feed->routes_wanted);
    pthread_mutex_unlock(&feed->lock);
}

void consumer_stop(struct consumer *feed, int32_t partition)
{
    pthread_mutex_lock(&feed->lock);
    consumer_stream(feed, partition)->is_wanted = false;
    consumer_stream(feed, partition)->run++;
    pthread_mutex_unlock(&feed->lock);
}

bool consumer_observe_epoch(struct consumer *feed, int32_t partition, int32_t leader_epoch)
{
    if ((size_t)(partition - CONSUMER_DLQ) >= feed->stream_count) {
        return false;
    }
    pthread_mutex_lock(&feed->lock);
    struct consumer_partition *stream = consumer_stream(feed, partition);
    bool is_deposed = stream->fetcher != NULL && stream->leader_epoch < leader_epoch;
    if (is_deposed) {
        *stream = (struct consumer_partition){.run = stream->run + 1};
        pthread_cond_broadcast(&feed->fetches_wanted); /* its fetcher may have no other */
    }
    pthread_mutex_unlock(&feed->lock);
    return is_deposed;
}

static bool take_fetch_buffer(struct consumer *feed)
{
    fetch_buffer_free(feed, feed->haul);
    pthread_mutex_lock(&feed->lock);
    struct fetch_buffer *haul = feed->haul = feed->hauls;
    if (haul != NULL) {
        DL_DELETE(feed->hauls, haul);
        feed->queued_bytes -= haul->bytes;
        if (feed->wants_room && consumer_has_room(feed)) {
            feed->wants_room = false;
            pthread_cond_broadcast(&feed->fetches_wanted);
        }
    }
    pthread_mutex_unlock(&feed->lock);
    return haul != NULL;
}

static void move_passed(struct log_passed *to, struct log_passed *from)
{
    to->markers += from->markers;
    to->bytes += from->bytes;
    *from = (struct log_passed){0};
}

static bool next_record(struct consumer *feed, struct partition_data *yield,
                        struct consumer_item *item)
{
    struct consumer_partition *stream = consumer_stream(feed, yield->partition);
    feed->headers.extra = yield->partition == CONSUMER_DLQ ? LETTER_HEADERS : 0;
    while (yield->batches != NULL) {
        struct log_batch *batch = yield->batches;
        move_passed(&stream->passed, &batch->passed);
        if (batch->rest.size == 0) {
            yield->batches = batch->next;
        } else if (!record_batch_read_record(batch, &feed->headers, &item->record)) {
            yield->batches = NULL;
            yield->next_offset = yield->first_offset;
            yield->event = CONSUMER_ERROR;
            yield->cause = "a record is malformed, or has more than 100,000 headers";
        } else if (item->record.offset >= yield->first_offset) {
            yield->first_offset = item->record.offset + 1;
            item->event = CONSUMER_RECORD;
            item->record.partition = yield->partition;
            item->leader_epoch = yield->leader_epoch;
            item->batch_end = batch->last_offset + 1;
            item->passed = (struct log_passed){0};
            move_passed(&item->passed, &stream->passed);
            return true;
        }
    }
    move_passed(&stream->passed, &yield->passed);
    return false;
}

bool consumer_next(struct consumer *feed, struct consumer_item *item)
{
    while ((feed->haul != NULL && feed->haul->yields != NULL) || take_fetch_buffer(feed)) {
        struct partition_data *yield = feed->haul->yields;
        bool is_current = consumer_stream(feed, yield->partition)->run == yield->run;
        if (is_current && next_record(feed, yield, item)) {
            return true;
        }
        feed->haul->yields = yield->next;
        if (is_current && yield->event != CONSUMER_RECORD) {
            *item = (struct consumer_item){
                .event = yield->event,
                .record = {.partition = yield->partition, .offset = yield->next_offset},
                .leader_epoch = yield->leader_epoch,
                .cause = yield->cause,
                .batch_end = yield->next_offset,
            };
            move_passed(&item->passed, &consumer_stream(feed, yield->partition)->passed);
            return true;
        }
    }
    return false;
}
