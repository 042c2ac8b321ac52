#include "base/executor.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"

struct executor {
    struct executor_config config;
    struct mailbox *mailbox;
    int stop_fd;
    pthread_t thread;
    bool is_running;
    bool is_stopping;
    atomic_bool is_woken; /* wake_task is in the mailbox */
    struct task wake_task;
    struct task stop_task;
};

static void *run_thread(void *executor)
{
    struct executor *e = executor;
    const struct executor_config *config = &e->config;
    (void)pthread_setname_np(pthread_self(), config->name);
    while (!e->is_stopping) {
        int timeout_ms = config->tick != NULL ? config->tick(config->context) : EXECUTOR_NO_TIMEOUT;
        if (!e->is_stopping) { /* a tick may run tasks itself, and the stop among them */
            executor_run_once(e, timeout_ms);
        }
    }
    if (config->finish != NULL) {
        config->finish(config->context);
    }
    return NULL;
}

void executor_run_once(struct executor *e, int timeout_ms)
{
    if (e->config.wait == NULL) {
        mailbox_wait(e->mailbox, timeout_ms);
        return;
    }
    e->config.wait(e->config.context, mailbox_fd(e->mailbox), timeout_ms);
    mailbox_run(e->mailbox);
}

struct executor *executor_new(struct executor_config config)
{
    struct executor *e = mem_alloc(sizeof *e);
    e->config = config;
    e->mailbox = mailbox_new();
    e->stop_fd = eventfd(0, EFD_CLOEXEC);
    CHECK(e->stop_fd >= 0);
    return e;
}

void executor_start(struct executor *e)
{
    e->is_running = true;
    CHECK(pthread_create(&e->thread, NULL, run_thread, e) == 0);
}

static void on_stop(struct task *task)
{
    CONTAINER_OF(task, struct executor, stop_task)->is_stopping = true;
}

void executor_stop(struct executor *e)
{
    CHECK(eventfd_write(e->stop_fd, 1) == 0);
    if (e->is_running) {
        executor_submit(e, &e->stop_task, on_stop);
        pthread_join(e->thread, NULL);
        e->is_running = false;
    }
}

void executor_free(struct executor *e)
{
    if (e == NULL) {
        return;
    }
    CHECK(!e->is_running);
    if (e->is_woken) {
        CHECK(mailbox_run(e->mailbox) == 1);
    }
    mailbox_free(e->mailbox);
    close(e->stop_fd);
    free(e);
}

void executor_submit(struct executor *e, struct task *task, void (*run)(struct task *task))
{
    mailbox_post(e->mailbox, task, run);
}

struct mailbox *executor_mailbox(struct executor *e)
{
    return e->mailbox;
}

static void run_reply(struct task *task)
{
    struct executor_call *call = CONTAINER_OF(task, struct executor_call, task);
    call->reply(call);
}

static void run_work(struct task *task)
{
    struct executor_call *call = CONTAINER_OF(task, struct executor_call, task);
    call->work(call);
    mailbox_post(call->reply_to, task, run_reply);
}

void executor_call(struct executor *e, struct executor_call *call,
                   void (*work)(struct executor_call *call), struct mailbox *reply_to,
                   void (*reply)(struct executor_call *call))
{
    *call = (struct executor_call){.work = work, .reply = reply, .reply_to = reply_to};
    executor_submit(e, &call->task, run_work);
}

static void on_wake(struct task *task)
{
    CONTAINER_OF(task, struct executor, wake_task)->is_woken = false;
}

void executor_wake(struct executor *e)
{
    if (!atomic_exchange(&e->is_woken, true)) {
        executor_submit(e, &e->wake_task, on_wake);
    }
}

int executor_stop_fd(const struct executor *e)
{
    return e->stop_fd;
}

bool executor_sleep(const struct executor *e, int ms)
{
    return poll(&(struct pollfd){.fd = e->stop_fd, .events = POLLIN}, 1, ms) <= 0;
}

void completion_init(struct completion *c)
{
    CHECK(sem_init(&c->done, 0, 0) == 0);
}

void completion_signal(struct completion *c)
{
    sem_post(&c->done);
}

void completion_wait(struct completion *c)
{
    while (sem_wait(&c->done) != 0) {
        /* interrupted by a signal */
    }
    sem_destroy(&c->done);
}
