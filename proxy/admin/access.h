/*
 * access: who may make which request of the admin port.
 *
 * Health is open to all. A token as a bearer opens what its role allows. Without one a request may
 * only read what a viewer may, and only from loopback or with a token as the password of HTTP's
 * Basic scheme, which is how a browser elsewhere loads the status page. A browser sends both of
 * those on its own, for any page that asks, so neither counts when the request comes from another
 * origin's page.
 *
 * Threads  Any. It does no I/O.
 */
#pragma once

#include <stdbool.h>

#include "proxy/admin/token.h"

/* Each has a viewer's rights, and an admin has all. */
enum role {
    ROLE_VIEWER,
    ROLE_QUEUES,
    ROLE_APPROVER,
    ROLE_ADMIN,
};

const char *role_name(enum role role);
MUST_USE bool role_parse(const char *name, enum role *role);

enum {
    CALLER_NAME_SIZE = 65
};

/* Whose token a request has. Zeroed, it has none that is known. */
struct caller {
    char name[CALLER_NAME_SIZE];
    enum role role;
};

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
    enum role role;         /* that its route needs */
};

enum access {
    ACCESS_GRANTED,
    ACCESS_NO_TOKEN,
    ACCESS_WRONG_TOKEN,
    ACCESS_WRONG_ROLE,
    ACCESS_FOREIGN_PAGE,
};

/* The token in an Authorization header, as a bearer or a password. Empty if there is none. */
struct token access_offered_token(const char *authorization);

enum access access_decide(const struct access_request *request, const struct caller *caller);
