#include "shadow/client/fetch_conn.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/context.h"
#include "base/wire/errors.h"
#include "base/wire/log_read.h"
#include "shadow/client/sasl_client.h"

enum {
    TIMEOUT_MS = 15000,
    CAUSE_SIZE = 96,
};

struct fetch_conn {
    struct broker_conn *link;
    int16_t version;
    int stop_fd;
    uint64_t throttle_ms; /* for so long, the broker will not read the next request */
};

static struct fetch_conn *open_fetch_conn(const struct context *env, const struct address *broker,
                                          int stop_fd, struct failure *failure)
{
    struct call_ctx attempt = {.deadline_ms = clock_monotonic_ms() + TIMEOUT_MS,
                               .stop_fd = stop_fd};
    const struct settings *settings = settings_acquire(env->settings);
    struct broker_conn *link = sasl_client_open(settings, broker, &attempt);
    settings_release(settings);
    int version =
        link != NULL ? broker_conn_version(link, API_FETCH, LOG_READ_OLDEST_VERSION, &attempt) : -1;
    if (version < 0) {
        broker_conn_close(link);
        *failure = attempt.failure;
        return NULL;
    }
    version = version < LOG_READ_NEWEST_VERSION ? version : LOG_READ_NEWEST_VERSION;
    struct fetch_conn *tap = mem_alloc(sizeof *tap);
    *tap = (struct fetch_conn){.link = link, .version = (int16_t)version, .stop_fd = stop_fd};
    return tap;
}

static void close_fetch_conn(struct fetch_conn *tap)
{
    broker_conn_close(tap->link);
    free(tap);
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

static void take_yield(struct fetch_conn_read *read, const struct log_read_yield *yield,
                       struct arena *arena)
{
    read->outcome = outcome_of(yield->error_code);
    if (read->outcome != FETCH_CONN_READ) {
        char *cause = arena_array(arena, CAUSE_SIZE, 1);
        snprintf(cause, CAUSE_SIZE, "the broker answered with error %d (%s)", yield->error_code,
                 error_name(yield->error_code));
        read->cause = cause;
        return;
    }
    read->stable_end = yield->last_stable_offset;
    read->records = yield->records;
    read->aborted_count = yield->aborted_count;
    read->aborted = arena_array(arena, yield->aborted_count, sizeof *read->aborted);
    for (size_t i = 0; i < yield->aborted_count; i++) {
        read->aborted[i].producer_id = yield->aborted_transactions[i].producer_id;
        read->aborted[i].first_offset = yield->aborted_transactions[i].first_offset;
    }
}

static int by_partition(const void *left, const void *right)
{
    int32_t a = ((const struct log_read_yield *)left)->partition_index;
    int32_t b = ((const struct log_read_yield *)right)->partition_index;
    return (a > b) - (a < b);
}

/* A broker that throttles leaves partitions out, and they count as having nothing yet. */
static void take_answer(struct log_read_answer *answer, struct fetch_conn_read *reads, size_t count,
                        struct arena *arena)
{
    qsort(answer->partitions, answer->partition_count, sizeof *answer->partitions, by_partition);
    for (size_t i = 0; i < count; i++) {
        const struct log_read_yield key = {.partition_index = reads[i].partition};
        const struct log_read_yield *yield =
            bsearch(&key, answer->partitions, answer->partition_count, sizeof key, by_partition);
        if (yield != NULL) {
            take_yield(&reads[i], yield, arena);
        }
    }
}

static bool ask(struct fetch_conn *tap, const struct log_read_request *request, struct arena *arena,
                struct log_read_response *response, struct call_ctx *attempt)
{
    struct buffer body = {0};
    struct reader answer;
    log_read_request_encode(request, tap->version, &body);
    if (!broker_conn_ask(tap->link, API_FETCH, tap->version, &body, arena, &answer, attempt)) {
        return false;
    }
    if (!log_read_response_decode(&answer, tap->version, arena, response)) {
        return broker_conn_malformed(&answer, attempt);
    }
    tap->throttle_ms = response->throttle_time_ms > 0 ? (uint64_t)response->throttle_time_ms : 0;
    return response->error_code == ERROR_NONE ||
           call_ctx_fail(attempt, ERROR_KIND_OTHER, "Fetch failed: %s",
                         error_name(response->error_code));
}

static bool read_fetch_conn(struct fetch_conn *tap, const struct fetch_conn_request *request,
                            struct arena *arena, struct failure *failure)
{
    struct fetch_conn_read *reads = request->reads;
    size_t count = request->count;
    struct log_read_topic asked = {slice_of(request->topic),
                                   arena_array(arena, count, sizeof *asked.partitions), count};
    for (size_t i = 0; i < count; i++) {
        asked.partitions[i] = (struct log_read_place){reads[i].partition, reads[i].leader_epoch,
                                                      reads[i].offset, request->max_bytes};
        reads[i].outcome = FETCH_CONN_READ;
        reads[i].stable_end = -1;
    }
    struct call_ctx attempt = {.deadline_ms = clock_monotonic_ms() + tap->throttle_ms + TIMEOUT_MS,
                               .stop_fd = tap->stop_fd};
    struct log_read_response response = {0};
    if (!ask(tap, &(struct log_read_request){request->wait_ms, request->max_bytes, &asked, 1},
             arena, &response, &attempt)) {
        *failure = attempt.failure;
        return false;
    }
    for (size_t i = 0; i < response.response_count; i++) {
        if (slice_equal(response.responses[i].topic, asked.topic)) {
            take_answer(&response.responses[i], reads, count, arena);
        }
    }
    return true;
}

const struct fetch_conn_ops cluster_monitor_fetch_conn_ops = {open_fetch_conn, read_fetch_conn,
                                                              close_fetch_conn};
