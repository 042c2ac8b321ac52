#include "shadow/client/connect.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/mem.h"
#include "base/name_lookup.h"
#include "base/net/endpoint.h"

bool call_ctx_fail(struct call_ctx *attempt, enum error_kind fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct failure next = failure_of(format, arguments);
    va_end(arguments);
    attempt->fault = fault;
    attempt->failure = next;
    return false;
}

bool call_ctx_wait(struct call_ctx *attempt, int fd, short events, const char *awaited)
{
    for (;;) {
        uint64_t now_ms = clock_monotonic_ms();
        if (now_ms >= attempt->deadline_ms) {
            return call_ctx_fail(attempt, ERROR_KIND_TIMED_OUT, "timed out waiting for %s",
                                 awaited);
        }
        uint64_t left_ms = attempt->deadline_ms - now_ms;
        struct pollfd fds[] = {{.fd = attempt->stop_fd, .events = POLLIN},
                               {.fd = fd, .events = events}};
        if (poll(fds, COUNT_OF(fds), left_ms < INT32_MAX ? (int)left_ms : INT32_MAX) < 0 &&
            errno != EINTR) {
            return call_ctx_fail(attempt, ERROR_KIND_OTHER, "%s", strerror(errno));
        }
        if (fds[0].revents != 0) {
            return call_ctx_fail(attempt, ERROR_KIND_CALLED_OFF, "holdfast is stopping");
        }
        if (fds[1].revents != 0) {
            return true;
        }
    }
}

static const struct addrinfo *resolve(const struct name_lookup *lookup, struct call_ctx *attempt)
{
    return call_ctx_wait(attempt, name_lookup_fd(lookup), POLLIN, "DNS")
               ? name_lookup_result(lookup, &attempt->failure)
               : NULL;
}

static int connect_to(const struct addrinfo *target, struct call_ctx *attempt)
{
    union endpoint at = {0};
    CHECK(target->ai_addrlen <= sizeof at);
    memcpy(&at, target->ai_addr, target->ai_addrlen);
    attempt->fault = ERROR_KIND_OTHER;
    int fd = endpoint_dial(&at, &attempt->failure);
    if (fd >= 0 && !(call_ctx_wait(attempt, fd, POLLOUT, "a connection") &&
                     endpoint_dial_succeeded(fd, &attempt->failure))) {
        close(fd);
        return -1;
    }
    return fd;
}

int dial(const struct address *address, struct call_ctx *attempt)
{
    attempt->fault = ERROR_KIND_OTHER;
    struct name_lookup *lookup = name_lookup_start(address, &attempt->failure);
    if (lookup == NULL) {
        return -1;
    }

    int fd = -1;
    uint64_t deadline_ms = attempt->deadline_ms;
    const struct addrinfo *target = resolve(lookup, attempt);
    for (; target != NULL && fd < 0; target = target->ai_next) {
        /* An IP address that stays silent must leave time for the next. */
        uint64_t now_ms = clock_monotonic_ms();
        bool shares = target->ai_next != NULL && now_ms < deadline_ms;
        attempt->deadline_ms = shares ? now_ms + (deadline_ms - now_ms) / 2 : deadline_ms;
        fd = connect_to(target, attempt);
    }
    attempt->deadline_ms = deadline_ms;
    name_lookup_free(lookup);
    return fd;
}
