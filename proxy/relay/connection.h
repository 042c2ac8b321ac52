/*
 * connection: one client, paired with one connection to the broker that it dialled.
 *
 * This header is private to the relay, whose files each take one part of the job:
 *
 *     handshake    the PROXY header and TLS, up to the client's first request
 *     upstream     reaching the broker
 *     admission    bounds a client until the broker has shown that it serves it
 *     relay_login  logs in for the client, where holdfast has credentials for that
 *     flow         moves frames one way; asks requests.c or responses.c what to do with each
 *     sender       merges the writes whose acks are forced, and keeps those with acks=0
 *     gate_hook    asks the recovery gate, and tells it which cluster the broker is of
 *     failover     ends connections to a cluster that was left, and keeps topic ids for clients
 *     request_ctx  requests in the hands of a filter
 *     authz_probe  what the broker says that the client may do
 *     remote_conn  a connection whose client and broker are on another instance
 *     connection   runs the others, and decides when and how to close
 *
 * A connection of holdfast's own has no client. It sends the writes that clients have left behind.
 *
 * All work happens in connection_run. Anything else only changes state and calls connection_wake,
 * so no function is ever re-entered, and only connection_run frees a connection.
 *
 * Closing loses nothing that either peer has sent. Requests that were read reach the broker, and
 * their responses the client; then the client's socket is half-closed, and read until it ends.
 * Closing a socket with unread bytes would reset it, and wipe responses on their way.
 *
 * Threads  Only its I/O thread's loop.
 */
#pragma once

#include "base/net/conn_side.h"
#include "base/wire/topic_aliases.h"
#include "proxy/relay/flow.h"
#include "proxy/relay/inflight.h"
#include "proxy/relay/io_thread.h"
#include "proxy/relay/relay_login.h"
#include "proxy/relay/request_ctx.h"
#include "proxy/relay/sasl_observer.h"
#include "proxy/relay/sender.h"

enum phase {
    PHASE_PROXY_HEADER,
    PHASE_TLS,
    PHASE_RELAYING,
    PHASE_CLOSED, /* both sockets; a filter may still hold a request context */
};

/* It only ever moves down this list. */
enum intake {
    INTAKE_OPEN,
    INTAKE_DRAINING, /* takes only acks=0 writes: any other request will be sent again */
    INTAKE_DISCARDING,
};

struct admission {
    struct list_link large; /* in the I/O thread's large_logins */
    size_t held_bytes;
    bool is_admitted;       /* the broker serves this connection, and the rest no longer counts */
    bool has_remote_source; /* by its PROXY header */
    bool needs_login;       /* since it may not use the relay's certificate or credentials */
    bool is_denied_credentials;
    bool has_begun_login;
};

/* What is known of a Produce request that has begun, and has not been taken yet. */
struct next_write {
    enum produce_plan plan;
    bool is_planned;
    bool is_acks0; /* and is being collected */
};

struct connection {
    struct io_thread *thread;
    struct list_link all;
    struct list_link woken;

    enum phase phase;
    enum intake intake;
    struct peer peer;
    struct conn_side client;
    struct conn_side broker;
    struct flow requests;
    struct flow responses;
    struct inflight inflight;

    struct remote_conn *remote;     /* NULL for a connection with sockets */
    struct upstream *upstream;      /* while the broker is being reached */
    struct request_ctx *ctx;        /* the innermost one that is open */
    struct sender *sender;          /* once the connection has had a write for it */
    struct iobuf reply;             /* a filter's response, which waits for all earlier ones */
    struct buffer_refs *reply_refs; /* or NULL */
    void *filter_states[FILTERS_MAX];

    /* Each is a value that its counterpart in `struct shared` has had. */
    uint64_t gate_cleared;    /* when the gate was wholly open to this connection */
    uint64_t gate_identified; /* when its broker last named its cluster */
    uint64_t gate_bound;      /* when gate_hook_bind was first called; or 0 */
    uint64_t gate_closings;
    int64_t failover_serial; /* as its broker was dialled */

    struct admission admission;
    struct sasl_observer sasl;
    struct relay_login *relay_login; /* NULL unless holdfast may log in for the client */
    struct buffer subject;           /* that the broker is shown, or empty: see client_subject.h */
    enum login login; /* on a connection of holdfast's own, that of the writes' client */
    struct next_write next_write;
    struct acl_grant *acl_cache; /* what probes have shown the client to have */
    struct versions versions;

    uint32_t age_ms;
    uint32_t closing_ms;      /* since a closing connection last made progress */
    uint32_t half_closed_ms;  /* since the client's socket was half-closed */
    uint32_t quiet_ms;        /* of that, since its last acks=0 write */
    uint32_t stand_in_ms;     /* since a stand-in first responded */
    uint32_t bootstrap_index; /* which address was dialled */
    uint32_t pipeline_depth;  /* see sender_should_queue; 0 until it is known */
    bool is_own;
    bool has_kept_writes; /* ever */
    bool has_stand_in;    /* its client dialled a broker that the cluster lacks since a failover */
    bool keeps_topic_ids; /* its client is shown those from before a failover */
    bool client_has_sent;
    bool broker_has_sent;
    bool awaits_login_step;
    bool expects_streamed;  /* the newest in flight is the request that is being streamed */
    bool spares_collected;  /* a request was being collected when the drain began */
    bool responses_are_cut; /* one was lost, so no later one may be sent */
    bool has_cut_request;   /* the broker would take the next bytes for the rest of it */
    bool is_half_closed;
    bool client_left_first;
    bool is_running;
    bool runs_again;
};

/* Takes over `fd`. */
void connection_open(struct io_thread *w, int fd, const struct peer *peer);

void connection_open_own(struct io_thread *w, struct own_conn own);

/* A transport's callback. */
void connection_on_ready(void *connection);

/* Whether its client has just been told to reconnect, and may have sent more than has been read. */
bool connection_awaits_client_end(const struct connection *c);

/* Does all that can be done now, and may free the connection. */
void connection_run(struct connection *c);

/* Tells the filters that it is gone. */
void connection_leave_filters(struct connection *c);

/* Has connection_run called soon. */
void connection_wake(struct connection *c);

/* Counts TICK_MS against every deadline that is running. */
void connection_tick(struct connection *c);

/* Notes that the broker is being sent this request, and will answer it. */
void connection_expect(struct connection *c, const struct request_header *header,
                       enum disposition disposition);

/* Sends a whole request, which takes over the frame. It waits for a login that is under way. */
void connection_send_request(struct connection *c, struct iobuf *frame);

/* Whether the broker would take the next bytes for the rest of a request. */
static inline bool connection_is_within_request(const struct connection *c)
{
    return c->has_cut_request || (c->requests.body_left > 0 && !c->requests.drops_body);
}

/* Asks the client to reconnect, once it has its responses. */
void connection_drain(struct connection *c);

/* These three count and log a close. The first ends a client that broke the protocol, the second
 * gives up on the broker, and the third closes both sockets without draining. */
PRINTF_LIKE(3)
void connection_refuse(struct connection *c, enum close_reason reason, const char *format, ...);
PRINTF_LIKE(3)
void connection_lose_broker(struct connection *c, enum close_reason reason, const char *format,
                            ...);
PRINTF_LIKE(3)
void connection_cut(struct connection *c, enum close_reason reason, const char *format, ...);

static inline const struct limit_settings *connection_limits(const struct connection *c)
{
    return &c->thread->setup.settings->limits;
}

static inline struct log *connection_log(const struct connection *c)
{
    return c->thread->shared->env->log;
}

static inline struct budget *connection_budget(const struct connection *c)
{
    return c->thread->buffers.budget;
}

/* handshake.c */
void handshake_begin(struct connection *c);
void handshake_step(struct connection *c);

/* upstream.c */
void upstream_begin(struct connection *c);
void upstream_step(struct connection *c);
void upstream_tick(struct connection *c);
void upstream_end(struct connection *c);

/* If a bootstrap address has left this connection unanswered, the next one starts at another. */
void upstream_skip_silent_bootstrap(struct connection *c);

/* admission.c: all but admission_see_login are for a connection that is not yet admitted. */

/* At the first request, with the settings that the broker is dialled with. */
void admission_begin(struct connection *c);
void admission_end(struct connection *c);

/* Returns false after refusing the connection. */
MUST_USE bool admission_check(struct connection *c, enum api_key key);

/* Returns true after asking the broker whether it serves the client: the request must then wait. */
bool admission_probe(struct connection *c, const struct request_header *header, size_t frame_size);

/* Makes room for the request that is to be collected, or refuses the connection. */
void admission_reserve(struct connection *c);

/* After each run. It may close other connections. */
void admission_count_memory(struct connection *c);

void admission_see_response(struct connection *c, enum api_key key);
void admission_see_login(struct connection *c, enum mechanism mechanism);

/* requests.c */
extern const struct flow_rules request_rules;

enum produce_plan requests_ask_filter(struct connection *c, const struct request_header *header,
                                      const struct produce_head *head, const struct reader *topics);

/* responses.c */
extern const struct flow_rules response_rules;

/* request_ctx.c */
bool request_ctx_is_wanted(const struct connection *c, enum api_key key);

/* Takes over a whole frame, whose header has been checked. */
void request_ctx_open(struct connection *c, struct iobuf frame);

/* The same for a request that is not yet in a frame. */
void request_ctx_open_body(struct connection *c, const struct request_header *header,
                           struct slice body);

/* As request_ctx_open, for the first filter whether it wants the request or not. */
void request_ctx_open_first(struct connection *c, struct iobuf frame);

/* The same for a write with acks=0 that the sender accepts, and has been prepared for. */
void request_ctx_open_to_keep(struct connection *c, struct iobuf frame, bool skips_gate);

/* Sends the sender's request through the filters. `done` must end the connection's open context. */
void request_ctx_send_own(struct connection *c, struct iobuf frame, bool is_screened,
                          request_ctx_response_fn *done, void *context);

/* A request context with no request of the client's, in which the relay may probe for itself. */
struct request_ctx *request_ctx_open_own(struct connection *c, const struct request_header *header);
void request_ctx_end_own(struct request_ctx *ctx);

void request_ctx_tick(struct connection *c);

/* Gives the open request context the response to its forward or probe, or NULL. */
void request_ctx_deliver(struct connection *c, const struct slice *body);

void request_ctx_drop_reply(struct connection *c);
/* Makes the callbacks that have fallen due, and sends a reply whose turn has come. */
void request_ctx_step(struct connection *c);

struct connection *request_ctx_connection(const struct request_ctx *ctx);

/* gate_hook.c */

/* The hot path: whether the gate has nothing to say about this connection's requests. */
static inline bool gate_hook_is_clear(const struct connection *c)
{
    return c->gate_cleared ==
           atomic_load_explicit(&c->thread->shared->gate_changes, memory_order_acquire);
}

/* Drains a connection that is older than the gate's last closing, or has lapsed. */
void gate_hook_drain_if_stale(struct connection *c);

/* Returns true after asking the broker for its cluster's id: the request must then wait. */
bool gate_hook_identify(struct connection *c, const struct request_header *header);
enum gate_decision gate_hook_screen(struct connection *c, const struct request_header *header);

/* failover.c */

/* Gives up a broker that was dialled before the last failover, and then returns true. */
bool failover_drop_broker(struct connection *c);

void failover_tick(struct connection *c);

/* The client has named its software. */
void failover_see_software(struct connection *c);

/* Whether such a message of this client has topic ids to replace, and the replacement. */
static inline bool failover_replaces_ids(const struct connection *c, enum api_key key,
                                         int16_t version, enum message_direction direction)
{
    return c->keeps_topic_ids && topic_aliases_apply_to(key, version, direction);
}

void failover_replace_ids(const struct connection *c, enum api_key key, int16_t version,
                          enum message_direction direction, uint8_t *body, size_t size);

/* authz_probe.c */
void probe_forget(struct connection *c);
