/*
 * broker_conn: one blocking connection to a broker, carrying one request at a time.
 *
 * Invariants  After a failure a link is only closed.
 * Limits      An answer has at most 128 MiB.
 * Threads     One at a time, and never a relay loop.
 */
#pragma once

#include "base/settings.h"
#include "base/wire/api.h"
#include "shadow/client/connect.h"

/* Connects, with TLS where the settings say so, and learns the broker's versions. sasl_client.h
 * does the rest. */
MUST_USE struct broker_conn *broker_conn_open(const struct settings *settings,
                                              const struct address *address,
                                              struct call_ctx *attempt);

/* `link` may be NULL. */
void broker_conn_close(struct broker_conn *link);

/* The newest version that both sides have, or -1 with the cause if that is below `oldest`. */
MUST_USE int16_t broker_conn_version(const struct broker_conn *link, enum api_key key,
                                     int16_t oldest, struct call_ctx *attempt);

/* Sends a request and frees `body`. Leaves `answer` at the start of a body that is in `arena`. */
MUST_USE bool broker_conn_ask(struct broker_conn *link, enum api_key key, int16_t version,
                              struct buffer *body, struct arena *arena, struct reader *answer,
                              struct call_ctx *attempt);

/* For an answer that did not decode: sets the cause, and returns false. */
bool broker_conn_malformed(const struct reader *answer, struct call_ctx *attempt);

enum broker_conn_direction {
    BROKER_CONN_RECEIVING,
    BROKER_CONN_SENDING,
};

/* What a move that does not wait came to. With neither a size nor events, it failed. */
struct io_progress {
    size_t size;
    int fd;
    short events; /* what to poll `fd` for before the next try */
};

/* For a caller that speaks the protocol itself. `_plain` is the same on a bare socket. */
struct io_progress broker_conn_move(struct broker_conn *link, enum broker_conn_direction direction,
                                    uint8_t *bytes, size_t size, struct call_ctx *attempt);
struct io_progress broker_conn_move_plain(int fd, enum broker_conn_direction direction,
                                          uint8_t *bytes, size_t size, struct call_ctx *attempt);
