#include "proxy/fleet/forward_command.h"

#include "proxy/fleet/command_json.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/queue_json.h"
#include "proxy/fleet/router.h"

#define LIST_ORDER "{\"order\":\"list\"}"

static struct loop *loop_of(const struct fleet *fleet)
{
    return stand_ins_loop(fleet->stand_ins);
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

/* Sending. */

struct forward_command {
    struct router pursuit;
    struct task task;
    struct arena arena;
    const char *text;
    void *subject;
    /* `report` is NULL if there is none, and then `end` says why. */
    void (*done)(struct forward_command *errand, json_t *report, enum router_end end);
};

static struct forward_command *forward_command_of(struct router *p)
{
    return CONTAINER_OF(p, struct forward_command, pursuit);
}

static void forward_command_end(struct forward_command *errand, json_t *report, enum router_end end)
{
    struct fleet *fleet = errand->pursuit.fleet;
    errand->done(errand, report, end);
    json_decref(report);
    peer_clients_free(errand->pursuit.couriers, false);
    arena_fini(&errand->arena);
    free(errand);
    fleet->forward_command_count--;
}

static void send_order(struct router *p)
{
    router_send(p, &(struct peer_message){PEER_MESSAGE_ORDER,
                                          .body = slice_of(forward_command_of(p)->text)});
}

static bool hear_report(struct router *p, const struct peer_message *m)
{
    json_t *report = m->kind == PEER_MESSAGE_REPORT ? json_of(m->body) : NULL;
    if (report != NULL) {
        router_finish(p);
        forward_command_end(forward_command_of(p), report, ROUTER_ELSEWHERE);
    }
    return report != NULL;
}

static void end_unsent(struct router *p, enum router_end end)
{
    forward_command_end(forward_command_of(p), NULL, end);
}

static void set_out(struct task *task)
{
    router_begin(&CONTAINER_OF(task, struct forward_command, task)->pursuit);
}

static void forward_command_begin(struct forward_command *errand, struct fleet *fleet,
                                  struct route_key quarry)
{
    errand->pursuit = (struct router){fleet,      loop_of(fleet), peer_clients_new(), quarry,
                                      send_order, hear_report,    .end = end_unsent};
    fleet->forward_command_count++;
    mailbox_post(loop_of(fleet)->mailbox, &errand->task, set_out);
}

static void order_returned(struct forward_command *errand, json_t *report, enum router_end end)
{
    struct runner_order *order = errand->subject;
    if (report != NULL) {
        order_read_report(order, report);
    } else if (end == ROUTER_FAILED) {
        order->outcome = QUEUE_COMMAND_UNAVAILABLE;
        order->failure = errand->pursuit.failure;
    } else {
        runner_give(errand->pursuit.fleet->runner, order); /* which knows of no such queue either */
        return;
    }
    order->done(order);
}

void fleet_give(struct fleet *fleet, struct runner_order *order)
{
    if (!fleet->is_shared) {
        runner_give(fleet->runner, order);
        return;
    }
    struct forward_command *errand = mem_alloc(sizeof *errand);
    errand->text = text_of(order_request_json(order), &errand->arena);
    errand->subject = order;
    errand->done = order_returned;
    forward_command_begin(errand, fleet,
                          (struct route_key){ROUTE_KEY_GROUP, .group = slice_of(order->group)});
}

struct gathering {
    struct task task;
    struct fleet *fleet;
    json_t *listing;
    size_t open_count;
    struct command *command;
};

static void end_part(struct gathering *g)
{
    if (--g->open_count == 0) {
        command_finish(g->command, g->listing);
        free(g);
    }
}

static void list_returned(struct forward_command *errand, json_t *report, enum router_end end)
{
    struct gathering *g = errand->subject;
    json_array_extend(json_object_get(g->listing, "queues"), json_object_get(report, "queues"));
    if (end == ROUTER_FAILED) {
        failure_wrap(&errand->pursuit.failure, "some queues are missing");
        json_array_append_new(json_object_get(g->listing, "warnings"),
                              json_text(slice_of(errand->pursuit.failure.cause)));
    }
    end_part(g);
}

static void gather(struct task *task)
{
    struct gathering *g = CONTAINER_OF(task, struct gathering, task);
    struct fleet *fleet = g->fleet;
    struct arena arena = {0};
    size_t count = 0;
    const struct uuid *owners = fleet_other_owners(fleet, &arena, &count);
    g->open_count += count;
    for (size_t i = 0; i < count; i++) {
        struct forward_command *errand = mem_alloc(sizeof *errand);
        *errand = (struct forward_command){.text = LIST_ORDER, .subject = g, .done = list_returned};
        forward_command_begin(errand, fleet,
                              (struct route_key){ROUTE_KEY_INSTANCE, .id = owners[i]});
    }
    arena_fini(&arena);
    end_part(g);
    fleet->forward_command_count--;
}

void fleet_list_queues(struct fleet *fleet, struct command *command)
{
    json_t *listing = json_pack("{s:o,s:o}", "queues", own_queues(fleet), "warnings",
                                fleet->is_shared ? fleet_gaps(fleet) : json_array());
    if (!fleet->is_shared) {
        command_finish(command, listing);
        return;
    }
    struct gathering *g = mem_alloc(sizeof *g);
    *g = (struct gathering){{0}, fleet, listing, 1, command};
    fleet->forward_command_count++;
    mailbox_post(loop_of(fleet)->mailbox, &g->task, gather);
}

/* Receiving. */

struct peer_command {
    struct router pursuit;
    struct runner_order order;
    struct task task;
    struct peer_message message;
    void (*report)(void *context, const struct peer_message *m); /* NULL once it is abandoned */
    void *context;
};

static void deliver(struct task *task)
{
    struct peer_command *duty = CONTAINER_OF(task, struct peer_command, task);
    if (duty->report != NULL) {
        duty->report(duty->context, &duty->message);
    }
    arena_fini(&duty->order.arena);
    free(duty);
}

/* Any thread. Takes over `report`, which is NULL for a group that is not here. */
static void peer_command_end(struct peer_command *duty, json_t *report)
{
    duty->message.kind = report != NULL ? PEER_MESSAGE_REPORT : PEER_MESSAGE_MOVED;
    if (report != NULL) {
        duty->message.body = slice_of(text_of(report, &duty->order.arena));
    }
    mailbox_post(duty->pursuit.loop->mailbox, &duty->task, deliver);
}

static void order_done(struct runner_order *order)
{
    struct peer_command *duty = CONTAINER_OF(order, struct peer_command, order);
    peer_command_end(duty, order_report_json(order, duty->pursuit.fleet->env->instance_id));
}

static void group_found(struct router *p, enum router_end end)
{
    struct peer_command *duty = CONTAINER_OF(p, struct peer_command, pursuit);
    struct fleet *fleet = p->fleet;
    if (end == ROUTER_HERE) {
        duty->order.done = order_done;
        runner_give(fleet->runner, &duty->order);
    } else {
        peer_command_end(duty, NULL);
    }
    fleet->forward_command_count--;
}

struct peer_command *peer_command_begin(struct fleet *fleet, struct slice text,
                                        void (*report)(void *context, const struct peer_message *m),
                                        void *context)
{
    json_t *request = json_of(text);
    if (!json_is_object(request)) {
        json_decref(request);
        return NULL;
    }
    struct peer_command *duty = mem_alloc(sizeof *duty);
    duty->pursuit = (struct router){fleet, loop_of(fleet), .end = group_found};
    duty->report = report;
    duty->context = context;
    if (slice_is(slice_of(json_string_value(json_object_get(request, "order"))), "list")) {
        peer_command_end(duty, json_pack("{s:o}", "queues", own_queues(fleet)));
    } else if (!order_read_request(&duty->order, request)) {
        order_done(&duty->order);
    } else {
        duty->pursuit.quarry = (struct route_key){
            ROUTE_KEY_GROUP, .group = slice_of(duty->order.group), .stays = true};
        fleet->forward_command_count++;
        router_begin(&duty->pursuit);
    }
    json_decref(request);
    return duty;
}

void peer_command_abandon(struct peer_command *duty)
{
    duty->report = NULL;
}
