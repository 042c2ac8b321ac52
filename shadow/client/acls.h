/*
 * acls: asks a broker what holdfast's own user may do, with requests that change nothing.
 *
 * Brokers check a right before they look for the resource, so a name that does not exist shows
 * what the ACLs on wildcards and prefixes allow.
 */
#pragma once

#include "base/wire/metadata.h"
#include "shadow/client/client.h"

enum acl_resource {
    ACL_ON_TOPIC,
    ACL_ON_GROUP,
    ACL_ON_CLUSTER,
};

/* One bit for each enum acl_operation. */
#define RIGHT(operation) (UINT32_C(1) << (operation))

/* The operations that are allowed on a topic or a group; of a group's, only Read and Describe. A
 * topic that may not be described shows none. */
MUST_USE bool client_allowed_operations(const struct client *client, enum acl_resource kind,
                                        const char *name, uint32_t *allowed, struct call_ctx *ctx);
