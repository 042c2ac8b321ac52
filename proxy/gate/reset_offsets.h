/*
 * reset_offsets: sets where a held group goes on from in one topic, wherever that is kept.
 *
 * Threads  The command thread's. Calls block.
 */
#pragma once

#include "proxy/gate/gate_command.h"

enum offset_store {
    KEPT_AS_OFFSETS, /* by a consumer or streams group */
    KEPT_BY_SHARE_GROUP,
    KEPT_BY_QUEUE,
};

struct offset_reset {
    struct gate_command *cmd;
    const char *group;
    uint64_t deadline_ms; /* until which it tries again */
    struct failure failure;
};

/* One target for each partition. A negative one leaves it alone. */
MUST_USE bool offset_reset_set(struct offset_reset *reset, enum offset_store kept_by,
                               const struct topic_facts *topic, const int64_t *targets);
