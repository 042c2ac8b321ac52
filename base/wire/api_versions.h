/*
 * api_versions: ApiVersions responses, cut to what holdfast understands, and the features in them.
 */
#pragma once

#include "base/wire/api.h"

enum {
    API_VERSIONS_FEATURES_VERSION = 3 /* the first whose response lists features */
};

enum share_support {
    SHARE_SUPPORT_UNKNOWN, /* it lists their keys, in a response without share.version */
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

/* Reads a broker's response, and appends to `out` the same response without the keys and versions
 * that holdfast lacks. Unless the response is an error, `common` is replaced. */
MUST_USE bool api_versions_cut(struct reader *r, struct versions *common, struct buffer *out);

/* Whether the response to a request of version 3 or later shows that feature finalized above 0. */
bool api_versions_has_feature(struct slice body, const char *feature);

/* The oldest version of a share-group API that holdfast can serve, or -1 for any other key. */
int16_t share_oldest_version(enum api_key key);

/* Reads a response that api_versions_cut wrote and that is no error, and appends it to `out` with
 * holdfast's own rows for share groups in place of the broker's. */
void api_versions_offer_share(struct reader *r, struct buffer *out);

/* A request's ClientSoftwareName. Empty if its version has none, or `r` ends before it does. */
struct slice api_versions_request_software(struct reader r, int16_t version);

/* Writes API_VERSIONS_FEATURES_VERSION. */
void api_versions_request_encode(struct buffer *out);

/* The response's FinalizedFeaturesEpoch, or -1 if it has none. A KRaft broker puts there the offset
 * up to which it has read the cluster's metadata log. With ZooKeeper it is the version of the
 * features' node. On one cluster neither goes back. */
MUST_USE bool api_versions_features_epoch_decode(struct reader *r, int64_t *epoch);
