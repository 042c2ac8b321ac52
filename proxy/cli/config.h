/*
 * config: makes settings from a command's flags, the environment and the file that --config or
 * HOLDFAST_CONFIG names.
 *
 * Limits  The file has at most 4 MiB.
 */
#pragma once

#include "proxy/cli/subcommand.h"
#include "proxy/config/errors.h"

/* The file's path, or NULL. */
const char *config_path(const struct invocation *call);

/* These return a new reference, or NULL when they have added mistakes. */
MUST_USE const struct settings *config_load(const struct invocation *call,
                                            struct config_errors *mistakes);

/* The same. `given` is NULL, or an array for each value that was given: see `echo` in sources.h. */
MUST_USE const struct settings *config_explain(const struct invocation *call,
                                               struct config_errors *mistakes, json_t *given);

/* The same, but a change to a setting that needs a restart is a mistake. */
MUST_USE const struct settings *config_reload(const struct invocation *call,
                                              const struct settings *running,
                                              struct config_errors *mistakes);

/* Only `admin` and `state_dir` (which may be NULL), so that a command needs none of serve's
 * secrets. */
MUST_USE const struct settings *config_locate(const struct invocation *call,
                                              struct config_errors *mistakes);

/* A new array, with a sentence for each HOLDFAST_* variable that has no effect. */
MUST_USE json_t *config_warnings(const struct invocation *call);

/* config_load, for a command: prints the mistakes. */
MUST_USE const struct settings *config_load_or_print(const struct invocation *call);
