#include "proxy/admin/access.h"

#include <openssl/evp.h>
#include <strings.h>

#include "base/address.h"

enum {
    BASIC_BYTES_MAX = 1024
};

static const char *const role_names[] = {
    [ROLE_VIEWER] = "viewer",
    [ROLE_QUEUES] = "queues",
    [ROLE_APPROVER] = "approver",
    [ROLE_ADMIN] = "admin",
};

const char *role_name(enum role role)
{
    return role_names[role];
}

bool role_parse(const char *name, enum role *role)
{
    size_t index = slice_index_in(slice_of(name), role_names, COUNT_OF(role_names));
    *role = index < COUNT_OF(role_names) ? (enum role)index : ROLE_VIEWER;
    return index < COUNT_OF(role_names);
}

/* What follows the scheme in an Authorization header, or NULL if it has another. */
static const char *credentials(const char *header, const char *scheme)
{
    bool has_scheme = header != NULL && strncasecmp(header, scheme, strlen(scheme)) == 0;
    return has_scheme ? header + strlen(scheme) : NULL;
}

/* A password follows "USER:", in base64. Any user will do. */
struct token access_offered_token(const char *authorization)
{
    const char *secret = credentials(authorization, "Bearer ");
    const char *basic = credentials(authorization, "Basic ");
    char decoded[BASIC_BYTES_MAX] = "";
    if (basic != NULL && strlen(basic) < sizeof decoded &&
        EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)basic, (int)strlen(basic)) >= 0 &&
        strchr(decoded, ':') != NULL) {
        secret = strchr(decoded, ':') + 1;
    }
    struct token token = {0};
    if (secret != NULL && strlen(secret) < sizeof token.text) {
        memcpy(token.text, secret, strlen(secret));
    }
    return token;
}

/* The Host header counts because a loopback peer may be acting for someone else: a service mesh's
 * proxy, or a browser that a page has pointed here through its own DNS name. */
static bool is_local(const struct access_request *r)
{
    struct address address;
    struct failure ignored;
    return !r->is_proxied && address_init(&address, slice_of(r->peer), 1) &&
           address_is_loopback(&address) &&
           (r->host == NULL ||
            (address_parse(&address, r->host, true, &ignored) && address_is_loopback(&address)));
}

static bool is_word(const char *header, const char *word)
{
    return header != NULL && strcmp(header, word) == 0;
}

/* Browsers send Sec-Fetch-Site to loopback and over TLS, also for images and frames, which have no
 * Origin. Another port of this host is "same-site", and as foreign as any. */
static bool is_from_foreign_page(const struct access_request *r)
{
    if (r->fetch_site != NULL) {
        bool is_link_to_page = is_word(r->path, "/") && is_word(r->fetch_dest, "document");
        return !is_word(r->fetch_site, "same-origin") && !is_word(r->fetch_site, "none") &&
               !is_link_to_page;
    }
    if (r->origin == NULL) {
        return false;
    }
    const char *authority = strstr(r->origin, "://");
    return authority == NULL || r->host == NULL ||
           strcasecmp(authority + strlen("://"), r->host) != 0;
}

enum access access_decide(const struct access_request *r, const struct caller *caller)
{
    bool is_bearer = credentials(r->authorization, "Bearer ") != NULL;
    bool is_basic = credentials(r->authorization, "Basic ") != NULL;
    bool is_known = caller->name[0] != '\0';
    bool is_health = is_word(r->path, "/healthz") || is_word(r->path, "/readyz");
    bool only_views = !r->is_change && r->role == ROLE_VIEWER;
    if (is_health && !r->is_change) {
        return ACCESS_GRANTED;
    }
    if (is_bearer && is_known) {
        bool has_role = r->role == ROLE_VIEWER || caller->role == r->role;
        return has_role || caller->role == ROLE_ADMIN ? ACCESS_GRANTED : ACCESS_WRONG_ROLE;
    }
    if (is_from_foreign_page(r)) {
        return ACCESS_FOREIGN_PAGE;
    }
    if (only_views && (is_local(r) || is_known)) {
        return ACCESS_GRANTED;
    }
    return is_bearer || (is_basic && only_views) ? ACCESS_WRONG_TOKEN : ACCESS_NO_TOKEN;
}
