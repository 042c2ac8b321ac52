#include "base/thread.h"

#include "base/check.h"

void thread_init(struct thread *t)
{
    *t = (struct thread){.mailbox = mailbox_new()};
}

void thread_fini(struct thread *t)
{
    mailbox_free(t->mailbox);
    t->mailbox = NULL;
}

pthread_t thread_spawn(const char *name, void *(*run)(void *context), void *context)
{
    pthread_t id = 0;
    CHECK(pthread_create(&id, NULL, run, context) == 0);
    (void)pthread_setname_np(id, name);
    return id;
}

void thread_start(struct thread *t, const char *name, void *(*run)(void *context), void *context)
{
    t->id = thread_spawn(name, run, context);
}

static void on_stop(struct task *task)
{
    CONTAINER_OF(task, struct thread, stop)->is_stopping = true;
}

void thread_stop(struct thread *t)
{
    mailbox_post(t->mailbox, &t->stop, on_stop);
    pthread_join(t->id, NULL);
}
