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
    int32_t session_id;
    int32_t session_epoch; /* of the last request */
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

bool fetch_conn_knows_topic_ids(const struct fetch_conn *conn)
{
    return broker_conn_newest_version(conn->broker, API_FETCH) >= FETCH_TOPIC_ID_VERSION;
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
    case ERROR_UNKNOWN_TOPIC_ID:
    case ERROR_INCONSISTENT_TOPIC_ID:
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
    read->log_start = data->log_start_offset;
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

static bool is_session_error(int16_t error_code)
{
    return error_code == ERROR_FETCH_SESSION_ID_NOT_FOUND ||
           error_code == ERROR_INVALID_FETCH_SESSION_EPOCH ||
           error_code == ERROR_FETCH_SESSION_TOPIC_ID_ERROR;
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    struct fetch_call *call = request->context;
    struct fetch_response *response = &call->response;
    if (!fetch_response_decode(&request->response, request->version, request->arena, response)) {
        return false;
    }
    return response->error_code == ERROR_NONE ||
           (call->request.session_epoch > NEW_SESSION_EPOCH &&
            is_session_error(response->error_code)) ||
           call_ctx_fail(ctx, ERROR_KIND_OTHER, "Fetch failed: %s",
                         error_name(response->error_code));
}

/* Keeps the order, and so may list a topic more than once, as Kafka's own consumer does. */
static struct topic_list list_of(const struct fetch_conn_read *reads, size_t count,
                                 struct arena *arena)
{
    struct topic_list list = {.topics = arena_array(arena, count, sizeof *list.topics)};
    struct partition_entry *partitions = arena_array(arena, count, sizeof *partitions);
    for (size_t i = 0; i < count; i++) {
        const struct fetch_conn_read *read = &reads[i];
        if (i == 0 || !slice_equal(read->topic, reads[i - 1].topic) ||
            !uuid_equal(read->topic_id, reads[i - 1].topic_id)) {
            list.topics[list.topic_count++] = (struct topic_entry){
                .ref = {read->topic, read->topic_id}, .partitions = &partitions[i]};
        }
        list.topics[list.topic_count - 1].partition_count++;
        partitions[i] = (struct partition_entry){read->partition, read->leader_epoch, read->offset,
                                                 .max_bytes = read->max_bytes};
    }
    return list;
}

static struct fetch_conn_response response_of(const struct topic_list *list, struct arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        count += list->topics[i].partition_count;
    }
    struct fetch_conn_response response = {.reads =
                                               arena_array(arena, count, sizeof *response.reads)};
    for (size_t i = 0; i < list->topic_count; i++) {
        const struct topic_entry *topic = &list->topics[i];
        for (size_t k = 0; k < topic->partition_count; k++) {
            struct fetch_conn_read *read = &response.reads[response.count++];
            *read = (struct fetch_conn_read){topic->ref.name, topic->ref.id,
                                             .partition = topic->partitions[k].index};
            take_partition(read, &topic->partitions[k], arena);
        }
    }
    return response;
}

static int32_t next_epoch(const struct fetch_conn *conn, enum fetch_conn_session session)
{
    if (session == FETCH_CONN_SAME_SESSION) {
        CHECK(conn->session_id != NO_SESSION_ID);
        return conn->session_epoch < INT32_MAX ? conn->session_epoch + 1 : 1;
    }
    return session == FETCH_CONN_NEW_SESSION ? NEW_SESSION_EPOCH : NO_SESSION_EPOCH;
}

bool fetch_conn_fetch(struct fetch_conn *conn, const struct fetch_conn_request *request,
                      struct arena *arena, struct fetch_conn_response *response,
                      struct failure *failure)
{
    struct arena scratch = {0};
    conn->session_epoch = next_epoch(conn, request->session);
    struct fetch_call call = {
        .request = {
            .max_wait_ms = request->wait_ms,
            .max_bytes = request->max_bytes,
            .session_id = conn->session_id,
            .session_epoch = conn->session_epoch,
            .list = list_of(request->reads, request->count, &scratch),
            .forgotten = list_of(request->forgotten, request->forgotten_count, &scratch),
        }};
    struct kafka_request fetch = {
        .key = API_FETCH,
        .min_version = request->uses_topic_ids ? FETCH_TOPIC_ID_VERSION : FETCH_OLDEST_SENT_VERSION,
        .max_version =
            request->uses_topic_ids ? FETCH_NEWEST_SENT_VERSION : FETCH_TOPIC_ID_VERSION - 1,
        .arena = arena,
        .encode = encode,
        .decode = decode,
        .context = &call,
    };
    struct call_ctx ctx = call_ctx_within(conn->throttle_ms + TIMEOUT_MS, conn->stop_fd);
    bool ok = broker_conn_request(conn->broker, &fetch, &ctx);
    arena_fini(&scratch);
    if (!ok) {
        *failure = ctx.failure;
        return false;
    }
    const struct fetch_response *got = &call.response;
    conn->throttle_ms = got->throttle_time_ms > 0 ? (uint64_t)got->throttle_time_ms : 0;
    conn->session_id = got->error_code == ERROR_NONE ? got->session_id : NO_SESSION_ID;
    *response = response_of(&got->list, arena);
    response->has_session =
        request->session != FETCH_CONN_NO_SESSION && conn->session_id != NO_SESSION_ID;
    return true;
}
