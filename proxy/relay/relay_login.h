/*
 * relay_login: logs in for a client with `upstream.relay_credentials`, and again before the broker
 * ends the session.
 *
 * A client's first ApiVersions passes, as a broker allows before a login. If SaslHandshake comes
 * next, the client logs in as itself, and this module has no more part in the connection. Any other
 * request waits until holdfast has logged in.
 *
 * A broker takes a connection's requests in order, so a renewal follows those that are in flight.
 * Later ones wait for it: the client's unread, and those of the filters here.
 *
 * Invariants  Only a client that is local or has shown a certificate is logged in for.
 *             No request but the login's reaches the broker while a login is under way, and no
 *             response to one of those reaches the client.
 * Limits      A request waits for a credential for at most limits.connect_timeout, and for each of
 *             the broker's responses to a login for at most limits.frame_timeout.
 * Threads     Only its connection's loop.
 */
#pragma once

#include "base/net/iobuf.h"
#include "base/wire/header.h"

struct connection;

/* At a client's first request. Returns whether there are relay credentials; they are used only if
 * the client `is_trusted`. */
bool relay_login_offer(struct connection *c, bool is_trusted);

/* For a connection of holdfast's own, which sends the writes of clients that were logged in for. */
void relay_login_require(struct connection *c);

/* The broker has been reached under this name. */
void relay_login_connect(struct connection *c, const char *host);

/* When the broker's connection closes. It may be called again. */
void relay_login_end(struct connection *c);

/* Whether nothing may be sent to the broker now. */
bool relay_login_is_busy(const struct connection *c);

/* While a login is under way, takes over a request that is already expected, to send it after. */
MUST_USE bool relay_login_holds(struct connection *c, struct iobuf *frame);

/* The rest are for a connection that has a relay login. */

/* Whether the client's request may go on. If not, it waits, unless the client has been refused. */
MUST_USE bool relay_login_lets_pass(struct connection *c, enum api_key key);

/* In each run of the connection: before and after its requests are read. */
void relay_login_step(struct connection *c);
void relay_login_tick(struct connection *c);

/* The response to a request with DISPOSITION_LOGIN. */
void relay_login_see_response(struct connection *c, enum api_key key, struct reader body);
