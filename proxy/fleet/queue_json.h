/* queue_json: queues and the results of orders, as the admin API shows them. Any thread. */
#pragma once

#include "base/json.h"
#include "shadow/runner/commands.h"

/* `owner` is the name of this instance, or NULL when it is alone. */
json_t *queues_json(struct runner *runner, const char *owner);

/* For an order that was done. */
json_t *order_json(const struct runner_order *order, const char *owner);
