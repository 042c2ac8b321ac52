/*
 * command: one request of an operator, and its result.
 *
 * The admin port makes a command and submits it to the ledger, the gate or a queue, according to
 * the table in proxy/admin/routes.c. They also submit commands to each other.
 *
 * Invariants  `done` is called exactly once: on any thread, and perhaps during the submitting call.
 * Ownership   The submitter's, who leaves it alone until `done` and then releases `response`.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/executor.h"
#include "base/failure.h"

enum command_status {
    COMMAND_OK,
    COMMAND_INVALID, /* the request is wrong in itself */
    COMMAND_NOT_FOUND,
    COMMAND_CONFLICT,    /* well formed, but not possible as things stand */
    COMMAND_UNAVAILABLE, /* the store or the cluster failed, or holdfast is stopping */
};

struct command {
    json_t *request;  /* an object; NULL for a queue's command, whose arguments are typed */
    const char *peer; /* the operator's IP address, for the log and the audit log */
    const char *operator_name; /* of the operator's token; or NULL */
    json_t *tokens_added;      /* for a permit: each named token's RFC 3339 time, by its name */
    void (*done)(struct command *command);
    void *context; /* for `done` */

    enum command_status status;
    struct failure failure; /* unless the status is COMMAND_OK */
    json_t *response;
};

/* Both set the status, and return NULL for a handler to return. For the first, the cause is in
 * `failure` already. */
json_t *command_fail(struct command *c, enum command_status status);
PRINTF_LIKE(3)
json_t *command_refuse(struct command *c, enum command_status status, const char *format, ...);

/* Ends the command with what its handler returned, and takes that over. A response means success,
 * whatever the status was. NULL means failure: COMMAND_INVALID, unless another status is set. */
void command_finish(struct command *c, json_t *response);

/* Whether a member of the request is true, or the text "true" as it comes from a query. */
bool command_flag(const struct command *c, const char *key);

/* Reads a number from a query. One that is missing leaves `number` as it is. */
MUST_USE bool command_number(struct command *c, const char *key, int64_t max, int64_t *number);

/* For a thread that may block: call the first, submit the command, and call the second. They set
 * `done` and `context`. */
void command_prepare_wait(struct command *c, struct completion *finished);
void command_wait(struct command *c);
