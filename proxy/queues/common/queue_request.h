/*
 * queue_request: one request on its way through a front end: authorised on the connection's loop,
 * served on the runner's thread, and answered on the loop again.
 *
 * Ownership  A handler embeds it in its own struct, in the arena of the request_ctx. It ends it
 *            exactly once, with queue_request_respond, _pass or _abort, which frees both.
 * Threads    The loop, except where a function says otherwise. From queue_request_dispatch to
 *            queue_request_return the request and all that it points to are the runner's.
 */
#pragma once

#include "base/context.h"
#include "base/wire/errors.h"
#include "base/wire/list_groups.h"
#include "proxy/fleet/router.h"
#include "proxy/queues/common/conn_state.h"
#include "proxy/relay/request_ctx.h"
#include "shadow/runner/runner.h"

/* What both front ends depend on. */
struct frontend_ctx {
    const struct context *env;
    struct runner *runner;
    struct fleet *fleet;          /* NULL unless the store is shared */
    atomic_bool is_open;          /* the runner has started */
    struct compressor compressor; /* the runner's thread's */
};

struct queue_request;

typedef void queue_request_fn(struct queue_request *req);

struct queue_request {
    struct frontend_ctx *frontend;
    struct request_ctx *ctx;
    const struct request_header *header;
    const struct peer *peer;
    struct conn_state *conn;
    uint64_t principal; /* a keyed hash of the peer's, or 0 when that is not known */

    bool creates_group;  /* it may begin a group, which must then be given an owner */
    bool is_impatient;   /* its client gives up on a heartbeat that is held for an interval */
    bool needs_owner;    /* if its owner is out of reach, it fails rather than find nothing here */
    uint64_t member_key; /* see queue_request_set_member; or 0 */
    uint64_t former_worker_id; /* of the member that its connection last spoke for; or 0 */

    int16_t error_code;      /* why the whole request is refused */
    struct arena arena;      /* unlike the context's, also for the runner's thread */
    struct buffer response;  /* the body that queue_request_respond sends */
    bool has_head_room;      /* before the body, in the same buffer */
    struct buffer_refs refs; /* of a response that has that */

    struct slice group; /* that it is being admitted to */
    struct mailbox *loop_mailbox;
    struct task task;
    struct task unpark_task;
    queue_request_fn *serve;
    queue_request_fn *unpark;
    queue_request_fn *next;
    queue_request_fn *after_dispatch;
    unsigned tasks_pending; /* the loop's */
    bool has_returned;      /* the runner's */
};

void queue_request_init(struct queue_request *req, struct frontend_ctx *frontend,
                        struct request_ctx *ctx);

bool queue_request_group_is_usable(struct slice group);

/* Sets the request's error unless the front ends are open and the client may read the group, then
 * calls `next` by way of queue_request_route. If the broker does not say, the request is aborted
 * instead. */
void queue_request_admit(struct queue_request *req, struct slice group, queue_request_fn *next);

/* Calls `next` unless another instance owns what the request is about. That instance then serves
 * the whole request, and `req` ends with its response. A request that has an error stays here. One
 * that creates a group, or needs its owner, gets ERROR_COORDINATOR_LOAD_IN_PROGRESS if no owner can
 * be reached.
 */
void queue_request_route(struct queue_request *req, struct route_key key, queue_request_fn *next);

/* Whether the joins on its connection have found no owner for as long as workers are left to wait
 * without an error. Then the fleet's store is down, or no instance owns queues. */
bool queue_request_lacks_owner(const struct queue_request *req);

/* Before a commit or a heartbeat is routed. Once a commit has missed its owner, the requests of
 * that member in that generation stay here too, until it joins again: some clients heed only a
 * heartbeat, and the owner would take their next commit for an accept of what this one released. */
void queue_request_set_member(struct queue_request *req, struct slice member_id,
                              int32_t generation);
/* What a queue knows a member by. It is the same in every process, and never 0. */
uint64_t queue_request_worker_id(struct slice member_id);

/* FLEET_ROUTE_HERE without a fleet. */
enum fleet_route frontend_ctx_find_group(const struct frontend_ctx *frontend, struct slice group);

/* Runs `serve` on the runner's thread, and `next` here once that has led to queue_request_return. A
 * request that has an error goes straight to `next`. The front ends must be open. */
void queue_request_dispatch(struct queue_request *req, queue_request_fn *serve,
                            queue_request_fn *next);

/* queue_request_admit, then queue_request_dispatch. */
void queue_request_dispatch_group(struct queue_request *req, struct slice group,
                                  queue_request_fn *serve, queue_request_fn *next);

/* Before dispatching a request that may be parked: `unpark` runs on the runner's thread if the
 * connection has another request waiting, and this one has not returned. */
void queue_request_on_pipelined(struct queue_request *req, queue_request_fn *unpark);

/* The runner's thread: hands the request back to its loop. */
void queue_request_return(struct queue_request *req);

/* Before a large response is written, on either thread: spares it a copy, if it fits in `size`. */
void queue_request_reserve_response(struct queue_request *req, size_t size);

void queue_request_respond(struct queue_request *req);
void queue_request_respond_with(struct queue_request *req,
                                struct slice body); /* `body` is not the request's own */
void queue_request_pass(struct queue_request *req);
void queue_request_abort(struct queue_request *req, const char *cause);

/* Opens a reader on a broker's response to the request's own API. Without one, it aborts the
 * request and returns false. */
MUST_USE bool queue_request_read_response(struct queue_request *req, const struct slice *body,
                                          struct reader *r);

/* The same for ListGroups, whose request and response it decodes. */
MUST_USE bool queue_request_read_listing(struct queue_request *req, const struct slice *body,
                                         struct list_groups_request *request,
                                         struct list_groups_response *listing);

/* On the runner's thread: what the client's consumer_byte_rate lets it be sent now, and has been.
 */
size_t queue_request_quota_room(const struct queue_request *req);
void queue_request_quota_charge(const struct queue_request *req, size_t bytes);
