/* routes: every route of the admin port, and its handler. */
#pragma once

#include "proxy/admin/admin.h"

/* All that `serve` runs. The routes report on them, and give them their commands. */
struct services {
    const struct context *env;
    uint64_t started_ms;
    int64_t started_unix_ms;
    /* Whether clients can connect. When they cannot, it fills in the cause. */
    bool (*is_ready)(const struct services *services, struct failure *cause);

    struct cluster_monitor *cluster_monitor;
    struct relay *relay;
    struct store_monitor *store_monitor;
    struct ledger *ledger;
    struct registry *registry;
    struct gate *gate;
    struct restart_check *restart_check;
    struct gate_filter *gate_filter;
    struct gate_commands *gate_commands;
    struct guard *guard;
    struct group_monitor *group_monitor;
    struct reset_observer *reset_observer;
    struct runner *runner;
    struct fleet *fleet; /* gives a queue's command to the runner of the instance that owns it */
    struct queue_frontends *queue_frontends;

    /* These take a change of the gate or the registry to the main loop, which publishes settings.
     */
    struct mailbox *mailbox;
    struct task gate_change;
    atomic_bool is_gate_change_posted;
    struct task registry_change;
    atomic_bool is_registry_change_posted;
    json_t *queue_entries; /* the registry's stored settings that are in force */
    bool is_stopped;
};

extern const struct admin_route admin_routes[];
