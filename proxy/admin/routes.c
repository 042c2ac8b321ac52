#include "proxy/admin/routes.h"

#include "proxy/fleet/forward_command.h"
#include "proxy/fleet/queue_json.h"
#include "proxy/gate/commands.h"
#include "shadow/ledger/command.h"

enum {
    DEAD_LETTERS_DEFAULT = 100
};

static admin_handler to_ledger, to_gate, to_queue, list_queues, show_fleet;

/* Each row has a path, who executes the command, and which of its handlers does. */
static const struct admin_route routes[] = {
    {ADMIN_GET, "/api/v1/topics", to_ledger, LEDGER_COMMAND_TOPICS},
    {ADMIN_GET, "/api/v1/drift", to_ledger, LEDGER_COMMAND_DRIFT},
    {ADMIN_GET, "/api/v1/ledger", to_ledger, LEDGER_COMMAND_EXPORT},
    {ADMIN_GET, "/api/v1/audit", to_ledger, LEDGER_COMMAND_AUDIT},
    {ADMIN_GET, "/api/v1/audit/summary", to_ledger, LEDGER_COMMAND_SUMMARY},
    {ADMIN_GET, "/api/v1/permits", to_ledger, LEDGER_COMMAND_PERMITS},
    {ADMIN_POST, "/api/v1/approve", to_ledger, LEDGER_COMMAND_APPROVE},
    {ADMIN_POST, "/api/v1/override", to_ledger, LEDGER_COMMAND_OVERRIDE},
    {ADMIN_POST, "/api/v1/revoke", to_ledger, LEDGER_COMMAND_REVOKE},
    {ADMIN_POST, "/api/v1/drift/accept", to_ledger, LEDGER_COMMAND_ACCEPT},
    {ADMIN_POST, "/api/v1/ledger/import", to_ledger, LEDGER_COMMAND_IMPORT},

    /* A check needs the token too: it can take holdfast's credentials to any address. */
    {ADMIN_POST, "/api/v1/gate/check", to_gate, GATE_COMMAND_CHECK},
    {ADMIN_POST, "/api/v1/gate/hold", to_gate, GATE_COMMAND_HOLD},
    {ADMIN_POST, "/api/v1/gate/open", to_gate, GATE_COMMAND_OPEN},
    {ADMIN_POST, "/api/v1/gate/decide", to_gate, GATE_COMMAND_DECIDE},
    {ADMIN_POST, "/api/v1/gate/adopt", to_gate, GATE_COMMAND_ADOPT},
    {ADMIN_POST, "/api/v1/restore", to_gate, GATE_COMMAND_RESTORE},

    {ADMIN_GET, "/api/v1/fleet", show_fleet, 0},
    {ADMIN_GET, "/api/v1/queues", list_queues, 0},
    {ADMIN_GET, "/api/v1/queues/show", to_queue, QUEUE_COMMAND_SHOW},
    /* This one changes nothing, but it shows records, and so must need the token. */
    {ADMIN_POST, "/api/v1/queues/dead-letters", to_queue, QUEUE_COMMAND_LIST_LETTERS},
    {ADMIN_POST, "/api/v1/queues/pause", to_queue, QUEUE_COMMAND_PAUSE},
    {ADMIN_POST, "/api/v1/queues/resume", to_queue, QUEUE_COMMAND_RESUME},
    {ADMIN_POST, "/api/v1/queues/replay", to_queue, QUEUE_COMMAND_REPLAY},
    {ADMIN_POST, "/api/v1/queues/redrive", to_queue, QUEUE_COMMAND_REDRIVE},
    {ADMIN_POST, "/api/v1/queues/eject", to_queue, QUEUE_COMMAND_EJECT},
    {ADMIN_POST, "/api/v1/queues/delete", to_queue, QUEUE_COMMAND_DELETE},
};

void admin_routes_add(struct admin *admin, struct admin_services *services)
{
    admin_add_routes(admin, routes, COUNT_OF(routes), services);
}

/* Refuses members that openapi.yaml allows one by one, but that exclude each other. */
static bool check_exclusive_members(struct command *c, enum ledger_command_kind kind)
{
    static const char *const change_members[] = {"action", "kind", "resource", "to"};
    if (kind == LEDGER_COMMAND_APPROVE && json_object_get(c->request, "id") != NULL) {
        for (size_t i = 0; i < COUNT_OF(change_members); i++) {
            if (json_object_get(c->request, change_members[i]) != NULL) {
                return failure_set(&c->failure,
                                   "\"id\" says exactly what is approved: give no \"%s\" with it",
                                   change_members[i]);
            }
        }
    }
    if (kind == LEDGER_COMMAND_ACCEPT && field_flag(c->request, "all") &&
        json_array_size(json_object_get(c->request, "topics")) > 0) {
        return failure_set(&c->failure,
                           "\"all\" accepts the drift of every topic: give no \"topics\" with it");
    }
    return true;
}

static void to_ledger(void *services, struct admin_request *request, int kind)
{
    const struct admin_services *s = services;
    struct command *command = admin_command(request);
    if (check_exclusive_members(command, (enum ledger_command_kind)kind)) {
        ledger_command_submit(s->ledger, (enum ledger_command_kind)kind, command);
    } else {
        command_finish(command, command_fail(command, COMMAND_INVALID));
    }
}

static void to_gate(void *services, struct admin_request *request, int kind)
{
    const struct admin_services *s = services;
    gate_commands_submit(s->gate_commands, (enum gate_command_kind)kind, admin_command(request));
}

/* The typed command that a queue executes, on behalf of the request's. */
struct pending_queue_command {
    struct queue_command queue;
    struct command *command;
    struct fleet *fleet;
};

static void on_queue_done(struct command *done)
{
    struct pending_queue_command *p =
        CONTAINER_OF(done, struct pending_queue_command, queue.command);
    if (done->status == COMMAND_OK && done->response == NULL) {
        done->response = queue_command_json(&p->queue, fleet_instance(p->fleet));
    }
    p->command->status = done->status;
    p->command->failure = done->failure;
    p->command->response = done->response;
    p->command->done(p->command);
    arena_fini(&p->queue.arena);
    free(p);
}

static int64_t number_or(const json_t *body, const char *name, int64_t fallback)
{
    const json_t *member = json_object_get(body, name);
    return member != NULL ? json_integer_value(member) : fallback;
}

/* Names in a query are read as bytes, since a group's name need not be UTF-8. */
static const char *name_in(struct admin_request *request, const char *member)
{
    const char *name = admin_query(request, member);
    return name != NULL
               ? name
               : json_string_value(json_object_get(admin_command(request)->request, member));
}

/* The request has only the members that openapi.yaml gives to the route of this kind. */
static bool read_queue_arguments(struct admin_request *request, struct queue_command *q)
{
    struct command *c = admin_command(request);
    int64_t partition = number_or(c->request, "partition", QUEUE_COMMAND_ALL_PARTITIONS);
    int64_t limit = number_or(c->request, "limit", DEAD_LETTERS_DEFAULT);
    q->group = name_in(request, "group");
    q->topic = name_in(request, "topic");
    q->time_ms = number_or(c->request, "time_ms", -1);
    q->offset = number_or(c->request, "offset", -1);
    if (partition > INT32_MAX) {
        return failure_set(&c->failure, "\"partition\" is out of range");
    }
    if (limit > QUEUE_COMMAND_LETTERS_MAX) {
        return failure_set(&c->failure, "\"limit\" must be from 1 to %d",
                           QUEUE_COMMAND_LETTERS_MAX);
    }
    if (q->kind == QUEUE_COMMAND_REPLAY && (q->time_ms >= 0) == (q->offset >= 0)) {
        return failure_set(&c->failure, "give either \"time_ms\" or \"offset\"");
    }
    q->partition = (int32_t)partition;
    q->limit = (size_t)limit;
    return q->group != NULL || failure_set(&c->failure, "\"group\" is missing");
}

static void to_queue(void *services, struct admin_request *request, int kind)
{
    const struct admin_services *s = services;
    struct command *command = admin_command(request);
    struct queue_command q = {.command = {.peer = command->peer, .done = on_queue_done},
                              .kind = (enum queue_command_kind)kind};
    if (!read_queue_arguments(request, &q)) {
        command_finish(command, command_fail(command, COMMAND_INVALID));
        return;
    }
    struct pending_queue_command *pending = mem_alloc(sizeof *pending);
    *pending = (struct pending_queue_command){q, command, s->fleet};
    fleet_submit_command(s->fleet, &pending->queue);
}

static void list_queues(void *services, struct admin_request *request, int kind)
{
    (void)kind;
    const struct admin_services *s = services;
    fleet_list_queues(s->fleet, admin_command(request));
}

static void show_fleet(void *services, struct admin_request *request, int kind)
{
    (void)kind;
    const struct admin_services *s = services;
    if (!fleet_is_shared(s->fleet)) {
        admin_refuse(request, ADMIN_NOT_FOUND, "there is no fleet: the store is the embedded one");
        return;
    }
    json_t *response = fleet_status(s->fleet);
    json_object_set_new(response, "groups", fleet_groups(s->fleet));
    admin_respond(request, response);
}
