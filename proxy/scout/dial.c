#include "proxy/scout/dial.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/mem.h"
#include "proxy/net/endpoint.h"

/* getaddrinfo cannot be interrupted, so it runs on a thread that may outlive its asker. */
struct lookup {
    atomic_uint references;
    int done_fd;
    atomic_int status;
    struct address address;
    struct addrinfo *found;
};

bool attempt_fail(struct attempt *attempt, enum fault fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct failure next = failure_of(format, arguments);
    va_end(arguments);
    attempt->fault = fault;
    attempt->failure = next;
    return false;
}

bool attempt_wait(struct attempt *attempt, int fd, short events, const char *awaited)
{
    for (;;) {
        uint64_t now_ms = clock_monotonic_ms();
        if (now_ms >= attempt->deadline_ms) {
            return attempt_fail(attempt, FAULT_TIMED_OUT, "timed out waiting for %s", awaited);
        }
        uint64_t left_ms = attempt->deadline_ms - now_ms;
        struct pollfd fds[] = {{.fd = attempt->stop_fd, .events = POLLIN},
                               {.fd = fd, .events = events}};
        if (poll(fds, COUNT_OF(fds), left_ms < INT32_MAX ? (int)left_ms : INT32_MAX) < 0 &&
            errno != EINTR) {
            return attempt_fail(attempt, FAULT_OTHER, "%s", strerror(errno));
        }
        if (fds[0].revents != 0) {
            return attempt_fail(attempt, FAULT_CALLED_OFF, "holdfast is stopping");
        }
        if (fds[1].revents != 0) {
            return true;
        }
    }
}

static void lookup_release(struct lookup *lookup)
{
    if (atomic_fetch_sub(&lookup->references, 1) > 1) {
        return;
    }
    if (lookup->found != NULL) {
        freeaddrinfo(lookup->found);
    }
    if (lookup->done_fd >= 0) {
        close(lookup->done_fd);
    }
    free(lookup);
}

static int look_up(struct lookup *lookup, int flags)
{
    char port[8];
    (void)snprintf(port, sizeof port, "%u", lookup->address.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    return getaddrinfo(lookup->address.host, port, &hints, &lookup->found);
}

static void *run_lookup(void *context)
{
    struct lookup *lookup = context;
    lookup->status = look_up(lookup, 0);
    eventfd_write(lookup->done_fd, 1);
    lookup_release(lookup);
    return NULL;
}

static bool resolve(struct lookup *lookup, struct attempt *attempt)
{
    if (look_up(lookup, AI_NUMERICHOST) == 0) {
        return true;
    }
    pthread_t thread;
    lookup->done_fd = eventfd(0, EFD_CLOEXEC);
    lookup->references++;
    int error = lookup->done_fd < 0 ? errno : pthread_create(&thread, NULL, run_lookup, lookup);
    if (lookup->done_fd < 0 || error != 0) {
        lookup->references--;
        return attempt_fail(attempt, FAULT_OTHER, "cannot look up the name: %s", strerror(error));
    }
    pthread_detach(thread);
    return attempt_wait(attempt, lookup->done_fd, POLLIN, "DNS") &&
           (lookup->status == 0 || attempt_fail(attempt, FAULT_OTHER, "cannot look up the name: %s",
                                                gai_strerror(lookup->status)));
}

static int connect_to(const struct addrinfo *target, struct attempt *attempt)
{
    union endpoint at = {0};
    CHECK(target->ai_addrlen <= sizeof at);
    memcpy(&at, target->ai_addr, target->ai_addrlen);
    attempt->fault = FAULT_OTHER;
    int fd = endpoint_dial(&at, &attempt->failure);
    if (fd >= 0 && !(attempt_wait(attempt, fd, POLLOUT, "a connection") &&
                     endpoint_dial_succeeded(fd, &attempt->failure))) {
        close(fd);
        return -1;
    }
    return fd;
}

int dial(const struct address *address, struct attempt *attempt)
{
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    lookup->references = 1;
    lookup->done_fd = -1;
    lookup->address = *address;

    int fd = -1;
    uint64_t deadline_ms = attempt->deadline_ms;
    const struct addrinfo *target = resolve(lookup, attempt) ? lookup->found : NULL;
    for (; target != NULL && fd < 0; target = target->ai_next) {
        /* An IP address that stays silent must leave time for the next. */
        uint64_t now_ms = clock_monotonic_ms();
        bool shares = target->ai_next != NULL && now_ms < deadline_ms;
        attempt->deadline_ms = shares ? now_ms + (deadline_ms - now_ms) / 2 : deadline_ms;
        fd = connect_to(target, attempt);
    }
    attempt->deadline_ms = deadline_ms;
    lookup_release(lookup);
    return fd;
}
