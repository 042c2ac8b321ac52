#include "proxy/admin/routes.h"

#include <event2/http.h>

#include "base/clock.h"
#include "base/json.h"
#include "proxy/admin/named_tokens.h"
#include "proxy/admin/process_stats.h"
#include "proxy/admin/queue_routes.h"
#include "proxy/admin/stored_queue_settings.h"
#include "proxy/fleet/forward_command.h"
#include "proxy/gate/commands.h"
#include "proxy/relay/relay.h"
#include "shadow/client/logins.h"
#include "shadow/groups/group_monitor.h"
#include "shadow/ledger/catalog_peek.h"
#include "shadow/ledger/command.h"
#include "shadow/store/monitor.h"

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
    json_t *status =
        json_pack("{s:o,s:o}", "holdfast", own, "policy", registry_policy_status(s->registry));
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
    stored_queue_settings_warn(s->queue_entries, settings, json_object_get(queues, "warnings"));
    field_set_word(queues, "lane_suffix", settings->queues.lane_suffix);
    settings_release(settings);
    json_object_set_new(status, "queues", queues);
    if (fleet_is_shared(s->fleet)) {
        json_object_set_new(status, "fleet", fleet_status(s->fleet));
    }
    command_finish(&request->command, status);
}

/* Refuses members that openapi.yaml allows one by one, but that exclude each other. */
static bool check_exclusive_members(struct command *c, enum ledger_command_kind kind)
{
    static const char *const change_members[] = {"id", "action", "kind", "resource", "to"};
    const char *exact = json_object_get(c->request, "permit") != NULL ? "permit" : "id";
    if (kind == LEDGER_COMMAND_APPROVE && json_object_get(c->request, exact) != NULL) {
        for (size_t i = 0; i < COUNT_OF(change_members); i++) {
            if (json_object_get(c->request, change_members[i]) != NULL &&
                strcmp(change_members[i], exact) != 0) {
                return failure_set(&c->failure,
                                   "\"%s\" says exactly what is approved: give no \"%s\" with it",
                                   exact, change_members[i]);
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
    if (request->route->role == ROLE_APPROVER) {
        json_t *entries = registry_entries(s->registry);
        command->tokens_added = named_tokens_added(entries);
        json_decref(entries);
    }
    if (check_exclusive_members(command, (enum ledger_command_kind)request->route->kind)) {
        ledger_command_submit(s->ledger, (enum ledger_command_kind)request->route->kind, command);
    } else {
        command_finish(command, command_fail(command, COMMAND_INVALID));
    }
}

static void to_gate(const struct services *s, struct admin_request *request)
{
    gate_commands_submit(s->gate_commands, (enum gate_command_kind)request->route->kind,
                         &request->command);
}

static void to_queue(const struct services *s, struct admin_request *request)
{
    queue_routes_submit(s->fleet, request);
}

/* NULL if the request has been refused. */
static json_t *entries_for(const struct services *s, struct command *c)
{
    json_t *entries = registry_entries(s->registry);
    if (entries == NULL) {
        command_finish(c, command_refuse(c, COMMAND_UNAVAILABLE, "the store has yet to be read"));
    }
    return entries;
}

static void show_queue_settings(const struct services *s, struct admin_request *request)
{
    struct command *c = &request->command;
    const char *group = evhttp_find_header(&request->query, "group");
    json_t *entries = entries_for(s, c);
    const struct settings *settings = settings_acquire(s->env->settings);
    if (entries != NULL) {
        command_finish(c, group == NULL ? command_refuse(c, COMMAND_INVALID, "\"group\" is missing")
                                        : stored_queue_settings_show(
                                              entries, settings, group,
                                              evhttp_find_header(&request->query, "topic")));
    }
    settings_release(settings);
    json_decref(entries);
}

static json_t *edit_queue_settings(json_t *entries, struct command *c)
{
    const struct services *s = c->context;
    const struct settings *settings = settings_acquire(s->env->settings);
    json_t *response = stored_queue_settings_edit(entries, settings, c);
    const char *group = field_text(c->request, "group");
    if (response != NULL && !fleet_has_group(s->fleet, slice_of(group))) {
        field_append_format(json_object_get(response, "warnings"),
                            "The group %s has no queue yet. This holds once it has one.", group);
    }
    settings_release(settings);
    return response;
}

static void set_queue_settings(const struct services *s, struct admin_request *request)
{
    request->command.context = (void *)s;
    registry_submit(s->registry, &request->command, edit_queue_settings);
}

/* As an edit that changes nothing, it sees the store's newest entries. */
static json_t *read_tokens(json_t *entries, struct command *command)
{
    (void)command;
    json_t *tokens = named_tokens_list(entries);
    json_array_insert_new(tokens, 0, json_pack("{s:s,s:s}", "name", FIRST_ADMIN, "role", "admin"));
    return json_pack("{s:o}", "tokens", tokens);
}

static void list_tokens(const struct services *s, struct admin_request *request)
{
    registry_submit(s->registry, &request->command, read_tokens);
}

static void add_token(const struct services *s, struct admin_request *request)
{
    registry_submit(s->registry, &request->command, named_tokens_add);
}

static void revoke_token(const struct services *s, struct admin_request *request)
{
    registry_submit(s->registry, &request->command, named_tokens_revoke);
}

static void show_caller(const struct services *s, struct admin_request *request)
{
    (void)s;
    const struct caller *caller = &request->caller;
    command_finish(&request->command,
                   json_pack("{s:s?,s:s}", "name", caller->name[0] != '\0' ? caller->name : NULL,
                             "role", role_name(caller->role)));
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

#define API "/api/v1/"

/* Each row has a path, who executes the command and with which handler, the role that it needs, and
 * its verdict in the audit log. */
/* clang-format off */
const struct admin_route admin_routes[] = {
    {ADMIN_GET, "/healthz", get_health, .role = ROLE_VIEWER},
    {ADMIN_GET, "/readyz", get_readiness, .role = ROLE_VIEWER},
    {ADMIN_GET, "/metrics", get_metrics, .role = ROLE_VIEWER},
    {ADMIN_GET, API "status", get_status, .role = ROLE_VIEWER},

    {ADMIN_GET, API "whoami", show_caller, .role = ROLE_VIEWER},
    {ADMIN_GET, API "tokens", list_tokens, 0, .role = ROLE_ADMIN},
    {ADMIN_POST, API "tokens/add", add_token, 0, ROLE_ADMIN, "token-added"},
    {ADMIN_POST, API "tokens/revoke", revoke_token, 0, ROLE_ADMIN, "token-revoked"},

    {ADMIN_GET, API "topics", to_ledger, LEDGER_COMMAND_TOPICS, .role = ROLE_VIEWER},
    {ADMIN_GET, API "drift", to_ledger, LEDGER_COMMAND_DRIFT, .role = ROLE_VIEWER},
    {ADMIN_GET, API "ledger", to_ledger, LEDGER_COMMAND_EXPORT, .role = ROLE_VIEWER},
    {ADMIN_GET, API "audit", to_ledger, LEDGER_COMMAND_AUDIT, .role = ROLE_VIEWER},
    {ADMIN_GET, API "audit/summary", to_ledger, LEDGER_COMMAND_SUMMARY, .role = ROLE_VIEWER},
    {ADMIN_GET, API "permits", to_ledger, LEDGER_COMMAND_PERMITS, .role = ROLE_VIEWER},
    {ADMIN_POST, API "approve", to_ledger, LEDGER_COMMAND_APPROVE, .role = ROLE_APPROVER},
    {ADMIN_POST, API "override", to_ledger, LEDGER_COMMAND_OVERRIDE, .role = ROLE_APPROVER},
    {ADMIN_POST, API "revoke", to_ledger, LEDGER_COMMAND_REVOKE, .role = ROLE_APPROVER},
    {ADMIN_POST, API "drift/accept", to_ledger, LEDGER_COMMAND_ACCEPT, .role = ROLE_APPROVER},
    {ADMIN_POST, API "ledger/import", to_ledger, LEDGER_COMMAND_IMPORT, .role = ROLE_ADMIN},

    /* A check needs an admin too: it can take holdfast's credentials to any address. */
    {ADMIN_POST, API "gate/check", to_gate, GATE_COMMAND_CHECK, ROLE_ADMIN, "gate-read"},
    {ADMIN_POST, API "gate/hold", to_gate, GATE_COMMAND_HOLD, .role = ROLE_ADMIN},
    {ADMIN_POST, API "gate/open", to_gate, GATE_COMMAND_OPEN, .role = ROLE_ADMIN},
    {ADMIN_POST, API "gate/decide", to_gate, GATE_COMMAND_DECIDE, .role = ROLE_ADMIN},
    {ADMIN_POST, API "gate/adopt", to_gate, GATE_COMMAND_ADOPT, .role = ROLE_ADMIN},
    {ADMIN_POST, API "restore", to_gate, GATE_COMMAND_RESTORE, .role = ROLE_ADMIN},
    {ADMIN_POST, API "failover", to_gate, GATE_COMMAND_FAILOVER, .role = ROLE_ADMIN},

    {ADMIN_GET, API "fleet", show_fleet, .role = ROLE_VIEWER},
    {ADMIN_GET, API "queues", list_queues, .role = ROLE_VIEWER},
    {ADMIN_GET, API "queues/show", to_queue, QUEUE_COMMAND_SHOW, .role = ROLE_VIEWER},
    {ADMIN_GET, API "queues/settings", show_queue_settings, .role = ROLE_VIEWER},
    /* These two change nothing, but they show records. */
    {ADMIN_POST, API "queues/dead-letters", to_queue, QUEUE_COMMAND_LIST_LETTERS, ROLE_QUEUES, "queue-read"},
    {ADMIN_POST, API "queues/find", to_queue, QUEUE_COMMAND_FIND, ROLE_QUEUES, "queue-read"},
    {ADMIN_POST, API "queues/set", set_queue_settings, 0, ROLE_QUEUES, "queue-set"},
    {ADMIN_POST, API "queues/pause", to_queue, QUEUE_COMMAND_PAUSE, ROLE_QUEUES, "queue-paused"},
    {ADMIN_POST, API "queues/resume", to_queue, QUEUE_COMMAND_RESUME, ROLE_QUEUES, "queue-resumed"},
    {ADMIN_POST, API "queues/replay", to_queue, QUEUE_COMMAND_REPLAY, ROLE_QUEUES, "queue-replayed"},
    {ADMIN_POST, API "queues/redrive", to_queue, QUEUE_COMMAND_REDRIVE, ROLE_QUEUES, "queue-redriven"},
    {ADMIN_POST, API "queues/discard", to_queue, QUEUE_COMMAND_DISCARD, ROLE_QUEUES, "queue-discarded"},
    {ADMIN_POST, API "queues/purge", to_queue, QUEUE_COMMAND_PURGE, ROLE_QUEUES, "queue-purged"},
    {ADMIN_POST, API "queues/eject", to_queue, QUEUE_COMMAND_EJECT, ROLE_QUEUES, "queue-ejected"},
    {ADMIN_POST, API "queues/delete", to_queue, QUEUE_COMMAND_DELETE, ROLE_QUEUES, "queue-deleted"},
    {0},
};
/* clang-format on */
