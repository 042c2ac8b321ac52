#include "proxy/cli/admin_client.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <openssl/pem.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "base/name_lookup.h"
#include "base/net/stream.h"
#include "base/net/tls.h"
#include "proxy/admin/admin.h"
#include "proxy/admin/token.h"
#include "proxy/cli/terminal.h"
#include "proxy/config/value.h"

#define SERVICE_STATE_DIR "/var/lib/holdfast"

enum {
    TIMEOUT_S = 120,
    DIAL_MS = 5000,
    PATIENCE_MS = 1000, /* before a wait is shown */
    TICK_MS = 200,
    RESPONSE_BYTES_MAX = 1024 * 1024 * 1024,
    TOO_LARGE = 413,
};

struct round_trip {
    struct address address;
    char address_text[ADDRESS_TEXT_SIZE];
    const char *token; /* or NULL */
    struct failure why_no_token;
    const char *trusted; /* certificates, for HTTPS; or NULL */
    bool is_pinned;      /* they are the port's own */
    struct failure tls_failure;
    struct event_base *base;
    int timeout_s;
    uint64_t start_ms;
    bool shows_wait;

    bool timed_out;
    int status; /* 0 when nothing answered */
    json_t *response;
    struct failure text; /* the start of the body, for one that is not JSON */
};

static bool locate(struct invocation *call, struct round_trip *http)
{
    const struct settings *settings = invocation_load_config(call);
    if (settings == NULL) {
        call->failure = EXIT_USAGE;
        return false;
    }
    http->timeout_s = call->command->timeout_s > 0 ? call->command->timeout_s : TIMEOUT_S;
    http->address = settings->admin;
    if (address_is_wildcard(&http->address)) {
        const char *loopback = strchr(http->address.host, ':') != NULL ? "::1" : "127.0.0.1";
        CHECK(address_init(&http->address, slice_of(loopback), settings->admin.port));
    }
    address_format(&http->address, http->address_text);

    const struct admin_tls_settings *tls = &settings->admin_tls;
    const char *trusted = tls->ca != NULL ? tls->ca : tls->certificate;
    http->trusted = trusted != NULL ? arena_string(&call->arena, slice_of(trusted)) : NULL;
    http->is_pinned = tls->ca == NULL;

    struct token token;
    http->token = value_of_variable(environ, "HOLDFAST_TOKEN");
    failure_set(&http->why_no_token, "HOME is not set");
    if (http->token == NULL && settings->state_dir != NULL &&
        token_read(&token, settings->state_dir, &http->why_no_token)) {
        http->token = arena_string(&call->arena, slice_of(token.text));
    }
    /* So that the command in a refusal works as it is printed, beside the installed service. */
    struct failure ignored;
    if (http->token == NULL && invocation_flag(call, "state-dir") == NULL &&
        address_is_loopback(&http->address) && token_read(&token, SERVICE_STATE_DIR, &ignored)) {
        http->token = arena_string(&call->arena, slice_of(token.text));
    }
    settings_release(settings);
    return true;
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct round_trip *http = context;
    uint64_t elapsed_ms = clock_monotonic_ms() - http->start_ms;
    if (elapsed_ms >= PATIENCE_MS) {
        progress_show_waiting("working", elapsed_ms);
        http->shows_wait = true;
    }
}

static void on_error(enum evhttp_request_error error, void *context)
{
    struct round_trip *http = context;
    http->timed_out = error == EVREQ_HTTP_TIMEOUT;
}

static void on_response(struct evhttp_request *request, void *context)
{
    struct round_trip *http = context;
    if (request != NULL) {
        struct evbuffer *body = evhttp_request_get_input_buffer(request);
        http->status = evhttp_request_get_response_code(request);
        http->response = json_loadb((const char *)evbuffer_pullup(body, -1),
                                    evbuffer_get_length(body), JSON_ALLOW_NUL, NULL);
        evbuffer_copyout(body, http->text.cause, sizeof http->text.cause - 1);
    }
    event_base_loopexit(http->base, NULL);
}

static bool accepts(const struct address *address)
{
    struct call_ctx ctx = call_ctx_within(DIAL_MS, -1);
    struct stream stream;
    bool is_connected = stream_connect(&stream, address, &ctx);
    stream_close(&stream);
    return is_connected;
}

/* evhttp would dial only the first of a name's IP addresses, and localhost may start with ::1. So
 * this chooses the first that accepts, or else the last. */
static bool choose_ip(const struct address *name, struct address *chosen)
{
    struct call_ctx ctx = call_ctx_within(TIMEOUT_S * 1000ULL, -1);
    struct name_lookup *lookup = name_lookup_start(name, &ctx.failure);
    if (lookup == NULL) {
        return false;
    }
    const struct addrinfo *target = call_ctx_wait(&ctx, name_lookup_fd(lookup), POLLIN, "DNS")
                                        ? name_lookup_result(lookup, &ctx.failure)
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

/* The port's own chain may hold its authority, so only its first certificate is trusted. */
static bool trust(const struct round_trip *http, SSL_CTX *context)
{
    if (!http->is_pinned) {
        return tls_trust_location(context, http->trusted);
    }
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    BIO *file = BIO_new_file(http->trusted, "r");
    X509 *own = file != NULL ? PEM_read_bio_X509(file, NULL, NULL, NULL) : NULL;
    bool ok = own != NULL && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), own) == 1;
    X509_free(own);
    BIO_free(file);
    return ok;
}

static SSL *new_session(struct round_trip *http)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    CHECK(context != NULL);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL *session = trust(http, context) ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (session == NULL || !tls_expect_host(session, http->address.host, !http->is_pinned)) {
        tls_failure(NULL, &http->tls_failure);
        failure_wrap(&http->tls_failure, "cannot use %s", http->trusted);
        SSL_free(session);
        return NULL;
    }
    return session;
}

/* `body` is NULL for a GET. */
static void travel(struct round_trip *http, const char *target, const char *body,
                   struct arena *arena)
{
    struct address ip;
    SSL *session = NULL;
    if (!choose_ip(&http->address, &ip) ||
        (http->trusted != NULL && (session = new_session(http)) == NULL)) {
        return;
    }
    http->base = event_base_new();
    CHECK(http->base != NULL);
    struct bufferevent *stream =
        session != NULL
            ? bufferevent_openssl_socket_new(http->base, -1, session, BUFFEREVENT_SSL_CONNECTING,
                                             BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS)
            : NULL;
    struct evhttp_connection *connection =
        evhttp_connection_base_bufferevent_new(http->base, NULL, stream, ip.host, ip.port);
    struct evhttp_request *request = evhttp_request_new(on_response, http);
    CHECK(connection != NULL && request != NULL);
    evhttp_connection_set_timeout(connection, http->timeout_s);
    evhttp_connection_set_max_body_size(connection, RESPONSE_BYTES_MAX);
    evhttp_connection_set_flags(connection, EVHTTP_CON_READ_ON_WRITE_ERROR);
    evhttp_request_set_error_cb(request, on_error);

    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", http->address_text);
    if (http->token != NULL) {
        evhttp_add_header(headers, "Authorization", arena_format(arena, "Bearer %s", http->token));
    }
    if (body != NULL) {
        evhttp_add_header(headers, "Content-Type", "application/json");
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    }
    http->start_ms = clock_monotonic_ms();
    struct event *tick = event_new(http->base, -1, EV_PERSIST, on_tick, http);
    CHECK(tick != NULL && event_add(tick, &(struct timeval){.tv_usec = TICK_MS * 1000L}) == 0);
    if (evhttp_make_request(connection, request, body != NULL ? EVHTTP_REQ_POST : EVHTTP_REQ_GET,
                            target) == 0) {
        event_base_dispatch(http->base);
    }
    if (http->shows_wait) {
        progress_end();
    }
    if (session != NULL && SSL_get_verify_result(session) != X509_V_OK) {
        failure_set(&http->tls_failure, "the certificate of %s is not trusted: %s",
                    http->address_text,
                    X509_verify_cert_error_string(SSL_get_verify_result(session)));
    }
    event_free(tick);
    evhttp_connection_free(connection);
    event_base_free(http->base);
}

static enum exit_code explain(const struct round_trip *http, bool is_change)
{
    const char *address = http->address_text;
    const char *error = field_text(http->response, "error");
    if (http->timed_out) {
        terminal_error("%s did not answer within %d s%s", address, http->timeout_s,
                       is_change ? "; the change may still take effect" : "");
        return EXIT_UNREACHABLE;
    }
    if (http->tls_failure.cause[0] != '\0') {
        terminal_error("%s", http->tls_failure.cause);
        return EXIT_UNREACHABLE;
    }
    if (http->status == 0) {
        terminal_error("no holdfast answers at %s; is it running, and is --admin its admin port?",
                       address);
        terminal_error(http->trusted != NULL ? "this used HTTPS, which needs admin_tls there"
                                             : "if that port has TLS, give --admin-tls-ca");
        return EXIT_UNREACHABLE;
    }
    if (http->status == TOO_LARGE) {
        terminal_error("the request is larger than the admin port's limit");
    } else if (error[0] == '\0') {
        terminal_error("%s answered with HTTP status %d, and not as holdfast does; check --admin",
                       address, http->status);
        return EXIT_UNREACHABLE;
    } else if (http->status == ADMIN_UNAUTHORIZED && strstr(error, "admin.token") != NULL) {
        terminal_error("%s: give that folder as --state-dir, or the token as HOLDFAST_TOKEN",
                       error);
        if (http->token == NULL) {
            terminal_error("%s", http->why_no_token.cause);
        }
    } else {
        terminal_error("%s", error);
    }
    return EXIT_FAILED;
}

static json_t *ask(struct invocation *call, const char *target, const char *body)
{
    struct round_trip http = {0};
    if (!locate(call, &http)) {
        return NULL;
    }
    travel(&http, target, body, &call->arena);
    if (http.status == ADMIN_OK && http.response != NULL) {
        return http.response;
    }
    call->failure = explain(&http, body != NULL);
    json_decref(http.response);
    return NULL;
}

json_t *admin_client_await_ready(struct invocation *call, uint64_t wait_ms)
{
    struct round_trip found = {0};
    if (!locate(call, &found)) {
        return NULL;
    }
    found.token = NULL;
    uint64_t start_ms = clock_monotonic_ms();
    struct round_trip http;
    for (;;) {
        http = found;
        travel(&http, "/readyz", NULL, &call->arena);
        json_decref(http.response);
        http.response = NULL;
        uint64_t elapsed_ms = clock_monotonic_ms() - start_ms;
        if (http.status == ADMIN_OK || elapsed_ms >= wait_ms) {
            break;
        }
        progress_show_waiting("waiting", elapsed_ms);
        usleep(TICK_MS * 1000);
    }
    progress_end();
    if (http.status != ADMIN_OK && http.status != ADMIN_UNAVAILABLE) {
        call->failure = explain(&http, false);
        return NULL;
    }
    return json_pack("{s:b,s:o*}", "ready", http.status == ADMIN_OK, "cause",
                     http.status == ADMIN_OK ? NULL
                                             : json_text(slice_trim(slice_of(http.text.cause))));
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

enum exit_code admin_client_judge(struct invocation *call, json_t *response,
                                  void (*print)(json_t *response), bool passed)
{
    enum exit_code code = admin_client_show(call, response, print);
    return code == EXIT_OK && !passed ? EXIT_FAILED : code;
}
