#include "base/mailbox.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"

struct mailbox {
    int fd; /* readable exactly while there are tasks */
    pthread_mutex_t lock;
    struct task *first;
    struct task **end;
};

struct mailbox *mailbox_new(void)
{
    struct mailbox *m = mem_alloc(sizeof *m);
    m->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    CHECK(m->fd >= 0);
    pthread_mutex_init(&m->lock, NULL);
    m->end = &m->first;
    return m;
}

void mailbox_free(struct mailbox *m)
{
    CHECK(m->first == NULL);
    close(m->fd);
    pthread_mutex_destroy(&m->lock);
    free(m);
}

void mailbox_post(struct mailbox *m, struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    task->next = NULL;
    pthread_mutex_lock(&m->lock);
    if (m->first == NULL) {
        CHECK(eventfd_write(m->fd, 1) == 0);
    }
    *m->end = task;
    m->end = &task->next;
    pthread_mutex_unlock(&m->lock);
}

int mailbox_fd(const struct mailbox *m)
{
    return m->fd;
}

size_t mailbox_run(struct mailbox *m)
{
    pthread_mutex_lock(&m->lock);
    struct task *task = m->first;
    if (task != NULL) {
        eventfd_t signals = 0;
        CHECK(eventfd_read(m->fd, &signals) == 0);
    }
    m->first = NULL;
    m->end = &m->first;
    pthread_mutex_unlock(&m->lock);

    size_t count = 0;
    for (; task != NULL; count++) {
        struct task *next = task->next;
        task->run(task);
        task = next;
    }
    return count;
}

size_t mailbox_wait(struct mailbox *m, int timeout_ms)
{
    struct pollfd wanted = {.fd = m->fd, .events = POLLIN};
    (void)poll(&wanted, 1, timeout_ms);
    return mailbox_run(m);
}
