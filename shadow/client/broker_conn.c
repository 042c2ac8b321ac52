#include "shadow/client/broker_conn.h"

#include "base/clock.h"
#include "base/net/stream.h"
#include "base/net/tls.h"
#include "base/wire/api_versions.h"
#include "base/wire/errors.h"
#include "base/wire/header.h"
#include "shadow/client/security_config.h"
#include "shadow/login/sasl_session.h"

enum {
    RESPONSE_BYTES_MAX = 128 * 1024 * 1024,
    TLS_ALERT_START = 0x1503, /* a record's type and major version, where a frame's size belongs */
};

struct broker_conn {
    struct stream stream;
    bool was_asked_for_certificate;
    uint16_t correlation_id;
    struct versions versions;
    struct sasl_session *session; /* NULL without a login */
};

static bool start_tls(struct broker_conn *conn, const struct settings *settings, const char *host,
                      struct call_ctx *ctx);
static bool decode_versions(struct kafka_request *request, struct call_ctx *ctx);
static bool round_trip(struct broker_conn *conn, struct kafka_request *request,
                       struct call_ctx *ctx);

struct broker_conn *broker_conn_open(const struct settings *settings, const struct address *address,
                                     struct call_ctx *ctx)
{
    struct broker_conn *conn = mem_alloc(sizeof *conn);
    bool ok = stream_connect(&conn->stream, address, ctx);
    if (ok && security_config_of(settings).uses_tls) {
        ok = start_tls(conn, settings, address->host, ctx);
    }
    struct kafka_request versions = {API_API_VERSIONS, .decode = decode_versions,
                                     .context = &conn->versions};
    if (ok && round_trip(conn, &versions, ctx)) {
        return conn;
    }
    /* Under TLS 1.3 a broker's refusal of our certificate comes only after the handshake. */
    if (ctx->error_kind == ERROR_KIND_CLOSED && conn->was_asked_for_certificate) {
        call_ctx_fail(ctx, ERROR_KIND_LOCKED_OUT,
                      "the broker %s ssl.certificate.location and ssl.key.location under "
                      "upstream.credentials",
                      SSL_get_certificate(conn->stream.tls) == NULL
                          ? "wants a client certificate; set"
                          : "refused holdfast's certificate; check");
    }
    broker_conn_close(conn);
    return NULL;
}

static bool run_login(struct broker_conn *conn, struct call_ctx *ctx)
{
    struct failure failure;
    enum credential_state state;
    do {
        state = sasl_session_begin(conn->session, &conn->versions, &failure);
    } while (state == CREDENTIAL_PENDING && call_ctx_pause(ctx, CREDENTIAL_POLL_MS));

    struct arena arena = {0};
    enum sasl_progress progress = state == CREDENTIAL_READY ? SASL_SEND_NEXT : SASL_FAILED;
    bool ok = call_ctx_check_stop(ctx);
    while (ok && progress == SASL_SEND_NEXT) {
        struct sasl_request next = sasl_session_request(conn->session);
        struct kafka_request request = {next.key, .version = next.version, .arena = &arena,
                                        .body = next.body};
        ok = round_trip(conn, &request, ctx);
        progress = ok ? sasl_session_take(conn->session, &request.response, &failure) : SASL_FAILED;
    }
    arena_fini(&arena);
    return ok && (progress == SASL_LOGGED_IN ||
                  call_ctx_fail(ctx, ERROR_KIND_LOCKED_OUT, "%s", failure.cause));
}

bool broker_conn_log_in(struct broker_conn *conn, struct provider *provider,
                        const struct address *address, struct call_ctx *ctx)
{
    conn->session = sasl_session_new(provider, address->host);
    return run_login(conn, ctx);
}

bool broker_conn_login_is_due(const struct broker_conn *conn)
{
    return conn->session != NULL && sasl_session_is_due(conn->session, clock_monotonic_ms());
}

bool broker_conn_renew_login(struct broker_conn *conn, struct call_ctx *ctx)
{
    bool ok = run_login(conn, ctx);
    if (!ok && ctx->error_kind == ERROR_KIND_LOCKED_OUT) {
        ctx->error_kind = ERROR_KIND_CLOSED;
    }
    return ok;
}

void broker_conn_close(struct broker_conn *conn)
{
    if (conn != NULL) {
        sasl_session_free(conn->session);
        stream_close(&conn->stream);
        free(conn);
    }
}

struct stream *broker_conn_stream(struct broker_conn *conn)
{
    return &conn->stream;
}

int broker_conn_fd(const struct broker_conn *conn)
{
    return conn->stream.fd;
}

int16_t broker_conn_newest_version(const struct broker_conn *conn, enum api_key key)
{
    return versions_newest(&conn->versions, key);
}

bool broker_conn_request(struct broker_conn *conn, struct kafka_request *request,
                         struct call_ctx *ctx)
{
    int16_t newest = versions_newest(&conn->versions, request->key);
    if (newest < request->min_version) {
        request->error_code = ERROR_UNSUPPORTED_VERSION;
        return call_ctx_fail(
            ctx, ERROR_KIND_OTHER,
            "the peer lacks %s v%d or later: it is a controller, or too old a broker",
            api_find((int)request->key)->name, request->min_version);
    }
    request->version = newest < request->max_version ? newest : request->max_version;
    request->error_code = ERROR_NONE;
    return (!broker_conn_login_is_due(conn) || broker_conn_renew_login(conn, ctx)) &&
           round_trip(conn, request, ctx);
}

static int on_certificate_request(SSL *session, void *context)
{
    (void)session;
    struct broker_conn *conn = context;
    conn->was_asked_for_certificate = true;
    return 1;
}

static bool start_tls(struct broker_conn *conn, const struct settings *settings, const char *host,
                      struct call_ctx *ctx)
{
    SSL_CTX *context = security_config_tls_context(settings, &ctx->failure);
    if (context == NULL) {
        return call_ctx_fail(ctx, ERROR_KIND_LOCKED_OUT, "upstream.credentials: %s",
                             ctx->failure.cause);
    }
    SSL *session = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(session != NULL);
    SSL_set_cert_cb(session, on_certificate_request, conn);
    if (!tls_expect_host(session, host, security_config_of(settings).verifies_host)) {
        SSL_free(session);
        return call_ctx_fail(ctx, ERROR_KIND_OTHER, "TLS cannot check this host name");
    }
    if (stream_start_tls(&conn->stream, session, ctx)) {
        return true;
    }
    if (ctx->error_kind == ERROR_KIND_CLOSED && !conn->was_asked_for_certificate) {
        call_ctx_fail(ctx, ERROR_KIND_OTHER, "TLS failed: %s; is upstream.tls right for this port?",
                      ctx->failure.cause);
    }
    return false;
}

static bool decode_versions(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct buffer scratch = {0};
    bool ok = api_versions_cut(&request->response, request->context, &scratch);
    buffer_fini(&scratch);
    return ok;
}

static bool send_request(struct broker_conn *conn, const struct kafka_request *request,
                         struct call_ctx *ctx)
{
    struct buffer encoded = {0};
    struct slice body = request->body;
    if (request->encode != NULL) {
        request->encode(request, &encoded);
        body = buffer_slice(&encoded);
    }
    struct request_header header = {request->key, request->version, ++conn->correlation_id,
                                    slice_of("holdfast")};
    struct buffer frame = {0};
    request_head_encode(&header, body.size, &frame);
    buffer_append(&frame, body);
    buffer_fini(&encoded);
    bool ok = stream_write(&conn->stream, buffer_slice(&frame), ctx);
    buffer_fini(&frame);
    return ok;
}

static bool receive_frame(struct broker_conn *conn, struct arena *arena, struct reader *frame,
                          struct call_ctx *ctx)
{
    uint8_t prefix[FRAME_PREFIX_BYTES];
    if (!stream_read(&conn->stream, prefix, sizeof prefix, ctx)) {
        return false;
    }
    struct reader prefix_reader = reader_of((struct slice){prefix, sizeof prefix}, false);
    uint32_t size = (uint32_t)reader_int32(&prefix_reader);
    if (size >> 16 == TLS_ALERT_START) {
        return call_ctx_fail(ctx, ERROR_KIND_OTHER,
                             "the broker speaks TLS; set upstream.tls.enabled");
    }
    if (size > RESPONSE_BYTES_MAX) {
        return call_ctx_fail(
            ctx, ERROR_KIND_OTHER,
            "the response claims %u bytes, over the limit of %d; is this Kafka's port?", size,
            RESPONSE_BYTES_MAX);
    }
    uint8_t *bytes = arena_room(arena, size);
    *frame = reader_of((struct slice){bytes, size}, false);
    return stream_read(&conn->stream, bytes, size, ctx);
}

static bool read_response(const struct broker_conn *conn, struct kafka_request *request,
                          struct call_ctx *ctx)
{
    struct reader *response = &request->response;
    if (response_header_decode(response, request->key, request->version) != conn->correlation_id) {
        reader_fail(response, "it is for another request");
    }
    if (reader_ok(response) && (request->decode == NULL || request->decode(request, ctx))) {
        return true;
    }
    if (!reader_ok(response)) {
        call_ctx_fail(ctx, ERROR_KIND_OTHER, "the response is not Kafka's: %s", response->error);
    }
    return false;
}

static bool round_trip(struct broker_conn *conn, struct kafka_request *request,
                       struct call_ctx *ctx)
{
    struct arena scratch = {0};
    struct arena *arena = request->arena != NULL ? request->arena : &scratch;
    bool ok = send_request(conn, request, ctx) &&
              receive_frame(conn, arena, &request->response, ctx) &&
              read_response(conn, request, ctx);
    arena_fini(&scratch);
    return ok;
}
