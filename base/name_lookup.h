/*
 * name_lookup: finds a host's IP addresses, in a way that the caller can stop waiting for.
 *
 * getaddrinfo cannot be interrupted, so it runs on a thread that may outlive its asker. A host
 * that is an IP address needs no thread.
 */
#pragma once

#include <netdb.h>

#include "base/address.h"

MUST_USE struct name_lookup *name_lookup_start(const struct address *address,
                                               struct failure *failure);

/* May be called before the look-up has ended. */
void name_lookup_free(struct name_lookup *lookup);

/* A descriptor that becomes readable when the look-up has ended. */
int name_lookup_fd(const struct name_lookup *lookup);

/* Once it has ended: the addresses to connect to, with the port, or NULL. They are borrowed. */
MUST_USE const struct addrinfo *name_lookup_result(const struct name_lookup *lookup,
                                                   struct failure *failure);
