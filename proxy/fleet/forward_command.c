#include "proxy/fleet/forward_command.h"

#include "proxy/fleet/command_json.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/queue_json.h"
#include "proxy/fleet/router.h"

#define LIST_COMMAND "{\"order\":\"list\"}"

/* A listing that waits for the queues of the other instances. */
struct fleet_listing {
    json_t *json;
    size_t pending_count;
    struct command *command;
};

/* One command that is sent to another instance. From its task on, it is the fleet's loop's. */
struct forwarded_command {
    struct router router;
    struct task task;
    char *text;
    json_t *result; /* NULL unless that instance has responded */
    struct queue_command *q;
    struct fleet_listing *listing; /* in place of `q` */
};

static void forward(struct fleet *fleet, struct route_key key, struct forwarded_command command);
static void start_routing(struct task *task);
static void send_command(struct router *router);
static bool on_peer_message(struct router *router, const struct peer_message *m);
static void on_end(struct router *router, enum router_end end);
static void end_queue_command(const struct forwarded_command *f, enum router_end end);
static void add_to_listing(struct forwarded_command *f, enum router_end end);

void fleet_submit_command(struct fleet *fleet, struct queue_command *q)
{
    if (!fleet->is_shared) {
        runner_submit_command(fleet->runner, q);
        return;
    }
    json_t *request = command_json_encode(q);
    forward(fleet, (struct route_key){ROUTE_KEY_GROUP, .group = slice_of(q->group)},
            (struct forwarded_command){.text = field_encode(request), .q = q});
    json_decref(request);
}

void fleet_list_queues(struct fleet *fleet, struct command *command)
{
    json_t *json =
        json_pack("{s:o,s:o}", "queues", queues_json(fleet->runner, fleet_instance(fleet)),
                  "warnings", fleet->is_shared ? fleet_gaps(fleet) : json_array());
    struct arena arena = {0};
    size_t count = 0;
    const struct uuid *owners = fleet->is_shared ? fleet_other_owners(fleet, &arena, &count) : NULL;
    if (count == 0) {
        command_finish(command, json);
    } else {
        struct fleet_listing *listing = mem_alloc(sizeof *listing);
        *listing = (struct fleet_listing){json, count, command};
        for (size_t i = 0; i < count; i++) {
            forward(
                fleet, (struct route_key){ROUTE_KEY_INSTANCE, .id = owners[i]},
                (struct forwarded_command){.text = mem_string(LIST_COMMAND), .listing = listing});
        }
    }
    arena_fini(&arena);
}

static void forward(struct fleet *fleet, struct route_key key, struct forwarded_command command)
{
    struct forwarded_command *f = mem_alloc(sizeof *f);
    *f = command;
    f->router = (struct router){.fleet = fleet,
                                .loop = remote_conns_loop(fleet->remote_conns),
                                .clients = peer_clients_new(),
                                .key = key,
                                .open = send_command,
                                .on_message = on_peer_message,
                                .end = on_end};
    fleet->loop_work_count++;
    mailbox_post(f->router.loop->mailbox, &f->task, start_routing);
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
    struct forwarded_command *f = CONTAINER_OF(router, struct forwarded_command, router);
    f->result = m->kind == PEER_MESSAGE_RESULT ? field_decode(m->body) : NULL;
    if (f->result == NULL) {
        return false;
    }
    router_finish(router);
    on_end(router, ROUTER_ELSEWHERE);
    return true;
}

static void on_end(struct router *router, enum router_end end)
{
    struct forwarded_command *f = CONTAINER_OF(router, struct forwarded_command, router);
    if (f->listing != NULL) {
        add_to_listing(f, end);
    } else {
        end_queue_command(f, end);
    }
    json_decref(f->result);
    peer_clients_free(router->clients, false);
    router->fleet->loop_work_count--;
    free(f->text);
    free(f);
}

static void end_queue_command(const struct forwarded_command *f, enum router_end end)
{
    struct queue_command *q = f->q;
    if (f->result != NULL) {
        command_json_decode_result(q, f->result);
        q->command.done(&q->command);
    } else if (end == ROUTER_FAILED) {
        q->command.failure = f->router.failure;
        command_finish(&q->command, command_fail(&q->command, COMMAND_UNAVAILABLE));
    } else {
        /* The group is here, or it is nowhere and the runner says so. */
        runner_submit_command(f->router.fleet->runner, q);
    }
}

static void add_to_listing(struct forwarded_command *f, enum router_end end)
{
    struct fleet_listing *listing = f->listing;
    json_array_extend(json_object_get(listing->json, "queues"),
                      json_object_get(f->result, "queues"));
    if (end == ROUTER_FAILED) {
        field_append_format(json_object_get(listing->json, "warnings"),
                            "some queues are missing: %s", f->router.failure.cause);
    }
    if (--listing->pending_count == 0) {
        command_finish(listing->command, listing->json);
        free(listing);
    }
}
