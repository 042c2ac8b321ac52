/*
 * scram: the client's side of SCRAM (RFC 5802), as Kafka speaks it: no channel binding, and the
 * password's bytes as they are. No I/O.
 *
 * Limits  A server may ask for 4,096 to 65,536 iterations. Kafka itself stops at 16,384.
 */
#pragma once

#include <openssl/evp.h>
#include <pthread.h>

#include "base/buffer.h"
#include "base/failure.h"

/* One password, salted as the brokers last asked. Salting takes milliseconds, and all brokers have
 * the same salt, so the connections of a login share the result. */
struct scram_cache {
    pthread_mutex_t lock;
    uint8_t challenge_hash[EVP_MAX_MD_SIZE]; /* of the salt and the iterations */
    uint8_t salted_password[EVP_MAX_MD_SIZE];
};

struct scram {
    struct scram_cache *cache; /* optional; set it after scram_init */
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
