#include "shadow/client/broker_conn.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/net/tls.h"
#include "base/wire/api_versions.h"
#include "base/wire/header.h"
#include "shadow/client/security_config.h"

enum {
    ANSWER_BYTES_MAX = 128 * 1024 * 1024,
    TLS_ALERT_START = 0x1503, /* a record's type and major version, where a frame's size belongs */
};

struct broker_conn {
    int fd;
    SSL *tls;
    bool was_asked_for_certificate;
    uint16_t correlation_id;
    struct versions versions;
};

/* After an OpenSSL call that did not succeed: the events after which it is worth repeating, or 0
 * with the cause. */
static short tls_wants(struct broker_conn *link, int result, struct call_ctx *attempt)
{
    int error = SSL_get_error(link->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        return error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    }
    bool distrusted = !SSL_is_init_finished(link->tls) && error == SSL_ERROR_SSL &&
                      SSL_get_verify_result(link->tls) != X509_V_OK;
    attempt->fault = distrusted ? ERROR_KIND_OTHER : ERROR_KIND_CLOSED;
    tls_failure(distrusted ? link->tls : NULL, &attempt->failure);
    return 0;
}

struct io_progress broker_conn_move_plain(int fd, enum broker_conn_direction direction,
                                          uint8_t *bytes, size_t size, struct call_ctx *attempt)
{
    ssize_t result = direction == BROKER_CONN_SENDING ? send(fd, bytes, size, MSG_NOSIGNAL)
                                                      : recv(fd, bytes, size, 0);
    if (result > 0) {
        return (struct io_progress){.size = (size_t)result};
    }
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
        return (struct io_progress){.fd = fd,
                                    .events = direction == BROKER_CONN_SENDING ? POLLOUT : POLLIN};
    }
    if (result == 0 || errno == ECONNRESET || errno == EPIPE) {
        call_ctx_fail(attempt, ERROR_KIND_CLOSED, "the peer closed the connection");
    } else {
        call_ctx_fail(attempt, ERROR_KIND_OTHER, "%s", strerror(errno));
    }
    return (struct io_progress){0};
}

struct io_progress broker_conn_move(struct broker_conn *link, enum broker_conn_direction direction,
                                    uint8_t *bytes, size_t size, struct call_ctx *attempt)
{
    if (link->tls == NULL) {
        return broker_conn_move_plain(link->fd, direction, bytes, size, attempt);
    }
    size_t moved = 0;
    ERR_clear_error();
    int result = direction == BROKER_CONN_SENDING ? SSL_write_ex(link->tls, bytes, size, &moved)
                                                  : SSL_read_ex(link->tls, bytes, size, &moved);
    return result == 1
               ? (struct io_progress){.size = moved}
               : (struct io_progress){.fd = link->fd, .events = tls_wants(link, result, attempt)};
}

static bool transfer(struct broker_conn *link, enum broker_conn_direction direction, uint8_t *bytes,
                     size_t size, struct call_ctx *attempt)
{
    for (size_t done = 0; done < size;) {
        struct io_progress motion =
            broker_conn_move(link, direction, bytes + done, size - done, attempt);
        done += motion.size;
        if (motion.size == 0 && (motion.events == 0 ||
                                 !call_ctx_wait(attempt, motion.fd, motion.events, "an answer"))) {
            return false;
        }
    }
    return true;
}

static bool receive_frame(struct broker_conn *link, struct arena *arena, struct reader *frame,
                          struct call_ctx *attempt)
{
    uint8_t prefix[FRAME_PREFIX_BYTES];
    if (!transfer(link, BROKER_CONN_RECEIVING, prefix, sizeof prefix, attempt)) {
        return false;
    }
    *frame = reader_of((struct slice){prefix, sizeof prefix}, false);
    uint32_t size = (uint32_t)reader_int32(frame);
    if (size >> 16 == TLS_ALERT_START) {
        return call_ctx_fail(attempt, ERROR_KIND_OTHER,
                             "the broker speaks TLS; set upstream.tls.enabled");
    }
    if (size > ANSWER_BYTES_MAX) {
        return call_ctx_fail(
            attempt, ERROR_KIND_OTHER,
            "the answer claims %u bytes, over the limit of %d; is this Kafka's port?", size,
            ANSWER_BYTES_MAX);
    }
    uint8_t *bytes = arena_room(arena, size);
    *frame = reader_of((struct slice){bytes, size}, false);
    return transfer(link, BROKER_CONN_RECEIVING, bytes, size, attempt);
}

bool broker_conn_ask(struct broker_conn *link, enum api_key key, int16_t version,
                     struct buffer *body, struct arena *arena, struct reader *answer,
                     struct call_ctx *attempt)
{
    struct request_header header = {key, version, ++link->correlation_id, slice_of("holdfast")};
    struct buffer frame = {0};
    request_head_encode(&header, body->size, &frame);
    buffer_append(&frame, buffer_slice(body));
    bool ok = transfer(link, BROKER_CONN_SENDING, frame.data, frame.size, attempt) &&
              receive_frame(link, arena, answer, attempt);
    buffer_fini(&frame);
    buffer_fini(body);
    if (ok && response_header_decode(answer, key, version) != header.correlation_id) {
        reader_fail(answer, "it answers another request");
    }
    return ok && (reader_ok(answer) || broker_conn_malformed(answer, attempt));
}

bool broker_conn_malformed(const struct reader *answer, struct call_ctx *attempt)
{
    return call_ctx_fail(attempt, ERROR_KIND_OTHER, "the answer is not Kafka's: %s", answer->error);
}

static int on_certificate_request(SSL *session, void *context)
{
    (void)session;
    struct broker_conn *link = context;
    link->was_asked_for_certificate = true;
    return 1;
}

static bool start_tls(struct broker_conn *link, const struct settings *settings, const char *host,
                      struct call_ctx *attempt)
{
    SSL_CTX *context = security_config_tls_context(settings, &attempt->failure);
    if (context == NULL) {
        return call_ctx_fail(attempt, ERROR_KIND_LOCKED_OUT, "upstream.credentials: %s",
                             attempt->failure.cause);
    }
    link->tls = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(link->tls != NULL && SSL_set_fd(link->tls, link->fd) == 1);
    SSL_set_cert_cb(link->tls, on_certificate_request, link);
    if (!tls_expect_host(link->tls, host, security_config_of(settings).verifies_host)) {
        return call_ctx_fail(attempt, ERROR_KIND_OTHER, "TLS cannot check this host name");
    }
    for (;;) {
        ERR_clear_error();
        int result = SSL_connect(link->tls);
        if (result == 1) {
            return true;
        }
        short events = tls_wants(link, result, attempt);
        if (events == 0 || !call_ctx_wait(attempt, link->fd, events, "the TLS handshake")) {
            break;
        }
    }
    if (attempt->fault == ERROR_KIND_CLOSED && !link->was_asked_for_certificate) {
        call_ctx_fail(attempt, ERROR_KIND_OTHER,
                      "TLS failed: %s; is upstream.tls right for this port?",
                      attempt->failure.cause);
    }
    return false;
}

static bool learn_versions(struct broker_conn *link, struct call_ctx *attempt)
{
    struct arena arena = {0};
    struct buffer scratch = {0};
    struct reader answer;
    bool ok = broker_conn_ask(link, API_API_VERSIONS, 0, &scratch, &arena, &answer, attempt) &&
              (api_versions_cut(&answer, &link->versions, &scratch) ||
               broker_conn_malformed(&answer, attempt));
    buffer_fini(&scratch);
    arena_fini(&arena);
    return ok;
}

struct broker_conn *broker_conn_open(const struct settings *settings, const struct address *address,
                                     struct call_ctx *attempt)
{
    int fd = dial(address, attempt);
    if (fd < 0) {
        return NULL;
    }
    struct broker_conn *link = mem_alloc(sizeof *link);
    link->fd = fd;
    if ((!security_config_of(settings).uses_tls ||
         start_tls(link, settings, address->host, attempt)) &&
        learn_versions(link, attempt)) {
        return link;
    }
    /* Under TLS 1.3 a broker's refusal of our certificate comes only after the handshake. */
    if (attempt->fault == ERROR_KIND_CLOSED && link->was_asked_for_certificate) {
        call_ctx_fail(attempt, ERROR_KIND_LOCKED_OUT,
                      "the broker %s ssl.certificate.location and ssl.key.location under "
                      "upstream.credentials",
                      SSL_get_certificate(link->tls) == NULL
                          ? "wants a client certificate; set"
                          : "refused holdfast's certificate; check");
    }
    broker_conn_close(link);
    return NULL;
}

void broker_conn_close(struct broker_conn *link)
{
    if (link != NULL) {
        SSL_free(link->tls);
        close(link->fd);
        free(link);
    }
}

int16_t broker_conn_version(const struct broker_conn *link, enum api_key key, int16_t oldest,
                            struct call_ctx *attempt)
{
    int16_t newest = versions_newest(&link->versions, key);
    if (newest < oldest) {
        call_ctx_fail(attempt, ERROR_KIND_OTHER,
                      "the peer lacks %s v%d or later: it is a controller, or too old a broker",
                      api_find((int)key)->name, oldest);
        return -1;
    }
    return newest;
}
