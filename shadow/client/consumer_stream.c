/* Gives each stream its ranges and events, in order and as far as its consumer has room. */
#include <utlist.h>

#include "shadow/client/consumer_internal.h"

enum {
    QUEUED_BYTES = 4 << 20,
};

/* While memory is short, nothing is fetched before it is needed. */
static bool has_room(const struct consumer *consumer)
{
    return (consumer->range_count == 0 && !consumer->is_paused) ||
           (consumer->queued_bytes < QUEUED_BYTES && !consumer_cache_is_short(consumer->pool));
}

bool consumer_stream_wants_more(struct consumer_stream *stream)
{
    if (stream->state != STREAM_RUNNING) {
        return false;
    }
    if (has_room(stream->consumer)) {
        return true;
    }
    if (!list_link_is_listed(&stream->without_room)) {
        list_append(&stream->consumer->without_room, &stream->without_room);
    }
    return false;
}

bool consumer_stream_is_behind(const struct consumer_stream *stream)
{
    return !stream->is_confirmed || stream->offset < stream->stable_end;
}

void consumer_update_paused(struct consumer *consumer)
{
    struct consumer_pool *pool = consumer->pool;
    bool belongs = consumer->is_paused && consumer->range_count > 0;
    if (belongs && !list_link_is_listed(&consumer->paused)) {
        list_append(&pool->paused, &consumer->paused);
        pool->paused_count++;
        pthread_cond_broadcast(&pool->memory_freed);
    } else if (!belongs && list_link_is_listed(&consumer->paused)) {
        list_link_remove(&consumer->paused);
        pool->paused_count--;
    }
}

/* The caller fills it in before it lets the lock go. */
static struct partition_data *enqueue(struct consumer_stream *stream, enum consumer_event event)
{
    struct consumer *consumer = stream->consumer;
    struct partition_data *data = mem_alloc(sizeof *data);
    *data = (struct partition_data){
        .stream = stream,
        .run = stream->run,
        .leader_epoch = stream->partition->leader_epoch,
        .first_offset = stream->offset,
        .next_offset = stream->offset,
        .event = event,
    };
    DL_APPEND(consumer->queued, data);
    if (consumer->queued == data && consumer->wake != NULL) {
        consumer->wake(consumer->context);
    }
    return data;
}

void partition_data_free(struct partition_data *data)
{
    if (data == NULL) {
        return;
    }
    if (data->range != NULL) {
        data->stream->consumer->range_count--;
        fetch_buffer_release(data->stream->consumer->pool, data->range->buffer);
    }
    free(data->cause);
    free(data);
}

bool consumer_stream_trusts_earlier_fetches(const struct consumer_stream *stream)
{
    return stream->is_confirmed && stream->partition->fetcher->uses_topic_ids;
}

static bool may_take(const struct consumer_stream *stream, const struct fetched_range *range)
{
    return range->sequence > stream->start_sequence ||
           consumer_stream_trusts_earlier_fetches(stream);
}

bool consumer_stream_offer(struct consumer_stream *stream, struct fetched_range *range)
{
    struct consumer *consumer = stream->consumer;
    const struct log_batch *batches = NULL;
    if (range == NULL || !may_take(stream, range) ||
        !fetched_range_enter(range, stream->offset, &batches)) {
        return false;
    }
    struct partition_data *data = enqueue(stream, CONSUMER_RECORD);
    data->range = range;
    data->batches = batches;
    data->next_offset = stream->offset = range->next_offset;
    stream->has_asked = stream->has_told_end = false;
    fetch_buffer_retain(consumer->pool, range->buffer);
    consumer->queued_bytes += range->bytes;
    consumer->range_count++;
    consumer_update_paused(consumer);
    return true;
}

void consumer_stream_end(struct consumer_stream *stream, enum consumer_event event,
                         const char *cause)
{
    enqueue(stream, event)->cause = mem_string(cause);
    stream->state = STREAM_STOPPED;
}

static void tell_end(struct consumer_stream *stream)
{
    const struct consumer *consumer = stream->consumer;
    struct partition_data *first = consumer->queued;
    if (first != NULL && first->prev->stream == stream && first->prev->run == stream->run) {
        first->prev->event = CONSUMER_END;
    } else {
        enqueue(stream, CONSUMER_END);
    }
    stream->has_told_end = true;
}

void consumer_stream_advance(struct consumer_stream *stream)
{
    while (consumer_stream_wants_more(stream) &&
           consumer_stream_offer(stream, consumer_cache_find(stream->partition, stream->offset))) {
    }
    if (stream->state == STREAM_RUNNING && stream->offset == stream->stable_end &&
        !stream->has_told_end) {
        tell_end(stream);
    }
    if (consumer_stream_wants_more(stream)) {
        stream->has_asked = true;
        fetch_poll_ask(stream);
    }
}

void consumer_use_room(struct consumer *consumer)
{
    while (!list_is_empty(&consumer->without_room) && has_room(consumer)) {
        struct list_link *first = consumer->without_room.next;
        list_link_remove(first);
        consumer_stream_advance(CONTAINER_OF(first, struct consumer_stream, without_room));
    }
}

/* The new run outdates whatever else is queued for the stream. */
static void take_back(struct partition_data *data)
{
    struct consumer_stream *stream = data->stream;
    if (data->run == stream->run && !data->is_read) {
        stream->run++;
        stream->offset = data->first_offset;
        consumer_stream_end(stream, CONSUMER_BROKEN, "queue_limits.memory is short");
    }
    partition_data_free(data);
}

void consumer_take_back(struct consumer *consumer)
{
    if (consumer->current != NULL && consumer->current->range != NULL) {
        take_back(consumer->current);
        consumer->current = NULL;
    }
    struct partition_data *data, *next;
    DL_FOREACH_SAFE (consumer->queued, data, next) {
        if (data->range != NULL) {
            DL_DELETE(consumer->queued, data);
            take_back(data);
        }
    }
    consumer->queued_bytes = 0;
    consumer_update_paused(consumer);
}
