/* tally: the relay's metrics, and the one log line for a connection that it closes. Any thread. */
#pragma once

#include "base/environment.h"
#include "proxy/relay/exchange.h"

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
    CLOSE_REASON_COUNT,
};

struct tally {
    const struct environment *env;
    struct metric *connections; /* also what limits.connections and draining go by */
    struct metric *requests;
    struct metric *memory_waits;
    struct metric *closed[CLOSE_REASON_COUNT];
};

void tally_init(struct tally *t, const struct environment *env);

void tally_close(struct tally *t, enum log_level level, const struct peer *peer,
                 enum close_reason reason, const char *cause);

/* Failures of acks=0 writes, by Kafka's name for the error. */
void tally_unheard(struct tally *t, const char *error, size_t count);

static inline size_t tally_connections(const struct tally *t)
{
    return (size_t)atomic_load(&t->connections->value);
}
