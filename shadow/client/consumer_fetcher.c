/* A broker's two threads. Each fetches, checks and decompresses, and hands out what it has got. */
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "shadow/client/consumer_internal.h"

enum {
    GROWN_BYTES = 16 << 20,
    CHARGE_BYTES = 256 << 10, /* at a time, so that the lock is seldom taken */
    /* Without work for so long, a poll sends an empty request. That keeps the broker from closing
     * its connection, or gives back its place among the broker's sessions. */
    KEEP_ALIVE_MS = 30000,
    KEEP_SESSION_MS = 1000,
    UNUSED_MS = 3000, /* without a partition for so long, a fetcher ends */
    SLEEP_MS = 500,
};

/* One partition of a response. */
struct fetch_result {
    struct poll_entry *entry; /* NULL if it was not asked for */
    struct fetch_conn_read *read;
    struct fetched_range *range; /* NULL if it has got nowhere */
    size_t growth;
    const char *error; /* that is at the end of the range */
};

struct poll_fetch {
    struct arena scratch;
    struct arena arena; /* for the buffer */
    struct fetch_conn_request request;
    struct fetch_conn_response response;
    struct fetch_result *results;
    size_t room_bytes; /* that it may grow by */
    bool is_short;
};

/* Decoding, without the lock. */

static void charge(void *context, size_t bytes)
{
    struct fetch_poll *poll = context;
    struct consumer_pool *pool = poll->fetcher->pool;
    poll->filled_bytes += bytes;
    if (poll->filled_bytes > poll->charged_bytes) {
        pthread_mutex_lock(&pool->lock);
        size_t ahead = poll->charged_bytes > 0 ? consumer_cache_portion(pool, CHARGE_BYTES) : 0;
        consumer_cache_charge(poll, poll->filled_bytes - poll->charged_bytes + ahead);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void decode_read(struct fetch_poll *poll, struct poll_fetch *fetch,
                        struct fetch_result *result)
{
    struct fetch_conn_read *read = result->read;
    struct decoded_batches decoded =
        record_batch_read_batches(read, fetch->room_bytes, &poll->decompressor, &fetch->arena);
    fetch->room_bytes -=
        decoded.grown_bytes < fetch->room_bytes ? decoded.grown_bytes : fetch->room_bytes;
    result->error = decoded.error;
    if (decoded.next_offset == read->offset) {
        return;
    }
    size_t stored_bytes = decoded.passed.bytes;
    size_t bytes = sizeof(struct partition_data) + decoded.grown_bytes + decoded.index_bytes;
    for (const struct log_batch *batch = decoded.batches; batch != NULL; batch = batch->next) {
        stored_bytes += batch->passed.bytes;
        bytes += sizeof *batch;
    }
    result->growth = 1 + decoded.grown_bytes / (stored_bytes + 1);
    result->range = arena_array(&fetch->arena, 1, sizeof *result->range);
    *result->range = (struct fetched_range){
        .sequence = poll->sequence,
        .first_offset = read->offset,
        .next_offset = decoded.next_offset,
        .batches = decoded.batches,
        .passed = decoded.passed,
        .bytes = bytes + stored_bytes,
    };
}

/* Only the first partition that has anything is sure of a whole batch, so each gets to be that. */
static void decode_response(struct fetch_poll *poll, struct poll_fetch *fetch)
{
    fetch->results = arena_array(&fetch->scratch, fetch->response.count, sizeof *fetch->results);
    bool is_first = true;
    for (size_t i = 0; i < fetch->response.count; i++) {
        struct fetch_conn_read *read = &fetch->response.reads[i];
        struct fetch_result *result = &fetch->results[i];
        *result = (struct fetch_result){fetch_poll_find_entry(poll, read), .read = read};
        if (result->entry == NULL) {
            continue;
        }
        read->offset = result->entry->read.offset;
        if (read->records.size > 0 && !result->entry->is_probe) {
            if (poll->filled_bytes == 0) {
                metric_add(poll->fetcher->pool->limit_hits, fetch->is_short);
                charge(poll, arena_bytes(&fetch->arena));
            }
            decode_read(poll, fetch, result);
            if (is_first && result->range == NULL && result->error == NULL) {
                result->error = "the batch is cut short";
            }
        }
        is_first &= read->records.size == 0;
    }
    if (fetch->room_bytes == 0) {
        decompressor_fini(&poll->decompressor); /* its window may be as large as the batch was */
    }
}

/* Handing out, with the lock. */

static void raise_to(int64_t *offset, int64_t least)
{
    *offset = *offset > least ? *offset : least;
}

/* The leader's errors are about one offset, so they end only the streams that are there. */
static void serve_stream(struct consumer_stream *stream, const struct fetch_result *result,
                         uint64_t sequence)
{
    const struct fetch_conn_read *read = result->read;
    bool is_since_start = sequence > stream->start_sequence;
    bool is_its_own = is_since_start && stream->offset == read->offset;
    if (read->outcome != FETCH_CONN_READ) {
        if (is_its_own) {
            bool is_refused = read->outcome == FETCH_CONN_REFUSED;
            consumer_stream_end(stream, is_refused ? CONSUMER_ERROR : CONSUMER_OUT_OF_RANGE,
                                read->cause);
        }
        return;
    }
    if (is_since_start) {
        stream->is_confirmed |= is_its_own || stream->offset <= read->stable_end;
        raise_to(&stream->stable_end, read->stable_end);
    }
    if (consumer_stream_trusts_earlier_fetches(stream)) {
        raise_to(&stream->stable_end, stream->partition->stable_end);
    }
    if (stream->has_asked || consumer_stream_wants_more(stream)) {
        (void)consumer_stream_offer(stream, result->range);
    }
    int64_t error_offset = result->range != NULL ? result->range->next_offset : read->offset;
    if (result->error != NULL && is_since_start && stream->offset == error_offset) {
        consumer_stream_end(stream, CONSUMER_ERROR, result->error);
    }
}

static void serve_partition(struct fetch_poll *poll, const struct fetch_result *result)
{
    struct consumer_pool *pool = poll->fetcher->pool;
    struct consumer_partition *partition = result->entry->partition;
    const struct fetch_conn_read *read = result->read;
    if (read->outcome == FETCH_CONN_MOVED) {
        consumer_router_break(partition, read->cause);
        return;
    }
    if (read->outcome == FETCH_CONN_READ) { /* the other poll may have had a later answer */
        raise_to(&partition->log_start, read->log_start);
        raise_to(&partition->stable_end, read->stable_end);
    } else {
        consumer_cache_clear(pool, partition);
    }
    if (result->range != NULL) {
        result->entry->was_served = true;
        partition->growth = result->growth;
        if (result->error == NULL) {
            consumer_cache_add(pool, partition, result->range);
        }
    }
    CONSUMER_EACH_STREAM (stream, partition) {
        if (stream->state == STREAM_RUNNING) {
            serve_stream(stream, result, poll->sequence);
        }
    }
}

static void advance_streams(const struct poll_entry *entry)
{
    CONSUMER_EACH_STREAM (stream, entry->partition) {
        consumer_stream_advance(stream);
    }
}

/* Those that got nothing ask first, and so come first in the next request. */
static void finish_short_poll(struct fetch_poll *poll)
{
    for (int was_served = 0; was_served < 2; was_served++) {
        for (struct poll_entry *entry = poll->entries; entry != NULL; entry = entry->hh.next) {
            if (entry->partition != NULL && entry->was_served == was_served) {
                list_link_remove(&entry->partition->wanted[POLL_SHORT]);
                advance_streams(entry);
            }
        }
    }
    fetch_poll_clear_entries(poll);
}

static void hand_out(struct fetch_poll *poll, struct poll_fetch *fetch)
{
    struct fetch_buffer *buffer = fetch_buffer_new(poll, &fetch->arena);
    for (size_t i = 0; i < fetch->response.count; i++) {
        const struct fetch_result *result = &fetch->results[i];
        if (result->range != NULL) {
            result->range->buffer = buffer;
            LL_PREPEND(buffer->ranges, result->range);
        }
        if (result->entry != NULL && result->entry->partition != NULL) {
            serve_partition(poll, result);
        }
        if (poll->kind == POLL_LONG && result->entry != NULL && result->entry->partition != NULL) {
            fetch_poll_review(result->entry->partition, POLL_LONG);
            advance_streams(result->entry);
        }
    }
    if (poll->kind == POLL_SHORT) {
        finish_short_poll(poll);
    }
    fetch_buffer_release(poll->fetcher->pool, buffer);
}

/* The threads. */

/* Returns false when the thread is to end. Nothing is fetched until both connections are open: if
 * either is answered after that, they have reached the same run of the broker. */
static bool await_request(struct fetch_poll *poll, struct poll_fetch *fetch, uint64_t idle_ms)
{
    struct fetcher *f = poll->fetcher;
    uint64_t since_ms = clock_monotonic_ms();
    for (uint64_t now_ms = since_ms; !f->is_retired; now_ms = clock_monotonic_ms()) {
        if (f->connected_count == POLL_KINDS &&
            (fetch_poll_plan(poll, &fetch->scratch, &fetch->request) ||
             now_ms >= since_ms + idle_ms)) {
            return true;
        }
        if (list_is_empty(&f->partitions) && now_ms >= f->unrouted_ms + UNUSED_MS) {
            fetcher_retire(f, "");
        } else {
            consumer_pool_wait(f->pool, &poll->has_work, SLEEP_MS);
        }
    }
    return false;
}

/* Lets the lock go meanwhile. */
static bool fetch_once(struct fetch_poll *poll, struct poll_fetch *fetch, struct failure *failure)
{
    struct consumer_pool *pool = poll->fetcher->pool;
    fetch->room_bytes = consumer_cache_portion(pool, GROWN_BYTES);
    fetch->is_short = consumer_cache_is_short(pool);
    poll->is_fetching = true;
    pthread_mutex_unlock(&pool->lock);
    bool ok =
        fetch_conn_fetch(poll->conn, &fetch->request, &fetch->arena, &fetch->response, failure);
    if (ok) {
        decode_response(poll, fetch);
    }
    pthread_mutex_lock(&pool->lock);
    poll->is_fetching = false;
    if (ok) {
        poll->has_session = fetch->response.has_session;
        hand_out(poll, fetch);
    }
    return ok;
}

static void fetch_until_lost(struct fetch_poll *poll, struct failure *failure)
{
    struct fetcher *f = poll->fetcher;
    f->uses_topic_ids = f->has_topic_ids && fetch_conn_knows_topic_ids(poll->conn);
    f->connected_count++;
    pthread_cond_signal(&f->polls[poll->kind == POLL_SHORT ? POLL_LONG : POLL_SHORT].has_work);
    for (bool ok = true; ok;) {
        struct poll_fetch fetch = {0};
        ok = await_request(poll, &fetch, poll->has_session ? KEEP_SESSION_MS : KEEP_ALIVE_MS) &&
             fetch_once(poll, &fetch, failure);
        arena_fini(&fetch.arena);
        arena_fini(&fetch.scratch);
    }
}

static void *run(void *context)
{
    struct fetch_poll *poll = context;
    struct fetcher *f = poll->fetcher;
    struct consumer_pool *pool = f->pool;
    struct failure failure = {""};
    pthread_setname_np(pthread_self(), poll->kind == POLL_SHORT ? "queue-fetch" : "queue-poll");
    poll->conn = fetch_conn_open(pool->client, &f->address, f->stop_fd, &failure);

    pthread_mutex_lock(&pool->lock);
    if (poll->conn != NULL) {
        fetch_until_lost(poll, &failure);
    }
    bool has_failed = !f->is_retired;
    fetcher_retire(f, failure.cause);
    fetch_poll_clear_entries(poll);
    pthread_mutex_unlock(&pool->lock);

    if (has_failed) { /* the owners warn if it lasts */
        log_debug(pool->env->log, "lost the queues' connection", log_text("host", f->address.host),
                  log_text("cause", failure.cause));
    }
    if (poll->conn != NULL) {
        fetch_conn_close(poll->conn);
    }
    decompressor_fini(&poll->decompressor);

    pthread_mutex_lock(&pool->lock);
    f->ended_count++;
    pthread_cond_signal(&pool->routes_wanted);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct fetcher *fetcher_start(struct consumer_pool *pool, const struct address *address,
                              bool has_topic_ids)
{
    int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0) {
        return NULL;
    }
    struct fetcher *f = mem_alloc(sizeof *f);
    *f = (struct fetcher){
        .pool = pool, .address = *address, .has_topic_ids = has_topic_ids, .stop_fd = stop_fd};
    list_init(&f->partitions);
    LL_PREPEND(pool->fetchers, f);
    for (enum poll_kind kind = 0; kind < POLL_KINDS; kind++) {
        struct fetch_poll *poll = &f->polls[kind];
        *poll = (struct fetch_poll){
            .fetcher = f, .kind = kind, .decompressor = {.charge = charge, .context = poll}};
        pthread_cond_init(&poll->has_work, NULL);
        list_init(&poll->wanted);
        list_init(&poll->dropped);
    }
    for (; f->started_count < POLL_KINDS; f->started_count++) {
        struct fetch_poll *poll = &f->polls[f->started_count];
        if (pthread_create(&poll->thread, NULL, run, poll) != 0) {
            fetcher_retire(f, "");
            return NULL;
        }
    }
    return f;
}

void fetcher_retire(struct fetcher *f, const char *cause)
{
    f->is_retired = true;
    while (!list_is_empty(&f->partitions)) {
        consumer_router_break(CONTAINER_OF(f->partitions.next, struct consumer_partition, routed),
                              cause);
    }
    (void)eventfd_write(f->stop_fd, 1);
    for (enum poll_kind kind = 0; kind < POLL_KINDS; kind++) {
        pthread_cond_signal(&f->polls[kind].has_work);
    }
}

void fetcher_free(struct fetcher *f)
{
    for (size_t i = 0; i < POLL_KINDS; i++) {
        if (i < f->started_count) {
            pthread_join(f->polls[i].thread, NULL);
        }
        pthread_cond_destroy(&f->polls[i].has_work);
    }
    close(f->stop_fd);
    free(f);
}
