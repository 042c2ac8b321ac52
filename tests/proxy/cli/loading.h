/* loading: reads a configuration from text, and opens none of the files that it names. */
#pragma once

#include "base/buffer.h"
#include "proxy/config/sources.h"

struct loading {
    /* Optional. */
    char *const *environment;
    const struct property *flags;
    size_t flag_count;

    struct settings *settings;
    struct buffer errors; /* a line for each */
};

/* Whether there was no error. The file is named "f". Replaces the last reading. */
bool loading_read(struct loading *l, struct slice text);
void loading_fini(struct loading *l);
