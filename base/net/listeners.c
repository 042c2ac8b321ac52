#include "base/net/listeners.h"

#include <errno.h>
#include <unistd.h>
#include <utlist.h>

#include "base/mem.h"

enum {
    ACCEPTS_PER_WAKE = 64,
    PAUSE_MS = 100
};

enum listener_use {
    USE_NONE, /* inherited, and not asked for yet */
    USE_ACCEPTED,
    USE_LENT,
};

struct listener {
    struct listener *next;
    struct listeners *owner;
    union endpoint at;
    int fd;
    enum listener_use use;
    struct event *event;
};

struct listeners {
    struct loop *loop;
    struct log *log;
    accept_fn *accepted; /* NULL unless accepting */
    void *context;
    struct event *pause;

    pthread_mutex_t lock; /* over the list, `use`, and the rest of this struct */
    struct listener *all;
    bool stopped;
    bool watch_is_posted;
    struct task watch;
};

static void on_connection(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct listener *listener = context;
    struct listeners *l = listener->owner;
    for (int i = 0; i < ACCEPTS_PER_WAKE; i++) {
        union endpoint peer = {0};
        socklen_t size = sizeof peer;
        int accepted = accept4(fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (accepted >= 0) {
            l->accepted(l->context, accepted, endpoint_port(&listener->at), &peer);
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            log_warn(l->log, "paused accepting connections", log_text("cause", strerror(errno)));
            event_free(listener->event);
            listener->event = NULL;
            loop_timer_set(l->pause, PAUSE_MS);
            return;
        } else if (errno == EAGAIN) {
            return;
        }
    }
}

static void watch_all(struct listeners *l)
{
    pthread_mutex_lock(&l->lock);
    for (struct listener *item = l->all; item != NULL && l->accepted != NULL; item = item->next) {
        if (item->use == USE_ACCEPTED && item->event == NULL) {
            item->event = loop_watch(l->loop, item->fd, on_connection, item);
        }
    }
    pthread_mutex_unlock(&l->lock);
}

static void on_pause_over(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    watch_all(context);
}

static void on_opened(struct task *task)
{
    struct listeners *l = CONTAINER_OF(task, struct listeners, watch);
    pthread_mutex_lock(&l->lock);
    l->watch_is_posted = false;
    pthread_mutex_unlock(&l->lock);
    watch_all(l);
}

struct listeners *listeners_new(struct loop *loop, struct log *log)
{
    struct listeners *l = mem_alloc(sizeof *l);
    l->loop = loop;
    l->log = log;
    l->pause = loop_timer(loop, 0, on_pause_over, l);
    pthread_mutex_init(&l->lock, NULL);
    return l;
}

static void close_all(struct listeners *l, enum listener_use use)
{
    for (struct listener **link = &l->all; *link != NULL;) {
        struct listener *item = *link;
        if (item->use != use) {
            link = &item->next;
            continue;
        }
        *link = item->next;
        if (item->event != NULL) {
            event_free(item->event);
        }
        close(item->fd);
        free(item);
    }
}

void listeners_free(struct listeners *l)
{
    listeners_stop(l);
    close_all(l, USE_LENT);
    mailbox_run(l->loop->mailbox); /* it may hold our task */
    event_free(l->pause);
    pthread_mutex_destroy(&l->lock);
    free(l);
}

static void add(struct listeners *l, int fd, const union endpoint *at, enum listener_use use)
{
    struct listener *item = mem_alloc(sizeof *item);
    *item = (struct listener){.owner = l, .at = *at, .fd = fd, .use = use};
    LL_PREPEND(l->all, item);
}

void listeners_inherit(struct listeners *l, int fd)
{
    union endpoint at = {0};
    socklen_t size = sizeof at;
    (void)getsockname(fd, &at.any, &size);
    pthread_mutex_lock(&l->lock);
    add(l, fd, &at, USE_NONE);
    pthread_mutex_unlock(&l->lock);
}

static int bind_locked(struct listeners *l, const union endpoint *at, enum listener_use use,
                       struct failure *failure)
{
    for (struct listener *item = l->all; item != NULL; item = item->next) {
        if (item->use == USE_NONE && endpoint_equal(&item->at, at)) {
            item->use = use;
            return item->fd;
        }
    }
    int fd = endpoint_listen(at, failure);
    if (fd >= 0) {
        add(l, fd, at, use);
    }
    return fd;
}

bool listeners_open(struct listeners *l, const union endpoint *at, struct failure *failure)
{
    pthread_mutex_lock(&l->lock);
    bool opened = l->stopped || bind_locked(l, at, USE_ACCEPTED, failure) >= 0;
    if (opened && !l->watch_is_posted) {
        l->watch_is_posted = true;
        mailbox_post(l->loop->mailbox, &l->watch, on_opened);
    }
    pthread_mutex_unlock(&l->lock);
    return opened;
}

int listeners_lend(struct listeners *l, const union endpoint *at, struct failure *failure)
{
    pthread_mutex_lock(&l->lock);
    int fd = bind_locked(l, at, USE_LENT, failure);
    pthread_mutex_unlock(&l->lock);
    return fd;
}

void listeners_start(struct listeners *l, accept_fn *accepted, void *context)
{
    l->accepted = accepted;
    l->context = context;
    pthread_mutex_lock(&l->lock);
    close_all(l, USE_NONE);
    pthread_mutex_unlock(&l->lock);
    watch_all(l);
}

void listeners_stop(struct listeners *l)
{
    l->accepted = NULL;
    pthread_mutex_lock(&l->lock);
    l->stopped = true;
    close_all(l, USE_NONE);
    close_all(l, USE_ACCEPTED);
    pthread_mutex_unlock(&l->lock);
}

bool listeners_each(struct listeners *l, bool (*visit)(void *context, int fd), void *context)
{
    pthread_mutex_lock(&l->lock);
    struct listener *item = l->all;
    while (item != NULL && visit(context, item->fd)) {
        item = item->next;
    }
    pthread_mutex_unlock(&l->lock);
    return item == NULL;
}
