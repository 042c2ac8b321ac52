/* The pool, its topics and partitions, and the thread that routes those to their leaders. */
#include <utlist.h>

#include "base/clock.h"
#include "shadow/client/consumer_internal.h"

enum {
    /* Before a topic's next look-up, after a failure. It doubles while they follow each other. */
    PAUSE_FIRST_MS = 25,
    PAUSE_MAX_MS = 1000,
    LOOKUP_TOPICS_MAX = 1000,
    SLEEP_MS = 1000, /* then buffers expire, and fetchers that have ended are freed */
};

/* Partitions. */

void consumer_router_attach(struct consumer_stream *stream, const char *name, int32_t index)
{
    struct consumer_pool *pool = stream->consumer->pool;
    struct consumer_topic *topic = NULL;
    HASH_FIND_STR(pool->topics, name, topic);
    if (topic == NULL) {
        topic = mem_alloc(sizeof *topic);
        topic->name = mem_string(name);
        HASH_ADD_KEYPTR(hh, pool->topics, topic->name, strlen(topic->name), topic);
    }
    size_t slot = (size_t)index;
    if (slot >= topic->capacity) {
        topic->partitions = mem_resize(topic->partitions, 2 * slot + 1, sizeof *topic->partitions);
        while (topic->capacity <= 2 * slot) {
            topic->partitions[topic->capacity++] = NULL;
        }
    }
    if (topic->partitions[slot] == NULL) {
        struct consumer_partition *added = topic->partitions[slot] = mem_alloc(sizeof *added);
        *added = (struct consumer_partition){.topic = topic, .index = index};
        list_init(&added->streams);
        topic->count++;
    }
    stream->partition = topic->partitions[slot];
    stream->partition->stream_count++;
    list_append(&stream->partition->streams, &stream->sibling);
}

static void unroute(struct consumer_partition *partition)
{
    struct fetcher *f = partition->fetcher;
    if (f != NULL) {
        consumer_cache_clear(f->pool, partition);
        fetch_poll_leave(partition);
        list_link_remove(&partition->routed);
        f->unrouted_ms = clock_monotonic_ms();
        partition->fetcher = NULL;
    }
}

void consumer_router_detach(struct consumer_stream *stream)
{
    struct consumer_partition *partition = stream->partition;
    struct consumer_topic *topic = partition->topic;
    list_link_remove(&stream->sibling);
    if (--partition->stream_count > 0) {
        if (partition->fetcher != NULL) {
            fetch_poll_review(partition, POLL_LONG); /* it may have been the last that waited */
        }
        return;
    }
    unroute(partition);
    topic->partitions[partition->index] = NULL;
    free(partition->ranges);
    free(partition);
    if (--topic->count == 0) {
        HASH_REMOVE(stream->consumer->pool->topics, topic);
        list_link_remove(&topic->unrouted);
        free(topic->partitions);
        free(topic->name);
        free(topic);
    }
}

/* Pauses end at multiples of their length, so that topics which keep failing share a look-up. */
static void back_off(struct consumer_topic *topic)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= topic->lookup_ms) {
        bool was_calm = now_ms >= topic->lookup_ms + PAUSE_MAX_MS || topic->pause_ms == 0;
        uint64_t pause_ms = was_calm ? PAUSE_FIRST_MS : 2 * topic->pause_ms;
        topic->pause_ms = pause_ms < PAUSE_MAX_MS ? pause_ms : PAUSE_MAX_MS;
        topic->lookup_ms = (now_ms / topic->pause_ms + 1) * topic->pause_ms;
    }
}

void consumer_router_break(struct consumer_partition *partition, const char *cause)
{
    CONSUMER_EACH_STREAM (stream, partition) {
        if (stream->state == STREAM_RUNNING) {
            consumer_stream_end(stream, CONSUMER_BROKEN, cause);
        }
    }
    unroute(partition);
    back_off(partition->topic);
}

/* A new consumer may be for a topic that has replaced the one whose leader is known, and that
 * leader may never hear of it. So each consumer has its leaders from a look-up since it opened. */
void consumer_router_start(struct consumer_stream *stream)
{
    struct consumer_pool *pool = stream->consumer->pool;
    struct consumer_partition *partition = stream->partition;
    if (partition->fetcher != NULL &&
        partition->lookup_sequence > stream->consumer->open_sequence) {
        stream->state = STREAM_RUNNING;
        consumer_stream_advance(stream);
        return;
    }
    stream->state = STREAM_UNROUTED;
    if (!list_link_is_listed(&partition->topic->unrouted)) {
        list_append(&pool->unrouted, &partition->topic->unrouted);
        pthread_cond_signal(&pool->routes_wanted);
    }
}

/* Look-ups. */

static bool is_awaited(const struct consumer_partition *partition)
{
    CONSUMER_EACH_STREAM (stream, partition) {
        if (stream->state == STREAM_UNROUTED) {
            return true;
        }
    }
    return false;
}

static struct fetcher *fetcher_for(struct consumer_pool *pool, const struct address *leader,
                                   bool has_topic_ids)
{
    struct fetcher *f;
    LL_FOREACH (pool->fetchers, f) {
        if (!f->is_retired && f->has_topic_ids == has_topic_ids &&
            address_equal(&f->address, leader)) {
            return f;
        }
    }
    return fetcher_start(pool, leader, has_topic_ids);
}

/* A broker's metadata may lag, so an earlier epoch of the very same topic changes nothing. */
static bool has_moved(const struct consumer_partition *partition, struct uuid topic_id,
                      const struct partition_view *view)
{
    if (!uuid_equal(topic_id, partition->topic_id)) {
        return true;
    }
    if (view->leader_epoch != partition->leader_epoch) {
        return view->leader_epoch > partition->leader_epoch || uuid_is_zero(topic_id);
    }
    return !address_equal(view->leader_address, &partition->fetcher->address);
}

/* Returns whether it has a leader. If not, the queue's log check says why. */
static bool route(struct consumer_pool *pool, struct consumer_partition *partition,
                  const struct topic_view *topic, uint64_t sequence)
{
    if (topic == NULL || (size_t)partition->index >= topic->partition_count ||
        topic->partitions[partition->index].leader_address == NULL) {
        return false;
    }
    const struct partition_view *view = &topic->partitions[partition->index];
    if (partition->fetcher != NULL && has_moved(partition, topic->id, view)) {
        consumer_router_break(partition, "its leader has been replaced");
    }
    if (partition->fetcher == NULL) {
        partition->fetcher = fetcher_for(pool, view->leader_address, !uuid_is_zero(topic->id));
        if (partition->fetcher == NULL) {
            return false;
        }
        list_append(&partition->fetcher->partitions, &partition->routed);
        partition->topic_id = topic->id;
        partition->leader_epoch = view->leader_epoch;
        partition->log_start = partition->stable_end = -1;
    }
    partition->lookup_sequence = sequence;
    return true;
}

/* `view` is NULL if the look-up has failed. */
static void route_topic(struct consumer_pool *pool, struct consumer_topic *topic,
                        const struct topic_view *view, uint64_t sequence)
{
    list_link_remove(&topic->unrouted);
    for (size_t i = 0; i < topic->capacity; i++) {
        struct consumer_partition *partition = topic->partitions[i];
        if (partition == NULL || !is_awaited(partition)) {
            continue;
        }
        if (!route(pool, partition, view, sequence)) {
            back_off(topic);
        }
        CONSUMER_EACH_STREAM (stream, partition) {
            if (stream->state == STREAM_UNROUTED) {
                consumer_router_start(stream);
            }
        }
    }
}

/* Looks up the topics that are due, without the lock. Returns how long to sleep. */
static uint64_t look_up(struct consumer_pool *pool, struct arena *arena)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t sleep_ms = SLEEP_MS;
    const char **names = NULL;
    size_t count = 0;
    for (struct list_link *link = pool->unrouted.next;
         link != &pool->unrouted && count < LOOKUP_TOPICS_MAX; link = link->next) {
        const struct consumer_topic *topic = CONTAINER_OF(link, struct consumer_topic, unrouted);
        if (topic->lookup_ms <= now_ms) {
            names = arena_grow(arena, names, count, sizeof *names);
            names[count++] = arena_string(arena, slice_of(topic->name));
        } else if (topic->lookup_ms - now_ms < sleep_ms) {
            sleep_ms = topic->lookup_ms - now_ms;
        }
    }
    if (count == 0) {
        return sleep_ms;
    }
    uint64_t sequence = ++pool->sequence;
    struct cluster_view view;
    struct failure failure;
    pthread_mutex_unlock(&pool->lock);
    bool ok = client_describe_topics(pool->client, names, count, arena, &view, &failure);
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < count && !pool->is_closing; i++) {
        struct consumer_topic *topic = NULL;
        HASH_FIND_STR(pool->topics, names[i], topic);
        if (topic != NULL) {
            route_topic(pool, topic, ok ? &view.topics[i] : NULL, sequence);
        }
    }
    return 0;
}

static void free_ended_fetchers(struct consumer_pool *pool)
{
    for (struct fetcher **at = &pool->fetchers; *at != NULL;) {
        struct fetcher *f = *at;
        if (f->ended_count == f->started_count) {
            *at = f->next;
            fetcher_free(f);
        } else {
            at = &f->next;
        }
    }
}

void consumer_pool_wait(struct consumer_pool *pool, pthread_cond_t *condition, uint64_t timeout_ms)
{
    uint64_t until_ms = clock_monotonic_ms() + timeout_ms;
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000) * 1000000};
    (void)pthread_cond_clockwait(condition, &pool->lock, CLOCK_MONOTONIC, &until);
}

static void *run_router(void *context)
{
    struct consumer_pool *pool = context;
    pthread_setname_np(pthread_self(), "queue-route");
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_closing || pool->fetchers != NULL) {
        struct arena arena = {0};
        uint64_t sleep_ms = pool->is_closing ? SLEEP_MS : look_up(pool, &arena);
        arena_fini(&arena);
        if (sleep_ms > 0) {
            consumer_pool_wait(pool, &pool->routes_wanted, sleep_ms);
        }
        free_ended_fetchers(pool);
        consumer_cache_expire(pool, clock_monotonic_ms());
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* The pool. */

struct consumer_pool *consumer_pool_new(const struct context *env, const struct client *client,
                                        size_t limit_bytes, struct metric *limit_hits)
{
    struct consumer_pool *pool = mem_alloc(sizeof *pool);
    *pool = (struct consumer_pool){
        .env = env, .client = client, .limit_hits = limit_hits, .limit_bytes = limit_bytes};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->routes_wanted, NULL);
    pthread_cond_init(&pool->memory_freed, NULL);
    list_init(&pool->unrouted);
    list_init(&pool->paused);
    CHECK(pthread_create(&pool->router, NULL, run_router, pool) == 0);
    return pool;
}

static void retire_fetchers(struct consumer_pool *pool)
{
    struct fetcher *f;
    LL_FOREACH (pool->fetchers, f) {
        fetcher_retire(f, "the configuration was reloaded");
    }
}

void consumer_pool_stop(struct consumer_pool *pool)
{
    if (pool == NULL) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    retire_fetchers(pool);
    pthread_cond_broadcast(&pool->memory_freed);
    pthread_cond_signal(&pool->routes_wanted);
    pthread_mutex_unlock(&pool->lock);
    pthread_join(pool->router, NULL);
}

void consumer_pool_free(struct consumer_pool *pool)
{
    if (pool == NULL) {
        return;
    }
    CHECK(pool->is_closing && pool->topics == NULL && pool->held_bytes == 0);
    heap_fini(&pool->unused);
    pthread_cond_destroy(&pool->routes_wanted);
    pthread_cond_destroy(&pool->memory_freed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void consumer_pool_reconfigure(struct consumer_pool *pool, size_t limit_bytes)
{
    pthread_mutex_lock(&pool->lock);
    pool->limit_bytes = limit_bytes;
    retire_fetchers(pool);
    pthread_cond_broadcast(&pool->memory_freed);
    pthread_mutex_unlock(&pool->lock);
}

size_t consumer_pool_held_bytes(struct consumer_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    size_t bytes = pool->held_bytes;
    pthread_mutex_unlock(&pool->lock);
    return bytes;
}
