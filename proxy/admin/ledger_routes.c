#include "proxy/admin/ledger_routes.h"

static const enum admin_status statuses[] = {
    [LEDGER_COMMAND_MISTAKE] = ADMIN_BAD_REQUEST,
    [LEDGER_COMMAND_NOT_FOUND] = ADMIN_NOT_FOUND,
    [LEDGER_COMMAND_CONFLICT] = ADMIN_CONFLICT,
    [LEDGER_COMMAND_UNAVAILABLE] = ADMIN_UNAVAILABLE,
};

void ledger_routes_answer(void *request, json_t *answer, enum ledger_command_trouble trouble,
                          const char *cause)
{
    if (answer != NULL) {
        admin_answer(request, answer);
    } else {
        admin_refuse(request, statuses[trouble], "%s", cause);
    }
}

static void get(struct ledger *ledger, struct admin_request *request, enum ledger_command_kind kind)
{
    ledger_command_send(ledger, kind, admin_query_object(request), admin_peer(request),
                        ledger_routes_answer, request);
}

static void post(struct ledger *ledger, struct admin_request *request,
                 enum ledger_command_kind kind)
{
    ledger_command_send(ledger, kind, json_incref(admin_body(request)), admin_peer(request),
                        ledger_routes_answer, request);
}

static void on_topics(void *ledger, struct admin_request *request)
{
    get(ledger, request, LEDGER_COMMAND_TOPICS);
}

static void on_drift(void *ledger, struct admin_request *request)
{
    get(ledger, request, LEDGER_COMMAND_DRIFT);
}

static void on_export(void *ledger, struct admin_request *request)
{
    get(ledger, request, LEDGER_COMMAND_EXPORT);
}

static void on_audit(void *ledger, struct admin_request *request)
{
    get(ledger, request, LEDGER_COMMAND_AUDIT);
}

static void on_summary(void *ledger, struct admin_request *request)
{
    get(ledger, request, LEDGER_COMMAND_SUMMARY);
}

static void on_permits(void *ledger, struct admin_request *request)
{
    get(ledger, request, LEDGER_COMMAND_PERMITS);
}

static void on_approve(void *ledger, struct admin_request *request)
{
    static const char *const of_a_change[] = {"action", "kind", "resource", "to"};
    const json_t *body = admin_body(request);
    for (size_t i = 0; i < COUNT_OF(of_a_change); i++) {
        if (json_object_get(body, "id") != NULL && json_object_get(body, of_a_change[i]) != NULL) {
            admin_refuse(request, ADMIN_BAD_REQUEST,
                         "\"id\" says exactly what is approved: give no \"%s\" with it",
                         of_a_change[i]);
            return;
        }
    }
    post(ledger, request, LEDGER_COMMAND_APPROVE);
}

static void on_override(void *ledger, struct admin_request *request)
{
    post(ledger, request, LEDGER_COMMAND_OVERRIDE);
}

static void on_revoke(void *ledger, struct admin_request *request)
{
    post(ledger, request, LEDGER_COMMAND_REVOKE);
}

static void on_accept(void *ledger, struct admin_request *request)
{
    const json_t *body = admin_body(request);
    if (json_is_true(json_object_get(body, "all")) &&
        json_array_size(json_object_get(body, "topics")) > 0) {
        admin_refuse(request, ADMIN_BAD_REQUEST,
                     "\"all\" accepts the drift of every topic: give no \"topics\" with it");
        return;
    }
    post(ledger, request, LEDGER_COMMAND_ACCEPT);
}

static void on_import(void *ledger, struct admin_request *request)
{
    post(ledger, request, LEDGER_COMMAND_IMPORT);
}

static const struct admin_route routes[] = {
    {ADMIN_GET, "/api/v1/topics", on_topics},
    {ADMIN_GET, "/api/v1/drift", on_drift},
    {ADMIN_GET, "/api/v1/ledger", on_export},
    {ADMIN_GET, "/api/v1/audit", on_audit},
    {ADMIN_GET, "/api/v1/audit/summary", on_summary},
    {ADMIN_GET, "/api/v1/permits", on_permits},
    {ADMIN_POST, "/api/v1/approve", on_approve},
    {ADMIN_POST, "/api/v1/override", on_override},
    {ADMIN_POST, "/api/v1/revoke", on_revoke},
    {ADMIN_POST, "/api/v1/drift/accept", on_accept},
    {ADMIN_POST, "/api/v1/ledger/import", on_import},
};

static json_t *read_status(void *ledger)
{
    return ledger_command_status(ledger);
}

void ledger_routes_add(struct admin *admin, struct ledger *ledger)
{
    admin_add_routes(admin, routes, COUNT_OF(routes), ledger);
    admin_add_status(admin, "ledger", read_status, ledger);
}
