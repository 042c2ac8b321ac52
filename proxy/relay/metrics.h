/* metrics: the relay's metrics, and the one log line for a connection that it closes. Any thread.
 */
#pragma once

#include "base/context.h"
#include "proxy/relay/request_ctx.h"

enum close_reason {
    CLOSE_MALFORMED,
    CLOSE_OVERSIZED,
    CLOSE_UNSUPPORTED,
    CLOSE_TIMEOUT,
    CLOSE_TLS,
    CLOSE_PROXY_PROTOCOL,
    CLOSE_UNREACHABLE,
    CLOSE_BROKER_CLOSED,
    CLOSE_MEMORY,
    CLOSE_LIMIT,
    CLOSE_REFUSED,
    CLOSE_LOGIN,
    CLOSE_REASON_COUNT,
};

struct relay_metrics {
    const struct context *env;
    struct metric *connections; /* also what limits.connections and draining go by */
    struct metric *connections_limit;
    struct metric *accepted;
    struct metric *requests[API_KEY_COUNT]; /* NULL for those that are not relayed */
    struct histogram *durations[API_KEY_COUNT];
    struct metric *to_brokers;
    struct metric *to_clients;
    struct metric *memory_waits;
    struct metric *pipeline_waits;
    struct metric *accumulator_waits;
    struct metric *unconfirmed_records;
    struct metric *merged_batches;
    struct metric *limit_of[CLOSE_REASON_COUNT]; /* NULL unless a cap is the reason */
    struct metric *closed[CLOSE_REASON_COUNT];
};

void relay_metrics_init(struct relay_metrics *t, const struct context *env);

void relay_metrics_close(struct relay_metrics *t, enum log_level level, const struct peer *peer,
                         enum close_reason reason, const char *cause);

/* Records with acks=0 that were given up, by Kafka's name for the error. */
void relay_metrics_acks0_failures(struct relay_metrics *t, const char *error, size_t count);

static inline size_t relay_metrics_connections(const struct relay_metrics *t)
{
    return (size_t)atomic_load(&t->connections->value);
}
