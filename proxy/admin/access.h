/*
 * access: who may make which request of the admin port.
 *
 * Health is open to all. The token as a bearer opens everything. Without it a request may only
 * read, and only from loopback or with the token as the password of HTTP's Basic scheme, which is
 * how a browser elsewhere loads the status page. A browser sends both of those on its own, for any
 * page that asks, so neither counts when the request comes from another origin's page.
 *
 * Threads  Any. It does no I/O.
 */
#pragma once

#include <stdbool.h>

#include "proxy/admin/token.h"

/* Each header is NULL if it was not sent. */
struct access_request {
    bool is_change;
    bool is_proxied; /* it followed a PROXY header, so `peer` is acting for someone else */
    const char *path;
    const char *peer; /* an IP address */
    const char *host;
    const char *authorization;
    const char *origin;
    const char *fetch_site; /* Sec-Fetch-Site */
    const char *fetch_dest; /* Sec-Fetch-Dest */
};

enum access {
    ACCESS_GRANTED,
    ACCESS_NO_TOKEN,
    ACCESS_WRONG_TOKEN,
    ACCESS_FOREIGN_PAGE,
};

enum access access_decide(const struct access_request *request, const struct token *token);
