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

enum ledger_command_kind {
    LEDGER_COMMAND_TOPICS,
    LEDGER_COMMAND_DRIFT,
    LEDGER_COMMAND_EXPORT,
    LEDGER_COMMAND_AUDIT,
    LEDGER_COMMAND_SUMMARY,
    LEDGER_COMMAND_PERMITS,
    LEDGER_COMMAND_APPROVE,
    LEDGER_COMMAND_OVERRIDE,
    LEDGER_COMMAND_REVOKE,
    LEDGER_COMMAND_ACCEPT,
    LEDGER_COMMAND_IMPORT,
    LEDGER_COMMAND_ADOPT,
    LEDGER_COMMAND_KIND_COUNT,
};

enum ledger_command_trouble {
    LEDGER_COMMAND_MISTAKE,
    LEDGER_COMMAND_NOT_FOUND,
    LEDGER_COMMAND_CONFLICT,    /* not possible as things stand */
    LEDGER_COMMAND_UNAVAILABLE, /* the store failed, or the ledger is not running */
};

/* Takes over `answer`. When that is NULL, the other two say why. */
typedef void ledger_command_done(void *context, json_t *answer, enum ledger_command_trouble trouble,
                                 const char *cause);

/* Takes over `request`. `address` is the operator's, and is borrowed until `done` is called. */
void ledger_command_send(struct ledger *l, enum ledger_command_kind kind, json_t *request,
                         const char *address, ledger_command_done *done, void *context);

/* The look at the cluster that an operator was shown, and adopts. */
struct adopted_view {
    const struct cluster_snapshot *survey;
    const struct cluster_facts *cluster; /* NULL if it could not be read */
    uint64_t began_ms;
};

/* Sends LEDGER_COMMAND_ADOPT, which ledger_command_send cannot. `view` is borrowed like `address`.
 */
void ledger_command_adopt(struct ledger *l, const struct adopted_view *view, json_t *request,
                          const char *address, ledger_command_done *done, void *context);

/* The ledger's section of the status. It does not wait. */
MUST_USE json_t *ledger_command_status(struct ledger *l);
