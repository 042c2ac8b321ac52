/* write_failures: counts and logs what goes wrong with acks=0 writes, whose clients cannot be told.
 * Any thread. */
#pragma once

#include "proxy/relay/accumulator.h"

struct shared;

struct accumulator_hooks write_failures_hooks(struct shared *shared);

struct connection;

/* The rest is for requests that the accumulator does not keep. */

/* A partition that was refused. A client with stale metadata is then made to reconnect. */
void write_failures_report_refusal(struct connection *c, const struct produce_partition *partition,
                                   int16_t error_code, struct slice cause);

/* The errors in a response that is swallowed. Its request is gone, so each counts as one record. */
void write_failures_report_response(struct connection *c, int16_t version, struct slice body);

/* Requests whose outcome nobody will learn. Each counts as one record. */
void write_failures_report_lost(struct connection *c, size_t requests);
