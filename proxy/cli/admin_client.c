#include "proxy/cli/admin_client.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "base/name_lookup.h"
#include "proxy/admin/request.h"
#include "proxy/admin/token.h"
#include "proxy/cli/progress.h"
#include "proxy/cli/terminal.h"
#include "proxy/config/value.h"
#include "shadow/client/connect.h"

#define SERVICE_STATE_DIR "/var/lib/holdfast"

enum {
    TIMEOUT_S = 120,
    DIAL_MS = 5000,
    PATIENCE_MS = 1000, /* before a wait is shown */
    TICK_MS = 200,
    ANSWER_BYTES_MAX = 1024 * 1024 * 1024,
    TOO_LARGE = 413,
};

struct round_trip {
    struct address address;
    char address_text[ADDRESS_TEXT_SIZE];
    const char *token; /* or NULL */
    struct failure why_no_token;
    struct event_base *base;
    uint64_t start_ms;
    bool shows_wait;

    bool timed_out;
    int status; /* 0 when nothing answered */
    json_t *response;
    struct failure text; /* the start of the body, for one that is not JSON */
};

static bool locate(struct invocation *call, struct round_trip *trip)
{
    struct config_errors errors = {0};
    const struct settings *settings = config_locate(invocation_config(call), &errors);
    terminal_config_errors(&errors);
    config_errors_fini(&errors);
    if (settings == NULL) {
        return false;
    }
    trip->address = settings->admin;
    if (address_is_wildcard(&trip->address)) {
        const char *loopback = strchr(trip->address.host, ':') != NULL ? "::1" : "127.0.0.1";
        CHECK(address_init(&trip->address, slice_of(loopback), settings->admin.port));
    }
    address_format(&trip->address, trip->address_text);

    struct token token;
    trip->token = value_of_variable(environ, "HOLDFAST_TOKEN");
    failure_set(&trip->why_no_token, "HOME is not set");
    if (trip->token == NULL && settings->state_dir != NULL &&
        token_read(&token, settings->state_dir, &trip->why_no_token)) {
        trip->token = arena_string(&call->arena, slice_of(token.text));
    }
    /* So that the command in a refusal works as it is printed, beside the installed service. */
    struct failure ignored;
    if (trip->token == NULL && invocation_flag(call, "state-dir") == NULL &&
        address_is_loopback(&trip->address) && token_read(&token, SERVICE_STATE_DIR, &ignored)) {
        trip->token = arena_string(&call->arena, slice_of(token.text));
    }
    settings_release(settings);
    return true;
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct round_trip *trip = context;
    uint64_t elapsed_ms = clock_monotonic_ms() - trip->start_ms;
    if (elapsed_ms >= PATIENCE_MS) {
        progress_show_waiting("working", elapsed_ms);
        trip->shows_wait = true;
    }
}

static void on_error(enum evhttp_request_error error, void *context)
{
    struct round_trip *trip = context;
    trip->timed_out = error == EVREQ_HTTP_TIMEOUT;
}

static void on_answer(struct evhttp_request *request, void *context)
{
    struct round_trip *trip = context;
    if (request != NULL) {
        struct evbuffer *body = evhttp_request_get_input_buffer(request);
        trip->status = evhttp_request_get_response_code(request);
        trip->response = json_loadb((const char *)evbuffer_pullup(body, -1),
                                    evbuffer_get_length(body), JSON_ALLOW_NUL, NULL);
        evbuffer_copyout(body, trip->text.cause, sizeof trip->text.cause - 1);
    }
    event_base_loopexit(trip->base, NULL);
}

static bool accepts(const struct address *address)
{
    struct call_ctx attempt = {.deadline_ms = clock_monotonic_ms() + DIAL_MS, .stop_fd = -1};
    int fd = dial(address, &attempt);
    return fd >= 0 && close(fd) == 0;
}

/* evhttp would dial only the first of a name's IP addresses, and localhost may start with ::1. So
 * this chooses the first that accepts, or else the last. */
static bool choose_ip(const struct address *name, struct address *chosen)
{
    struct call_ctx attempt = {.deadline_ms = clock_monotonic_ms() + TIMEOUT_S * 1000ULL,
                               .stop_fd = -1};
    struct name_lookup *lookup = name_lookup_start(name, &attempt.failure);
    if (lookup == NULL) {
        return false;
    }
    const struct addrinfo *target = call_ctx_wait(&attempt, name_lookup_fd(lookup), POLLIN, "DNS")
                                        ? name_lookup_result(lookup, &attempt.failure)
                                        : NULL;
    bool is_chosen = false;
    for (*chosen = *name; target != NULL && !is_chosen; target = target->ai_next) {
        is_chosen = getnameinfo(target->ai_addr, target->ai_addrlen, chosen->host,
                                sizeof chosen->host, NULL, 0, NI_NUMERICHOST) == 0 &&
                    (target->ai_next == NULL || accepts(chosen));
    }
    name_lookup_free(lookup);
    return is_chosen;
}

/* `body` is NULL for a GET. */
static void travel(struct round_trip *trip, const char *target, const char *body,
                   struct arena *arena)
{
    struct address ip;
    if (!choose_ip(&trip->address, &ip)) {
        return;
    }
    trip->base = event_base_new();
    CHECK(trip->base != NULL);
    struct evhttp_connection *connection =
        evhttp_connection_base_new(trip->base, NULL, ip.host, ip.port);
    struct evhttp_request *request = evhttp_request_new(on_answer, trip);
    CHECK(connection != NULL && request != NULL);
    evhttp_connection_set_timeout(connection, TIMEOUT_S);
    evhttp_connection_set_max_body_size(connection, ANSWER_BYTES_MAX);
    evhttp_connection_set_flags(connection, EVHTTP_CON_READ_ON_WRITE_ERROR);
    evhttp_request_set_error_cb(request, on_error);

    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", trip->address_text);
    if (trip->token != NULL) {
        evhttp_add_header(headers, "Authorization", arena_format(arena, "Bearer %s", trip->token));
    }
    if (body != NULL) {
        evhttp_add_header(headers, "Content-Type", "application/json");
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    }
    trip->start_ms = clock_monotonic_ms();
    struct event *tick = event_new(trip->base, -1, EV_PERSIST, on_tick, trip);
    CHECK(tick != NULL && event_add(tick, &(struct timeval){.tv_usec = TICK_MS * 1000L}) == 0);
    if (evhttp_make_request(connection, request, body != NULL ? EVHTTP_REQ_POST : EVHTTP_REQ_GET,
                            target) == 0) {
        event_base_dispatch(trip->base);
    }
    if (trip->shows_wait) {
        progress_end();
    }
    event_free(tick);
    evhttp_connection_free(connection);
    event_base_free(trip->base);
}

static enum exit_code explain(const struct round_trip *trip, bool is_change)
{
    const char *address = trip->address_text;
    const char *error = field_text(trip->response, "error");
    if (trip->timed_out) {
        terminal_error("%s did not answer within %d s%s", address, TIMEOUT_S,
                       is_change ? "; the change may still take effect" : "");
        return EXIT_UNREACHABLE;
    }
    if (trip->status == 0) {
        terminal_error("no holdfast answers at %s; is it running, and is --admin its admin port?",
                       address);
        return EXIT_UNREACHABLE;
    }
    if (trip->status == TOO_LARGE) {
        terminal_error("the request is larger than the admin port's limit");
    } else if (error[0] == '\0') {
        terminal_error("%s answered with HTTP status %d, and not as holdfast does; check --admin",
                       address, trip->status);
        return EXIT_UNREACHABLE;
    } else if (trip->status == ADMIN_UNAUTHORIZED) {
        terminal_error("%s: give that folder as --state-dir, or the token as HOLDFAST_TOKEN",
                       error);
        if (trip->token == NULL) {
            terminal_error("%s", trip->why_no_token.cause);
        }
    } else {
        terminal_error("%s", error);
    }
    return EXIT_FAILED;
}

static json_t *ask(struct invocation *call, const char *target, const char *body)
{
    struct round_trip trip = {0};
    if (!locate(call, &trip)) {
        call->failure = EXIT_USAGE;
        return NULL;
    }
    travel(&trip, target, body, &call->arena);
    if (trip.status == ADMIN_OK && trip.response != NULL) {
        return trip.response;
    }
    call->failure = explain(&trip, body != NULL);
    json_decref(trip.response);
    return NULL;
}

enum exit_code admin_client_await_ready(struct invocation *call, uint64_t wait_ms,
                                        struct failure *cause)
{
    struct round_trip found = {0};
    if (!locate(call, &found)) {
        return EXIT_USAGE;
    }
    found.token = NULL;
    uint64_t start_ms = clock_monotonic_ms();
    struct round_trip trip;
    for (;;) {
        trip = found;
        travel(&trip, "/readyz", NULL, &call->arena);
        json_decref(trip.response);
        trip.response = NULL;
        uint64_t elapsed_ms = clock_monotonic_ms() - start_ms;
        if (trip.status == ADMIN_OK || elapsed_ms >= wait_ms) {
            break;
        }
        progress_show_waiting("waiting", elapsed_ms);
        usleep(TICK_MS * 1000);
    }
    progress_end();
    failure_set(cause, "%.*s", SLICE_ARGS(slice_trim(slice_of(trip.text.cause))));
    return trip.status == ADMIN_OK            ? EXIT_OK
           : trip.status == ADMIN_UNAVAILABLE ? EXIT_FAILED
                                              : explain(&trip, false);
}

json_t *admin_client_get(struct invocation *call, const char *path, const struct property *query)
{
    struct buffer target = {0};
    buffer_format(&target, "%s", path);
    for (char separator = '?'; query != NULL && query->name != NULL; query++) {
        if (query->value != NULL) {
            char *value = evhttp_uriencode(query->value, -1, false);
            CHECK(value != NULL);
            buffer_format(&target, "%c%s=%s", separator, query->name, value);
            separator = '&';
            free(value);
        }
    }
    json_t *response = ask(call, buffer_string(&target), NULL);
    buffer_fini(&target);
    return response;
}

json_t *admin_client_post(struct invocation *call, const char *path, json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    if (text == NULL) {
        call->failure = invocation_error(call, "an argument is not UTF-8 text");
        return NULL;
    }
    json_t *response = ask(call, path, text);
    free(text);
    return response;
}

enum exit_code admin_client_show(struct invocation *call, json_t *response,
                                 void (*print)(json_t *response))
{
    if (response == NULL) {
        return call->failure;
    }
    if (invocation_flag(call, "json") != NULL) {
        terminal_json(response);
    } else {
        print(response);
    }
    json_decref(response);
    return EXIT_OK;
}
