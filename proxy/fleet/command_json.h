/*
 * command_json: an order and its outcome as they cross the peer port. Members that a later release
 * adds are skipped, and an order that it adds is refused by name.
 *
 * Ownership  What is read goes into the order's arena.
 */
#pragma once

#include <jansson.h>

#include "shadow/runner/commands.h"

json_t *order_request_json(const struct runner_order *order);
/* On false, the order has its outcome. */
MUST_USE bool order_read_request(struct runner_order *order, json_t *request);

json_t *order_report_json(const struct runner_order *order, const char *owner);
void order_read_report(struct runner_order *order, json_t *report);
