/*
 * serve_services: the services behind the relay, and how they are joined to it and each other.
 *
 * They are made before the state folder is locked and started after, because a process that takes
 * over relays for a while before the old one lets go of the folder.
 *
 * Threads  The main loop.
 */
#pragma once

#include "proxy/relay/relay.h"

struct services {
    const struct client *client;
    struct store_monitor *store_monitor;
    struct ledger *ledger;
    struct gate *gate;
    struct restart_check *restart_check;
    struct gate_filter *gate_filter;
    struct gate_commands *gate_commands;
    struct guard *guard;
    struct runner *runner;
    struct fleet *fleet;
    struct queue_frontends *queue_frontends;
};

void services_init(struct services *s, const struct context *env, const struct client *client,
                   struct relay *relay);
MUST_USE bool services_start(struct services *s, struct failure *failure);

/* Call when no connection is left, whether or not they were started. */
void services_stop(struct services *s);
void services_fini(struct services *s);
