#include "proxy/admin/admin.h"

#include <strings.h>

#include "base/clock.h"
#include "base/mailbox.h"
#include "proxy/admin/peers.h"
#include "proxy/admin/token.h"

static const char TEXT[] = "text/plain; charset=utf-8";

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
    const struct environment *env;
    admin_readiness *is_ready;
    void *context;
    uint64_t started_ms;
    struct token token;

    struct evhttp *http;
    struct peers *peers;
    struct mailbox *answers;
    struct event *answers_event;

    struct binding *bindings;
    size_t binding_count;
    struct section *sections;
    size_t section_count;
};

static void get_health(void *context, struct admin_request *request)
{
    (void)context;
    request_answer_text(request, ADMIN_OK, TEXT, slice_of("ok\n"));
}

static void get_readiness(void *context, struct admin_request *request)
{
    struct admin *admin = context;
    struct failure unready = {""};
    bool is_ready = admin->is_ready(admin->context, &unready);
    char *line = is_ready ? mem_string("ready\n") : mem_format("not ready: %s\n", unready.cause);
    request_answer_text(request, is_ready ? ADMIN_OK : ADMIN_UNAVAILABLE, TEXT, slice_of(line));
    free(line);
}

static void get_metrics(void *context, struct admin_request *request)
{
    struct admin *admin = context;
    struct buffer text = {0};
    metrics_render(admin->env->metrics, &text);
    request_answer_text(request, ADMIN_OK, "text/plain; version=0.0.4; charset=utf-8",
                        buffer_slice(&text));
    buffer_fini(&text);
}

static void get_status(void *context, struct admin_request *request)
{
    struct admin *admin = context;
    struct failure unready = {""};
    bool is_ready = admin->is_ready(admin->context, &unready);
    json_t *own =
        json_pack("{s:s, s:I, s:b}", "version", HOLDFAST_VERSION, "uptime_ms",
                  (json_int_t)(clock_monotonic_ms() - admin->started_ms), "ready", is_ready);
    if (!is_ready) {
        json_object_set_new(own, "cause", admin_text(slice_of(unready.cause)));
    }
    json_t *status = json_pack("{s:o}", "holdfast", own);
    for (size_t i = 0; i < admin->section_count; i++) {
        const struct section *section = &admin->sections[i];
        json_object_set_new(status, section->name, section->read(section->context));
    }
    admin_answer(request, status);
}

static const struct admin_route own_routes[] = {
    {ADMIN_GET, "/healthz", get_health},
    {ADMIN_GET, "/readyz", get_readiness},
    {ADMIN_GET, "/metrics", get_metrics},
    {ADMIN_GET, "/api/v1/status", get_status},
};

/* The Host header counts because a loopback peer may be acting for someone else: a service mesh's
 * proxy, or a browser that a page has pointed here through its own DNS name. */
static bool is_local(const struct admin_request *request, const struct evkeyvalq *headers)
{
    const char *host = evhttp_find_header(headers, "Host");
    struct address address;
    struct failure ignored;
    return address_init(&address, slice_of(admin_peer(request)), 1) &&
           address_is_loopback(&address) &&
           (host == NULL ||
            (address_parse(&address, host, true, &ignored) && address_is_loopback(&address)));
}

/* On false the request has been refused. */
static bool authorise(struct admin *admin, struct admin_request *request,
                      const struct evkeyvalq *headers, enum admin_method method, const char *path)
{
    bool is_health = strcmp(path, "/healthz") == 0 || strcmp(path, "/readyz") == 0;
    if (method == ADMIN_GET && (is_health || is_local(request, headers))) {
        return true;
    }
    const char *scheme = "Bearer ";
    const char *offered = evhttp_find_header(headers, "Authorization");
    if (offered != NULL && strncasecmp(offered, scheme, strlen(scheme)) == 0 &&
        token_matches(&admin->token, offered + strlen(scheme))) {
        return true;
    }
    const char *cause = offered == NULL ? "the admin token is missing" : "the admin token is wrong";
    log_warn(admin->env->log, "refused an admin request", log_text("cause", cause),
             log_text("peer", admin_peer(request)), log_text("path", path));
    admin_refuse(request, ADMIN_UNAUTHORIZED, "%s; it is in admin.token in holdfast's state folder",
                 cause);
    return false;
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct admin *admin = context;
    struct admin_request *request = request_new(http, admin->peers, admin->answers);
    enum admin_method method =
        evhttp_request_get_command(http) == EVHTTP_REQ_POST ? ADMIN_POST : ADMIN_GET;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    path = path != NULL ? path : "";
    if (!authorise(admin, request, evhttp_request_get_input_headers(http), method, path)) {
        return;
    }

    bool path_exists = false;
    for (size_t i = 0; i < admin->binding_count; i++) {
        const struct binding *binding = &admin->bindings[i];
        if (strcmp(binding->route->path, path) != 0) {
            continue;
        }
        if (binding->route->method == method) {
            if (request_parse(request)) {
                binding->route->handle(binding->context, request);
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

static void on_answers(evutil_socket_t fd, short what, void *answers)
{
    (void)fd, (void)what;
    mailbox_run(answers);
}

struct admin *admin_new(const struct environment *env, struct event_base *base,
                        admin_readiness *is_ready, void *context)
{
    struct admin *admin = mem_alloc(sizeof *admin);
    *admin = (struct admin){
        .env = env,
        .is_ready = is_ready,
        .context = context,
        .started_ms = clock_monotonic_ms(),
        .http = evhttp_new(base),
        .answers = mailbox_new(),
    };
    admin->answers_event = event_new(base, mailbox_fd(admin->answers), EV_READ | EV_PERSIST,
                                     on_answers, admin->answers);
    CHECK(admin->http != NULL && admin->answers_event != NULL);
    CHECK(event_add(admin->answers_event, NULL) == 0);
    admin->peers = peers_new(env, base, admin->http);
    evhttp_set_allowed_methods(admin->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_gencb(admin->http, on_request, admin);
    admin_add_routes(admin, own_routes, COUNT_OF(own_routes), admin);
    return admin;
}

void admin_free(struct admin *admin)
{
    mailbox_run(admin->answers);
    evhttp_free(admin->http);
    peers_free(admin->peers);
    event_free(admin->answers_event);
    mailbox_free(admin->answers);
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
    bool ok = token_ensure(&admin->token, settings->state_dir, failure);
    settings_release(settings);
    if (ok) {
        peers_accept(admin->peers, fd);
    }
    return ok;
}

void admin_stop_accepting(struct admin *admin)
{
    peers_stop_accepting(admin->peers);
}
