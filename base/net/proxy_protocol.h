/*
 * proxy_protocol: reads the PROXY header, version 1 or 2, that a load balancer sends first.
 *
 * It never asks for a byte past the header, since what follows may belong to TLS.
 */
#pragma once

#include "base/net/endpoint.h"

enum {
    PROXY_HEADER_BYTES_MAX = 4096
};

struct proxy_header {
    size_t missing;  /* read exactly so many more bytes at most, and ask again; 0 when complete */
    bool has_source; /* false for the balancer's own health checks */
    union endpoint source;
};

/* `bytes` is all that has been read so far. */
MUST_USE bool proxy_header_decode(struct slice bytes, struct proxy_header *header,
                                  struct failure *failure);
