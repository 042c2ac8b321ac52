/*
 * broker_conn: one blocking connection to a broker, carrying one request at a time.
 *
 * Invariants  A connection never reconnects. After a failure it is only closed.
 * Limits      A response has at most 128 MiB.
 * Threads     One at a time, and never a relay loop.
 */
#pragma once

#include "base/net/call_ctx.h"
#include "base/settings.h"
#include "base/wire/api.h"

struct provider;

enum {
    KAFKA_NEWEST_VERSION = INT16_MAX /* as `max_version`: the newest in holdfast's table of APIs */
};

/* A request and its response. */
struct kafka_request {
    enum api_key key;
    int16_t min_version; /* the newest version in this range that the broker has is sent */
    int16_t max_version;
    struct arena *arena; /* holds the response's bytes; may be NULL if only `decode` uses them */

    /* Either `body` is the encoded request, which suits a single version, or `encode` writes it. */
    struct slice body;
    void (*encode)(const struct kafka_request *request, struct buffer *body);

    /* Optional. Reads `response`, and sets `error_code` if the response has one that may call for
     * another broker. It fails by call_ctx_fail(), or by leaving an error in the reader. */
    bool (*decode)(struct kafka_request *request, struct call_ctx *ctx);
    void *context; /* for those two */

    /* Results. */
    int16_t version;
    struct reader response; /* at the start of the body, unless `decode` has read it */
    int16_t error_code;     /* after a failure, UNSUPPORTED_VERSION if the broker lacks the range */
};

/* Connects, with TLS where the settings say so, and learns the broker's versions. It does not log
 * in: see sasl_client.h. */
MUST_USE struct broker_conn *broker_conn_open(const struct settings *settings,
                                              const struct address *address, struct call_ctx *ctx);

/* Waits for the provider's credential, and logs in. From then on, each request first renews the
 * login if that is due. */
MUST_USE bool broker_conn_log_in(struct broker_conn *conn, struct provider *provider,
                                 const struct address *address, struct call_ctx *ctx);

/* For a caller that speaks the protocol itself, and is owed no response when it renews. A renewal
 * that fails is ERROR_KIND_CLOSED, since a new connection may do better. */
bool broker_conn_login_is_due(const struct broker_conn *conn);
MUST_USE bool broker_conn_renew_login(struct broker_conn *conn, struct call_ctx *ctx);

/* `conn` may be NULL. */
void broker_conn_close(struct broker_conn *conn);

/* That both the broker and holdfast have, or -1. */
int16_t broker_conn_newest_version(const struct broker_conn *conn, enum api_key key);

/* Chooses the version, sends the request, and waits for the response. */
MUST_USE bool broker_conn_request(struct broker_conn *conn, struct kafka_request *request,
                                  struct call_ctx *ctx);

/* For a caller that speaks the protocol itself. */
struct stream *broker_conn_stream(struct broker_conn *conn);

/* The socket, to poll for the broker's close. */
int broker_conn_fd(const struct broker_conn *conn);
