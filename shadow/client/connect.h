/* connect: an older name, for callers that have not moved to base/net/stream.h. */
#pragma once

#include "base/net/stream.h"

static inline int dial(const struct address *address, struct call_ctx *ctx)
{
    struct stream stream;
    return stream_connect(&stream, address, ctx) ? stream.fd : -1;
}
