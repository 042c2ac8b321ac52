#include "proxy/fleet/forward_command.h"

#include "proxy/fleet/command_json.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/queue_json.h"
#include "proxy/fleet/router.h"

#define LIST_COMMAND "{\"order\":\"list\"}"

static struct loop *loop_of(const struct fleet *fleet)
{
    return remote_conns_loop(fleet->remote_conns);
}

/* Takes over `json`. */
static const char *text_of(json_t *json, struct arena *arena)
{
    char *dump = json_dumps(json, JSON_COMPACT);
    const char *text = arena_string(arena, slice_of(dump != NULL ? dump : "{}"));
    free(dump);
    json_decref(json);
    return text;
}

static json_t *json_of(struct slice text)
{
    return json_loadb((const char *)text.data, text.size, 0, NULL);
}

static json_t *own_queues(struct fleet *fleet)
{
    return queues_json(fleet->runner, fleet_instance(fleet));
}

/* Sending. The callbacks run on the fleet's loop. */

/* One command that is sent to another instance. */
struct forwarded_command {
    struct router router;
    struct task task;
    struct arena arena;
    const char *text;
    void *context;
    /* `result` is NULL if there is none, and then `end` says why. */
    void (*done)(struct forwarded_command *f, json_t *result, enum router_end end);
};

/* A listing that waits for the queues of the other instances. */
struct fleet_listing {
    struct task task;
    struct fleet *fleet;
    json_t *json;
    size_t pending_count;
    struct command *command;
};

static void on_command_result(struct forwarded_command *f, json_t *result, enum router_end end);
static void request_listings(struct task *task);
static void on_listing_result(struct forwarded_command *f, json_t *result, enum router_end end);
static void count_listing_done(struct fleet_listing *listing);
static void forward_begin(struct forwarded_command *f, struct fleet *fleet, struct route_key key);
static void start_routing(struct task *task);
static void send_command(struct router *router);
static bool on_peer_message(struct router *router, const struct peer_message *m);
static void on_unsent(struct router *router, enum router_end end);
static void forward_end(struct router *router, json_t *result, enum router_end end);

void fleet_submit_command(struct fleet *fleet, struct queue_command *q)
{
    if (!fleet->is_shared) {
        runner_submit_command(fleet->runner, q);
        return;
    }
    struct forwarded_command *f = mem_alloc(sizeof *f);
    f->text = text_of(command_json_encode(q), &f->arena);
    f->context = q;
    f->done = on_command_result;
    forward_begin(f, fleet, (struct route_key){ROUTE_KEY_GROUP, .group = slice_of(q->group)});
}

static void on_command_result(struct forwarded_command *f, json_t *result, enum router_end end)
{
    struct queue_command *q = f->context;
    if (result != NULL) {
        command_json_decode_result(q, result);
        q->command.done(&q->command);
    } else if (end == ROUTER_FAILED) {
        q->command.failure = f->router.failure;
        command_finish(&q->command, command_fail(&q->command, COMMAND_UNAVAILABLE));
    } else {
        /* The group is here, or it is nowhere and the runner says so. */
        runner_submit_command(f->router.fleet->runner, q);
    }
}

void fleet_list_queues(struct fleet *fleet, struct command *command)
{
    json_t *json = json_pack("{s:o,s:o}", "queues", own_queues(fleet), "warnings",
                             fleet->is_shared ? fleet_gaps(fleet) : json_array());
    if (!fleet->is_shared) {
        command_finish(command, json);
        return;
    }
    struct fleet_listing *listing = mem_alloc(sizeof *listing);
    *listing = (struct fleet_listing){
        .fleet = fleet, .json = json, .pending_count = 1, .command = command};
    fleet->loop_work_count++;
    mailbox_post(loop_of(fleet)->mailbox, &listing->task, request_listings);
}

static void request_listings(struct task *task)
{
    struct fleet_listing *listing = CONTAINER_OF(task, struct fleet_listing, task);
    struct fleet *fleet = listing->fleet;
    struct arena arena = {0};
    size_t count = 0;
    const struct uuid *owners = fleet_other_owners(fleet, &arena, &count);
    listing->pending_count += count;
    for (size_t i = 0; i < count; i++) {
        struct forwarded_command *f = mem_alloc(sizeof *f);
        *f = (struct forwarded_command){
            .text = LIST_COMMAND, .context = listing, .done = on_listing_result};
        forward_begin(f, fleet, (struct route_key){ROUTE_KEY_INSTANCE, .id = owners[i]});
    }
    arena_fini(&arena);
    count_listing_done(listing);
    fleet->loop_work_count--;
}

static void on_listing_result(struct forwarded_command *f, json_t *result, enum router_end end)
{
    struct fleet_listing *listing = f->context;
    json_array_extend(json_object_get(listing->json, "queues"), json_object_get(result, "queues"));
    if (end == ROUTER_FAILED) {
        failure_wrap(&f->router.failure, "some queues are missing");
        json_array_append_new(json_object_get(listing->json, "warnings"),
                              json_text(slice_of(f->router.failure.cause)));
    }
    count_listing_done(listing);
}

static void count_listing_done(struct fleet_listing *listing)
{
    if (--listing->pending_count == 0) {
        command_finish(listing->command, listing->json);
        free(listing);
    }
}

static void forward_begin(struct forwarded_command *f, struct fleet *fleet, struct route_key key)
{
    f->router = (struct router){.fleet = fleet,
                                .loop = loop_of(fleet),
                                .clients = peer_clients_new(),
                                .key = key,
                                .open = send_command,
                                .on_message = on_peer_message,
                                .end = on_unsent};
    fleet->loop_work_count++;
    mailbox_post(loop_of(fleet)->mailbox, &f->task, start_routing);
}

static void start_routing(struct task *task)
{
    router_begin(&CONTAINER_OF(task, struct forwarded_command, task)->router);
}

static void send_command(struct router *router)
{
    const struct forwarded_command *f = CONTAINER_OF(router, struct forwarded_command, router);
    router_send(router, &(struct peer_message){PEER_MESSAGE_COMMAND, .body = slice_of(f->text)});
}

static bool on_peer_message(struct router *router, const struct peer_message *m)
{
    json_t *result = m->kind == PEER_MESSAGE_RESULT ? json_of(m->body) : NULL;
    if (result == NULL) {
        return false;
    }
    router_finish(router);
    forward_end(router, result, ROUTER_ELSEWHERE);
    return true;
}

static void on_unsent(struct router *router, enum router_end end)
{
    forward_end(router, NULL, end);
}

/* Takes over `result`. */
static void forward_end(struct router *router, json_t *result, enum router_end end)
{
    struct forwarded_command *f = CONTAINER_OF(router, struct forwarded_command, router);
    struct fleet *fleet = router->fleet;
    f->done(f, result, end);
    json_decref(result);
    peer_clients_free(router->clients, false);
    arena_fini(&f->arena);
    free(f);
    fleet->loop_work_count--;
}

/* Receiving. */

struct peer_command {
    struct router router;
    struct queue_command queue;
    struct task task;
    struct peer_message message;
    void (*respond)(void *context, const struct peer_message *m); /* NULL once it is abandoned */
    void *context;
};

static void on_owner_found(struct router *router, enum router_end end);
static void on_executed(struct command *command);
static void peer_command_end(struct peer_command *p, json_t *result);
static void respond_on_loop(struct task *task);

struct peer_command *
peer_command_begin(struct fleet *fleet, struct slice text,
                   void (*respond)(void *context, const struct peer_message *m), void *context)
{
    json_t *request = json_of(text);
    if (!json_is_object(request)) {
        json_decref(request);
        return NULL;
    }
    struct peer_command *p = mem_alloc(sizeof *p);
    p->router = (struct router){fleet, loop_of(fleet), .end = on_owner_found};
    p->queue.command.done = on_executed;
    p->respond = respond;
    p->context = context;
    if (strcmp(field_text(request, "order"), "list") == 0) {
        peer_command_end(p, json_pack("{s:o}", "queues", own_queues(fleet)));
    } else if (!command_json_decode(&p->queue, request)) {
        on_executed(&p->queue.command);
    } else {
        p->router.key = (struct route_key){ROUTE_KEY_GROUP, .group = slice_of(p->queue.group),
                                           .is_local_only = true};
        fleet->loop_work_count++;
        router_begin(&p->router);
    }
    json_decref(request);
    return p;
}

static void on_owner_found(struct router *router, enum router_end end)
{
    struct peer_command *p = CONTAINER_OF(router, struct peer_command, router);
    struct fleet *fleet = router->fleet;
    if (end == ROUTER_HERE) {
        runner_submit_command(fleet->runner, &p->queue);
    } else {
        peer_command_end(p, NULL);
    }
    fleet->loop_work_count--;
}

static void on_executed(struct command *command)
{
    struct peer_command *p = CONTAINER_OF(command, struct peer_command, queue.command);
    peer_command_end(p, command_json_encode_result(&p->queue, p->router.fleet->env->instance_id));
}

/* Any thread. Takes over `result`, which is NULL for a group that is not here. */
static void peer_command_end(struct peer_command *p, json_t *result)
{
    p->message.kind = result != NULL ? PEER_MESSAGE_RESULT : PEER_MESSAGE_MOVED;
    if (result != NULL) {
        p->message.body = slice_of(text_of(result, &p->queue.arena));
    }
    mailbox_post(p->router.loop->mailbox, &p->task, respond_on_loop);
}

static void respond_on_loop(struct task *task)
{
    struct peer_command *p = CONTAINER_OF(task, struct peer_command, task);
    if (p->respond != NULL) {
        p->respond(p->context, &p->message);
    }
    arena_fini(&p->queue.arena);
    free(p);
}

void peer_command_abandon(struct peer_command *p)
{
    p->respond = NULL;
}
