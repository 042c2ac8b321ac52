/*
 * scram: the client's side of SCRAM (RFC 5802), as Kafka speaks it: no channel binding, and the
 * password's bytes as they are. No I/O.
 *
 * Limits  A server may ask for 4,096 to 65,536 iterations. Kafka itself stops at 16,384.
 */
#pragma once

#include <openssl/evp.h>

#include "base/buffer.h"
#include "base/failure.h"

struct scram {
    const EVP_MD *digest;
    const char *nonce;
    struct buffer transcript; /* the RFC's AuthMessage, so far */
    uint8_t server_signature[EVP_MAX_MD_SIZE];
};

bool scram_knows(const char *mechanism);

/* Appends the client's first message to `out`. `nonce` is borrowed, and has no comma. */
void scram_init(struct scram *s, const char *mechanism, const char *username, const char *nonce,
                struct buffer *out);
void scram_fini(struct scram *s);

/* Reads the server's first message, and appends the client's last. */
MUST_USE bool scram_prove(struct scram *s, struct slice challenge, const char *password,
                          struct buffer *out, struct failure *failure);

/* Reads the server's last message, which must prove that it knows the password too. */
MUST_USE bool scram_verify(const struct scram *s, struct slice message, struct failure *failure);
