/* lookup_client: the librdkafka client that the look-ups share. Only they include this. */
#pragma once

#include "shadow/cluster/client.h"
#include "shadow/cluster/lookup.h"

enum {
    LOOKUP_TIMEOUT_MS = 6 * 1000,
};

struct lookup {
    const struct environment *env;
    const struct topology *topology;
    atomic_bool aborted;

    rd_kafka_t *client;              /* or NULL */
    const struct settings *settings; /* that it was opened with */
    uint64_t nodes_digest;           /* of the brokers that there were then */
    size_t turn;                     /* picks the broker that is asked about topics */
};

/* A client that knows the survey's brokers. Borrowed until lookup_rest. */
MUST_USE rd_kafka_t *lookup_client(struct lookup *l, const struct survey *survey,
                                   struct failure *failure);
