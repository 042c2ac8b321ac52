/*
 * stored_queue_settings: what `holdfast queue set` has put in the registry, over the configuration.
 *
 * A queue's value is the first of: the one stored for its group and topic, the one stored for its
 * group, its item of `queues`, `queue_defaults`, and the default.
 *
 * Limits   10,000 groups and pairs of a group and a topic have stored settings.
 * Threads  Any. Nothing here does I/O.
 */
#pragma once

#include "base/command.h"
#include "base/settings.h"

/* Those of the registry's entries that are queues' settings. Takes NULL. */
MUST_USE json_t *stored_queue_settings_select(json_t *entries);

/* `entries` are the registry's, and may be NULL. Returns a new reference. Stored settings that do
 * not fit the configuration are left out. */
MUST_USE const struct settings *stored_queue_settings_apply(json_t *entries,
                                                            const struct settings *settings);

/* Appends a sentence for each queue whose stored settings are left out. */
void stored_queue_settings_warn(json_t *entries, const struct settings *settings, json_t *warnings);

/* Each setting of the queue with its value and its source. `topic` may be NULL. */
MUST_USE json_t *stored_queue_settings_show(json_t *entries, const struct settings *settings,
                                            const char *group, const char *topic);

/* Makes the command's change to `entries`, as a registry_edit_fn does. */
MUST_USE json_t *stored_queue_settings_edit(json_t *entries, const struct settings *settings,
                                            struct command *command);
