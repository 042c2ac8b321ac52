/* address: a host name or IP literal with a port, as users and brokers write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/failure.h"
#include "base/slice.h"

enum {
    ADDRESS_HOST_SIZE = 256,
    ADDRESS_TEXT_SIZE = ADDRESS_HOST_SIZE + 8
};

struct address {
    char host[ADDRESS_HOST_SIZE]; /* without brackets; empty when unset */
    uint16_t port;                /* 0 when unset */
};

/* Fails on a host that is empty, too long or not a name, and on a port outside 1-65535. */
MUST_USE bool address_init(struct address *a, struct slice host, int64_t port);

/* Reads HOST:PORT or [IPV6]:PORT. With `port_optional`, a missing port is left as 0. */
MUST_USE bool address_parse(struct address *a, const char *text, bool port_optional,
                            struct failure *failure);

/* Returns `text`. */
const char *address_format(const struct address *a, char text[ADDRESS_TEXT_SIZE]);

bool address_equal(const struct address *a, const struct address *b);
bool address_is_wildcard(const struct address *a);
bool address_is_loopback(const struct address *a);
