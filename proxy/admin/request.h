/*
 * request: one call of the admin API, as its handler sees it.
 *
 * Invariants  Each request is answered exactly once, at once or later, even if its peer has gone.
 * Ownership   It and all that it lends live until it is answered.
 * Threads     Any, one at a time.
 */
#pragma once

#include <jansson.h>

#include "base/command.h"
#include "base/json.h"
#include "base/slice.h"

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

struct admin_request;

/* A decoded query parameter, or NULL. */
const char *admin_query(const struct admin_request *request, const char *name);

/* The request as a command, whose end answers it. Its members are those of the body and, as
 * strings, the query's parameters. No string holds a NUL. */
struct command *admin_command(struct admin_request *request);

/* The caller's IP address, for the audit log. */
const char *admin_peer(const struct admin_request *request);

/* Answers 200, and takes over `body`. */
void admin_respond(struct admin_request *request, json_t *body);

/* Answers {"error": "..."}, which commands print. */
PRINTF_LIKE(3)
void admin_refuse(struct admin_request *request, enum admin_status status, const char *format, ...);

/* The rest is for admin.c. The response travels through `mailbox`, to be sent on its thread. */

struct api_description;
struct evhttp_request;
struct mailbox;
struct admin_connections;

struct admin_request *request_new(struct evhttp_request *http,
                                  struct admin_connections *connections, struct mailbox *mailbox);

/* Reads the query and the body, and checks them against the description of the route at `path`. On
 * false the request has been refused. */
MUST_USE bool request_parse(struct admin_request *request,
                            const struct api_description *description, const char *path);

void request_respond_text(struct admin_request *request, enum admin_status status,
                          const char *content_type, struct slice text);
