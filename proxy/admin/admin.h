/*
 * admin: the HTTP port for health, metrics and the JSON API under /api/v1.
 *
 * It serves /healthz, /readyz, /metrics, /api/v1/status and the status page itself. routes.c has
 * the other routes, and `serve` adds sections of the status; request.h is what their handlers see.
 *
 * Invariants  No handler sees a request that access.h has not granted. openapi.yaml describes
 *             every route, and no handler sees a parameter or a member that it does not describe.
 * Limits      16 KiB of headers; connections.h has the others.
 * Threads     The thread that runs `base`. Handlers and callbacks are called on it, and must not
 *             block.
 */
#pragma once

#include <event2/event.h>

#include "base/context.h"
#include "proxy/admin/request.h"

enum admin_method {
    ADMIN_GET,  /* changes nothing */
    ADMIN_POST, /* takes a JSON object */
};

/* `kind` is the route's. */
typedef void admin_handler(void *context, struct admin_request *request, int kind);

struct admin_route {
    enum admin_method method;
    const char *path; /* whole, such as "/api/v1/queues/pause": names go in the query or body */
    admin_handler *handle;
    int kind; /* tells apart the routes that share a handler */
};

/* Whether clients can connect. When they cannot, it fills in the cause. */
typedef bool admin_readiness(void *context, struct failure *cause);

/* A new JSON object for one section of `holdfast status`, which prints each member on a line.
 * A member named "warnings" is an array of sentences, and is printed last and stands out. */
typedef json_t *admin_status_reader(void *context);

struct admin *admin_new(const struct context *env, struct event_base *base,
                        admin_readiness *is_ready, void *context);

/* Every request must have been answered, so stop the services first. */
void admin_free(struct admin *admin);

/* `routes` and `name` are borrowed. */
void admin_add_routes(struct admin *admin, const struct admin_route *routes, size_t count,
                      void *context);
void admin_add_status(struct admin *admin, const char *name, admin_status_reader *read,
                      void *context);

/* Reads or creates admin.token in the state folder, which must exist, and accepts on `fd`: a
 * listening, non-blocking socket that stays the caller's. */
MUST_USE bool admin_start(struct admin *admin, int fd, struct failure *failure);

/* The caller may then close the socket. Requests under way are still answered. */
void admin_stop_accepting(struct admin *admin);
