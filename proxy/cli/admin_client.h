/*
 * admin_client: a command's calls to the admin API of a running holdfast.
 *
 * The address and the token's folder come from the flags, the environment and --config, as they do
 * for `serve`. Calls block, for two minutes at most, and a terminal shows a long wait.
 */
#pragma once

#include <jansson.h>

#include "proxy/cli/subcommand.h"

/* These return the response, which the caller releases. On NULL they have printed the cause: return
 * `call->failure`.
 *
 * `query` ends with a NULL name and may be NULL; a parameter whose value is NULL is left out.
 * `body` is taken over; NULL, which json_pack gives for text that is not UTF-8, is an error. */
MUST_USE json_t *admin_client_get(struct invocation *call, const char *path,
                                  const struct property *query);
MUST_USE json_t *admin_client_post(struct invocation *call, const char *path, json_t *body);

/* Asks /readyz until it passes or the time is up. Returns {"ready"} or {"ready", "cause"}. */
MUST_USE json_t *admin_client_await_ready(struct invocation *call, uint64_t wait_ms);

/* Ends most commands: prints `response` as JSON under --json and with `print` otherwise, releases
 * it, and returns the exit code. `response` may be NULL, from a call that failed. */
enum exit_code admin_client_show(struct invocation *call, json_t *response,
                                 void (*print)(json_t *response));

/* The same, and fails unless `passed`. */
enum exit_code admin_client_judge(struct invocation *call, json_t *response,
                                  void (*print)(json_t *response), bool passed);
