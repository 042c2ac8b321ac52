#include "base/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

static bool set_host(struct address *a, struct slice host)
{
    if (slice_starts_with(host, slice_of("[")) && slice_ends_with(host, slice_of("]"))) {
        host = slice_skip(slice_head(host, host.size - 1), 1);
    }
    if (host.size == 0 || host.size >= sizeof a->host) {
        return false;
    }
    for (size_t i = 0; i < host.size; i++) {
        if (!isalnum(host.data[i]) && !slice_contains(slice_of(".-_:%"), host.data[i])) {
            return false;
        }
    }
    *a = (struct address){0};
    memcpy(a->host, host.data, host.size);
    return true;
}

bool address_init(struct address *a, struct slice host, int64_t port)
{
    if (port < 1 || port > UINT16_MAX || !set_host(a, host)) {
        return false;
    }
    a->port = (uint16_t)port;
    return true;
}

bool address_parse(struct address *a, const char *text, bool port_optional, struct failure *failure)
{
    if (strstr(text, "://") != NULL) {
        return failure_set(failure, "\"%s\" is not HOST:PORT; leave out the scheme", text);
    }
    const char *host_end = text[0] == '[' ? strchr(text, ']') : text;
    const char *colon = host_end != NULL ? strchr(host_end, ':') : NULL;
    if (colon != NULL && strchr(colon + 1, ':') != NULL) {
        return failure_set(failure,
                           "\"%s\" needs brackets around its IPv6 address, as in [::1]:9092", text);
    }
    const char *digits = text + (text[0] == ':');
    if (!port_optional && digits[0] != '\0' && digits[strspn(digits, "0123456789")] == '\0') {
        return failure_set(failure, "\"%s\" has no host name; write 127.0.0.1:%s for this machine",
                           text, digits);
    }
    struct slice host = slice_of(text);
    if (!set_host(a, colon != NULL ? slice_head(host, (size_t)(colon - text)) : host)) {
        return failure_set(failure, "\"%s\" does not start with a host name or IP address", text);
    }
    if (colon == NULL) {
        return port_optional || failure_set(failure, "\"%s\" has no port; write HOST:PORT", text);
    }
    int64_t port = 0;
    if (!slice_to_int64(slice_of(colon + 1), &port) || port < 1 || port > UINT16_MAX) {
        return failure_set(failure, "the port of \"%s\" is not a number from 1 to 65535", text);
    }
    a->port = (uint16_t)port;
    return true;
}

const char *address_format(const struct address *a, char text[ADDRESS_TEXT_SIZE])
{
    bool ipv6 = strchr(a->host, ':') != NULL;
    (void)snprintf(text, ADDRESS_TEXT_SIZE, ipv6 ? "[%s]:%u" : "%s:%u", a->host, a->port);
    return text;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

/* An IPv4 address, also in its IPv6 form, which sockets treat alike. */
static bool read_ipv4(const char *host, struct in_addr *v4)
{
    struct in6_addr v6;
    if (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_V4MAPPED(&v6)) {
        v4->s_addr = v6.s6_addr32[3];
        return true;
    }
    return inet_aton(host, v4) != 0;
}

bool address_is_wildcard(const struct address *a)
{
    struct in_addr v4;
    struct in6_addr v6;
    return (read_ipv4(a->host, &v4) && v4.s_addr == INADDR_ANY) ||
           (inet_pton(AF_INET6, a->host, &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6));
}

bool address_is_loopback(const struct address *a)
{
    struct in_addr v4;
    struct in6_addr v6;
    return strcasecmp(a->host, "localhost") == 0 ||
           (read_ipv4(a->host, &v4) && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, a->host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}
