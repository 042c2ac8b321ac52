/*
 * command: what an operator asks of the ledger. Requests and answers are JSON objects, whose
 * members docs/ledger.md lists.
 *
 * Threads  Any may call, and none waits. The answer comes on any thread, perhaps during the call.
 */
#pragma once

#include <jansson.h>

#include "shadow/client/topic_facts.h"
#include "shadow/ledger/ledger.h"

enum errand_kind {
    ERRAND_TOPICS,
    ERRAND_DRIFT,
    ERRAND_EXPORT,
    ERRAND_AUDIT,
    ERRAND_SUMMARY,
    ERRAND_PERMITS,
    ERRAND_APPROVE,
    ERRAND_OVERRIDE,
    ERRAND_REVOKE,
    ERRAND_ACCEPT,
    ERRAND_IMPORT,
    ERRAND_ADOPT,
    ERRAND_KIND_COUNT,
};

enum errand_trouble {
    ERRAND_MISTAKE,
    ERRAND_NOT_FOUND,
    ERRAND_CONFLICT,    /* not possible as things stand */
    ERRAND_UNAVAILABLE, /* the store failed, or the ledger is not running */
};

/* Takes over `answer`. When that is NULL, the other two say why. */
typedef void errand_done(void *context, json_t *answer, enum errand_trouble trouble,
                         const char *cause);

/* Takes over `request`. `address` is the operator's, and is borrowed until `done` is called. */
void errand_send(struct ledger *l, enum errand_kind kind, json_t *request, const char *address,
                 errand_done *done, void *context);

/* The look at the cluster that an operator was shown, and adopts. */
struct adopted_view {
    const struct cluster_snapshot *survey;
    const struct cluster_facts *cluster; /* NULL if it could not be read */
    uint64_t began_ms;
};

/* Sends ERRAND_ADOPT, which errand_send cannot. `view` is borrowed like `address`. */
void errand_adopt(struct ledger *l, const struct adopted_view *view, json_t *request,
                  const char *address, errand_done *done, void *context);

/* The ledger's section of the status. It does not wait. */
MUST_USE json_t *errand_status(struct ledger *l);
