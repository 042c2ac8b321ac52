#include "shadow/client/fetch_conn.h"

#include <stdio.h>

#include "base/wire/errors.h"
#include "base/wire/fetch.h"

enum {
    TIMEOUT_MS = 15000,
    CAUSE_SIZE = 96,
};

struct fetch_conn {
    struct broker_conn *broker;
    int stop_fd;
    uint64_t throttle_ms; /* for so long, the broker will not read the next request */
};

struct fetch_call {
    struct consumer_fetch_request request;
    struct consumer_fetch_response response;
};

struct fetch_conn *fetch_conn_open(const struct client *client, const struct address *broker,
                                   int stop_fd, struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(TIMEOUT_MS, stop_fd);
    struct broker_conn *connected = client_connect(client, broker, &ctx);
    if (connected == NULL) {
        *failure = ctx.failure;
        return NULL;
    }
    struct fetch_conn *conn = mem_alloc(sizeof *conn);
    *conn = (struct fetch_conn){.broker = connected, .stop_fd = stop_fd};
    return conn;
}

void fetch_conn_close(struct fetch_conn *conn)
{
    broker_conn_close(conn->broker);
    free(conn);
}

static enum fetch_conn_outcome outcome_of(int16_t error_code)
{
    switch (error_code) {
    case ERROR_NONE:
        return FETCH_CONN_READ;
    case ERROR_OFFSET_OUT_OF_RANGE:
        return FETCH_CONN_OUT_OF_RANGE;
    case ERROR_UNKNOWN_TOPIC_OR_PARTITION:
    case ERROR_LEADER_NOT_AVAILABLE:
    case ERROR_NOT_LEADER_OR_FOLLOWER:
    case ERROR_REPLICA_NOT_AVAILABLE:
    case ERROR_KAFKA_STORAGE_ERROR:
    case ERROR_FENCED_LEADER_EPOCH:
    case ERROR_UNKNOWN_LEADER_EPOCH:
    case ERROR_OFFSET_NOT_AVAILABLE:
        return FETCH_CONN_MOVED;
    default:
        return FETCH_CONN_REFUSED;
    }
}

static void take_partition(struct fetch_conn_read *read,
                           const struct fetch_response_partition *data, struct arena *arena)
{
    read->outcome = outcome_of(data->error_code);
    if (read->outcome != FETCH_CONN_READ) {
        char *cause = arena_array(arena, CAUSE_SIZE, 1);
        snprintf(cause, CAUSE_SIZE, "the broker answered with error %d (%s)", data->error_code,
                 error_name(data->error_code));
        read->cause = cause;
        return;
    }
    read->stable_end = data->last_stable_offset;
    read->records = data->records;
    read->aborted_count = data->aborted_count;
    read->aborted = arena_array(arena, data->aborted_count, sizeof *read->aborted);
    for (size_t i = 0; i < data->aborted_count; i++) {
        read->aborted[i].producer_id = data->aborted_transactions[i].producer_id;
        read->aborted[i].first_offset = data->aborted_transactions[i].first_offset;
    }
}

static int by_partition(const void *left, const void *right)
{
    int32_t a = ((const struct fetch_response_partition *)left)->partition_index;
    int32_t b = ((const struct fetch_response_partition *)right)->partition_index;
    return (a > b) - (a < b);
}

/* A broker that throttles leaves partitions out, and they count as having nothing yet. */
static void take_topic(struct fetch_response_topic *topic, struct fetch_conn_read *reads,
                       size_t count, struct arena *arena)
{
    qsort(topic->partitions, topic->partition_count, sizeof *topic->partitions, by_partition);
    for (size_t i = 0; i < count; i++) {
        const struct fetch_response_partition key = {.partition_index = reads[i].partition};
        const struct fetch_response_partition *data =
            bsearch(&key, topic->partitions, topic->partition_count, sizeof key, by_partition);
        if (data != NULL) {
            take_partition(&reads[i], data, arena);
        }
    }
}

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct fetch_call *call = request->context;
    fetch_request_encode(&call->request, request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    struct consumer_fetch_response *response = &((struct fetch_call *)request->context)->response;
    if (!fetch_response_decode(&request->response, request->version, request->arena, response)) {
        return false;
    }
    return response->error_code == ERROR_NONE ||
           call_ctx_fail(ctx, ERROR_KIND_OTHER, "Fetch failed: %s",
                         error_name(response->error_code));
}

bool fetch_conn_fetch(struct fetch_conn *conn, const struct fetch_conn_request *request,
                      struct arena *arena, struct failure *failure)
{
    struct fetch_conn_read *reads = request->reads;
    size_t count = request->count;
    struct fetch_request_topic asked = {slice_of(request->topic),
                                        arena_array(arena, count, sizeof *asked.partitions), count};
    for (size_t i = 0; i < count; i++) {
        asked.partitions[i] = (struct fetch_request_partition){
            reads[i].partition, reads[i].leader_epoch, reads[i].offset, request->max_bytes};
        reads[i].outcome = FETCH_CONN_READ;
        reads[i].stable_end = -1;
    }
    struct fetch_call call = {.request = {request->wait_ms, request->max_bytes, &asked, 1}};
    struct kafka_request fetch = {
        .key = API_FETCH,
        .min_version = FETCH_OLDEST_SENT_VERSION,
        .max_version = FETCH_NEWEST_SENT_VERSION,
        .arena = arena,
        .encode = encode,
        .decode = decode,
        .context = &call,
    };
    struct call_ctx ctx = call_ctx_within(conn->throttle_ms + TIMEOUT_MS, conn->stop_fd);
    if (!broker_conn_request(conn->broker, &fetch, &ctx)) {
        *failure = ctx.failure;
        return false;
    }
    struct consumer_fetch_response response = call.response;
    conn->throttle_ms = response.throttle_time_ms > 0 ? (uint64_t)response.throttle_time_ms : 0;
    for (size_t i = 0; i < response.response_count; i++) {
        if (slice_equal(response.responses[i].topic, asked.topic)) {
            take_topic(&response.responses[i], reads, count, arena);
        }
    }
    return true;
}
