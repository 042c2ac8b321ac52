#include "base/net/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/mem.h"

enum {
    WORD_SOCKET = 'S',
    WORD_END = 'E',
    WORD_GO = 'G',
    PATIENCE_S = 10
};

struct handover {
    struct loop *loop;
    struct listeners *listeners;
    struct log *log;
    void (*replaced)(void *context);
    void *context;
    struct event *listener;
    struct event *channel; /* to the one successor that is starting, or NULL */
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void limit_waits(int fd)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

/* Returns a listening or a connected socket, or -1 with errno set. A socket's path is limited to
 * 107 bytes, so the folder is named by a descriptor. */
static int meet(const char *state_dir, bool listens)
{
    int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return -1;
    }
    struct sockaddr_un at = {.sun_family = AF_UNIX};
    (void)snprintf(at.sun_path, sizeof at.sun_path, "/proc/self/fd/%d/handover.sock", folder);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
    bool met = false;
    if (fd >= 0 && listens) {
        (void)unlink(at.sun_path);
        met = bind(fd, (struct sockaddr *)&at, sizeof at) == 0 && listen(fd, 1) == 0;
    } else if (fd >= 0) {
        limit_waits(fd);
        met = connect(fd, (struct sockaddr *)&at, sizeof at) == 0;
    }
    int error = errno;
    close(folder);
    if (!met && fd >= 0) {
        close(fd);
    }
    errno = error;
    return met ? fd : -1;
}

static bool say(int channel, char word, int fd)
{
    union control control = {0};
    struct iovec part = {&word, 1};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(channel, &message, MSG_NOSIGNAL) == 1;
}

/* Returns 0 when the peer has gone or stays silent. `fd` is -1 unless one came along. */
static char receive_word(int channel, int *fd)
{
    char word = 0;
    union control control = {0};
    struct iovec part = {&word, 1};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    *fd = -1;
    if (recvmsg(channel, &message, MSG_CMSG_CLOEXEC) == 1 && CMSG_FIRSTHDR(&message) != NULL &&
        control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    }
    return word;
}

static void close_watched(struct event **event)
{
    if (*event != NULL) {
        int fd = event_get_fd(*event);
        event_free(*event);
        close(fd);
        *event = NULL;
    }
}

static void on_confirmation(evutil_socket_t channel, short events, void *context)
{
    (void)events;
    struct handover *h = context;
    char word = 0;
    (void)recv(channel, &word, 1, MSG_DONTWAIT);
    close_watched(&h->channel);
    if (word != WORD_GO) {
        log_warn(h->log, "a new process gave up taking over; this one goes on serving");
        return;
    }
    close_watched(&h->listener);
    h->replaced(h->context);
}

static bool pass_socket(void *context, int fd)
{
    return say(*(int *)context, WORD_SOCKET, fd);
}

static bool is_trusted(int channel)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    return getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static void on_successor(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    struct handover *h = context;
    int channel = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (channel < 0) {
        return;
    }
    limit_waits(channel);
    if (h->channel == NULL && is_trusted(channel) &&
        listeners_each(h->listeners, pass_socket, &channel) && say(channel, WORD_END, -1)) {
        h->channel = loop_watch(h->loop, channel, on_confirmation, h);
    } else {
        close(channel);
    }
}

struct handover *handover_offer(const char *state_dir, struct loop *loop,
                                struct listeners *listeners, struct log *log,
                                void (*replaced)(void *context), void *context,
                                struct failure *failure)
{
    int listener = meet(state_dir, true);
    if (listener < 0) {
        failure_set(failure, "cannot listen on %s/handover.sock: %s", state_dir, strerror(errno));
        return NULL;
    }
    struct handover *h = mem_alloc(sizeof *h);
    *h = (struct handover){loop, listeners, log, replaced, context, NULL, NULL};
    h->listener = loop_watch(loop, listener, on_successor, h);
    return h;
}

void handover_free(struct handover *h)
{
    if (h != NULL) {
        close_watched(&h->listener);
        close_watched(&h->channel);
        free(h);
    }
}

int handover_request(const char *state_dir, struct listeners *listeners, struct failure *failure)
{
    int channel = meet(state_dir, false);
    if (channel < 0) {
        failure_set(failure, "the process that uses %s is starting or stopping: %s", state_dir,
                    strerror(errno));
        return -1;
    }
    int fd = -1;
    char word = receive_word(channel, &fd);
    for (; word == WORD_SOCKET && fd >= 0; word = receive_word(channel, &fd)) {
        listeners_inherit(listeners, fd);
    }
    if (word != WORD_END) {
        close(channel);
        failure_set(failure,
                    "the process that uses %s did not hand its ports over; it does so for one "
                    "process of its own user at a time",
                    state_dir);
        return -1;
    }
    return channel;
}

void handover_confirm(int channel)
{
    (void)say(channel, WORD_GO, -1); /* it may have gone already */
    close(channel);
}
