/*
 * monitor: says how the store is doing, in the status, the metrics and the log.
 *
 * For Redis it has a thread, which each second follows the Sentinels and tries the store, and each
 * ten looks at its settings. The embedded store needs none: its health is that of the last call.
 *
 * Threads  `store_monitor_status` on any; the rest on one.
 */
#pragma once

#include <jansson.h>

#include "base/environment.h"

/* `env` must have a store_health. */
struct store_monitor *store_monitor_new(const struct environment *env);
void store_monitor_start(struct store_monitor *monitor);
void store_monitor_free(struct store_monitor *monitor);

/* The status's "store" section. */
json_t *store_monitor_status(void *monitor);
