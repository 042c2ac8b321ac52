/* routes: the admin API of the ledger, the gate, the queues and the fleet. */
#pragma once

#include "proxy/admin/admin.h"

/* Who carries out the commands. */
struct admin_services {
    struct ledger *ledger;
    struct gate_commands *gate_commands;
    struct fleet *fleet; /* gives a queue's command to the runner of the instance that owns it */
};

/* `services` is borrowed. */
void admin_routes_add(struct admin *admin, struct admin_services *services);
