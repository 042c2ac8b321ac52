#include "base/net/stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/name_lookup.h"
#include "base/net/endpoint.h"
#include "base/net/tls.h"

static int connect_to(const struct addrinfo *target, struct call_ctx *ctx)
{
    union endpoint endpoint = {0};
    CHECK(target->ai_addrlen <= sizeof endpoint);
    memcpy(&endpoint, target->ai_addr, target->ai_addrlen);
    ctx->error_kind = ERROR_KIND_OTHER;
    int fd = endpoint_dial(&endpoint, &ctx->failure);
    if (fd >= 0 && !(call_ctx_wait(ctx, fd, POLLOUT, "a connection") &&
                     endpoint_dial_succeeded(fd, &ctx->failure))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool stream_connect(struct stream *stream, const struct address *address, struct call_ctx *ctx)
{
    *stream = (struct stream){.fd = -1};
    ctx->error_kind = ERROR_KIND_OTHER;
    struct name_lookup *lookup = name_lookup_start(address, &ctx->failure);
    if (lookup == NULL) {
        return false;
    }
    const struct addrinfo *target = NULL;
    if (call_ctx_wait(ctx, name_lookup_fd(lookup), POLLIN, "DNS")) {
        target = name_lookup_result(lookup, &ctx->failure);
    }
    stream->is_resolved = target != NULL;

    uint64_t deadline_ms = ctx->deadline_ms;
    for (; target != NULL && stream->fd < 0; target = target->ai_next) {
        /* An IP address that stays silent must leave time for the next. */
        uint64_t now_ms = call_ctx_now_ms(ctx);
        bool shares = target->ai_next != NULL && now_ms < deadline_ms;
        ctx->deadline_ms = shares ? now_ms + (deadline_ms - now_ms) / 2 : deadline_ms;
        stream->fd = connect_to(target, ctx);
    }
    ctx->deadline_ms = deadline_ms;
    name_lookup_free(lookup);
    return stream->fd >= 0;
}

/* For an OpenSSL call that did not succeed. */
static struct stream_result tls_result(struct stream *stream, int result, struct call_ctx *ctx)
{
    int error = SSL_get_error(stream->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        return (struct stream_result){.events = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT};
    }
    stream->has_tls_error = error == SSL_ERROR_SSL;
    bool is_distrusted = stream->has_tls_error && !SSL_is_init_finished(stream->tls) &&
                         SSL_get_verify_result(stream->tls) != X509_V_OK;
    ctx->error_kind = is_distrusted ? ERROR_KIND_OTHER : ERROR_KIND_CLOSED;
    tls_failure(is_distrusted ? stream->tls : NULL, &ctx->failure);
    return (struct stream_result){0};
}

/* For the result of send() or recv(). */
static struct stream_result socket_result(ssize_t result, short events, struct call_ctx *ctx)
{
    if (result > 0) {
        return (struct stream_result){.size = (size_t)result};
    }
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
        return (struct stream_result){.events = events};
    }
    if (result == 0 || errno == ECONNRESET || errno == EPIPE) {
        call_ctx_fail(ctx, ERROR_KIND_CLOSED, "the peer closed the connection");
    } else {
        call_ctx_fail(ctx, ERROR_KIND_OTHER, "%s", strerror(errno));
    }
    return (struct stream_result){0};
}

/* After a try that moved no bytes. Fails if that try did. */
static bool wait_to_retry(const struct stream *stream, struct stream_result result,
                          const char *awaited, struct call_ctx *ctx)
{
    return result.events != 0 && call_ctx_wait(ctx, stream->fd, result.events, awaited);
}

bool stream_start_tls(struct stream *stream, SSL *session, struct call_ctx *ctx)
{
    stream->tls = session;
    CHECK(SSL_set_fd(session, stream->fd) == 1);
    for (;;) {
        ERR_clear_error();
        int result = SSL_connect(session);
        if (result == 1) {
            return true;
        }
        if (!wait_to_retry(stream, tls_result(stream, result, ctx), "the TLS handshake", ctx)) {
            return false;
        }
    }
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    if (stream->fd >= 0) {
        close(stream->fd);
    }
    *stream = (struct stream){.fd = -1};
}

struct stream_result stream_try_read(struct stream *stream, uint8_t *bytes, size_t size,
                                     struct call_ctx *ctx)
{
    if (stream->tls == NULL) {
        return socket_result(recv(stream->fd, bytes, size, 0), POLLIN, ctx);
    }
    ERR_clear_error();
    int result = SSL_read_ex(stream->tls, bytes, size, &size);
    return result == 1 ? (struct stream_result){.size = size} : tls_result(stream, result, ctx);
}

struct stream_result stream_try_write(struct stream *stream, struct slice bytes,
                                      struct call_ctx *ctx)
{
    if (stream->tls == NULL) {
        return socket_result(send(stream->fd, bytes.data, bytes.size, MSG_NOSIGNAL), POLLOUT, ctx);
    }
    size_t size = 0;
    ERR_clear_error();
    int result = SSL_write_ex(stream->tls, bytes.data, bytes.size, &size);
    return result == 1 ? (struct stream_result){.size = size} : tls_result(stream, result, ctx);
}

size_t stream_write_some(struct stream *stream, struct slice bytes, struct call_ctx *ctx)
{
    for (;;) {
        struct stream_result result = stream_try_write(stream, bytes, ctx);
        if (result.size > 0 || !wait_to_retry(stream, result, "an answer", ctx)) {
            return result.size;
        }
    }
}

bool stream_write(struct stream *stream, struct slice bytes, struct call_ctx *ctx)
{
    for (size_t sent = 0; bytes.size > 0; bytes = slice_skip(bytes, sent)) {
        sent = stream_write_some(stream, bytes, ctx);
        if (sent == 0) {
            return false;
        }
    }
    return true;
}

size_t stream_read_some(struct stream *stream, uint8_t *bytes, size_t size, struct call_ctx *ctx)
{
    for (;;) {
        struct stream_result result = stream_try_read(stream, bytes, size, ctx);
        if (result.size > 0 || !wait_to_retry(stream, result, "an answer", ctx)) {
            return result.size;
        }
    }
}

bool stream_read(struct stream *stream, uint8_t *bytes, size_t size, struct call_ctx *ctx)
{
    for (size_t done = 0, got = 0; done < size; done += got) {
        got = stream_read_some(stream, bytes + done, size - done, ctx);
        if (got == 0) {
            return false;
        }
    }
    return true;
}
