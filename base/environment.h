/* environment: what every service is given. It outlives all services. */
#pragma once

#include "base/log.h"
#include "base/metrics.h"
#include "base/settings.h"

/* Opens connections to brokers that are already secured and logged in, for a library that cannot do
 * that itself. `open` does not block: it returns a socket that the caller closes, or -1. */
struct tunnels {
    int (*open)(const struct tunnels *tunnels, const struct address *broker);
};

struct environment {
    struct log *log;
    struct metrics *metrics;
    struct settings_source *settings;
    const struct tunnels *tunnels; /* may be NULL */
};
