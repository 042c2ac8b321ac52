#include "base/name_lookup.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"

struct name_lookup {
    atomic_uint references;
    int done_fd;
    atomic_int status;
    struct address address;
    struct addrinfo *found;
};

void name_lookup_free(struct name_lookup *lookup)
{
    if (atomic_fetch_sub(&lookup->references, 1) > 1) {
        return;
    }
    if (lookup->found != NULL) {
        freeaddrinfo(lookup->found);
    }
    close(lookup->done_fd);
    free(lookup);
}

static int look_up(struct name_lookup *lookup, int flags)
{
    char port[8];
    (void)snprintf(port, sizeof port, "%u", lookup->address.port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    return getaddrinfo(lookup->address.host, port, &hints, &lookup->found);
}

static void *run_lookup(void *context)
{
    struct name_lookup *lookup = context;
    lookup->status = look_up(lookup, 0);
    eventfd_write(lookup->done_fd, 1);
    name_lookup_free(lookup);
    return NULL;
}

struct name_lookup *name_lookup_start(const struct address *address, struct failure *failure)
{
    int done_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0) {
        failure_set(failure, "cannot look up the name: %s", strerror(errno));
        return NULL;
    }
    struct name_lookup *lookup = mem_alloc(sizeof *lookup);
    lookup->references = 1;
    lookup->done_fd = done_fd;
    lookup->address = *address;
    if (look_up(lookup, AI_NUMERICHOST) == 0) {
        eventfd_write(done_fd, 1);
        return lookup;
    }
    pthread_t thread;
    lookup->references++;
    int error = pthread_create(&thread, NULL, run_lookup, lookup);
    if (error != 0) {
        lookup->references--;
        name_lookup_free(lookup);
        failure_set(failure, "cannot look up the name: %s", strerror(error));
        return NULL;
    }
    pthread_detach(thread);
    return lookup;
}

int name_lookup_fd(const struct name_lookup *lookup)
{
    return lookup->done_fd;
}

const struct addrinfo *name_lookup_result(const struct name_lookup *lookup, struct failure *failure)
{
    if (lookup->status != 0) {
        failure_set(failure, "cannot look up the name: %s", gai_strerror(lookup->status));
        return NULL;
    }
    return lookup->found;
}
