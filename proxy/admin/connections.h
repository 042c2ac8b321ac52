/*
 * connections: accepts the admin port's connections, and bounds what they can make it hold.
 *
 * evhttp limits one request's size and one silence, but neither the number of connections nor a
 * peer that trickles. Each connection carries one request, which may follow a PROXY header.
 *
 * Limits   128 connections: one more closes the oldest that is not waiting for its handler, so idle
 *          ones cannot keep a health check out. 32 MiB in a body, and twice that in all requests
 *          together. 30 s to send a request, and 30 s to read its answer.
 * Threads  The one that runs `base`.
 */
#pragma once

#include <event2/http.h>

#include "base/context.h"

/* Free `http` first. */
struct peers *peers_new(const struct context *env, struct event_base *base, struct evhttp *http);
void peers_free(struct peers *peers);

/* `fd` stays the caller's. */
void peers_accept(struct peers *peers, int fd);
void peers_stop_accepting(struct peers *peers);

/* Whether a load balancer's PROXY header came before the request. */
bool peers_is_proxied(const struct peers *peers, struct evhttp_request *request);

/* Keeps a request's connection open, with no deadline, until peers_answer. */
void peers_hold(struct peers *peers, struct evhttp_request *request);

/* Sends the answer, after which the request is gone and its connection closes. */
void peers_answer(struct peers *peers, struct evhttp_request *request, int status,
                  const char *content_type, struct slice body);
