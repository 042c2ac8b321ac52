/* context: what every service is given. It outlives all services. */
#pragma once

#include "base/log.h"
#include "base/metrics.h"
#include "base/settings.h"

/* Opens connections to brokers that are already secured and logged in, for a library that cannot do
 * that itself. `open` does not block: it returns a socket that the caller closes, or -1. */
struct producer_conns {
    int (*open)(const struct producer_conns *tunnels, const struct address *broker);
};

enum {
    INSTANCE_ID_SIZE = 64
};

struct context {
    struct log *log;
    struct metrics *metrics;
    struct settings_source *settings;
    const struct producer_conns *tunnels; /* may be NULL */
    struct store_health *store_health;    /* what the store's handles share; may be NULL */
    char instance_id[INSTANCE_ID_SIZE];   /* "HOST-RANDOM" in ASCII, new at each start */
};

void context_draw_instance_id(struct context *env);
