/* serve: starts every service, runs until told to stop, and stops them in order. */
#pragma once

#include <jansson.h>

#include "base/failure.h"
#include "base/settings.h"

struct serve_options {
    const struct settings *settings; /* serve_run takes over this reference */
    bool take_over;                  /* from the process that is using the same state folder */
    const json_t *warnings;          /* sentences about the configuration, to log; or NULL */

    /* Reads the configuration again, for SIGHUP. Returns NULL with the cause. */
    const struct settings *(*reload)(void *context, struct failure *failure);
    void *context;
};

/* Returns after a clean stop, or false when it could not start. */
MUST_USE bool serve_run(const struct serve_options *options, struct failure *failure);
