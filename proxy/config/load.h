/*
 * load: makes settings from a command's flags, the environment and the file that --config or
 * HOLDFAST_CONFIG names.
 *
 * Limits  The file has at most 4 MiB.
 */
#pragma once

#include "base/settings.h"
#include "proxy/config/errors.h"

struct config_input {
    const char *path; /* of the file, or NULL */
    const struct property *flags;
    size_t flag_count;
    bool skips_files; /* those that the configuration names are not opened */
    /* Reads only `admin` and `state_dir` (which may be NULL), so that a command needs none of
     * serve's secrets. */
    bool only_locates;
    json_t *echo; /* or NULL: gets {"setting", "value", "from"} for each value that is given */
};

/* These return a new reference, or NULL when they have added errors. */
MUST_USE const struct settings *config_load(struct config_input input,
                                            struct config_errors *errors);

/* The same, but a change to a setting that needs a restart is an error. */
MUST_USE const struct settings *config_reload(struct config_input input,
                                              const struct settings *running,
                                              struct config_errors *errors);

/* A sentence for each HOLDFAST_* variable, and for each property of upstream.credentials, that has
 * no effect. It passes over the first without `input`, and the second without `settings`. */
MUST_USE json_t *config_warnings(const struct config_input *input, const struct settings *settings);
