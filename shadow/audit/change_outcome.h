/* change_outcome: who asked for a guarded change, and what became of it. */
#pragma once

#include "policy/change.h"
#include "policy/verdict.h"

/* Who asked. No text is NULL: an unknown one is empty. */
struct actor {
    const char *principal;
    const char *client_id;
    const char *address;
};

enum change_result {
    RESULT_NOT_SENT, /* refused, or only validated */
    RESULT_DONE,
    RESULT_FAILED,  /* the broker certainly did not make it */
    RESULT_PARTIAL, /* done for some of its partitions, and failed for others */
    RESULT_UNKNOWN, /* no response, or a timeout */
};

/* What became of one change. Each finding above DECISION_ALLOWED is a line of the audit log. */
struct change_outcome {
    const struct change *change;
    const struct verdict *verdict;
    const char *api;     /* such as "AlterConfigs" */
    const char *command; /* that would let a refused change through; else empty */
    bool validate_only;
    enum change_result result;
    struct uuid topic_id; /* of a topic that was created, if the response had it */
};
