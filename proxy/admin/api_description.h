/*
 * api_description: what each route of the admin port takes, as openapi.yaml describes it.
 *
 * A handler reads the members that it knows, and would pass over any other: a redrive with a
 * `limit` would redrive everything. So a request is checked here before its handler sees it.
 *
 * Invariants  A request that passes has only the query parameters and members that its route
 *             describes, each once, and within its `type`, `minimum` and `minLength`. Its handler
 *             checks the rest: what is missing, enums, and what is nested in an object.
 * Threads     Any. It does not change once it is made.
 */
#pragma once

#include <event2/keyvalq_struct.h>
#include <jansson.h>

#include "base/failure.h"
#include "base/slice.h"

/* Takes the text of openapi.yaml. */
MUST_USE json_t *api_description_read(struct slice text);

/* A route that is not described takes no parameter and no member. */
MUST_USE bool api_description_check(const json_t *description, const char *path,
                                    const struct evkeyvalq *query, json_t *body,
                                    struct failure *failure);
