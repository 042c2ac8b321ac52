#include "proxy/admin/admin.h"

#include <event2/buffer.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/queue.h>

#include "base/json.h"
#include "proxy/admin/access.h"
#include "proxy/admin/api_description.h"
#include "proxy/admin/assets.h"
#include "proxy/admin/command_audit.h"
#include "proxy/admin/connections.h"
#include "proxy/admin/named_tokens.h"
#include "proxy/admin/routes.h"

enum {
    REFUSAL_BYTES_MAX = 4096
};

static const struct metric_family denied_family = {
    "holdfast_admin_denied_requests_total",
    METRIC_COUNTER,
    "Admin requests that lacked a token or its role, or came from another site's page.",
    {NULL}};

struct admin {
    const struct context *env;
    struct loop *loop;
    const struct admin_route *routes;
    const struct services *services;
    struct token token;
    struct metric *denied;
    struct admin_connections *connections;
    json_t *description;
};

/* Responses. */

static void send_response(struct task *task)
{
    struct admin_request *request = CONTAINER_OF(task, struct admin_request, task);
    admin_connections_respond(request->admin->connections, request->http, (int)request->status,
                              request->content_type, buffer_slice(&request->response));
    evhttp_clear_headers(&request->query);
    json_decref(request->command.request);
    json_decref(request->command.tokens_added);
    buffer_fini(&request->response);
    free((char *)request->command.peer);
    free(request);
}

void admin_respond_text(struct admin_request *request, enum admin_status status,
                        const char *content_type, struct slice text)
{
    request->status = status;
    request->content_type = content_type;
    buffer_append(&request->response, text);
    mailbox_post(request->admin->loop->mailbox, &request->task, send_response);
}

static int append_json(const char *text, size_t size, void *out)
{
    buffer_append(out, (struct slice){(const uint8_t *)text, size});
    return 0;
}

static void respond_json(struct admin_request *request, enum admin_status status, json_t *body)
{
    /* json_pack gives NULL for text that is not UTF-8, which must not take the process down. */
    if (json_dump_callback(body, append_json, &request->response, JSON_COMPACT) != 0) {
        status = ADMIN_INTERNAL_ERROR;
        buffer_fini(&request->response);
        buffer_format(&request->response, "{\"error\":\"the response cannot be written as JSON\"}");
    }
    json_decref(body);
    admin_respond_text(request, status, "application/json", slice_of("\n"));
}

/* Responds with {"error": "..."}, which commands print. */
PRINTF_LIKE(3)
static void refuse(struct admin_request *request, enum admin_status status, const char *format, ...)
{
    char cause[REFUSAL_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    respond_json(request, status, json_pack("{s:o}", "error", json_text(slice_of(cause))));
}

static void respond_to_command(struct command *command)
{
    static const enum admin_status statuses[] = {
        [COMMAND_INVALID] = ADMIN_BAD_REQUEST,
        [COMMAND_NOT_FOUND] = ADMIN_NOT_FOUND,
        [COMMAND_CONFLICT] = ADMIN_CONFLICT,
        [COMMAND_UNAVAILABLE] = ADMIN_UNAVAILABLE,
    };
    struct admin_request *request = CONTAINER_OF(command, struct admin_request, command);
    if (command->status == COMMAND_OK) {
        respond_json(request, ADMIN_OK, command->response);
    } else {
        refuse(request, statuses[command->status], "%s", command->failure.cause);
    }
}

static void on_command_done(struct command *command)
{
    struct admin_request *request = CONTAINER_OF(command, struct admin_request, command);
    command_audit_outcome(request->admin->services->ledger, request, respond_to_command);
}

/* Requests. */

static struct admin_request *request_new(struct admin *admin, struct evhttp_request *http)
{
    char *host = NULL;
    uint16_t port = 0;
    evhttp_connection_get_peer(evhttp_request_get_connection(http), &host, &port);
    const char *mapped = "::ffff:"; /* how a socket on [::] shows an IPv4 peer */
    bool is_mapped = slice_starts_with(slice_of(host), slice_of(mapped));

    struct admin_request *request = mem_alloc(sizeof *request);
    *request =
        (struct admin_request){.admin = admin, .http = http, .command.done = on_command_done};
    request->command.peer = mem_string(host + (is_mapped ? strlen(mapped) : 0));
    request->command.operator_name = request->caller.name;
    TAILQ_INIT(&request->query);
    return request;
}

/* On false the request has been refused. */
static bool authorise(struct admin_request *request, enum admin_method method, const char *path)
{
    const struct admin *admin = request->admin;
    static const char *const causes[] = {
        [ACCESS_NO_TOKEN] = "the admin token is missing",
        [ACCESS_WRONG_TOKEN] = "the admin token is wrong",
        [ACCESS_WRONG_ROLE] = "the token's role does not allow this",
        [ACCESS_FOREIGN_PAGE] = "a page from another origin may not use the admin port",
    };
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request->http);
    const struct access_request asked = {
        .is_change = method == ADMIN_POST,
        .is_proxied = request->is_proxied,
        .path = path,
        .peer = request->command.peer,
        .host = evhttp_find_header(headers, "Host"),
        .authorization = evhttp_find_header(headers, "Authorization"),
        .origin = evhttp_find_header(headers, "Origin"),
        .fetch_site = evhttp_find_header(headers, "Sec-Fetch-Site"),
        .fetch_dest = evhttp_find_header(headers, "Sec-Fetch-Dest"),
        .role = request->route != NULL ? request->route->role : ROLE_VIEWER,
    };
    enum access access = access_decide(&asked, &request->caller);
    if (access == ACCESS_GRANTED) {
        return true;
    }
    metric_add(admin->denied, 1);
    log_warn(admin->env->log, "refused an admin request", log_text("cause", causes[access]),
             log_text("peer", asked.peer), log_text("path", path),
             log_text("origin", asked.origin));
    if (access == ACCESS_FOREIGN_PAGE) {
        refuse(request, ADMIN_FORBIDDEN, "%s", causes[access]);
        return false;
    }
    if (access == ACCESS_WRONG_ROLE) {
        command_audit_denial(admin->services->ledger, request);
        refuse(request, ADMIN_FORBIDDEN, "the token %s has the role %s, and this needs %s%s",
               request->caller.name, role_name(request->caller.role), role_name(asked.role),
               asked.role != ROLE_ADMIN ? " or admin" : "");
        return false;
    }
    /* Basic makes a browser ask for the token, which is wanted only when it opens the page. */
    evhttp_add_header(evhttp_request_get_output_headers(request->http), "WWW-Authenticate",
                      strcmp(path, "/") == 0 ? "Basic realm=\"holdfast\"" : "Bearer");
    if (named_tokens_may_be(access_offered_token(asked.authorization).text)) {
        refuse(request, ADMIN_UNAUTHORIZED, "this token has been revoked, or was never added");
    } else {
        refuse(request, ADMIN_UNAUTHORIZED, "%s; it is in admin.token in holdfast's state folder",
               causes[access]);
    }
    return false;
}

static bool parse_query(struct admin_request *request, struct failure *failure)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request->http));
    /* A NUL would silently cut a name short. */
    return query == NULL ||
           (strstr(query, "%00") == NULL && evhttp_parse_query_str(query, &request->query) == 0) ||
           failure_set(failure, "the query is not NAME=VALUE&NAME=VALUE");
}

static bool parse_body(struct admin_request *request, struct failure *failure)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request->http);
    size_t size = evbuffer_get_length(input);
    if (size == 0) {
        request->command.request = json_object();
        return true;
    }
    json_error_t error;
    request->command.request =
        json_loadb((const char *)evbuffer_pullup(input, -1), size, JSON_REJECT_DUPLICATES, &error);
    evbuffer_drain(input, size);
    return json_is_object(request->command.request) ||
           failure_set(failure, "the body is not a JSON object: %s",
                       request->command.request == NULL ? error.text : "it is an array");
}

/* Reads the query and the body, and checks them against the route's description. On false the
 * request has been refused. */
static bool parse(struct admin_request *request, const char *path)
{
    struct failure failure;
    if (!parse_query(request, &failure) || !parse_body(request, &failure) ||
        !api_description_check(request->admin->description, path, &request->query,
                               request->command.request, &failure)) {
        refuse(request, ADMIN_BAD_REQUEST, "%s", failure.cause);
        return false;
    }
    const struct evkeyval *parameter;
    TAILQ_FOREACH(parameter, &request->query, next)
    {
        json_object_set_new(request->command.request, parameter->key,
                            json_text(slice_of(parameter->value)));
    }
    return true;
}

static const struct asset *find_asset(const char *path)
{
    const struct asset *asset = assets;
    while (asset->path != NULL && strcmp(asset->path, path) != 0) {
        asset++;
    }
    return asset->path != NULL ? asset : NULL;
}

static const char *path_of(struct evhttp_request *http)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    return path != NULL ? path : "";
}

static struct token offered_token(struct evhttp_request *http)
{
    return access_offered_token(
        evhttp_find_header(evhttp_request_get_input_headers(http), "Authorization"));
}

static void dispatch(struct admin_request *request)
{
    struct evhttp_request *http = request->http;
    const struct admin_route *route = request->route;
    enum admin_method method =
        evhttp_request_get_command(http) == EVHTTP_REQ_POST ? ADMIN_POST : ADMIN_GET;
    const char *path = path_of(http);
    if (!authorise(request, method, path)) {
        return;
    }
    const struct asset *asset = find_asset(path);
    if (asset == NULL && route == NULL) {
        refuse(request, ADMIN_NOT_FOUND, "holdfast %s serves nothing at %s", HOLDFAST_VERSION,
               path);
    } else if (method != (asset != NULL ? ADMIN_GET : route->method)) {
        const char *other = method == ADMIN_GET ? "POST" : "GET";
        evhttp_add_header(evhttp_request_get_output_headers(http), "Allow", other);
        refuse(request, ADMIN_WRONG_METHOD, "%s takes %s", path, other);
    } else if (!parse(request, path)) {
        return;
    } else if (asset != NULL) {
        admin_respond_text(request, ADMIN_OK, asset->content_type, asset->bytes);
    } else {
        route->handle(request->admin->services, request);
    }
}

/* The registry is as new as the store, so a token works, or stops working, on all instances at
 * once.
 */
static void on_registry_refreshed(struct executor_call *call)
{
    struct admin_request *request = CONTAINER_OF(call, struct admin_request, refresh.call);
    const struct services *services = request->admin->services;
    json_t *entries = registry_entries(services->registry);
    if (entries == NULL || services->is_stopped) {
        refuse(request, ADMIN_UNAVAILABLE,
               "only admin.token works now, because holdfast has yet to read its store, or is "
               "stopping");
    } else {
        if (!named_tokens_find(entries, offered_token(request->http).text, &request->caller)) {
            request->caller = (struct caller){0};
        }
        dispatch(request);
    }
    json_decref(entries);
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct admin *admin = context;
    struct admin_request *request = request_new(admin, http);
    request->is_proxied = admin_connections_hold(admin->connections, http);
    for (const struct admin_route *route = admin->routes; route->path != NULL; route++) {
        request->route = strcmp(route->path, path_of(http)) == 0 ? route : request->route;
    }
    struct token offered = offered_token(http);
    if (token_matches(&admin->token, offered.text)) {
        request->caller = (struct caller){FIRST_ADMIN, ROLE_ADMIN};
    } else if (named_tokens_may_be(offered.text)) {
        registry_refresh(admin->services->registry, &request->refresh, admin->loop->mailbox,
                         on_registry_refreshed);
        return;
    }
    dispatch(request);
}

struct admin *admin_new(const struct context *env, struct loop *loop,
                        const struct admin_route *routes, const struct services *services)
{
    struct admin *admin = mem_alloc(sizeof *admin);
    *admin = (struct admin){
        .env = env,
        .loop = loop,
        .routes = routes,
        .services = services,
        .denied = metrics_series(env->metrics, &denied_family, NULL),
        .connections = admin_connections_new(env, loop, on_request, admin),
        .description = api_description_read(find_asset("/api/v1/openapi.yaml")->bytes),
    };
    return admin;
}

void admin_free(struct admin *admin)
{
    mailbox_run(admin->loop->mailbox); /* requests that were waiting for the registry */
    mailbox_run(admin->loop->mailbox); /* responses that came after the loop had stopped */
    admin_connections_free(admin->connections);
    json_decref(admin->description);
    free(admin);
}

bool admin_start(struct admin *admin, int fd, struct failure *failure)
{
    const struct settings *settings = settings_acquire(admin->env->settings);
    bool ok =
        token_establish(&admin->token, settings->state_dir, settings->admin_token_file, failure);
    settings_release(settings);
    return ok && admin_connections_accept(admin->connections, fd, failure);
}

void admin_stop_accepting(struct admin *admin)
{
    admin_connections_stop_accepting(admin->connections);
}
