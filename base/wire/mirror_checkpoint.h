/*
 * mirror_checkpoint: a record of MirrorMaker 2's topic ALIAS.checkpoints.internal, which says where
 * a group of the source cluster is to go on from in the copy. That is never past its true position.
 */
#pragma once

#include "base/slice.h"

#define CHECKPOINTS_TOPIC_SUFFIX ".checkpoints.internal"

struct mirror_checkpoint {
    struct slice group;
    struct slice topic; /* as the copy names it */
    int32_t partition;
    int64_t upstream_offset;
    int64_t downstream_offset;
};

/* False also for a tombstone, a negative number, or a version that is not known. */
MUST_USE bool mirror_checkpoint_decode(struct slice key, struct slice value,
                                       struct mirror_checkpoint *m);
