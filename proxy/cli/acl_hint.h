/* acl_hint: one ACL that holdfast's own user needs, in words and as a command that adds it. */
#pragma once

#include "base/buffer.h"
#include "shadow/client/acls.h"

struct acl_hint {
    const char *purpose;
    uint32_t rights;
    enum acl_resource kind;
    const char *name; /* "*" for all; NULL for the cluster */
    bool is_prefix;
};

/* Such as "Read and Write on topic orders". */
void acl_hint_describe(const struct acl_hint *hint, struct buffer *out);

void acl_hint_command(const struct acl_hint *hint, const struct address *broker,
                      const char *principal, struct buffer *out);
