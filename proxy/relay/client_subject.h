/*
 * client_subject: with upstream.tls.issuer, shows the broker the subject of the certificate that
 * the client showed holdfast.
 *
 * The subject is kept apart from the peer's principal, which a SASL login replaces. A connection of
 * holdfast's own that sends a client's kept writes has that client's subject, so the broker judges
 * those writes as it would the client's.
 *
 * Invariants  A connection with a subject shows that subject, or no certificate at all.
 *             A subject is taken under the tls.client_ca of the issuer that will sign for it.
 * Threads     A connection's own loop, but for the first two functions.
 */
#pragma once

#include <jansson.h>

#include "proxy/relay/connection.h"

/* The issuer of these settings, with holdfast's own names reserved. */
MUST_USE struct issuer *client_subject_load_issuer(const struct settings *settings,
                                                   struct metrics *metrics,
                                                   struct failure *failure);

void client_subject_add_warnings(const struct shared *shared, const struct issuer *issuer,
                                 json_t *warnings);

/* At the first request. Returns false after refusing the connection. */
MUST_USE bool client_subject_take(struct connection *c);

/* Whether the client has a subject, and could no longer connect with its certificate. */
bool client_subject_has_lapsed(const struct connection *c);

/* One handshake with a broker. */
struct subject_offer {
    struct issuer *issuer;
    struct slice subject;
    bool is_refused;
    struct failure refusal;
};

/* Before the handshake. `offer` must last until that has ended; `issuer` may be NULL. */
void client_subject_offer(struct connection *c, struct issuer *issuer, struct subject_offer *offer);

/* After a handshake that succeeded. */
void client_subject_see_handshake(struct connection *c);
