/* The owner's side of a consumer, and the thread that routes its partitions to their leaders. */
#include "shadow/client/consumer.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "shadow/client/consumer_fetcher.h"

enum {
    /* Between look-ups. It doubles while they follow each other closely. */
    PAUSE_FIRST_MS = 25,
    PAUSE_MAX_MS = 1000,
};

/* Routing. All of it runs with the lock, but for the look-up and the pause. */

static bool needs_route(const struct consumer *consumer, bool is_dlq)
{
    size_t end = is_dlq ? 1 : consumer->state_count;
    for (size_t i = is_dlq ? 0 : 1; i < end; i++) {
        if (consumer->states[i].is_wanted && consumer->states[i].fetcher == NULL) {
            return true;
        }
    }
    return false;
}

static struct fetcher *fetcher_for(struct consumer *consumer, const struct address *leader,
                                   bool is_dlq)
{
    struct fetcher *f;
    LL_FOREACH (consumer->fetchers, f) {
        if (!f->has_ended && f->is_dlq == is_dlq && address_equal(&f->address, leader)) {
            return f;
        }
    }
    return fetcher_start(consumer, leader, is_dlq);
}

/* A partition that has no leader stays as it is. The queue's log check says why. */
static void route(struct consumer *consumer, bool is_dlq)
{
    const struct client *client = consumer->client;
    const char *topic = consumer->topics[is_dlq];
    struct arena arena = {0};
    struct cluster_view view;
    struct failure failure;
    pthread_mutex_unlock(&consumer->lock);
    bool ok = client_describe_topics(client, &topic, 1, &arena, &view, &failure);
    pthread_mutex_lock(&consumer->lock);
    size_t count = is_dlq ? 1 : consumer->state_count - 1;
    for (size_t i = 0; ok && i < count && i < view.topics[0].partition_count; i++) {
        const struct partition_view *partition = &view.topics[0].partitions[i];
        struct consumer_partition *state =
            consumer_state_of(consumer, is_dlq ? CONSUMER_DLQ : (int32_t)i);
        if (state->is_wanted && state->fetcher == NULL && partition->leader_address != NULL) {
            state->fetcher = fetcher_for(consumer, partition->leader_address, is_dlq);
            state->leader_epoch = partition->leader_epoch;
        }
    }
    arena_fini(&arena);
    pthread_cond_broadcast(&consumer->fetches_wanted);
}

/* One that has ended takes the lock no more. For the others, the caller must not hold it. */
static void join_fetchers(struct consumer *consumer, bool all)
{
    for (struct fetcher **at = &consumer->fetchers; *at != NULL;) {
        struct fetcher *f = *at;
        if (all || f->has_ended) {
            pthread_join(f->thread, NULL);
            *at = f->next;
            free(f);
        } else {
            at = &f->next;
        }
    }
}

static void *run_router(void *context)
{
    struct consumer *consumer = context;
    pthread_setname_np(pthread_self(), "queue-route");
    int pause_ms = 0;
    uint64_t calm_ms = 0;
    pthread_mutex_lock(&consumer->lock);
    while (!consumer->is_closing) {
        if (!needs_route(consumer, false) && !needs_route(consumer, true)) {
            pthread_cond_wait(&consumer->routes_wanted, &consumer->lock);
            continue;
        }
        pause_ms = clock_monotonic_ms() >= calm_ms ? PAUSE_FIRST_MS : 2 * pause_ms;
        pause_ms = pause_ms < PAUSE_MAX_MS ? pause_ms : PAUSE_MAX_MS;
        join_fetchers(consumer, false);
        for (int dlq = 0; dlq < 2; dlq++) {
            if (needs_route(consumer, dlq)) {
                route(consumer, dlq);
            }
        }
        pthread_mutex_unlock(&consumer->lock);
        (void)poll(&(struct pollfd){.fd = consumer->stop_fd, .events = POLLIN}, 1, pause_ms);
        calm_ms = clock_monotonic_ms() + PAUSE_MAX_MS;
        pthread_mutex_lock(&consumer->lock);
    }
    pthread_mutex_unlock(&consumer->lock);
    return NULL;
}

/* The owner. */

static void free_consumer(struct consumer *consumer)
{
    struct fetch_buffer *buffer, *next;
    DL_FOREACH_SAFE (consumer->queued, buffer, next) {
        fetch_buffer_free(consumer, buffer);
    }
    fetch_buffer_free(consumer, consumer->current);
    if (consumer->stop_fd >= 0) {
        close(consumer->stop_fd);
    }
    pthread_cond_destroy(&consumer->routes_wanted);
    pthread_cond_destroy(&consumer->fetches_wanted);
    pthread_mutex_destroy(&consumer->lock);
    free(consumer->topics[0]);
    free(consumer->topics[1]);
    free(consumer->states);
    free(consumer->headers.items);
    free(consumer);
}

struct consumer *consumer_open(const struct context *env, const struct client *client,
                               struct consumer_pool *pool, const char *topic, const char *dlq_topic,
                               void (*wake)(void *context), void *context, struct failure *failure)
{
    struct consumer *consumer = mem_alloc(sizeof *consumer);
    *consumer = (struct consumer){
        .env = env,
        .client = client,
        .pool = pool,
        .topics = {mem_string(topic), mem_string(dlq_topic)},
        .wake = wake,
        .context = context,
        .states = mem_alloc(sizeof *consumer->states),
        .state_count = 1,
    };
    pthread_mutex_init(&consumer->lock, NULL);
    pthread_cond_init(&consumer->routes_wanted, NULL);
    pthread_cond_init(&consumer->fetches_wanted, NULL);
    consumer->stop_fd = eventfd(0, EFD_CLOEXEC);
    int error = consumer->stop_fd < 0
                    ? errno
                    : pthread_create(&consumer->router, NULL, run_router, consumer);
    if (error != 0) {
        failure_set(failure, "cannot start to read %s: %s", topic, strerror(error));
        free_consumer(consumer);
        return NULL;
    }
    return consumer;
}

void consumer_mute(struct consumer *consumer)
{
    pthread_mutex_lock(&consumer->lock);
    consumer->wake = NULL;
    pthread_mutex_unlock(&consumer->lock);
}

void consumer_close(struct consumer *consumer)
{
    pthread_mutex_lock(&consumer->lock);
    consumer->wake = NULL;
    consumer->is_closing = true;
    pthread_cond_signal(&consumer->routes_wanted);
    pthread_cond_broadcast(&consumer->fetches_wanted);
    pthread_mutex_unlock(&consumer->lock);
    (void)eventfd_write(consumer->stop_fd, 1);
    pthread_join(consumer->router, NULL);
    join_fetchers(consumer, true);
    free_consumer(consumer);
}

void consumer_start(struct consumer *consumer, int32_t partition, int64_t offset)
{
    CHECK(partition >= CONSUMER_DLQ);
    size_t slot = (size_t)(partition - CONSUMER_DLQ);
    pthread_mutex_lock(&consumer->lock);
    if (slot >= consumer->state_count) {
        consumer->states = mem_resize(consumer->states, 2 * slot, sizeof *consumer->states);
        while (consumer->state_count < 2 * slot) {
            consumer->states[consumer->state_count++] = (struct consumer_partition){0};
        }
    }
    struct consumer_partition *state = &consumer->states[slot];
    CHECK(!state->is_wanted);
    state->is_wanted = true;
    state->offset = offset;
    state->has_told_end = false;
    state->passed = (struct log_passed){0};
    pthread_cond_broadcast(state->fetcher != NULL ? &consumer->fetches_wanted
                                                  : &consumer->routes_wanted);
    pthread_mutex_unlock(&consumer->lock);
}

void consumer_stop(struct consumer *consumer, int32_t partition)
{
    pthread_mutex_lock(&consumer->lock);
    consumer_state_of(consumer, partition)->is_wanted = false;
    consumer_state_of(consumer, partition)->run++;
    pthread_mutex_unlock(&consumer->lock);
}

bool consumer_observe_epoch(struct consumer *consumer, int32_t partition, int32_t leader_epoch)
{
    if ((size_t)(partition - CONSUMER_DLQ) >= consumer->state_count) {
        return false;
    }
    pthread_mutex_lock(&consumer->lock);
    struct consumer_partition *state = consumer_state_of(consumer, partition);
    bool is_deposed = state->fetcher != NULL && state->leader_epoch < leader_epoch;
    if (is_deposed) {
        *state = (struct consumer_partition){.run = state->run + 1};
        pthread_cond_broadcast(&consumer->fetches_wanted); /* its fetcher may have no other */
    }
    pthread_mutex_unlock(&consumer->lock);
    return is_deposed;
}

static bool take_fetch_buffer(struct consumer *consumer)
{
    fetch_buffer_free(consumer, consumer->current);
    pthread_mutex_lock(&consumer->lock);
    struct fetch_buffer *buffer = consumer->current = consumer->queued;
    if (buffer != NULL) {
        DL_DELETE(consumer->queued, buffer);
        consumer->queued_bytes -= buffer->bytes;
        if (consumer->wants_room && consumer_has_room(consumer)) {
            consumer->wants_room = false;
            pthread_cond_broadcast(&consumer->fetches_wanted);
        }
    }
    pthread_mutex_unlock(&consumer->lock);
    return buffer != NULL;
}

static void move_passed(struct log_passed *to, struct log_passed *from)
{
    to->markers += from->markers;
    to->bytes += from->bytes;
    *from = (struct log_passed){0};
}

static bool next_record(struct consumer *consumer, struct partition_data *data,
                        struct consumer_item *item)
{
    struct consumer_partition *state = consumer_state_of(consumer, data->partition);
    consumer->headers.extra = data->partition == CONSUMER_DLQ ? CONSUMER_DLQ_HEADERS : 0;
    while (data->batches != NULL) {
        struct log_batch *batch = data->batches;
        move_passed(&state->passed, &batch->passed);
        if (batch->rest.size == 0) {
            data->batches = batch->next;
        } else if (!record_batch_read_record(batch, &consumer->headers, &item->record)) {
            data->batches = NULL;
            data->next_offset = data->first_offset;
            data->event = CONSUMER_ERROR;
            data->cause = "a record is malformed, or has more than 100,000 headers";
        } else if (item->record.offset >= data->first_offset) {
            data->first_offset = item->record.offset + 1;
            item->event = CONSUMER_RECORD;
            item->record.partition = data->partition;
            item->leader_epoch = data->leader_epoch;
            item->batch_end = batch->last_offset + 1;
            item->passed = (struct log_passed){0};
            move_passed(&item->passed, &state->passed);
            return true;
        }
    }
    move_passed(&state->passed, &data->passed);
    return false;
}

bool consumer_next(struct consumer *consumer, struct consumer_item *item)
{
    while ((consumer->current != NULL && consumer->current->partitions != NULL) ||
           take_fetch_buffer(consumer)) {
        struct partition_data *data = consumer->current->partitions;
        bool is_current = consumer_state_of(consumer, data->partition)->run == data->run;
        if (is_current && next_record(consumer, data, item)) {
            return true;
        }
        consumer->current->partitions = data->next;
        if (is_current && data->event != CONSUMER_RECORD) {
            *item = (struct consumer_item){
                .event = data->event,
                .record = {.partition = data->partition, .offset = data->next_offset},
                .leader_epoch = data->leader_epoch,
                .cause = data->cause,
                .batch_end = data->next_offset,
            };
            move_passed(&item->passed, &consumer_state_of(consumer, data->partition)->passed);
            return true;
        }
    }
    return false;
}
