/*
 * link: a blocking connection, plain or TLS, that moves Kafka frames at the least cost.
 *
 * The generator and the sink exist to keep a relay busy, so a frame is sent with one call and all
 * but its head is dropped unread.
 */
#pragma once

#include <netinet/in.h>
#include <openssl/ssl.h>

#include "base/slice.h"

enum {
    LINK_HEAD_BYTES = 4096,
    LINK_READ_BYTES = 256 * 1024
};

struct link {
    int fd;
    SSL *tls; /* NULL when plain */
    struct slice unread;
    uint8_t head[LINK_HEAD_BYTES];
    uint8_t input[LINK_READ_BYTES];
};

/* Takes over `fd`. With a context, the handshake happens on first use. */
struct link *link_new(int fd, SSL_CTX *context);
void link_free(struct link *link);

MUST_USE bool link_send(struct link *link, struct slice bytes);

/* Reads a whole frame. `head` is its start, after the size, and lasts until the next call. */
MUST_USE bool link_receive(struct link *link, struct slice *head, size_t *frame_size);
