/* routes: every route of the admin port, and its handler. */
#pragma once

#include "proxy/admin/admin.h"

/* What the routes report on, and who carries out their commands. */
struct admin_services {
    const struct context *env;
    uint64_t started_ms;
    int64_t started_unix_ms;
    /* Whether clients can connect. When they cannot, it fills in the cause. */
    bool (*is_ready)(const struct admin_services *services, struct failure *cause);

    struct cluster_monitor *cluster_monitor;
    struct relay *relay;
    struct store_monitor *store_monitor;
    struct ledger *ledger;
    struct gate *gate;
    struct gate_commands *gate_commands;
    struct fleet *fleet; /* gives a queue's command to the runner of the instance that owns it */
};

extern const struct admin_route admin_routes[];
