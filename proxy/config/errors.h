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
    MISTAKES_KEPT_MAX = 50
};

struct place {
    const char *source; /* a file, a flag or a variable; or NULL */
    uint32_t line;      /* from 1; or 0 */
};

struct mistakes {
    size_t count;
    struct {
        uint32_t line;
        char *text;
    } kept[MISTAKES_KEPT_MAX]; /* in the order of their lines */
};

void mistakes_fini(struct mistakes *m);

/* Adds "SOURCE:LINE: ...", and returns false. */
PRINTF_LIKE(3) bool mistakes_add(struct mistakes *m, struct place place, const char *format, ...);

/* A line for each on standard error. */
void mistakes_print(const struct mistakes *m);

/* Those that were kept, as an array of their lines of text. */
MUST_USE json_t *mistakes_json(const struct mistakes *m);

/* As many as fit, in one line. */
void mistakes_summarise(const struct mistakes *m, struct failure *failure);
