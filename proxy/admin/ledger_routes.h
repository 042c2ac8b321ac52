/* ledger_routes: the admin API of the ledger, approvals and audit log, and their part of the
 * status. */
#pragma once

#include "proxy/admin/admin.h"
#include "shadow/ledger/ledger.h"

void ledger_routes_add(struct admin *admin, struct ledger *ledger);
