/*
 * serve_services: the services behind the relay, and how they are joined to it and each other.
 *
 * They are made before the state folder is locked and started after, because a process that takes
 * over relays for a while before the old one lets go of the folder.
 *
 * Threads  The main loop.
 */
#pragma once

#include "proxy/admin/routes.h"
#include "proxy/relay/relay.h"

/* Makes the rest, once the relay and the cluster monitor are there. */
void services_init(struct services *s);
MUST_USE bool services_start(struct services *s, struct failure *failure);

/* Call when no connection is left, whether or not they were started. */
void services_stop(struct services *s);
void services_fini(struct services *s);

/* The configuration, with the last failover and the stored settings over it. A new reference. */
MUST_USE const struct settings *services_derive_settings(struct services *s,
                                                         const struct settings *configured);
