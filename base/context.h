/* context: what every service is given. It outlives all services. */
#pragma once

#include "base/log.h"
#include "base/metrics.h"
#include "base/settings.h"

enum {
    INSTANCE_ID_SIZE = 64
};

struct context {
    struct log *log;
    struct metrics *metrics;
    struct settings_source *settings;
    struct store_health *store_health;  /* what the store's handles share; may be NULL */
    struct logins *logins;              /* see shadow/client/logins.h; may be NULL */
    char instance_id[INSTANCE_ID_SIZE]; /* "HOST-RANDOM" in ASCII, new at each start */
};

void context_draw_instance_id(struct context *env);
