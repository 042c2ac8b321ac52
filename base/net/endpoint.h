/* endpoint: an IP address with a port, and the sockets that listen on one or dial one. */
#pragma once

#include <netinet/in.h>

#include "base/address.h"

enum {
    ENDPOINT_TEXT_SIZE = INET6_ADDRSTRLEN + 10,
    ENDPOINTS_MAX = 8
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct endpoints {
    union endpoint items[ENDPOINTS_MAX];
    size_t count;
};

uint16_t endpoint_port(const union endpoint *e);
void endpoint_set_port(union endpoint *e, uint16_t port);
bool endpoint_equal(const union endpoint *a, const union endpoint *b);
bool endpoint_is_loopback(const union endpoint *e);

/* Returns `text`. */
const char *endpoint_format(const union endpoint *e, char text[ENDPOINT_TEXT_SIZE]);

/* Both list IPv4 first, with port 0. The first takes only an IP literal; the second may block. */
MUST_USE bool endpoints_of_literal(const char *host, struct endpoints *found);
MUST_USE bool endpoints_look_up(const char *host, struct endpoints *found, struct failure *failure);

/* The first IP of an address, with its port. May block. */
MUST_USE bool endpoint_of_address(const struct address *address, union endpoint *e,
                                  struct failure *failure);

/* Both return a non-blocking socket, or -1. A dialled one turns writable when the try has ended. */
MUST_USE int endpoint_listen(const union endpoint *e, struct failure *failure);
MUST_USE int endpoint_dial(const union endpoint *e, struct failure *failure);
MUST_USE bool endpoint_dial_succeeded(int fd, struct failure *failure);
