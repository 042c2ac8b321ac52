/* acl_hint: one ACL that holdfast's own user needs, in words and as a command that adds it. */
#pragma once

#include "base/buffer.h"
#include "shadow/client/acls.h"

struct grant {
    const char *purpose;
    uint32_t rights;
    enum acl_resource kind;
    const char *name; /* "*" for all; NULL for the cluster */
    bool is_prefix;
};

/* Such as "Read and Write on topic orders". */
void grant_describe(const struct grant *grant, struct buffer *out);

void grant_command(const struct grant *grant, const struct address *broker, const char *principal,
                   struct buffer *out);
