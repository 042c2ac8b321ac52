/*
 * accumulator: the record batches that holdfast has read from producers, and that no broker has
 * confirmed yet. It is named after the same part of Kafka's own producer, and does no I/O.
 *
 * Batches wait in a queue for each producer and partition. A producer is a client's host,
 * principal and client id, so it outlives its connections: what one connection has left behind goes
 * out ahead of what the next one brings. Any connection that writes to a partition sends its
 * queue. When none is left that reaches the leader, accumulator_sweep has holdfast open its own.
 *
 * Batches with acks=1 are here only to be merged. Their connection is a producer of its own, and
 * they are never tried again, since their client does that.
 *
 * Invariants  One request at a time has batches of a partition, and takes them from the front.
 *             A batch goes out with rights that its client has (see `enum login`).
 * Limits      A connection stops adding when its partitions hold 1/32 of limits.memory. When all
 *             hold 1/4, only connections whose partitions are empty may add, and at 3/8 none.
 * Threads     Any, under one lock. Each accumulator_conn belongs to one thread.
 */
#pragma once

#include "base/list.h"
#include "base/net/iobuf.h"
#include "base/wire/produce.h"

enum {
    ERROR_DISCONNECTED = 13 /* Kafka's NETWORK_EXCEPTION, which no broker sends */
};

/* What a connection's login says of its rights. On any other connection than those named here, a
 * batch goes out only once a broker has shown that its client may write to the partition. */
enum login {
    LOGIN_NONE,  /* any connection without a login has them, if it shows the same subject */
    LOGIN_NAMED, /* PLAIN or SCRAM: any connection of that user has them */
    LOGIN_OTHER, /* only this connection is known to have them */
    LOGIN_RELAY, /* any connection that logs in with upstream.relay_credentials has them */
};

/* Whether holdfast can open a connection with the same rights. If not, it sends as itself. */
static inline bool login_is_repeatable(enum login login)
{
    return login == LOGIN_NONE || login == LOGIN_RELAY;
}

struct producer_identity {
    const char *host;
    const char *principal; /* may be NULL */
    struct slice client_id;
    enum login login;
    int16_t version; /* of Produce */
    int16_t acks;
    struct slice subject; /* that its brokers are shown, or empty: see client_subject.h */
};

struct kept_batch {
    struct produce_partition data;
    struct kept_request *request;
    struct kept_batch *next;
    uint64_t origin; /* the connection that read it */
    uint64_t received_ms;
    bool is_authorized;
    bool is_unsendable; /* only its own connection could send it, and that has ended */
    struct buffer row;  /* with acks=1: its part of the response, once it is settled */
};

struct kept_request {
    struct iobuf frame;
    atomic_size_t references; /* one for each batch, and with acks=1 one for the response */
    struct list_link in_order;
    int32_t correlation_id;
    int32_t timeout_ms;
    size_t batch_count;
    struct kept_batch batches[];
};

/* Why a partition's batches have not been written. */
struct write_failure {
    const struct producer_identity *producer;
    struct topic_ref topic;
    int32_t partition;
    int16_t error_code;
    struct slice cause;
    size_t given_up_records; /* 0 if they will be tried again */
};

/* Both functions are called under the lock. */
struct accumulator_hooks {
    void *context;

    /* Batches with acks=0 are given up, or their partition has met a new error. */
    void (*on_failure)(void *context, const struct write_failure *failure);

    /* The name of the topic that has this id, which the caller frees; or NULL. */
    char *(*name_topic)(void *context, struct uuid id);
};

/* `records` is a gauge of those with acks=0. */
struct accumulator *accumulator_new(struct budget *budget, struct metric *records,
                                    struct accumulator_hooks hooks);
void accumulator_free(struct accumulator *a);

/* Whether it has neither a batch nor a connection. */
bool accumulator_is_unused(const struct accumulator *a);

/* How many partitions wait to be tried again. */
size_t accumulator_failing_partitions(struct accumulator *a);

/* A client's connection. Closing it leaves its batches with acks=0 to others. */
struct accumulator_conn *accumulator_open(struct accumulator *a,
                                          const struct producer_identity *identity);
void accumulator_close(struct accumulator_conn *conn);
const struct producer_identity *accumulator_identity(const struct accumulator_conn *conn);

/* Takes over `frame`, into which the partitions point. None may be named twice. Returns the request
 * if it is owed a response, and else NULL. */
struct kept_request *accumulator_append(struct accumulator_conn *conn, struct iobuf frame,
                                        const struct produce_partition *partitions, size_t count,
                                        uint64_t now_ms);

/* Drops one reference. */
void accumulator_release(struct accumulator_conn *conn, struct kept_request *request);

/* As of the last refresh or append. */
struct accumulator_status {
    bool is_full;     /* it may not append */
    bool is_ahead;    /* nor need it: one of its partitions has more than the next request takes */
    bool has_untried; /* some batch that it read has yet to get a first result */
    bool has_work;    /* it should stay open, to send */
    bool has_partitions; /* with batches, which may be those of other connections */
    bool lacks_rights;   /* some batch could not go out on another connection */
    bool doubts_broker;  /* another connection was lost with its batches: see accumulator_learn */
    bool awaits_another; /* connection, which will not announce that it is done */
};

/* `is_closing` says that its client has been told to reconnect, and may have left writes unread.
 * Until that ends, the producer's other connections are full, so that they overtake nothing. */
void accumulator_refresh(struct accumulator_conn *conn, bool is_closing, uint64_t now_ms);
struct accumulator_status accumulator_status(const struct accumulator_conn *conn);

/* The first batches of one partition, which their connection may read without the lock. */
struct drained {
    struct produce_partition data; /* of the first */
    struct partition_link *link;   /* NULL once it is completed */
    const struct kept_batch *first;
    size_t count; /* the caller lowers it if it sends fewer */
    uint64_t sent_ms;
};

/* Appends a `struct drained` to `out` for each partition that is due. Each must be completed. */
void accumulator_drain(struct accumulator_conn *conn, uint64_t now_ms, struct buffer *out);

struct write_result {
    int16_t error_code;
    struct slice error_message;
    bool is_from_broker; /* certainly, and not from one of holdfast's filters */
};

/* Returns the batches that need no other try, as a list. The caller releases each one's request. */
struct kept_batch *accumulator_complete(struct accumulator_conn *conn, struct drained *drained,
                                        struct write_result result, uint64_t now_ms);

/* The connection will send no more. Nothing may be drained. */
void accumulator_disconnect(struct accumulator_conn *conn, const char *cause, uint64_t now_ms);

/* The recovery gate keeps the connection from sending. */
void accumulator_hold(struct accumulator_conn *conn, const char *cause);

/* The topics of the connection's batches, to ask its broker about. One may come several times. */
struct topic_ref *accumulator_topics(struct accumulator_conn *conn, struct arena *arena,
                                     size_t *count);

/* Takes rights from the response, or on a connection of holdfast's own the leaders. It also ends
 * `doubts_broker`: if a broker hangs, each of its connections must not wait out a write in turn. */
void accumulator_learn(struct accumulator_conn *conn, const struct metadata_response *response,
                       struct arena *arena, uint64_t now_ms);

enum {
    LEADER_UNKNOWN = -1,
    OWN_CONNS_PER_SWEEP = 32,
};

/* A connection that holdfast must open for a producer: to a leader, or to any broker for Metadata.
 */
struct own_conn {
    struct accumulator_conn *conn;
    int32_t leader_id;
};

/* Gives up the batches that have expired, and returns how many connections are wanted. */
size_t accumulator_sweep(struct accumulator *a, uint64_t now_ms, uint64_t delivery_timeout_ms,
                         struct own_conn wanted[OWN_CONNS_PER_SWEEP]);

/* Gives up all that is not in flight. */
void accumulator_give_up(struct accumulator *a, const char *cause);
