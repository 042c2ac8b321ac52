/*
 * kerberos: tickets from a keytab, and the client's side of SASL GSSAPI (RFC 4752), by MIT
 * Kerberos.
 *
 * Only kerberos_get_ticket talks to the KDC. An exchange is given one broker's ticket and nothing
 * to get another with, so it never waits, and may run on a relay loop.
 *
 * Invariants  No ticket is written to a file, and no host name is looked up or changed.
 * Threads     Any. Each exchange belongs to one.
 */
#pragma once

#include "base/buffer.h"
#include "base/net/call_ctx.h"
#include "shadow/login/credential.h"
#include "shadow/login/login_config.h"

/* Whether the keytab can be read, and has a key of the principal. It asks no KDC. */
MUST_USE bool kerberos_check_keytab(const struct login_config *config, struct failure *failure);

/* Blocks. Fills in `credential` with a ticket for SERVICE/HOST. */
MUST_USE bool kerberos_get_ticket(const struct login_config *config, const char *host,
                                  struct credential *credential, struct call_ctx *ctx);

/* The first part of the principal, which is the name that Kafka's default rule gives it. */
struct slice kerberos_short_name(const struct login_config *config);

MUST_USE struct gssapi_exchange *gssapi_exchange_new(struct slice ticket, struct failure *failure);
void gssapi_exchange_free(struct gssapi_exchange *exchange); /* accepts NULL */

/* Reads the broker's token, which is empty at first, and appends the next, which may be empty too.
 * `is_last` says that the broker's response to that one ends the login. */
MUST_USE bool gssapi_exchange_step(struct gssapi_exchange *exchange, struct slice received,
                                   struct buffer *out, bool *is_last, struct failure *failure);
