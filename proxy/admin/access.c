#include "proxy/admin/access.h"

#include <openssl/evp.h>
#include <strings.h>

#include "base/address.h"

enum {
    BASIC_BYTES_MAX = 1024
};

/* What follows the scheme in an Authorization header, or NULL if it has another. */
static const char *credentials(const char *header, const char *scheme)
{
    bool has_scheme = header != NULL && strncasecmp(header, scheme, strlen(scheme)) == 0;
    return has_scheme ? header + strlen(scheme) : NULL;
}

/* Of "USER:PASSWORD" in base64. Any user will do. */
static bool password_matches(const char *encoded, const struct token *token)
{
    char decoded[BASIC_BYTES_MAX] = "";
    size_t length = strlen(encoded);
    if (length >= sizeof decoded ||
        EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)encoded, (int)length) < 0) {
        return false;
    }
    const char *colon = strchr(decoded, ':');
    return colon != NULL && token_matches(token, colon + 1);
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

enum access access_decide(const struct access_request *r, const struct token *token)
{
    const char *bearer = credentials(r->authorization, "Bearer ");
    const char *basic = credentials(r->authorization, "Basic ");
    bool is_health = is_word(r->path, "/healthz") || is_word(r->path, "/readyz");
    if ((is_health && !r->is_change) || (bearer != NULL && token_matches(token, bearer))) {
        return ACCESS_GRANTED;
    }
    if (is_from_foreign_page(r)) {
        return ACCESS_FOREIGN_PAGE;
    }
    if (!r->is_change && (is_local(r) || (basic != NULL && password_matches(basic, token)))) {
        return ACCESS_GRANTED;
    }
    bool was_offered = bearer != NULL || (basic != NULL && !r->is_change);
    return was_offered ? ACCESS_WRONG_TOKEN : ACCESS_NO_TOKEN;
}
