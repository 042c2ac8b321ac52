/*
 * errors: all that is wrong with some input, so that one run shows everything to mend.
 *
 * A zeroed list is empty.
 *
 * Limits  The first 50 are kept, and the rest counted.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/failure.h"

enum {
    CONFIG_ERRORS_KEPT_MAX = 50
};

struct config_position {
    const char *source; /* a file, a flag or a variable; or NULL */
    uint32_t line;      /* from 1; or 0 */
};

struct config_errors {
    size_t count;
    struct {
        uint32_t line;
        char *text;
    } kept[CONFIG_ERRORS_KEPT_MAX]; /* in the order of their lines */
};

void config_errors_fini(struct config_errors *m);

/* Adds "SOURCE:LINE: ...", and returns false. */
PRINTF_LIKE(3)
bool config_errors_add(struct config_errors *m, struct config_position place, const char *format,
                       ...);

/* Those that were kept, as an array of their lines of text. */
MUST_USE json_t *config_errors_json(const struct config_errors *m);

/* As many as fit, in one line. */
void config_errors_summarise(const struct config_errors *m, struct failure *failure);
