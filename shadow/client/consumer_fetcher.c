#include "shadow/client/consumer_fetcher.h"
#include "shadow/client/fetch_conn.h"

#include <utlist.h>

enum {
    WAIT_MS = 100, /* a partition that is started waits for the fetch that its broker is holding */
    QUEUED_BYTES = 4 << 20,
    RESPONSE_BYTES = 1 << 20,
    GROWN_BYTES = 16 << 20,
};

/* One fetch. The two arrays have an item for each partition. */
struct consumer_fetch {
    struct fetch_buffer *buffer;
    struct fetch_conn_read *reads;
    struct partition_data *partitions;
    size_t count;
};

static bool is_short(const struct consumer_pool *pool)
{
    return pool->held_bytes >= pool->limit_bytes / 2;
}

/* A fetcher's share covers two buffers, one queued and one being read, and each has a response and
 * what that grows by. */
static size_t within_share(const struct consumer_pool *pool, size_t most_bytes)
{
    size_t share = 1 + pool->limit_bytes / 2 / pool->fetcher_count / 4;
    return is_short(pool) && share < most_bytes ? share : most_bytes;
}

bool consumer_has_room(const struct consumer *consumer)
{
    return consumer->queued == NULL ||
           (consumer->queued_bytes < QUEUED_BYTES && !is_short(consumer->pool));
}

static void charge(struct consumer *consumer, struct fetch_buffer *buffer, size_t bytes)
{
    buffer->bytes += bytes;
    consumer->pool->held_bytes += bytes;
}

void fetch_buffer_free(struct consumer *consumer, struct fetch_buffer *buffer)
{
    if (buffer != NULL) {
        consumer->pool->held_bytes -= buffer->bytes;
        arena_fini(&buffer->arena);
        free(buffer);
    }
}

/* With the lock, like the next. Takes the buffer over. */
static void enqueue(struct consumer *consumer, struct fetch_buffer *buffer)
{
    if (buffer->partitions == NULL) {
        fetch_buffer_free(consumer, buffer);
        return;
    }
    bool was_empty = consumer->queued == NULL;
    DL_APPEND(consumer->queued, buffer);
    consumer->queued_bytes += buffer->bytes;
    if (was_empty && consumer->wake != NULL) {
        consumer->wake(consumer->context);
    }
}

/* Returns how many partitions to fetch, or 0 when the fetcher is to end. */
static size_t await_partitions(struct fetcher *f)
{
    struct consumer *consumer = f->consumer;
    while (!consumer->is_closing) {
        size_t routed = 0;
        size_t wanted = 0;
        for (size_t i = 0; i < consumer->state_count; i++) {
            routed += consumer->states[i].fetcher == f;
            wanted += consumer->states[i].fetcher == f && consumer->states[i].is_wanted;
        }
        if (routed == 0 || (wanted > 0 && consumer_has_room(consumer))) {
            return wanted;
        }
        consumer->wants_room |= wanted > 0;
        pthread_cond_wait(&consumer->fetches_wanted, &consumer->lock);
    }
    return 0;
}

static struct consumer_fetch plan_fetch(struct fetcher *f, size_t count)
{
    struct consumer *consumer = f->consumer;
    struct consumer_fetch fetch = {.buffer = mem_alloc(sizeof *fetch.buffer)};
    fetch.reads = arena_array(&fetch.buffer->arena, count, sizeof *fetch.reads);
    fetch.partitions = arena_array(&fetch.buffer->arena, count, sizeof *fetch.partitions);
    charge(consumer, fetch.buffer, count * (sizeof *fetch.reads + sizeof *fetch.partitions));
    for (size_t i = 0; i < consumer->state_count; i++) {
        int32_t partition = (int32_t)((f->turn + i) % consumer->state_count) + CONSUMER_DLQ;
        const struct consumer_partition *state = consumer_state_of(consumer, partition);
        if (state->fetcher == f && state->is_wanted) {
            fetch.reads[fetch.count] =
                (struct fetch_conn_read){.partition = f->is_dlq ? 0 : partition,
                                         .leader_epoch = state->leader_epoch,
                                         .offset = state->offset};
            fetch.partitions[fetch.count++] =
                (struct partition_data){.partition = partition,
                                        .run = state->run,
                                        .leader_epoch = state->leader_epoch,
                                        .first_offset = state->offset,
                                        .next_offset = state->offset};
        }
    }
    return fetch;
}

static enum consumer_event event_of(const struct fetch_conn_read *read,
                                    const struct decoded_batches *decoded)
{
    if (read->outcome == FETCH_CONN_MOVED || read->outcome == FETCH_CONN_OUT_OF_RANGE) {
        return read->outcome == FETCH_CONN_MOVED ? CONSUMER_BROKEN : CONSUMER_OUT_OF_RANGE;
    }
    if (read->outcome == FETCH_CONN_REFUSED || decoded->error != NULL) {
        return CONSUMER_ERROR;
    }
    return decoded->next_offset == read->stable_end ? CONSUMER_END : CONSUMER_RECORD;
}

/* Only the first partition that has anything is sure of a whole batch, so each gets to be that. */
static void decode_fetch(struct fetcher *f, struct consumer_fetch *fetch)
{
    struct consumer_pool *pool = f->consumer->pool;
    size_t room_bytes = within_share(pool, GROWN_BYTES);
    bool is_first = true;
    for (size_t i = 0; i < fetch->count; i++) {
        struct fetch_conn_read *read = &fetch->reads[i];
        struct partition_data *data = &fetch->partitions[i];
        struct decoded_batches decoded =
            record_batch_read_batches(read, room_bytes, &f->decompressor, &fetch->buffer->arena);
        room_bytes -= decoded.grown_bytes < room_bytes ? decoded.grown_bytes : room_bytes;
        charge(f->consumer, fetch->buffer, read->records.size + decoded.grown_bytes);
        if (is_first && read->records.size > 0) {
            is_first = false;
            metric_add(pool->cut_fetches, is_short(pool));
            f->turn = (size_t)(data->partition - CONSUMER_DLQ) + 1;
            if (decoded.error == NULL && decoded.next_offset == read->offset) {
                decoded.error = "the batch is cut short";
            }
        }
        data->batches = decoded.batches;
        data->passed = decoded.passed;
        data->next_offset = decoded.next_offset;
        data->event = event_of(read, &decoded);
        data->cause = decoded.error != NULL ? decoded.error : read->cause;
    }
}

/* With the lock. A partition that was stopped meanwhile gets nothing. */
static void finish_fetch(struct consumer *consumer, struct consumer_fetch *fetch)
{
    for (size_t i = fetch->count; i-- > 0;) {
        struct partition_data *data = &fetch->partitions[i];
        struct consumer_partition *state = consumer_state_of(consumer, data->partition);
        if (state->run != data->run) {
            continue;
        }
        state->has_told_end &= data->next_offset == state->offset;
        state->offset = data->next_offset;
        if (data->event == CONSUMER_END && state->has_told_end) {
            continue;
        }
        state->has_told_end |= data->event == CONSUMER_END;
        state->is_wanted = data->event == CONSUMER_RECORD || data->event == CONSUMER_END;
        state->fetcher = data->event == CONSUMER_BROKEN ? NULL : state->fetcher;
        if (data->next_offset != data->first_offset || data->event != CONSUMER_RECORD) {
            LL_PREPEND(fetch->buffer->partitions, data);
        }
    }
    enqueue(consumer, fetch->buffer);
}

/* With the lock, which it lets go meanwhile. Returns false when the fetcher is to end. */
static bool fetch_once(struct fetcher *f, struct fetch_conn *conn, struct failure *failure)
{
    struct consumer *consumer = f->consumer;
    size_t count = await_partitions(f);
    if (count == 0) {
        return false;
    }
    struct consumer_fetch fetch = plan_fetch(f, count);
    pthread_mutex_unlock(&consumer->lock);
    struct fetch_conn_request request = {.topic = consumer->topics[f->is_dlq],
                                         .reads = fetch.reads,
                                         .count = fetch.count,
                                         .wait_ms = WAIT_MS,
                                         .max_bytes =
                                             (int32_t)within_share(consumer->pool, RESPONSE_BYTES)};
    bool ok = fetch_conn_fetch(conn, &request, &fetch.buffer->arena, failure);
    if (ok) {
        decode_fetch(f, &fetch);
    }
    pthread_mutex_lock(&consumer->lock);
    if (ok) {
        finish_fetch(consumer, &fetch);
    } else {
        fetch_buffer_free(consumer, fetch.buffer);
    }
    return ok;
}

/* With the lock. */
static void break_partitions(struct fetcher *f, const char *cause)
{
    struct consumer *consumer = f->consumer;
    struct fetch_buffer *buffer = mem_alloc(sizeof *buffer);
    cause = arena_string(&buffer->arena, slice_of(cause));
    for (size_t i = 0; i < consumer->state_count; i++) {
        struct consumer_partition *state = &consumer->states[i];
        if (state->fetcher == f && state->is_wanted) {
            struct partition_data *data = arena_array(&buffer->arena, 1, sizeof *data);
            *data = (struct partition_data){.partition = (int32_t)i + CONSUMER_DLQ,
                                            .run = state->run,
                                            .next_offset = state->offset,
                                            .event = CONSUMER_BROKEN,
                                            .cause = cause};
            LL_PREPEND(buffer->partitions, data);
            state->is_wanted = false;
        }
        state->fetcher = state->fetcher == f ? NULL : state->fetcher;
    }
    enqueue(consumer, buffer);
}

static void *run(void *context)
{
    struct fetcher *f = context;
    struct consumer *consumer = f->consumer;
    struct failure failure = {""};
    pthread_setname_np(pthread_self(), "queue-fetch");
    struct fetch_conn *conn =
        fetch_conn_open(consumer->client, &f->address, consumer->stop_fd, &failure);

    pthread_mutex_lock(&consumer->lock);
    consumer->pool->fetcher_count++;
    while (conn != NULL && fetch_once(f, conn, &failure)) {
    }
    consumer->pool->fetcher_count--;
    break_partitions(f, failure.cause);
    f->has_ended = true;
    bool has_failed = !consumer->is_closing && failure.cause[0] != '\0';
    pthread_mutex_unlock(&consumer->lock);

    if (has_failed) { /* the owner warns if it lasts */
        log_debug(consumer->env->log, "lost a queue's connection",
                  log_text("host", f->address.host), log_text("cause", failure.cause));
    }
    if (conn != NULL) {
        fetch_conn_close(conn);
    }
    decompressor_fini(&f->decompressor);
    return NULL;
}

struct fetcher *fetcher_start(struct consumer *consumer, const struct address *address, bool is_dlq)
{
    struct fetcher *f = mem_alloc(sizeof *f);
    *f = (struct fetcher){.consumer = consumer, .address = *address, .is_dlq = is_dlq};
    if (pthread_create(&f->thread, NULL, run, f) != 0) {
        free(f);
        return NULL;
    }
    LL_PREPEND(consumer->fetchers, f);
    return f;
}
