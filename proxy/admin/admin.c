#include "proxy/admin/admin.h"

#include "base/clock.h"
#include "base/mailbox.h"
#include "proxy/admin/access.h"
#include "proxy/admin/api_description.h"
#include "proxy/admin/assets.h"
#include "proxy/admin/connections.h"
#include "proxy/admin/process_stats.h"

static const char TEXT[] = "text/plain; charset=utf-8";

static const struct metric_family denied_family = {
    "holdfast_admin_denied_requests_total",
    METRIC_COUNTER,
    "Admin requests that lacked the token, or came from another site's page.",
    {NULL}};

struct binding {
    const struct admin_route *route;
    void *context;
};

struct section {
    const char *name;
    admin_status_reader *read;
    void *context;
};

struct admin {
    const struct context *env;
    admin_readiness *is_ready;
    void *context;
    uint64_t started_ms;
    int64_t started_unix_ms;
    struct token token;
    struct metric *denied;

    struct evhttp *http;
    struct admin_connections *connections;
    struct mailbox *responses;
    struct event *responses_event;

    struct api_description *description;
    struct binding *bindings;
    size_t binding_count;
    struct section *sections;
    size_t section_count;
};

static void get_health(void *context, struct admin_request *request, int kind)
{
    (void)kind;
    (void)context;
    request_respond_text(request, ADMIN_OK, TEXT, slice_of("ok\n"));
}

static void get_readiness(void *context, struct admin_request *request, int kind)
{
    (void)kind;
    struct admin *admin = context;
    struct failure unready = {""};
    bool is_ready = admin->is_ready(admin->context, &unready);
    char *line = is_ready ? mem_string("ready\n") : mem_format("not ready: %s\n", unready.cause);
    request_respond_text(request, is_ready ? ADMIN_OK : ADMIN_UNAVAILABLE, TEXT, slice_of(line));
    free(line);
}

static void get_metrics(void *context, struct admin_request *request, int kind)
{
    (void)kind;
    struct admin *admin = context;
    struct failure unready = {""};
    process_stats_measure(admin->env, admin->started_unix_ms,
                          admin->is_ready(admin->context, &unready));
    struct buffer text = {0};
    metrics_render(admin->env->metrics, &text);
    request_respond_text(request, ADMIN_OK, "text/plain; version=0.0.4; charset=utf-8",
                         buffer_slice(&text));
    buffer_fini(&text);
}

static void get_status(void *context, struct admin_request *request, int kind)
{
    (void)kind;
    struct admin *admin = context;
    struct failure unready = {""};
    bool is_ready = admin->is_ready(admin->context, &unready);
    json_t *own =
        json_pack("{s:s, s:I, s:b}", "version", HOLDFAST_VERSION, "uptime_ms",
                  (json_int_t)(clock_monotonic_ms() - admin->started_ms), "ready", is_ready);
    const struct settings *settings = settings_acquire(admin->env->settings);
    json_object_set_new(own, "mode",
                        json_string(settings->policy.mode == MODE_OBSERVE ? "observe" : "enforce"));
    settings_release(settings);
    if (!is_ready) {
        json_object_set_new(own, "cause", json_text(slice_of(unready.cause)));
    }
    json_t *status = json_pack("{s:o,s:o}", "holdfast", own, "traffic",
                               process_stats_traffic(admin->env->metrics));
    for (size_t i = 0; i < admin->section_count; i++) {
        const struct section *section = &admin->sections[i];
        json_object_set_new(status, section->name, section->read(section->context));
    }
    admin_respond(request, status);
}

static const struct admin_route own_routes[] = {
    {ADMIN_GET, "/healthz", get_health, 0},
    {ADMIN_GET, "/readyz", get_readiness, 0},
    {ADMIN_GET, "/metrics", get_metrics, 0},
    {ADMIN_GET, "/api/v1/status", get_status, 0},
};

/* On false the request has been refused. */
static bool authorise(struct admin *admin, struct admin_request *request,
                      struct evhttp_request *http, enum admin_method method, const char *path)
{
    static const char *const causes[] = {
        [ACCESS_NO_TOKEN] = "the admin token is missing",
        [ACCESS_WRONG_TOKEN] = "the admin token is wrong",
        [ACCESS_FOREIGN_PAGE] = "a page from another origin may not use the admin port",
    };
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(http);
    const struct access_request asked = {
        .is_change = method == ADMIN_POST,
        .is_proxied = admin_connections_is_proxied(admin->connections, http),
        .path = path,
        .peer = admin_peer(request),
        .host = evhttp_find_header(headers, "Host"),
        .authorization = evhttp_find_header(headers, "Authorization"),
        .origin = evhttp_find_header(headers, "Origin"),
        .fetch_site = evhttp_find_header(headers, "Sec-Fetch-Site"),
        .fetch_dest = evhttp_find_header(headers, "Sec-Fetch-Dest"),
    };
    enum access access = access_decide(&asked, &admin->token);
    if (access == ACCESS_GRANTED) {
        return true;
    }
    metric_add(admin->denied, 1);
    log_warn(admin->env->log, "refused an admin request", log_text("cause", causes[access]),
             log_text("peer", asked.peer), log_text("path", path),
             log_text("origin", asked.origin));
    if (access == ACCESS_FOREIGN_PAGE) {
        admin_refuse(request, ADMIN_FORBIDDEN, "%s", causes[access]);
        return false;
    }
    /* Basic makes a browser ask for the token, which is wanted only when it opens the page. */
    evhttp_add_header(evhttp_request_get_output_headers(http), "WWW-Authenticate",
                      strcmp(path, "/") == 0 ? "Basic realm=\"holdfast\"" : "Bearer");
    admin_refuse(request, ADMIN_UNAUTHORIZED, "%s; it is in admin.token in holdfast's state folder",
                 causes[access]);
    return false;
}

static const struct asset *find_asset(const char *path)
{
    const struct asset *asset = assets;
    while (asset->path != NULL && strcmp(asset->path, path) != 0) {
        asset++;
    }
    return asset->path != NULL ? asset : NULL;
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct admin *admin = context;
    struct admin_request *request = request_new(http, admin->connections, admin->responses);
    enum admin_method method =
        evhttp_request_get_command(http) == EVHTTP_REQ_POST ? ADMIN_POST : ADMIN_GET;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    path = path != NULL ? path : "";
    if (!authorise(admin, request, http, method, path)) {
        return;
    }
    const struct asset *asset = find_asset(path);
    if (asset != NULL && method == ADMIN_GET) {
        if (request_parse(request, admin->description, path)) {
            request_respond_text(request, ADMIN_OK, asset->content_type, asset->bytes);
        }
        return;
    }

    bool path_exists = asset != NULL;
    for (size_t i = 0; i < admin->binding_count; i++) {
        const struct binding *binding = &admin->bindings[i];
        if (strcmp(binding->route->path, path) != 0) {
            continue;
        }
        if (binding->route->method == method) {
            if (request_parse(request, admin->description, path)) {
                binding->route->handle(binding->context, request, binding->route->kind);
            }
            return;
        }
        path_exists = true;
    }
    if (path_exists) {
        const char *other = method == ADMIN_GET ? "POST" : "GET";
        evhttp_add_header(evhttp_request_get_output_headers(http), "Allow", other);
        admin_refuse(request, ADMIN_WRONG_METHOD, "%s takes %s", path, other);
    } else {
        admin_refuse(request, ADMIN_NOT_FOUND, "holdfast %s serves nothing at %s", HOLDFAST_VERSION,
                     path);
    }
}

static void on_responses(evutil_socket_t fd, short what, void *responses)
{
    (void)fd, (void)what;
    mailbox_run(responses);
}

struct admin *admin_new(const struct context *env, struct event_base *base,
                        admin_readiness *is_ready, void *context)
{
    struct admin *admin = mem_alloc(sizeof *admin);
    *admin = (struct admin){
        .env = env,
        .is_ready = is_ready,
        .context = context,
        .started_ms = clock_monotonic_ms(),
        .started_unix_ms = clock_unix_ms(),
        .denied = metrics_series(env->metrics, &denied_family, NULL),
        .http = evhttp_new(base),
        .responses = mailbox_new(),
        .description = api_description_new(),
    };
    admin->responses_event = event_new(base, mailbox_fd(admin->responses), EV_READ | EV_PERSIST,
                                       on_responses, admin->responses);
    CHECK(admin->http != NULL && admin->responses_event != NULL);
    CHECK(event_add(admin->responses_event, NULL) == 0);
    admin->connections = admin_connections_new(env, base, admin->http);
    evhttp_set_allowed_methods(admin->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_gencb(admin->http, on_request, admin);
    admin_add_routes(admin, own_routes, COUNT_OF(own_routes), admin);
    return admin;
}

void admin_free(struct admin *admin)
{
    mailbox_run(admin->responses);
    evhttp_free(admin->http);
    admin_connections_free(admin->connections);
    event_free(admin->responses_event);
    mailbox_free(admin->responses);
    api_description_free(admin->description);
    free(admin->bindings);
    free(admin->sections);
    free(admin);
}

void admin_add_routes(struct admin *admin, const struct admin_route *routes, size_t count,
                      void *context)
{
    admin->bindings =
        mem_resize(admin->bindings, admin->binding_count + count, sizeof *admin->bindings);
    for (size_t i = 0; i < count; i++) {
        admin->bindings[admin->binding_count++] = (struct binding){&routes[i], context};
    }
}

void admin_add_status(struct admin *admin, const char *name, admin_status_reader *read,
                      void *context)
{
    admin->sections =
        mem_resize(admin->sections, admin->section_count + 1, sizeof *admin->sections);
    admin->sections[admin->section_count++] = (struct section){name, read, context};
}

bool admin_start(struct admin *admin, int fd, struct failure *failure)
{
    const struct settings *settings = settings_acquire(admin->env->settings);
    const char *given = settings->admin_token_file;
    bool ok = given != NULL ? token_adopt(&admin->token, given, settings->state_dir, failure)
                            : token_ensure(&admin->token, settings->state_dir, failure);
    settings_release(settings);
    if (ok) {
        admin_connections_accept(admin->connections, fd);
    }
    return ok;
}

void admin_stop_accepting(struct admin *admin)
{
    admin_connections_stop_accepting(admin->connections);
}
