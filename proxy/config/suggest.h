/* suggest: finds what a mistyped word was meant to be. */
#pragma once

#include "base/failure.h"

/* Start with only `typed` set. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
    struct failure text;
};

/* `word` is borrowed. Case does not count, nor does which of '-', '_' and '.' is used. */
void suggest_consider(struct suggestion *s, const char *word);

/* `; did you mean "<prefix><best>"?`, or "" when nothing is close. */
const char *suggest_text(struct suggestion *s, const char *prefix);
