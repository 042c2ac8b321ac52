/* reset_queue: has a queue moved by its owner, and waits for that. Only on the command thread's
 * thread. */
#pragma once

#include "base/failure.h"
#include "policy/facts.h"

struct fleet;

enum move_result {
    MOVE_DONE,
    MOVE_FAILED,
    MOVE_NOT_YET, /* worth another try */
    MOVE_NO_QUEUE,
};

/* `targets` is as for offset_reset_set, and `peer` is who asked. */
MUST_USE enum move_result move_queue(struct fleet *fleet, const char *group,
                                     const struct topic_facts *topic, const int64_t *targets,
                                     const char *peer, struct failure *failure);
