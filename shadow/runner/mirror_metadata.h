/*
 * mirror_metadata: the metadata of a mirrored offset. It says which log the offset belongs to, and
 * which store wrote it and when, so that a second instance can tell that the queue is taken.
 */
#pragma once

#include "base/arena.h"
#include "base/uuid.h"

#define MIRROR_PREFIX "holdfast."

enum {
    MIRROR_METADATA_STORE_SIZE = 64,
    MIRROR_INTERVAL_MS = 10 * 1000,           /* of a queue at work, and of the heartbeat */
    MIRROR_FRESH_MS = 3 * MIRROR_INTERVAL_MS, /* a writer that has been silent for longer is gone */
    MIRROR_REFRESH_MS = 3600 * 1000,          /* of offsets that stay, so that they do not expire */
    /* No instance has a queue loaded whose mirror is older, whatever its heartbeat says. */
    MIRROR_AGE_MS_MAX = MIRROR_REFRESH_MS * 5 / 2,
};

struct mirror_metadata {
    struct uuid topic_id;
    char store[MIRROR_METADATA_STORE_SIZE];
    int64_t replay_epoch;
    int64_t leader_epoch;
    int64_t written_ms;
    bool is_serving; /* false without workers, and after a clean stop */
};

struct slice mirror_metadata_format(const struct mirror_metadata *metadata, struct arena *arena);
/* False for metadata that holdfast did not write. */
MUST_USE bool mirror_metadata_parse(struct slice text, struct mirror_metadata *metadata);

/* Whether both come from one write. */
bool mirror_metadata_is_same(const struct mirror_metadata *a, const struct mirror_metadata *b);
