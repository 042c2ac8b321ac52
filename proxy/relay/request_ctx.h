/*
 * request_ctx: one whole request in the hands of a stage, until the stage has dealt with it.
 *
 * Requests that the API table marks go through a chain of stages on their way to the broker: the
 * lanes door, the guard, the share door and, in a fleet, the tour. The recovery gate goes before
 * them all when gate_hook.h says so.
 *
 * A stage ends each exchange exactly once, at once or later, with exchange_pass, exchange_answer or
 * exchange_abort. Before that it may ask questions, one at a time, with exchange_forward and
 * exchange_probe.
 *
 * Invariants  A connection has one open request at most, and takes no other until it ends. Its
 *             answer waits for all earlier answers. So order needs no care in a stage.
 *             An exchange stays valid until it is ended, even when its sockets have closed.
 * Ownership   Bodies given to these functions are copied or sent before any callback runs.
 *             A callback may run before the call that was given it returns, and may end the
 *             exchange, so touch neither the exchange nor its arena after such a call.
 * Threads     Only the connection's own loop may call in. Other threads may read the request
 *             while the exchange is open, and come back through exchange_mailbox.
 */
#pragma once

#include "base/mailbox.h"
#include "base/settings.h"
#include "base/wire/api_versions.h"
#include "base/wire/header.h"
#include "base/wire/produce.h"

struct exchange;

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
struct stage {
    void *context;
    enum api_handling handles; /* any of API_DOORS, API_GUARDED and API_SHARED */
    void (*on_request)(void *context, struct exchange *e);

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
const struct request *exchange_request(const struct exchange *e);
struct reader exchange_reader(const struct exchange *e);

/* Freed when the exchange ends. */
struct arena *exchange_arena(struct exchange *e);

/* Moves a message that was just encoded to the exchange's arena, so that nothing is left to free
 * after the call that sends it, within which the exchange may end. */
struct slice exchange_keep(struct exchange *e, struct buffer *body);

/* Counts what a stage has decoded, which can be far larger than the frame, against the memory
 * budget until the exchange ends. False if there is no room: the stage must not then wait with it.
 */
MUST_USE bool exchange_charge(struct exchange *e, size_t bytes);

const struct peer *exchange_peer(const struct exchange *e);
const struct settings *exchange_settings(const struct exchange *e);
struct mailbox *exchange_mailbox(const struct exchange *e);

/* This stage's own pointer for this connection; NULL at first. */
void **exchange_connection_state(struct exchange *e);

/* The newest version that the broker and holdfast share; -1 if none, or if not yet known. */
int16_t exchange_broker_version(const struct exchange *e, enum api_key key);
/* Whether limits.memory has room for a large answer. A stage that can put one off asks first. */
bool exchange_has_room(const struct exchange *e);

/* What the broker has told this very connection, which an ApiVersions probe brings up to date. */
enum share_support exchange_share_support(const struct exchange *e);

/* Ends: the request goes on unchanged, and its answer goes to whoever asked. */
void exchange_pass(struct exchange *e);

/* Ends: the same, for a Produce request, with acks set to all. */
void exchange_pass_forced(struct exchange *e);

/* Ends with this answer. An acks=0 client is sent nothing: the answer's errors are counted. */
void exchange_answer(struct exchange *e, struct slice body);

enum {
    EXCHANGE_HEAD_ROOM = 16
};

/* The same without a copy. It takes the buffer over, whose body follows EXCHANGE_HEAD_ROOM. */
void exchange_answer_in_place(struct exchange *e, struct buffer *room_and_body);

/* Ends by closing the connection, with a log line that has the cause. */
void exchange_abort(struct exchange *e, const char *cause);

/* The same for a request that `r` has failed to decode. */
void exchange_abort_malformed(struct exchange *e, const struct reader *r);

/* `body` has its addresses rewritten and is valid during the call. It is NULL when no answer will
 * come, and then the request may or may not have taken effect. */
typedef void exchange_answer_fn(void *context, const struct slice *body);

/* Sends a request of the same API and version through the later stages to the broker. It must be
 * one that gets an answer: not acks=0. */
void exchange_forward(struct exchange *e, struct slice body, exchange_answer_fn *done,
                      void *context);

/* The same for a request of any API. Not for the doors, which may be serving another instance. */
void exchange_ask(struct exchange *e, enum api_key key, int16_t version, struct slice body,
                  exchange_answer_fn *done, void *context);

/* Sends any request straight to the broker, with the client's rights. See also authz_probe.h. */
void exchange_probe(struct exchange *e, enum api_key key, int16_t version, struct slice body,
                    exchange_answer_fn *done, void *context);

typedef void exchange_event_fn(void *context);

/* Calls back once the broker has answered all of the connection's earlier requests. */
void exchange_await_turn(struct exchange *e, exchange_event_fn *ready, void *context);

/* For a stage that parks a request: calls back, once at most and never from within this call,
 * when another request waits behind it, the client has gone, or holdfast is stopping. */
void exchange_on_crowded(struct exchange *e, exchange_event_fn *crowded, void *context);

/* The same, but a quarter of a second later at most: for an answer that the client would otherwise
 * ask for again at once. */
void exchange_linger(struct exchange *e, exchange_event_fn *done, void *context);
