/*
 * request_ctx: one buffered request in the hands of a filter, until the filter has dealt with it.
 *
 * Requests that the API table marks go through a chain of filters on their way to the broker: the
 * lane queues, the guard, the share queues and, in a fleet, the owner chain. The recovery gate goes
 * before them all when gate_hook.h says so.
 *
 * A filter ends each request exactly once, at once or later, with request_ctx_pass,
 * request_ctx_respond or request_ctx_abort. Before that it may send requests of its own, one at a
 * time, with request_ctx_forward and request_ctx_probe.
 *
 * Invariants  A connection has one open request at most, and takes no other until it ends. Its
 *             response waits for all earlier responses. So order needs no care in a filter.
 *             A request_ctx stays valid until it is ended, even when its sockets have closed.
 * Ownership   Bodies given to these functions are copied or sent before any callback runs.
 *             A callback may run before the call that was given it returns, and may end the
 *             request, so touch neither the request_ctx nor its arena after such a call.
 * Threads     Only the connection's own loop may call in. Other threads may read the request
 *             while it is open, and come back through request_ctx_mailbox.
 */
#pragma once

#include "base/mailbox.h"
#include "base/settings.h"
#include "base/wire/api_versions.h"
#include "base/wire/header.h"
#include "base/wire/produce.h"

struct request_ctx;

enum {
    PEER_ADDRESS_SIZE = 56,
    PEER_SOFTWARE_SIZE = 24,
    FILTERS_MAX = 12,
    BOOTSTRAP_NODE = -1
};

struct peer {
    uint64_t connection_id; /* never reused in this process */
    int32_t node_id;        /* the broker that the client dialled, or BOOTSTRAP_NODE */
    char address[PEER_ADDRESS_SIZE];
    char software[PEER_SOFTWARE_SIZE]; /* the start of the name in its ApiVersions, or empty */
    char *principal; /* a SASL name that the broker accepted, or a certificate's subject, or NULL */
    uint64_t worker_id; /* of the queue worker that it last spoke for, or 0 */
};

struct request {
    struct request_header header;
    struct slice body;
};

enum produce_plan {
    PRODUCE_KEEP,  /* stream it as it is */
    PRODUCE_FORCE, /* stream it with acks=all */
    PRODUCE_HOLD,  /* read all of it, and give it to on_request */
};

struct produce_query {
    const struct settings *settings;
    const struct peer *peer;
    const struct request_header *header;
    const struct produce_head *head;
    void **connection_state;
    const struct reader *topics; /* at as much of them as has come */
};

/* Its functions are called on every relay loop, so `context` is shared between threads. */
struct request_filter {
    void *context;
    enum api_handling handles; /* the requests that it wants to see */
    void (*on_request)(void *context, struct request_ctx *ctx);

    /* Optional, and for one filter at most. The hot path: it sees the head of each Produce. */
    enum produce_plan (*plan_produce)(void *context, const struct produce_query *query);

    /* Optional. Sees a Produce response in which a topic is unknown, and returns true after
     * appending another body to `out`. */
    bool (*amend_produce)(void *context, int16_t version, struct slice body, struct buffer *out);

    /* Optional. The name of the topic that has this id, or NULL. */
    const char *(*name_topic)(void *context, struct uuid id, struct arena *arena);

    /* Optional. A connection whose state is not NULL is gone, and its last request has ended.
     * `by_client` is false when the broker or holdfast was the first to end it. */
    void (*on_close)(void *context, void *connection_state, bool by_client);
};

/* The request and its bytes stay where they are until the request ends. */
const struct request *request_ctx_request(const struct request_ctx *ctx);
struct reader request_ctx_reader(const struct request_ctx *ctx);

/* Freed when the request ends. */
struct arena *request_ctx_arena(struct request_ctx *ctx);

/* Moves a message that was just encoded to the request's arena, so that nothing is left to free
 * after the call that sends it, within which the request may end. */
struct slice request_ctx_keep(struct request_ctx *ctx, struct buffer *body);

/* Counts what a filter has decoded, which can be far larger than the frame, against the memory
 * budget until the request ends. False if there is no room: the filter must not then wait
 * with it. */
MUST_USE bool request_ctx_charge(struct request_ctx *ctx, size_t bytes);

const struct peer *request_ctx_peer(const struct request_ctx *ctx);
void request_ctx_set_worker_id(struct request_ctx *ctx, uint64_t worker_id);
const struct settings *request_ctx_settings(const struct request_ctx *ctx);
struct mailbox *request_ctx_mailbox(const struct request_ctx *ctx);

/* This filter's own pointer for this connection; NULL at first. */
void **request_ctx_connection_state(struct request_ctx *ctx);

/* The newest version that the broker and holdfast share; -1 if none, or if not yet known. */
int16_t request_ctx_broker_version(const struct request_ctx *ctx, enum api_key key);
/* Whether limits.memory has room for a large response. A filter that can put one off asks first. */
bool request_ctx_has_room(const struct request_ctx *ctx);

/* What the broker has told this very connection, which an ApiVersions probe brings up to date. */
enum share_support request_ctx_share_support(const struct request_ctx *ctx);

/* Ends: the request goes on unchanged, and its response goes to whoever asked. */
void request_ctx_pass(struct request_ctx *ctx);

/* Ends: the same, for a Produce request, with acks set to all. */
void request_ctx_pass_forced(struct request_ctx *ctx);

/* Whether this is a write with acks=0 that the relay will keep, and try again, if it is forced. */
bool request_ctx_can_keep(const struct request_ctx *ctx);

/* For a write with acks=0: counts and logs a partition that is refused, and puts a request without
 * it in this one's place. */
void request_ctx_report_refused_write(struct request_ctx *ctx,
                                      const struct produce_partition *partition, int16_t error_code,
                                      struct slice cause);
void request_ctx_replace(struct request_ctx *ctx, struct slice body);

/* Ends with this response. An acks=0 client is sent nothing. */
void request_ctx_respond(struct request_ctx *ctx, struct slice body);

enum {
    REQUEST_CTX_HEAD_ROOM = 16
};

/* The same without a copy. It takes over the buffer, whose body follows REQUEST_CTX_HEAD_ROOM, and
 * its references. */
void request_ctx_respond_in_place(struct request_ctx *ctx, struct buffer *room_and_body,
                                  struct buffer_refs *refs);

/* Ends by closing the connection, with a log line that has the cause. */
void request_ctx_abort(struct request_ctx *ctx, const char *cause);

/* The same for a request that `r` has failed to decode. */
void request_ctx_abort_malformed(struct request_ctx *ctx, const struct reader *r);

/* `body` has its addresses rewritten and is valid during the call. It is NULL when no response will
 * come, and then the request may or may not have taken effect. */
typedef void request_ctx_response_fn(void *context, const struct slice *body);

/* Sends a request of the same API and version through the later filters to the broker. It must be
 * one that gets a response: not acks=0. */
void request_ctx_forward(struct request_ctx *ctx, struct slice body, request_ctx_response_fn *done,
                         void *context);

/* The same for a request of any API. Not for the queues' filters, which may be serving another
 * instance. */
void request_ctx_ask(struct request_ctx *ctx, enum api_key key, int16_t version, struct slice body,
                     request_ctx_response_fn *done, void *context);

/* Sends any request straight to the broker, with the client's rights. See also authz_probe.h. */
void request_ctx_probe(struct request_ctx *ctx, enum api_key key, int16_t version,
                       struct slice body, request_ctx_response_fn *done, void *context);

typedef void request_ctx_event_fn(void *context);

/* Calls back once the broker has answered all of the connection's earlier requests. */
void request_ctx_await_turn(struct request_ctx *ctx, request_ctx_event_fn *ready, void *context);

/* For a filter that parks a request: calls back, once at most and never from within this call,
 * when another request waits behind it, the client has gone, or holdfast is stopping. */
void request_ctx_on_pipelined(struct request_ctx *ctx, request_ctx_event_fn *pipelined,
                              void *context);

/* The same, but a quarter of a second later at most: for a response that the client would otherwise
 * ask for again at once. */
void request_ctx_delay(struct request_ctx *ctx, request_ctx_event_fn *done, void *context);
