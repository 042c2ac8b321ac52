/*
 * sasl_observer: follows a SASL exchange between a client and its broker, without taking part in
 * it.
 *
 * It tells when frames are bare tokens, which follow SaslHandshake v0, and whom the broker has
 * accepted. Counting tokens wrongly would let a request pass for one, so v0 is followed only for
 * mechanisms whose end is certain.
 *
 * Invariants  A name becomes the principal only once the broker has accepted the last step.
 *             No password or token is kept.
 */
#pragma once

#include "base/slice.h"

enum mechanism {
    MECHANISM_OTHER,
    MECHANISM_PLAIN,
    MECHANISM_SCRAM,
    MECHANISM_OAUTHBEARER,
};

struct login {
    char *claimed; /* the name in the first token, if it has one that can be read */
    enum mechanism mechanism;
    uint8_t rounds;
    bool wants_bare_tokens;
    bool under_way; /* the broker has accepted the mechanism, and not yet the client */
};

void login_fini(struct login *l);

void login_propose(struct login *l, struct slice mechanism, int16_t version);

/* The broker has answered the handshake. False if it has accepted what cannot be followed. */
MUST_USE bool login_begin(struct login *l, bool accepted);

void login_see_client_token(struct login *l, struct slice token);

/* The broker has answered a token without an error. Returns true when that completes the login,
 * and then gives the principal, which the caller frees; NULL if it is not known. */
MUST_USE bool login_see_broker_token(struct login *l, struct slice token, char **principal);

static inline bool login_expects_bare_token(const struct login *l)
{
    return l->under_way && l->wants_bare_tokens;
}
