/*
 * monitor: says how the store is doing, in the status, the metrics and the log.
 *
 * For Redis it has a thread, which tries the store each second and looks at its settings each ten.
 * Another follows the Sentinels, so that a silent master does not delay the news of its successor.
 * The embedded store needs neither: its health is that of the last call.
 *
 * Threads  `store_monitor_status` on any; the rest on one.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"

/* `env` must have a store_health. */
struct store_monitor *store_monitor_new(const struct context *env);
void store_monitor_start(struct store_monitor *monitor);

/* See store_health_hurry. Call it before the services stop. */
void store_monitor_hurry(struct store_monitor *monitor);
void store_monitor_free(struct store_monitor *monitor);

/* The status's "store" section. */
json_t *store_monitor_status(void *monitor);
