#include "proxy/admin/routes.h"

#include <event2/http.h>

#include "base/clock.h"
#include "proxy/admin/process_stats.h"
#include "proxy/fleet/forward_command.h"
#include "proxy/fleet/queue_json.h"
#include "proxy/gate/commands.h"
#include "proxy/relay/relay.h"
#include "shadow/client/logins.h"
#include "shadow/groups/group_monitor.h"
#include "shadow/ledger/catalog_peek.h"
#include "shadow/ledger/command.h"
#include "shadow/store/monitor.h"

enum {
    DEAD_LETTERS_DEFAULT = 100
};

static const char TEXT[] = "text/plain; charset=utf-8";

static void get_health(const struct services *s, struct admin_request *request)
{
    (void)s;
    admin_respond_text(request, ADMIN_OK, TEXT, slice_of("ok\n"));
}

static void get_readiness(const struct services *s, struct admin_request *request)
{
    struct failure unready = {""};
    bool is_ready = s->is_ready(s, &unready);
    char *line = is_ready ? mem_string("ready\n") : mem_format("not ready: %s\n", unready.cause);
    admin_respond_text(request, is_ready ? ADMIN_OK : ADMIN_UNAVAILABLE, TEXT, slice_of(line));
    free(line);
}

static void get_metrics(const struct services *s, struct admin_request *request)
{
    struct failure unready = {""};
    process_stats_measure(s->env, s->started_unix_ms, s->is_ready(s, &unready));
    struct buffer text = {0};
    metrics_render(s->env->metrics, &text);
    admin_respond_text(request, ADMIN_OK, "text/plain; version=0.0.4; charset=utf-8",
                       buffer_slice(&text));
    buffer_fini(&text);
}

/* `holdfast status` prints each member of each section on a line. A member named "warnings" is an
 * array of sentences, and is printed last and stands out. */
static void get_status(const struct services *s, struct admin_request *request)
{
    struct failure unready = {""};
    bool is_ready = s->is_ready(s, &unready);
    const struct settings *settings = settings_acquire(s->env->settings);
    json_t *own = json_pack("{s:s,s:I,s:b,s:s,s:o*}", "version", HOLDFAST_VERSION, "uptime_ms",
                            (json_int_t)(clock_monotonic_ms() - s->started_ms), "ready", is_ready,
                            "mode", settings->policy.mode == MODE_OBSERVE ? "observe" : "enforce",
                            "cause", is_ready ? NULL : json_text(slice_of(unready.cause)));
    settings_release(settings);
    json_t *status = json_pack("{s:o}", "holdfast", own);
    json_object_set_new(status, "traffic", process_stats_traffic(s->env->metrics));
    json_object_set_new(status, "cluster", cluster_monitor_status(s->cluster_monitor));
    json_t *login = logins_status(s->env->logins);
    if (login != NULL) {
        json_object_set_new(status, "login", login);
    }
    json_object_set_new(status, "relay", relay_status(s->relay));
    json_object_set_new(status, "store", store_monitor_status(s->store_monitor));
    json_object_set_new(status, "gate", gate_status(s->gate));
    json_object_set_new(status, "ledger", ledger_command_status(s->ledger));
    json_object_set_new(status, "consumers", group_monitor_status(s->group_monitor));
    json_t *queues = fleet_queues_status(s->fleet);
    ledger_warn_of_hidden_queues(s->ledger, json_object_get(queues, "warnings"));
    json_object_set_new(status, "queues", queues);
    if (fleet_is_shared(s->fleet)) {
        json_object_set_new(status, "fleet", fleet_status(s->fleet));
    }
    command_finish(&request->command, status);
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

static void to_ledger(const struct services *s, struct admin_request *request)
{
    struct command *command = &request->command;
    if (check_exclusive_members(command, (enum ledger_command_kind)request->kind)) {
        ledger_command_submit(s->ledger, (enum ledger_command_kind)request->kind, command);
    } else {
        command_finish(command, command_fail(command, COMMAND_INVALID));
    }
}

static void to_gate(const struct services *s, struct admin_request *request)
{
    gate_commands_submit(s->gate_commands, (enum gate_command_kind)request->kind,
                         &request->command);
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
    const char *name = evhttp_find_header(&request->query, member);
    return name != NULL ? name
                        : json_string_value(json_object_get(request->command.request, member));
}

/* The request has only the members that openapi.yaml gives to the route of this kind. */
static bool read_queue_arguments(struct admin_request *request, struct queue_command *q)
{
    struct command *c = &request->command;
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

static void to_queue(const struct services *s, struct admin_request *request)
{
    struct command *command = &request->command;
    struct queue_command q = {.command = {.peer = command->peer, .done = on_queue_done},
                              .kind = (enum queue_command_kind)request->kind};
    if (!read_queue_arguments(request, &q)) {
        command_finish(command, command_fail(command, COMMAND_INVALID));
        return;
    }
    struct pending_queue_command *pending = mem_alloc(sizeof *pending);
    *pending = (struct pending_queue_command){q, command, s->fleet};
    fleet_submit_command(s->fleet, &pending->queue);
}

static void list_queues(const struct services *s, struct admin_request *request)
{
    fleet_list_queues(s->fleet, &request->command);
}

static void show_fleet(const struct services *s, struct admin_request *request)
{
    struct command *c = &request->command;
    if (!fleet_is_shared(s->fleet)) {
        command_finish(c, command_refuse(c, COMMAND_NOT_FOUND,
                                         "there is no fleet: the store is the embedded one"));
        return;
    }
    json_t *response = fleet_status(s->fleet);
    json_object_set_new(response, "groups", fleet_groups(s->fleet));
    command_finish(c, response);
}

/* Each row has a path, who executes the command, and which of its handlers does. */
const struct admin_route admin_routes[] = {
    {ADMIN_GET, "/healthz", get_health, 0},
    {ADMIN_GET, "/readyz", get_readiness, 0},
    {ADMIN_GET, "/metrics", get_metrics, 0},
    {ADMIN_GET, "/api/v1/status", get_status, 0},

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
    {ADMIN_POST, "/api/v1/failover", to_gate, GATE_COMMAND_FAILOVER},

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
    {0},
};
