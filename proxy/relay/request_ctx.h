/*
 * request_ctx: one whole request in the hands of a stage, until the stage has dealt with it.
 *
 * Requests that the API table marks go through a chain of stages on their way to the broker: the
 * lanes door, the guard, the share door and, in a fleet, the tour. The recovery gate goes before
 * them all when gate_hook.h says so.
 *
 * A stage ends each exchange exactly once, at once or later, with request_ctx_pass,
 * request_ctx_answer or request_ctx_abort. Before that it may ask questions, one at a time, with
 * request_ctx_forward and request_ctx_probe.
 *
 * Invariants  A connection has one open request at most, and takes no other until it ends. Its
 *             answer waits for all earlier answers. So order needs no care in a stage.
 *             An exchange stays valid until it is ended, even when its sockets have closed.
 * Ownership   Bodies given to these functions are copied or sent before any callback runs.
 *             A callback may run before the call that was given it returns, and may end the
 *             exchange, so touch neither the exchange nor its arena after such a call.
 * Threads     Only the connection's own loop may call in. Other threads may read the request
 *             while the exchange is open, and come back through request_ctx_mailbox.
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
    STAGES_MAX = 6,
    BOOTSTRAP_NODE = -1
};

struct peer {
    uint64_t connection_id; /* never reused in this process */
    int32_t node_id;        /* the broker that the client dialled, or BOOTSTRAP_NODE */
    char address[PEER_ADDRESS_SIZE];
    char *principal; /* a SASL name that the broker accepted, or a certificate's subject, or NULL */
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

struct produce_question {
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
    enum api_handling handles; /* any of API_LANE_QUEUES, API_GUARDED and API_SHARE_QUEUES */
    void (*on_request)(void *context, struct request_ctx *e);

    /* Optional, and for one stage at most. The hot path: it sees the head of each Produce. */
    enum produce_plan (*plan_produce)(void *context, const struct produce_question *question);

    /* Optional. Sees a Produce answer in which a topic is unknown, and returns true after
     * appending another body to `out`. */
    bool (*amend_produce)(void *context, int16_t version, struct slice body, struct buffer *out);

    /* Optional. A connection whose state is not NULL is gone, and its last exchange has ended.
     * `by_client` is false when the broker or holdfast was the first to end it. */
    void (*on_close)(void *context, void *connection_state, bool by_client);
};

/* The request and its bytes stay where they are until the exchange ends. */
const struct request *request_ctx_request(const struct request_ctx *e);
struct reader request_ctx_reader(const struct request_ctx *e);

/* Freed when the exchange ends. */
struct arena *request_ctx_arena(struct request_ctx *e);

/* Moves a message that was just encoded to the exchange's arena, so that nothing is left to free
 * after the call that sends it, within which the exchange may end. */
struct slice request_ctx_keep(struct request_ctx *e, struct buffer *body);

/* Counts what a stage has decoded, which can be far larger than the frame, against the memory
 * budget until the exchange ends. False if there is no room: the stage must not then wait with it.
 */
MUST_USE bool request_ctx_charge(struct request_ctx *e, size_t bytes);

const struct peer *request_ctx_peer(const struct request_ctx *e);
const struct settings *request_ctx_settings(const struct request_ctx *e);
struct mailbox *request_ctx_mailbox(const struct request_ctx *e);

/* This stage's own pointer for this connection; NULL at first. */
void **request_ctx_connection_state(struct request_ctx *e);

/* The newest version that the broker and holdfast share; -1 if none, or if not yet known. */
int16_t request_ctx_broker_version(const struct request_ctx *e, enum api_key key);
/* Whether limits.memory has room for a large answer. A stage that can put one off asks first. */
bool request_ctx_has_room(const struct request_ctx *e);

/* What the broker has told this very connection, which an ApiVersions probe brings up to date. */
enum share_support request_ctx_share_support(const struct request_ctx *e);

/* Ends: the request goes on unchanged, and its answer goes to whoever asked. */
void request_ctx_pass(struct request_ctx *e);

/* Ends: the same, for a Produce request, with acks set to all. */
void request_ctx_pass_forced(struct request_ctx *e);

/* Ends with this answer. An acks=0 client is sent nothing: the answer's errors are counted. */
void request_ctx_answer(struct request_ctx *e, struct slice body);

enum {
    REQUEST_CTX_HEAD_ROOM = 16
};

/* The same without a copy. It takes the buffer over, whose body follows REQUEST_CTX_HEAD_ROOM. */
void request_ctx_answer_in_place(struct request_ctx *e, struct buffer *room_and_body);

/* Ends by closing the connection, with a log line that has the cause. */
void request_ctx_abort(struct request_ctx *e, const char *cause);

/* The same for a request that `r` has failed to decode. */
void request_ctx_abort_malformed(struct request_ctx *e, const struct reader *r);

/* `body` has its addresses rewritten and is valid during the call. It is NULL when no answer will
 * come, and then the request may or may not have taken effect. */
typedef void request_ctx_answer_fn(void *context, const struct slice *body);

/* Sends a request of the same API and version through the later stages to the broker. It must be
 * one that gets an answer: not acks=0. */
void request_ctx_forward(struct request_ctx *e, struct slice body, request_ctx_answer_fn *done,
                         void *context);

/* The same for a request of any API. Not for the doors, which may be serving another instance. */
void request_ctx_ask(struct request_ctx *e, enum api_key key, int16_t version, struct slice body,
                     request_ctx_answer_fn *done, void *context);

/* Sends any request straight to the broker, with the client's rights. See also authz_probe.h. */
void request_ctx_probe(struct request_ctx *e, enum api_key key, int16_t version, struct slice body,
                       request_ctx_answer_fn *done, void *context);

typedef void request_ctx_event_fn(void *context);

/* Calls back once the broker has answered all of the connection's earlier requests. */
void request_ctx_await_turn(struct request_ctx *e, request_ctx_event_fn *ready, void *context);

/* For a stage that parks a request: calls back, once at most and never from within this call,
 * when another request waits behind it, the client has gone, or holdfast is stopping. */
void request_ctx_on_crowded(struct request_ctx *e, request_ctx_event_fn *crowded, void *context);

/* The same, but a quarter of a second later at most: for an answer that the client would otherwise
 * ask for again at once. */
void request_ctx_linger(struct request_ctx *e, request_ctx_event_fn *done, void *context);
