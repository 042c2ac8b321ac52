/* api_versions: ApiVersions answers, cut to what holdfast understands. */
#pragma once

#include "base/wire/api.h"

enum share_support {
    SHARE_SUPPORT_UNKNOWN, /* it lists their keys, in an answer without share.version */
    SHARE_SUPPORT_OFF,
    SHARE_SUPPORT_ON,
};

/* For each key, one more than the newest version that both the broker and holdfast have, so
 * that a zeroed struct offers nothing. Read it with versions_newest. */
struct versions {
    uint8_t above_newest[API_KEY_COUNT];
    enum share_support share_groups;
    bool lacks_share_version; /* so it runs share groups only if its own settings say so */
};

/* -1 when they have none in common. */
static inline int16_t versions_newest(const struct versions *v, enum api_key key)
{
    return (int16_t)(v->above_newest[key] - 1);
}

/* Reads a broker's answer, and appends to `out` the same answer without the keys and versions
 * that holdfast lacks. Unless the answer is an error, `common` is replaced. */
MUST_USE bool api_versions_cut(struct reader *r, struct versions *common, struct buffer *out);

/* Whether the response to a request of version 3 or later shows that feature finalized above 0. */
bool api_versions_has_feature(struct slice body, const char *feature);

/* The oldest version of a share-group API that holdfast can serve, or -1 for any other key. */
int16_t share_oldest_version(enum api_key key);

/* Reads an answer that api_versions_cut wrote and that is no error, and appends it to `out` with
 * holdfast's own rows for share groups in place of the broker's. */
void api_versions_offer_share(struct reader *r, struct buffer *out);
