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

struct sasl_observer {
    char *claimed; /* the name in the first token, if it has one that can be read */
    enum mechanism mechanism;
    uint8_t rounds;
    bool wants_bare_tokens;
    bool under_way; /* the broker has accepted the mechanism, and not yet the client */
};

void sasl_observer_fini(struct sasl_observer *l);

void sasl_observer_propose(struct sasl_observer *l, struct slice mechanism, int16_t version);

/* The broker has answered the handshake. False if it has accepted what cannot be followed. */
MUST_USE bool sasl_observer_begin(struct sasl_observer *l, bool accepted);

void sasl_observer_see_client_token(struct sasl_observer *l, struct slice token);

/* The broker has answered a token without an error. Returns true when that completes the login,
 * and then gives the principal, which the caller frees; NULL if it is not known. */
MUST_USE bool sasl_observer_see_broker_token(struct sasl_observer *l, struct slice token,
                                             char **principal);

static inline bool sasl_observer_expects_bare_token(const struct sasl_observer *l)
{
    return l->under_way && l->wants_bare_tokens;
}
