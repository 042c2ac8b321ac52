#include "proxy/queues/common/queue_request.h"

#include "base/hash.h"
#include "base/wire/list_groups.h"
#include "proxy/relay/authz_probe.h"

enum {
    /* Kafka allows 32,767, but a group's name is part of every key that its queues store. */
    GROUP_ID_BYTES_MAX = 255
};

void queue_request_init(struct queue_request *req, struct frontend_ctx *frontend,
                        struct request_ctx *ctx)
{
    void **state = request_ctx_connection_state(ctx);
    if (*state == NULL) {
        *state = mem_alloc(sizeof(struct conn_state));
    }
    const char *principal = request_ctx_peer(ctx)->principal;
    *req = (struct queue_request){
        .frontend = frontend,
        .ctx = ctx,
        .header = &request_ctx_request(ctx)->header,
        .peer = request_ctx_peer(ctx),
        .conn = *state,
        .former_worker_id = request_ctx_peer(ctx)->worker_id,
        .principal = principal != NULL ? hash_bytes(principal, strlen(principal)) : 0,
        .loop_mailbox = request_ctx_mailbox(ctx),
    };
}

static void on_verdict(void *context, enum probe_verdict verdict)
{
    struct queue_request *req = context;
    if (verdict == PROBE_UNANSWERED) {
        queue_request_abort(req, "the broker did not say whether the client may read its group");
        return;
    }
    if (verdict == PROBE_DENIED) {
        req->error_code = ERROR_GROUP_AUTHORIZATION_FAILED;
    }
    queue_request_route(req, (struct route_key){ROUTE_KEY_GROUP, .group = req->group}, req->next);
}

bool queue_request_group_is_usable(struct slice group)
{
    return group.size > 0 && group.size <= GROUP_ID_BYTES_MAX && !slice_contains(group, '\0');
}

void queue_request_admit(struct queue_request *req, struct slice group, queue_request_fn *next)
{
    if (!queue_request_group_is_usable(group)) {
        req->error_code = ERROR_INVALID_GROUP_ID;
        next(req);
    } else if (!req->frontend->is_open) {
        req->error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
        next(req);
    } else {
        req->next = next;
        req->group = group;
        probe_group_read(req->ctx, group, on_verdict, req);
    }
}

static void run_serve(struct task *task)
{
    struct queue_request *req = CONTAINER_OF(task, struct queue_request, task);
    req->has_returned = false;
    req->serve(req);
}

void queue_request_dispatch(struct queue_request *req, queue_request_fn *serve,
                            queue_request_fn *next)
{
    if (req->error_code != ERROR_NONE) {
        next(req);
        return;
    }
    CHECK(req->frontend->is_open);
    req->serve = serve;
    req->next = next;
    req->tasks_pending++;
    req->conn->has_dispatched = true;
    mailbox_post(runner_mailbox(req->frontend->runner), &req->task, run_serve);
}

static void dispatch_once_admitted(struct queue_request *req)
{
    queue_request_dispatch(req, req->serve, req->after_dispatch);
}

void queue_request_dispatch_group(struct queue_request *req, struct slice group,
                                  queue_request_fn *serve, queue_request_fn *next)
{
    req->serve = serve;
    req->after_dispatch = next;
    queue_request_admit(req, group, dispatch_once_admitted);
}

/* The request may end only when no task of its own is in a mailbox. */
static void end_task(struct queue_request *req)
{
    if (--req->tasks_pending == 0) {
        req->next(req);
    }
}

static void run_return(struct task *task)
{
    end_task(CONTAINER_OF(task, struct queue_request, task));
}

void queue_request_return(struct queue_request *req)
{
    req->has_returned = true;
    mailbox_post(req->loop_mailbox, &req->task, run_return);
}

static void run_unparked(struct task *task)
{
    end_task(CONTAINER_OF(task, struct queue_request, unpark_task));
}

static void run_unpark(struct task *task)
{
    struct queue_request *req = CONTAINER_OF(task, struct queue_request, unpark_task);
    if (!req->has_returned) {
        req->unpark(req);
    }
    mailbox_post(req->loop_mailbox, task, run_unparked);
}

static void on_pipelined(void *context)
{
    struct queue_request *req = context;
    if (req->tasks_pending > 0) {
        req->tasks_pending++;
        mailbox_post(runner_mailbox(req->frontend->runner), &req->unpark_task, run_unpark);
    }
}

void queue_request_on_pipelined(struct queue_request *req, queue_request_fn *unpark)
{
    req->unpark = unpark;
    request_ctx_on_pipelined(req->ctx, on_pipelined, req);
}

void queue_request_reserve_response(struct queue_request *req, size_t size)
{
    CHECK(req->response.size == 0);
    (void)buffer_reserve(&req->response, REQUEST_CTX_HEAD_ROOM + size);
    req->response.size = REQUEST_CTX_HEAD_ROOM;
    req->has_head_room = true;
}

void queue_request_respond(struct queue_request *req)
{
    struct buffer response = req->response; /* `req` is freed with its context */
    struct buffer_refs refs = req->refs;
    arena_fini(&req->arena);
    if (req->has_head_room) {
        request_ctx_respond_in_place(req->ctx, &response, &refs);
        return;
    }
    request_ctx_respond(req->ctx, buffer_slice(&response));
    buffer_fini(&response);
}

static void discard(struct queue_request *req)
{
    buffer_fini(&req->response);
    buffer_refs_fini(&req->refs);
    arena_fini(&req->arena);
}

void queue_request_respond_with(struct queue_request *req, struct slice body)
{
    discard(req);
    request_ctx_respond(req->ctx, body);
}

void queue_request_pass(struct queue_request *req)
{
    discard(req);
    request_ctx_pass(req->ctx);
}

void queue_request_abort(struct queue_request *req, const char *cause)
{
    discard(req);
    request_ctx_abort(req->ctx, cause);
}

bool queue_request_read_response(struct queue_request *req, const struct slice *body,
                                 struct reader *r)
{
    if (body == NULL) {
        queue_request_abort(req, "the broker did not answer");
        return false;
    }
    *r = api_reader(req->header->api_key, req->header->version, arena_slice(&req->arena, *body));
    return true;
}

bool queue_request_read_listing(struct queue_request *req, const struct slice *body,
                                struct list_groups_request *request,
                                struct list_groups_response *listing)
{
    int16_t version = req->header->version;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return false;
    }
    struct reader asked = request_ctx_reader(req->ctx);
    if (!list_groups_request_decode(&asked, version, &req->arena, request) ||
        !list_groups_response_decode(&r, version, &req->arena, listing)) {
        queue_request_abort(req, reader_ok(&asked) ? r.error : asked.error);
        return false;
    }
    return true;
}

static struct quota_client client_of(const struct queue_request *req)
{
    return (struct quota_client){req->peer->principal, req->header->client_id};
}

size_t queue_request_quota_room(const struct queue_request *req)
{
    return runner_quota_room(req->frontend->runner, client_of(req));
}

void queue_request_quota_charge(const struct queue_request *req, size_t bytes)
{
    runner_quota_charge(req->frontend->runner, client_of(req), bytes);
}
