/* serve: starts every service, runs until told to stop, and stops them in order. */
#pragma once

#include "proxy/config/load.h"

struct serve_options {
    const struct settings *settings; /* serve_run takes over the reference */
    struct config_input config;      /* read again on SIGHUP */
    bool take_over;                  /* from the process that is using the same state folder */
};

/* Returns after a clean stop, or false when it could not start. */
MUST_USE bool serve_run(const struct serve_options *options, struct failure *failure);
