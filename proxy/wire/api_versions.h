/* api_versions: ApiVersions answers, cut to what holdfast understands. */
#pragma once

#include "proxy/wire/api.h"

/* For each key, one more than the newest version that both the broker and holdfast have, so
 * that a zeroed struct offers nothing. Read it with versions_newest. */
struct versions {
    uint8_t above_newest[API_KEY_COUNT];
};

/* -1 when they have none in common. */
static inline int16_t versions_newest(const struct versions *v, enum api_key key)
{
    return (int16_t)(v->above_newest[key] - 1);
}

/* Reads a broker's answer, and appends to `out` the same answer without the keys and versions
 * that holdfast lacks. Unless the answer is an error, `common` is replaced. */
MUST_USE bool api_versions_cut(struct reader *r, struct versions *common, struct buffer *out);
