#include "base/net/endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

/* A peer that vanishes without a word is noticed after two minutes of silence. */
enum {
    KEEPALIVE_IDLE_S = 60,
    KEEPALIVE_INTERVAL_S = 10,
    KEEPALIVE_PROBES = 6,
    LISTEN_BACKLOG = 16384, /* the kernel lowers it to net.core.somaxconn */
};

static bool is_v6(const union endpoint *e)
{
    return e->any.sa_family == AF_INET6;
}

static socklen_t size_of(const union endpoint *e)
{
    return is_v6(e) ? sizeof e->v6 : sizeof e->v4;
}

uint16_t endpoint_port(const union endpoint *e)
{
    return ntohs(is_v6(e) ? e->v6.sin6_port : e->v4.sin_port);
}

void endpoint_set_port(union endpoint *e, uint16_t port)
{
    *(is_v6(e) ? &e->v6.sin6_port : &e->v4.sin_port) = htons(port);
}

bool endpoint_equal(const union endpoint *a, const union endpoint *b)
{
    return is_v6(a) == is_v6(b) && endpoint_port(a) == endpoint_port(b) &&
           (is_v6(a) ? IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr)
                     : a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr);
}

bool endpoint_is_loopback(const union endpoint *e)
{
    if (!is_v6(e)) {
        return ntohl(e->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    const struct in6_addr *ip = &e->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET);
}

const char *endpoint_format(const union endpoint *e, char text[ENDPOINT_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN] = "";
    const void *ip = is_v6(e) ? (const void *)&e->v6.sin6_addr : &e->v4.sin_addr;
    (void)inet_ntop(e->any.sa_family, ip, host, sizeof host);
    (void)snprintf(text, ENDPOINT_TEXT_SIZE, is_v6(e) ? "[%s]:%u" : "%s:%u", host,
                   endpoint_port(e));
    return text;
}

static void collect(const struct addrinfo *list, int family, struct endpoints *found)
{
    for (; list != NULL && found->count < ENDPOINTS_MAX; list = list->ai_next) {
        if (list->ai_family == family) {
            memcpy(&found->items[found->count++], list->ai_addr, list->ai_addrlen);
        }
    }
}

static int look_up(const char *host, int flags, struct endpoints *found)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags};
    struct addrinfo *list = NULL;
    *found = (struct endpoints){0};
    int result = getaddrinfo(host, NULL, &hints, &list);
    if (result != 0) {
        return result;
    }
    collect(list, AF_INET, found);
    collect(list, AF_INET6, found);
    freeaddrinfo(list);
    return found->count > 0 ? 0 : EAI_NODATA;
}

bool endpoints_of_literal(const char *host, struct endpoints *found)
{
    return look_up(host, AI_NUMERICHOST, found) == 0;
}

bool endpoints_look_up(const char *host, struct endpoints *found, struct failure *failure)
{
    int result = look_up(host, 0, found);
    return result == 0 ||
           failure_set(failure, "cannot resolve %s: %s", host,
                       result == EAI_SYSTEM ? strerror(errno) : gai_strerror(result));
}

bool endpoint_of_address(const struct address *address, union endpoint *e, struct failure *failure)
{
    struct endpoints found;
    if (!endpoints_look_up(address->host, &found, failure)) {
        return false;
    }
    *e = found.items[0];
    endpoint_set_port(e, address->port);
    return true;
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

/* Accepted sockets inherit these options from their listener. */
static int new_socket(const union endpoint *e)
{
    int fd = socket(e->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    }
    return fd;
}

static int give_up(int fd, struct failure *failure)
{
    failure_set(failure, "%s", strerror(errno));
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}

int endpoint_listen(const union endpoint *e, struct failure *failure)
{
    int fd = new_socket(e);
    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        if (is_v6(e)) {
            set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        }
        if (bind(fd, &e->any, size_of(e)) == 0 && listen(fd, LISTEN_BACKLOG) == 0) {
            return fd;
        }
    }
    give_up(fd, failure);
    char text[ENDPOINT_TEXT_SIZE];
    failure_wrap(failure, "cannot listen on %s", endpoint_format(e, text));
    return -1;
}

int endpoint_dial(const union endpoint *e, struct failure *failure)
{
    int fd = new_socket(e);
    if (fd < 0 || (connect(fd, &e->any, size_of(e)) != 0 && errno != EINPROGRESS)) {
        return give_up(fd, failure);
    }
    return fd;
}

bool endpoint_dial_succeeded(int fd, struct failure *failure)
{
    int error = 0;
    socklen_t size = sizeof error;
    CHECK(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0);
    return error == 0 || failure_set(failure, "%s", strerror(error));
}
