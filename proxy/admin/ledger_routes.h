/* ledger_routes: the admin API of the ledger, approvals and audit log, and their part of the
 * status. */
#pragma once

#include "proxy/admin/admin.h"
#include "shadow/ledger/command.h"
#include "shadow/ledger/ledger.h"

void ledger_routes_add(struct admin *admin, struct ledger *ledger);

/* Ends an admin request as its errand ended. Takes over `answer`, which is NULL for a refusal. */
void ledger_routes_answer(void *request, json_t *answer, enum ledger_command_trouble trouble,
                          const char *cause);
