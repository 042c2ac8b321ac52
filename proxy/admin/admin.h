/*
 * admin: the HTTP port for health, metrics, the status page and the JSON API under /api/v1.
 *
 * It serves the page's files itself, and hands every other request to its route in routes.c.
 *
 * Invariants  No handler sees a request that access.h has not granted. openapi.yaml describes
 *             every route, and no handler sees a parameter or a member that it does not describe.
 *             Each request gets one response, at once or later, even if its peer has gone.
 * Ownership   A request and all that it lends live until its response.
 * Limits      16 KiB of headers; connections.h has the others.
 * Threads     The loop's. Handlers are called on it, and must not block. Any thread may respond.
 */
#pragma once

#include <event2/keyvalq_struct.h>

#include "base/command.h"
#include "base/context.h"
#include "base/net/loop.h"
#include "proxy/admin/access.h"
#include "shadow/registry/registry.h"

enum admin_status {
    ADMIN_OK = 200,
    ADMIN_BAD_REQUEST = 400,
    ADMIN_UNAUTHORIZED = 401,
    ADMIN_FORBIDDEN = 403,
    ADMIN_NOT_FOUND = 404,
    ADMIN_WRONG_METHOD = 405,
    ADMIN_CONFLICT = 409, /* well formed, but not possible as things stand */
    ADMIN_INTERNAL_ERROR = 500,
    ADMIN_UNAVAILABLE = 503, /* the store or the cluster failed; try again */
};

/* A handler ends it by finishing `command`, or with admin_respond_text. */
struct admin_request {
    /* Its members are those of the body and, as strings, the query's parameters. No string holds a
     * NUL. Its peer is the caller's IP address. */
    struct command command;
    struct evkeyvalq query; /* decoded, and not repaired to UTF-8 */
    const struct admin_route *route;
    struct caller caller;

    /* Private to admin.c. */
    struct admin *admin;
    struct task task;
    struct registry_refresh refresh;
    bool is_proxied;
    struct evhttp_request *http; /* only the loop's thread touches it */
    enum admin_status status;
    const char *content_type;
    struct buffer response;
};

enum admin_method {
    ADMIN_GET,  /* changes nothing */
    ADMIN_POST, /* takes a JSON object */
};

struct services;

/* A path has one route. */
struct admin_route {
    enum admin_method method;
    const char *path; /* whole, such as "/api/v1/queues/pause": names go in the query or body */
    void (*handle)(const struct services *services, struct admin_request *request);
    int kind; /* tells apart the routes that share a handler */
    enum role role;
    const char *verdict; /* for the audit log, unless the handler writes its own line */
};

/* `routes` ends with one that has no path. It and `services` are borrowed. */
struct admin *admin_new(const struct context *env, struct loop *loop,
                        const struct admin_route *routes, const struct services *services);

/* Every request must have had its response, so stop the services first. */
void admin_free(struct admin *admin);

/* Reads or creates admin.token in the state folder, which must exist, and accepts on `fd`: a
 * listening, non-blocking socket that stays the caller's. */
MUST_USE bool admin_start(struct admin *admin, int fd, struct failure *failure);

/* The caller may then close the socket. Requests under way are still answered. */
void admin_stop_accepting(struct admin *admin);

void admin_respond_text(struct admin_request *request, enum admin_status status,
                        const char *content_type, struct slice text);
