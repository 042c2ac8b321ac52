/*
 * delay HOST TARGET_HOST PORT MICROSECONDS
 *
 * Forwards a port from one loopback address to another, and adds a round trip. It is for replica
 * fetchers, which have one short request in flight: holding that for the whole round trip looks to
 * the leader like half of it each way, and lets the long responses pass through a pipe uncopied.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/slice.h"

enum {
    PIPE_BYTES = 1024 * 1024
};

struct direction {
    int from;
    int to;
    useconds_t delay_us;
};

static bool pass_on(const struct direction *way, const int pipe_ends[2])
{
    ssize_t left = splice(way->from, NULL, pipe_ends[1], NULL, PIPE_BYTES, 0);
    if (left > 0 && way->delay_us > 0) {
        usleep(way->delay_us);
    }
    ssize_t sent = left;
    while (left > 0 && (sent = splice(pipe_ends[0], NULL, way->to, NULL, (size_t)left, 0)) > 0) {
        left -= sent;
    }
    return sent > 0;
}

static void *carry(void *direction)
{
    struct direction *way = direction;
    int pipe_ends[2];
    CHECK(pipe(pipe_ends) == 0);
    (void)fcntl(pipe_ends[0], F_SETPIPE_SZ, PIPE_BYTES); /* a smaller one only costs more calls */
    while (pass_on(way, pipe_ends)) {
    }
    shutdown(way->to, SHUT_RDWR);
    close(way->from);
    close(way->to);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    free(way);
    return NULL;
}

static void start_carrying(int from, int to, useconds_t delay_us)
{
    struct direction *way = mem_alloc(sizeof *way);
    *way = (struct direction){dup(from), dup(to), delay_us};
    CHECK(setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, carry, way) == 0 && pthread_detach(thread) == 0);
}

int main(int count, char **arguments)
{
    struct sockaddr_in own = {.sin_family = AF_INET};
    struct sockaddr_in target = own;
    int64_t port = 0;
    int64_t delay_us = 0;
    if (count != 5 || inet_pton(AF_INET, arguments[1], &own.sin_addr) != 1 ||
        inet_pton(AF_INET, arguments[2], &target.sin_addr) != 1 ||
        !slice_to_int64(slice_of(arguments[3]), &port) ||
        !slice_to_int64(slice_of(arguments[4]), &delay_us)) {
        errx(2, "usage: delay HOST TARGET_HOST PORT MICROSECONDS");
    }
    own.sin_port = target.sin_port = htons((uint16_t)port);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, (struct sockaddr *)&own, sizeof own) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        err(1, "cannot listen on %s, port %s", arguments[1], arguments[3]);
    }
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1);
    for (int near = 0; (near = accept(listener, NULL, NULL)) >= 0; close(near)) {
        int far = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(far, (struct sockaddr *)&target, sizeof target) == 0) {
            start_carrying(near, far, (useconds_t)delay_us);
            start_carrying(far, near, 0);
        }
        close(far);
    }
    err(1, "cannot accept");
}
