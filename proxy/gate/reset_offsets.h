/*
 * reset_offsets: sets where a held group goes on from in one topic, wherever that is kept.
 *
 * Threads  The command thread's. Calls block.
 */
#pragma once

#include "proxy/gate/gate_command.h"
#include "shadow/client/queue_admin.h"

enum offset_store {
    KEPT_AS_OFFSETS, /* by a consumer or streams group */
    KEPT_BY_SHARE_GROUP,
    KEPT_BY_QUEUE,
};

/* Zeroed, but for the first three. */
struct offset_reset {
    struct gate_command *cmd;
    const char *group;
    uint64_t deadline_ms; /* until which it tries again */
    struct queue_admin *admin;
    struct failure failure;
};

void offset_reset_fini(struct offset_reset *reset);

/* As queue_admin_find_offsets. */
MUST_USE bool offset_reset_find(struct offset_reset *reset, const struct topic_facts *topic,
                                int64_t *times);

/* One target for each partition. A negative one leaves it alone. */
MUST_USE bool offset_reset_set(struct offset_reset *reset, enum offset_store kept_by,
                               const struct topic_facts *topic, const int64_t *targets);
