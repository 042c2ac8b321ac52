/* The owner's side of a consumer. */
#include <utlist.h>

#include "shadow/client/consumer_internal.h"

struct consumer *consumer_open(struct consumer_pool *pool, const char *topic, const char *dlq_topic,
                               void (*wake)(void *context), void *context)
{
    struct consumer *consumer = mem_alloc(sizeof *consumer);
    *consumer = (struct consumer){
        .pool = pool,
        .topics = {mem_string(topic), mem_string(dlq_topic)},
        .wake = wake,
        .context = context,
    };
    list_init(&consumer->without_room);
    pthread_mutex_lock(&pool->lock);
    consumer->open_sequence = ++pool->sequence;
    pthread_mutex_unlock(&pool->lock);
    return consumer;
}

void consumer_close(struct consumer *consumer)
{
    if (consumer == NULL) {
        return;
    }
    pthread_mutex_lock(&consumer->pool->lock);
    partition_data_free(consumer->current);
    struct partition_data *data, *next;
    DL_FOREACH_SAFE (consumer->queued, data, next) {
        partition_data_free(data);
    }
    consumer_update_paused(consumer);
    for (size_t i = 0; i < consumer->stream_count; i++) {
        if (consumer->streams[i] != NULL) {
            consumer_router_detach(consumer->streams[i]);
            free(consumer->streams[i]);
        }
    }
    pthread_mutex_unlock(&consumer->pool->lock);
    free(consumer->topics[0]);
    free(consumer->topics[1]);
    free(consumer->streams);
    free(consumer->headers.items);
    free(consumer);
}

static struct consumer_stream *find_stream(const struct consumer *consumer, int32_t partition)
{
    CHECK(partition >= CONSUMER_DLQ);
    size_t slot = (size_t)(partition - CONSUMER_DLQ);
    return slot < consumer->stream_count ? consumer->streams[slot] : NULL;
}

static struct consumer_stream *add_stream(struct consumer *consumer, int32_t partition)
{
    size_t slot = (size_t)(partition - CONSUMER_DLQ);
    if (slot >= consumer->stream_count) {
        consumer->streams = mem_resize(consumer->streams, 2 * slot + 1, sizeof *consumer->streams);
        while (consumer->stream_count <= 2 * slot) {
            consumer->streams[consumer->stream_count++] = NULL;
        }
    }
    struct consumer_stream *stream = consumer->streams[slot] = mem_alloc(sizeof *stream);
    *stream = (struct consumer_stream){.consumer = consumer, .index = partition};
    bool is_dlq = partition == CONSUMER_DLQ;
    consumer_router_attach(stream, consumer->topics[is_dlq], is_dlq ? 0 : partition);
    return stream;
}

void consumer_start(struct consumer *consumer, int32_t partition, int64_t offset)
{
    pthread_mutex_lock(&consumer->pool->lock);
    struct consumer_stream *stream = find_stream(consumer, partition);
    stream = stream != NULL ? stream : add_stream(consumer, partition);
    CHECK(stream->state == STREAM_STOPPED);
    stream->start_sequence = ++consumer->pool->sequence;
    stream->offset = offset;
    stream->stable_end = -1;
    stream->is_confirmed = stream->has_asked = stream->has_told_end = false;
    stream->passed = (struct log_passed){0};
    consumer_router_start(stream);
    pthread_mutex_unlock(&consumer->pool->lock);
}

void consumer_stop(struct consumer *consumer, int32_t partition)
{
    struct consumer_stream *stream = find_stream(consumer, partition);
    pthread_mutex_lock(&consumer->pool->lock);
    stream->state = STREAM_STOPPED;
    stream->run++;
    pthread_mutex_unlock(&consumer->pool->lock);
}

bool consumer_observe_epoch(struct consumer *consumer, int32_t partition, int32_t leader_epoch)
{
    struct consumer_stream *stream = find_stream(consumer, partition);
    if (stream == NULL) {
        return false;
    }
    pthread_mutex_lock(&consumer->pool->lock);
    struct consumer_partition *shared = stream->partition;
    bool is_deposed = shared->fetcher != NULL && shared->leader_epoch < leader_epoch;
    if (is_deposed) {
        stream->state = STREAM_STOPPED;
        stream->run++;
        consumer_router_break(shared, "its leader has been replaced");
    }
    pthread_mutex_unlock(&consumer->pool->lock);
    return is_deposed;
}

void consumer_pause(struct consumer *consumer)
{
    if (!consumer->is_paused) {
        pthread_mutex_lock(&consumer->pool->lock);
        consumer->is_paused = true;
        consumer_update_paused(consumer);
        pthread_mutex_unlock(&consumer->pool->lock);
    }
}

static void resume(struct consumer *consumer)
{
    pthread_mutex_lock(&consumer->pool->lock);
    consumer->is_paused = false;
    consumer_update_paused(consumer);
    consumer_use_room(consumer);
    pthread_mutex_unlock(&consumer->pool->lock);
}

/* Making room comes second, so that the next fetch is under way while this data is read. */
static bool take_data(struct consumer *consumer)
{
    pthread_mutex_lock(&consumer->pool->lock);
    partition_data_free(consumer->current);
    if (consumer->queued == NULL) {
        consumer_use_room(consumer);
    }
    struct partition_data *data = consumer->current = consumer->queued;
    if (data != NULL) {
        DL_DELETE(consumer->queued, data);
        consumer->queued_bytes -= data->range != NULL ? data->range->bytes : 0;
        consumer_use_room(consumer);
    }
    pthread_mutex_unlock(&consumer->pool->lock);
    consumer->batch.rest = SLICE_NULL;
    return data != NULL;
}

static void add_passed(struct log_passed *to, struct log_passed more)
{
    to->markers += more.markers;
    to->bytes += more.bytes;
}

static bool next_record(struct consumer *consumer, struct partition_data *data,
                        struct consumer_item *item)
{
    struct consumer_stream *stream = data->stream;
    struct log_batch *batch = &consumer->batch;
    consumer->headers.extra = stream->index == CONSUMER_DLQ ? CONSUMER_DLQ_HEADERS : 0;
    while (batch->rest.size > 0 || data->batches != NULL) {
        if (batch->rest.size == 0) {
            *batch = *data->batches;
            batch->stored.memory = data->range->buffer->memory;
            data->batches = batch->next;
            /* A stream that enters at this batch has not passed the markers before it. */
            batch->passed.markers *= batch->base_offset > data->first_offset;
            add_passed(&stream->passed, batch->passed);
        } else if (!record_batch_read_record(batch, &consumer->headers, &item->record)) {
            data->next_offset = data->first_offset;
            data->event = CONSUMER_ERROR;
            data->cause = mem_string("a record is malformed, or has more than 100,000 headers");
            return false;
        } else if (item->record.offset >= data->first_offset) {
            data->first_offset = item->record.offset + 1;
            item->event = CONSUMER_RECORD;
            item->record.partition = stream->index;
            item->leader_epoch = data->leader_epoch;
            item->batch_end = batch->last_offset + 1;
            item->passed = stream->passed;
            stream->passed = (struct log_passed){0};
            return true;
        }
    }
    if (data->range != NULL) {
        add_passed(&stream->passed, data->range->passed);
    }
    return false;
}

static bool next_item(struct consumer *consumer, struct partition_data *data,
                      struct consumer_item *item)
{
    struct consumer_stream *stream = data->stream;
    if (data->is_read || data->run != stream->run) {
        return false;
    }
    if (next_record(consumer, data, item)) {
        return true;
    }
    data->is_read = true;
    if (data->event == CONSUMER_RECORD) {
        return false;
    }
    *item = (struct consumer_item){
        .event = data->event,
        .record = {.partition = stream->index, .offset = data->next_offset},
        .leader_epoch = data->leader_epoch,
        .cause = data->cause,
        .passed = stream->passed,
        .batch_end = data->next_offset,
    };
    stream->passed = (struct log_passed){0};
    return true;
}

bool consumer_next(struct consumer *consumer, struct consumer_item *item)
{
    if (consumer->is_paused) {
        resume(consumer);
    }
    while (consumer->current == NULL || !next_item(consumer, consumer->current, item)) {
        if (!take_data(consumer)) {
            return false;
        }
    }
    return true;
}

void consumer_skip_batch(struct consumer *consumer)
{
    consumer->current->first_offset = consumer->batch.last_offset + 1;
    consumer->batch.rest = SLICE_NULL;
}
