/* sender_request: makes one Produce request of many, and gives each its own part of the response.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "base/wire/errors.h"
#include "proxy/relay/sender_internal.h"

static struct drained *drained_of(const struct sender *s, size_t *count)
{
    *count = s->drained.size / sizeof(struct drained);
    return (struct drained *)(void *)s->drained.data;
}

static struct kept_request *oldest_request(const struct sender *s)
{
    return CONTAINER_OF(s->requests.next, struct kept_request, in_order);
}

/* Returns the partition's records, and lowers its count to the batches that are in them. */
static struct slice merge(struct batch_merger *merger, struct drained *drained)
{
    size_t wanted = drained->count;
    if (wanted == 1) {
        return drained->data.records;
    }
    batch_merger_start(merger);
    const struct kept_batch *batch = drained->first;
    drained->count = 0;
    while (batch_merger_add(merger, batch->data.records) && ++drained->count < wanted) {
        batch = batch->next;
    }
    struct slice merged = drained->count > 1 ? batch_merger_finish(merger) : SLICE_NULL;
    if (merged.data != NULL) {
        return merged;
    }
    drained->count = 1;
    return drained->data.records;
}

static void write_records(void *context, struct writer *w, void *item)
{
    struct connection *c = context;
    struct drained *drained = item;
    produce_partition_encode(w, drained->data.index, merge(&c->thread->merger, drained));
    if (drained->count > 1) {
        metric_add(c->thread->shared->metrics.merged_batches, (int64_t)drained->count);
    }
}

struct iobuf sender_encode_request(struct connection *c, struct request_header *header)
{
    struct sender *s = c->sender;
    size_t count = 0;
    struct drained *drained = drained_of(s, &count);
    qsort(drained, count, sizeof *drained, produce_partition_compare);
    *header = (struct request_header){API_PRODUCE, s->identity->version, 0, s->identity->client_id};
    int32_t timeout_ms = s->request_count > 0 ? oldest_request(s)->timeout_ms : ACKS0_TIMEOUT_MS;

    struct buffer frame = {0};
    request_head_encode(header, 0, &frame);
    struct writer w = api_writer(API_PRODUCE, header->version, &frame);
    produce_forced_head_encode(&w, header->version, timeout_ms);
    produce_topics_encode(&w, header->version, drained, count, sizeof *drained, write_records, c);
    writer_tags(&w);
    writer_patch_int32(frame.data, 0, (int32_t)(frame.size - FRAME_PREFIX_BYTES));
    budget_charge(connection_budget(c), frame.capacity);
    return (struct iobuf){frame.data, 0, frame.size, frame.capacity};
}

/* `row` is the partition's part of the response, or null. */
static void complete(struct connection *c, struct drained *drained, struct write_result result,
                     struct slice row)
{
    struct sender *s = c->sender;
    struct kept_batch *batch = accumulator_complete(s->kept, drained, result, clock_monotonic_ms());
    for (int64_t records_before = 0; batch != NULL;) {
        struct kept_batch *next = batch->next;
        if (s->identity->acks != ACKS_NONE && row.data != NULL) {
            produce_row_copy(row, records_before, &batch->row);
        }
        records_before += batch->data.record_count;
        accumulator_release(s->kept, batch->request);
        batch = next;
    }
}

struct response_scan {
    struct connection *connection;
    struct reader reader;
    bool metadata_is_stale;
};

static void complete_partition(void *context, const struct produce_outcome *outcome)
{
    struct response_scan *scan = context;
    struct sender *s = scan->connection->sender;
    const struct produce_partition key = {{outcome->topic, outcome->topic_id},
                                          .index = outcome->partition};
    size_t count = 0;
    struct drained *all = drained_of(s, &count);
    struct drained *drained = bsearch(&key, all, count, sizeof *all, produce_partition_compare);
    if (drained != NULL && drained->link != NULL) {
        const struct write_result result = {outcome->error_code, outcome->error_message,
                                            s->state == SENDER_WRITING};
        drained->data.topic =
            key.topic; /* its batch may be freed, and others are yet to be found */
        complete(scan->connection, drained, result, produce_outcome_row(&scan->reader, outcome));
        scan->metadata_is_stale |= produce_error_is_stale_metadata(outcome->error_code);
    }
}

static void write_row(void *context, struct writer *w, void *item)
{
    (void)context;
    writer_raw(w, buffer_slice(&((struct kept_batch *)item)->row));
}

static void release_oldest(struct sender *s)
{
    struct kept_request *request = oldest_request(s);
    list_link_remove(&request->in_order);
    s->request_count--;
    accumulator_release(s->kept, request);
}

/* Responds, in order, to the requests of which every batch has its row. */
static void respond(struct connection *c, struct slice response_end)
{
    struct sender *s = c->sender;
    struct buffer frames = {0};
    while (s->request_count > 0 && oldest_request(s)->references == 1) {
        struct kept_request *request = oldest_request(s);
        const struct request_header header = {API_PRODUCE, s->identity->version,
                                              request->correlation_id, SLICE_NULL};
        size_t start = frames.size;
        response_head_encode(&header, 0, &frames);
        struct writer w = api_writer(API_PRODUCE, header.version, &frames);
        produce_topics_encode(&w, header.version, request->batches, request->batch_count,
                              sizeof *request->batches, write_row, NULL);
        writer_raw(&w, response_end);
        writer_patch_int32(frames.data, start, (int32_t)(frames.size - start - FRAME_PREFIX_BYTES));
        release_oldest(s);
    }
    conn_side_send(&c->client, buffer_slice(&frames));
    buffer_fini(&frames);
}

void sender_complete(struct connection *c, const struct slice *body)
{
    struct sender *s = c->sender;
    int16_t version = s->identity->version;
    struct response_scan scan = {c, api_reader(API_PRODUCE, version, body ? *body : SLICE_NULL),
                                 false};
    bool is_whole = produce_response_scan(&scan.reader, version, complete_partition, &scan);
    size_t count = 0;
    struct drained *drained = drained_of(s, &count);
    for (size_t i = 0; i < count; i++) {
        if (drained[i].link != NULL) {
            is_whole = false;
            complete(c, &drained[i], (struct write_result){.error_code = ERROR_DISCONNECTED},
                     SLICE_NULL);
        }
    }
    buffer_fini(&s->drained);
    s->state = SENDER_IDLE;

    if (is_whole) {
        struct slice end = produce_response_end(&scan.reader, version, &s->throttle_ms);
        respond(c, end);
    } else if (!c->broker.ended) {
        connection_lose_broker(c, CLOSE_MALFORMED,
                               "the broker's response to Produce lacks a partition");
    }
    /* A closed connection is the only thing that makes a producer with acks=0 look for the new
     * leader, which is why a broker closes it too. */
    if (scan.metadata_is_stale && s->identity->acks == ACKS_NONE) {
        connection_drain(c);
    }
}

void sender_drop_requests(struct connection *c)
{
    while (c->sender->request_count > 0) {
        release_oldest(c->sender);
    }
}
