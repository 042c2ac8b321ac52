#include "proxy/queues/common/queue_request.h"

#include "base/hash.h"
#include "proxy/relay/authz_probe.h"

enum {
    /* Kafka allows 32,767, but a group's name is part of every key that its queues store. */
    GROUP_ID_BYTES_MAX = 255
};

void queue_request_init(struct queue_request *call, struct frontend_ctx *doorway,
                        struct request_ctx *e)
{
    void **state = request_ctx_connection_state(e);
    if (*state == NULL) {
        *state = mem_alloc(sizeof(struct conn_state));
    }
    const char *principal = request_ctx_peer(e)->principal;
    *call = (struct queue_request){
        .doorway = doorway,
        .exchange = e,
        .header = &request_ctx_request(e)->header,
        .peer = request_ctx_peer(e),
        .caller = *state,
        .principal = principal != NULL ? hash_bytes(principal, strlen(principal)) : 0,
        .home = request_ctx_mailbox(e),
    };
}

static void on_verdict(void *context, enum probe_verdict verdict)
{
    struct queue_request *call = context;
    if (verdict == PROBE_UNANSWERED) {
        queue_request_abort(call, "the broker did not say whether the client may read its group");
        return;
    }
    if (verdict == PROBE_DENIED) {
        call->error_code = ERROR_GROUP_AUTHORIZATION_FAILED;
    }
    queue_request_place(call, (struct route_key){ROUTE_KEY_GROUP, .group = call->group},
                        call->next);
}

bool queue_request_group_is_usable(struct slice group)
{
    return group.size > 0 && group.size <= GROUP_ID_BYTES_MAX && !slice_contains(group, '\0');
}

void queue_request_admit(struct queue_request *call, struct slice group, queue_request_fn *next)
{
    if (!queue_request_group_is_usable(group)) {
        call->error_code = ERROR_INVALID_GROUP_ID;
        next(call);
    } else if (!call->doorway->is_open) {
        call->error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
        next(call);
    } else {
        call->next = next;
        call->group = group;
        probe_group_read(call->exchange, group, on_verdict, call);
    }
}

static void run_serve(struct task *task)
{
    struct queue_request *call = CONTAINER_OF(task, struct queue_request, task);
    call->has_returned = false;
    call->serve(call);
}

void queue_request_visit(struct queue_request *call, queue_request_fn *serve,
                         queue_request_fn *next)
{
    if (call->error_code != ERROR_NONE) {
        next(call);
        return;
    }
    CHECK(call->doorway->is_open);
    call->serve = serve;
    call->next = next;
    call->tasks_away++;
    call->caller->has_visited = true;
    mailbox_post(runner_mailbox(call->doorway->runner), &call->task, run_serve);
}

static void visit_once_admitted(struct queue_request *call)
{
    queue_request_visit(call, call->serve, call->after_visit);
}

void queue_request_visit_group(struct queue_request *call, struct slice group,
                               queue_request_fn *serve, queue_request_fn *next)
{
    call->serve = serve;
    call->after_visit = next;
    queue_request_admit(call, group, visit_once_admitted);
}

/* The call may end only when no task of its own is in a mailbox. */
static void come_home(struct queue_request *call)
{
    if (--call->tasks_away == 0) {
        call->next(call);
    }
}

static void run_return(struct task *task)
{
    come_home(CONTAINER_OF(task, struct queue_request, task));
}

void queue_request_return(struct queue_request *call)
{
    call->has_returned = true;
    mailbox_post(call->home, &call->task, run_return);
}

static void run_hurried(struct task *task)
{
    come_home(CONTAINER_OF(task, struct queue_request, hurry_task));
}

static void run_hurry(struct task *task)
{
    struct queue_request *call = CONTAINER_OF(task, struct queue_request, hurry_task);
    if (!call->has_returned) {
        call->hurry(call);
    }
    mailbox_post(call->home, task, run_hurried);
}

static void on_crowded(void *context)
{
    struct queue_request *call = context;
    if (call->tasks_away > 0) {
        call->tasks_away++;
        mailbox_post(runner_mailbox(call->doorway->runner), &call->hurry_task, run_hurry);
    }
}

void queue_request_on_crowded(struct queue_request *call, queue_request_fn *hurry)
{
    call->hurry = hurry;
    request_ctx_on_crowded(call->exchange, on_crowded, call);
}

void queue_request_expect_answer(struct queue_request *call, size_t size)
{
    CHECK(call->answer.size == 0);
    (void)buffer_reserve(&call->answer, REQUEST_CTX_HEAD_ROOM + size);
    call->answer.size = REQUEST_CTX_HEAD_ROOM;
    call->has_head_room = true;
}

void queue_request_answer(struct queue_request *call)
{
    struct buffer answer = call->answer; /* the call goes with its exchange */
    arena_fini(&call->arena);
    if (call->has_head_room) {
        request_ctx_answer_in_place(call->exchange, &answer);
        return;
    }
    request_ctx_answer(call->exchange, buffer_slice(&answer));
    buffer_fini(&answer);
}

void queue_request_answer_with(struct queue_request *call, struct slice body)
{
    buffer_fini(&call->answer);
    arena_fini(&call->arena);
    request_ctx_answer(call->exchange, body);
}

void queue_request_pass(struct queue_request *call)
{
    buffer_fini(&call->answer);
    arena_fini(&call->arena);
    request_ctx_pass(call->exchange);
}

void queue_request_abort(struct queue_request *call, const char *cause)
{
    buffer_fini(&call->answer);
    arena_fini(&call->arena);
    request_ctx_abort(call->exchange, cause);
}

bool queue_request_read_answer(struct queue_request *call, const struct slice *body,
                               struct reader *r)
{
    if (body == NULL) {
        queue_request_abort(call, "the broker did not answer");
        return false;
    }
    *r = api_reader(call->header->api_key, call->header->version, arena_slice(&call->arena, *body));
    return true;
}

bool queue_request_read_listing(struct queue_request *call, const struct slice *body,
                                struct list_groups_request *request,
                                struct list_groups_response *listing)
{
    int16_t version = call->header->version;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return false;
    }
    struct reader asked = request_ctx_reader(call->exchange);
    if (!list_groups_request_decode(&asked, version, &call->arena, request) ||
        !list_groups_response_decode(&r, version, &call->arena, listing)) {
        queue_request_abort(call, reader_ok(&asked) ? r.error : asked.error);
        return false;
    }
    return true;
}
