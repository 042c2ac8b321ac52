/*
 * serve_services: the services behind the relay, and how they are joined to it and each other.
 *
 * They are made before the state folder is locked and started after, because a process that takes
 * over relays for a while before the old one lets go of the folder.
 *
 * Threads  The main loop.
 */
#pragma once

#include "proxy/admin/admin.h"
#include "proxy/relay/relay.h"

struct services *services_new(const struct context *env, const struct client *client,
                              struct relay *relay, struct admin *admin);
MUST_USE bool services_start(struct services *s, struct failure *failure);

/* holdfast is stopping: they hand over what another instance can do. */
void services_drain(struct services *s);

/* Call when no connection is left, whether or not they were started. */
void services_stop(struct services *s);
void services_free(struct services *s);
