#include "shadow/client/fetch_conn.h"

#include "base/format.h"
#include "base/wire/errors.h"
#include "base/wire/fetch.h"

enum {
    TIMEOUT_MS = 15000,
};

struct fetch_conn {
    struct broker_conn *broker;
    int stop_fd;
    uint64_t throttle_ms; /* for so long, the broker will not read the next request */
};

struct fetch_call {
    struct fetch_request request;
    struct fetch_response response;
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

static void take_partition(struct fetch_conn_read *read, const struct partition_entry *data,
                           struct arena *arena)
{
    read->outcome = outcome_of(data->error_code);
    if (read->outcome != FETCH_CONN_READ) {
        read->cause = arena_format(arena, "the broker responded with error %d (%s)",
                                   data->error_code, error_name(data->error_code));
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

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct fetch_call *call = request->context;
    fetch_request_encode(&call->request, request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    struct fetch_response *response = &((struct fetch_call *)request->context)->response;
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
    struct topic_entry asked = {.ref.name = slice_of(request->topic),
                                .partitions = arena_array(arena, count, sizeof *asked.partitions),
                                .partition_count = count};
    for (size_t i = 0; i < count; i++) {
        asked.partitions[i] =
            (struct partition_entry){reads[i].partition, reads[i].leader_epoch, reads[i].offset,
                                     .max_bytes = request->max_bytes};
        reads[i].outcome = FETCH_CONN_READ;
        reads[i].stable_end = -1;
    }
    struct fetch_call call = {
        .request = {
            request->wait_ms, request->max_bytes, NO_SESSION_EPOCH, {&asked, .topic_count = 1}}};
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
    struct fetch_response response = call.response;
    conn->throttle_ms = response.throttle_time_ms > 0 ? (uint64_t)response.throttle_time_ms : 0;
    /* A broker that throttles leaves partitions out, and they count as having nothing yet. */
    struct partition_lookup found = partition_lookup_of(&response.list, arena);
    for (size_t i = 0; i < count; i++) {
        const struct partition_entry *data =
            partition_lookup_find(found, asked.ref.name, reads[i].partition);
        if (data != NULL) {
            take_partition(&reads[i], data, arena);
        }
    }
    return true;
}
