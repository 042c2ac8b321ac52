/*
 * stream: a blocking TCP connection, with keep-alive and optional TLS, to a broker or to Redis.
 *
 * The socket itself does not block. Every wait, the one for DNS included, goes through a call_ctx,
 * and so ends at a deadline or when the call is cancelled.
 *
 * Invariants  After a failure, a stream is only closed.
 * Threads     One at a time, and never a relay loop.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/address.h"
#include "base/net/call_ctx.h"

struct stream {
    int fd;             /* -1 if it is not connected */
    SSL *tls;           /* NULL for plaintext */
    bool is_resolved;   /* if not, stream_connect() failed at DNS */
    bool has_tls_error; /* it failed by an alert or a malformed record, and not by a mere close */
};

/* Initialises the stream, and connects to the first of the host's IP addresses that accepts. */
MUST_USE bool stream_connect(struct stream *stream, const struct address *address,
                             struct call_ctx *ctx);

/* Takes over `session`, which is set up but for its socket, and completes the handshake. */
MUST_USE bool stream_start_tls(struct stream *stream, SSL *session, struct call_ctx *ctx);

void stream_close(struct stream *stream);

MUST_USE bool stream_write(struct stream *stream, struct slice bytes, struct call_ctx *ctx);
MUST_USE bool stream_read(struct stream *stream, uint8_t *bytes, size_t size, struct call_ctx *ctx);

/* Both wait until at least one byte has moved. They return how many did, or 0 after a failure. */
MUST_USE size_t stream_write_some(struct stream *stream, struct slice bytes, struct call_ctx *ctx);
MUST_USE size_t stream_read_some(struct stream *stream, uint8_t *bytes, size_t size,
                                 struct call_ctx *ctx);

/* The result of a read or a write that does not wait. With neither a size nor events, it failed. */
struct stream_result {
    size_t size;
    short events; /* what to poll the socket for before the next try */
};

struct stream_result stream_try_read(struct stream *stream, uint8_t *bytes, size_t size,
                                     struct call_ctx *ctx);
struct stream_result stream_try_write(struct stream *stream, struct slice bytes,
                                      struct call_ctx *ctx);
