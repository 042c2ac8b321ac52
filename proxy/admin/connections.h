/*
 * connections: accepts the admin port's connections, and bounds what they can make it hold.
 *
 * evhttp limits one request's size and one silence, but neither the number of connections nor a
 * peer that trickles. Each connection carries one request, which may follow a PROXY header
 * unless the port has TLS.
 *
 * Limits   128 connections: one more closes the oldest that is not waiting for its handler, so idle
 *          ones cannot keep a health check out. 32 MiB in a body, and twice that in all requests
 *          together. 30 s to send a request, and 30 s to read its response.
 * Threads  The loop's.
 */
#pragma once

#include <event2/http.h>

#include "base/context.h"
#include "base/net/loop.h"

struct admin_connections *admin_connections_new(const struct context *env, struct loop *loop,
                                                void (*on_request)(struct evhttp_request *request,
                                                                   void *context),
                                                void *context);
void admin_connections_free(struct admin_connections *connections);

/* `fd` stays the caller's. */
MUST_USE bool admin_connections_accept(struct admin_connections *connections, int fd,
                                       struct failure *failure);
void admin_connections_stop_accepting(struct admin_connections *connections);

/* Keeps a request's connection open, with no deadline, until admin_connections_respond. Returns
 * whether a load balancer's PROXY header came before the request. */
bool admin_connections_hold(struct admin_connections *connections, struct evhttp_request *request);

/* Sends the response, after which the request is gone and its connection closes. */
void admin_connections_respond(struct admin_connections *connections,
                               struct evhttp_request *request, int status, const char *content_type,
                               struct slice body);
