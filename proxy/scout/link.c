#include "proxy/scout/link.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proxy/net/tls.h"
#include "proxy/scout/identity.h"
#include "proxy/wire/api_versions.h"
#include "proxy/wire/header.h"

enum {
    ANSWER_BYTES_MAX = 128 * 1024 * 1024,
    TLS_ALERT_START = 0x1503, /* a record's type and major version, where a frame's size belongs */
};

enum direction {
    RECEIVING,
    SENDING,
};

struct link {
    int fd;
    SSL *tls;
    bool was_asked_for_certificate;
    uint16_t correlation_id;
    struct versions versions;
};

/* After an OpenSSL call that did not succeed: waits until it is worth repeating, or fails. */
static bool await_tls(struct link *link, int result, const char *awaited, struct attempt *attempt)
{
    int error = SSL_get_error(link->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        return attempt_wait(attempt, link->fd, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT,
                            awaited);
    }
    bool distrusted = !SSL_is_init_finished(link->tls) && error == SSL_ERROR_SSL &&
                      SSL_get_verify_result(link->tls) != X509_V_OK;
    attempt->fault = distrusted ? FAULT_OTHER : FAULT_CLOSED;
    return tls_failure(distrusted ? link->tls : NULL, &attempt->failure);
}

/* The same after a call on the bare socket. */
static bool await_socket(struct link *link, ssize_t result, enum direction direction,
                         struct attempt *attempt)
{
    if (result == 0 || errno == ECONNRESET || errno == EPIPE) {
        return attempt_fail(attempt, FAULT_CLOSED, "the peer closed the connection");
    }
    if (errno != EAGAIN && errno != EINTR) {
        return attempt_fail(attempt, FAULT_OTHER, "%s", strerror(errno));
    }
    return attempt_wait(attempt, link->fd, direction == SENDING ? POLLOUT : POLLIN, "an answer");
}

static bool transfer(struct link *link, enum direction direction, uint8_t *bytes, size_t size,
                     struct attempt *attempt)
{
    bool ok = true;
    for (size_t done = 0, moved = 0; ok && done < size; done += moved, moved = 0) {
        if (link->tls != NULL) {
            ERR_clear_error();
            int result = direction == SENDING
                             ? SSL_write_ex(link->tls, bytes + done, size - done, &moved)
                             : SSL_read_ex(link->tls, bytes + done, size - done, &moved);
            ok = result == 1 || await_tls(link, result, "an answer", attempt);
        } else {
            ssize_t result = direction == SENDING
                                 ? send(link->fd, bytes + done, size - done, MSG_NOSIGNAL)
                                 : recv(link->fd, bytes + done, size - done, 0);
            moved = result > 0 ? (size_t)result : 0;
            ok = result > 0 || await_socket(link, result, direction, attempt);
        }
    }
    return ok;
}

static bool receive_frame(struct link *link, struct arena *arena, struct reader *frame,
                          struct attempt *attempt)
{
    uint8_t prefix[FRAME_PREFIX_BYTES];
    if (!transfer(link, RECEIVING, prefix, sizeof prefix, attempt)) {
        return false;
    }
    *frame = reader_of((struct slice){prefix, sizeof prefix}, false);
    uint32_t size = (uint32_t)reader_int32(frame);
    if (size >> 16 == TLS_ALERT_START) {
        return attempt_fail(attempt, FAULT_OTHER,
                            "the broker speaks TLS; set upstream.tls.enabled");
    }
    if (size > ANSWER_BYTES_MAX) {
        return attempt_fail(
            attempt, FAULT_OTHER,
            "the answer claims %u bytes, over the limit of %d; is this Kafka's port?", size,
            ANSWER_BYTES_MAX);
    }
    uint8_t *bytes = arena_array(arena, size, 1);
    *frame = reader_of((struct slice){bytes, size}, false);
    return transfer(link, RECEIVING, bytes, size, attempt);
}

bool link_ask(struct link *link, enum api_key key, int16_t version, struct buffer *body,
              struct arena *arena, struct reader *answer, struct attempt *attempt)
{
    struct request_header header = {key, version, ++link->correlation_id, slice_of("holdfast")};
    struct buffer frame = {0};
    request_head_encode(&header, body->size, &frame);
    buffer_append(&frame, buffer_slice(body));
    bool ok = transfer(link, SENDING, frame.data, frame.size, attempt) &&
              receive_frame(link, arena, answer, attempt);
    buffer_fini(&frame);
    buffer_fini(body);
    if (ok && response_header_decode(answer, key, version) != header.correlation_id) {
        reader_fail(answer, "it answers another request");
    }
    return ok && (reader_ok(answer) || link_malformed(answer, attempt));
}

bool link_malformed(const struct reader *answer, struct attempt *attempt)
{
    return attempt_fail(attempt, FAULT_OTHER, "the answer is not Kafka's: %s", answer->error);
}

static int on_certificate_request(SSL *session, void *context)
{
    (void)session;
    struct link *link = context;
    link->was_asked_for_certificate = true;
    return 1;
}

static bool start_tls(struct link *link, const struct settings *settings, const char *host,
                      struct attempt *attempt)
{
    SSL_CTX *context = identity_tls_context(settings, &attempt->failure);
    if (context == NULL) {
        return attempt_fail(attempt, FAULT_LOCKED_OUT, "upstream.credentials: %s",
                            attempt->failure.cause);
    }
    link->tls = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(link->tls != NULL && SSL_set_fd(link->tls, link->fd) == 1);
    SSL_set_cert_cb(link->tls, on_certificate_request, link);
    if (!tls_expect_host(link->tls, host, identity_of(settings).verifies_host)) {
        return attempt_fail(attempt, FAULT_OTHER, "TLS cannot check this host name");
    }
    for (int result = 0; result != 1;) {
        ERR_clear_error();
        result = SSL_connect(link->tls);
        if (result != 1 && !await_tls(link, result, "the TLS handshake", attempt)) {
            return attempt->fault == FAULT_CLOSED && !link->was_asked_for_certificate
                       ? attempt_fail(attempt, FAULT_OTHER,
                                      "TLS failed: %s; is upstream.tls right for this port?",
                                      attempt->failure.cause)
                       : false;
        }
    }
    return true;
}

static bool learn_versions(struct link *link, struct attempt *attempt)
{
    struct arena arena = {0};
    struct buffer scratch = {0};
    struct reader answer;
    bool ok =
        link_ask(link, API_API_VERSIONS, 0, &scratch, &arena, &answer, attempt) &&
        (api_versions_cut(&answer, &link->versions, &scratch) || link_malformed(&answer, attempt));
    buffer_fini(&scratch);
    arena_fini(&arena);
    return ok;
}

struct link *link_open(const struct settings *settings, const struct address *address,
                       struct attempt *attempt)
{
    int fd = dial(address, attempt);
    if (fd < 0) {
        return NULL;
    }
    struct link *link = mem_alloc(sizeof *link);
    link->fd = fd;
    if ((!identity_of(settings).uses_tls || start_tls(link, settings, address->host, attempt)) &&
        learn_versions(link, attempt)) {
        return link;
    }
    /* Under TLS 1.3 a broker's refusal of our certificate comes only after the handshake. */
    if (attempt->fault == FAULT_CLOSED && link->was_asked_for_certificate) {
        attempt_fail(attempt, FAULT_LOCKED_OUT,
                     "the broker %s ssl.certificate.location and ssl.key.location under "
                     "upstream.credentials",
                     SSL_get_certificate(link->tls) == NULL
                         ? "wants a client certificate; set"
                         : "refused holdfast's certificate; check");
    }
    link_close(link);
    return NULL;
}

void link_close(struct link *link)
{
    if (link != NULL) {
        SSL_free(link->tls);
        close(link->fd);
        free(link);
    }
}

int16_t link_version(const struct link *link, enum api_key key, int16_t oldest,
                     struct attempt *attempt)
{
    int16_t newest = versions_newest(&link->versions, key);
    if (newest < oldest) {
        attempt_fail(attempt, FAULT_OTHER,
                     "the peer lacks %s v%d or later: it is a controller, or too old a broker",
                     api_find((int)key)->name, oldest);
        return -1;
    }
    return newest;
}
