#include "base/net/loop.h"

#include "base/check.h"
#include "base/net/handshake_queue.h"

static void on_mail(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    mailbox_run(context);
}

void loop_init(struct loop *loop)
{
    struct event_config *config = event_config_new();
    CHECK(config != NULL);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    loop->base = event_base_new_with_config(config);
    event_config_free(config);
    CHECK(loop->base != NULL);
    loop->mailbox = mailbox_new();
    loop->mail = loop_watch(loop, mailbox_fd(loop->mailbox), on_mail, loop->mailbox);
    loop->handshakes = handshake_queue_new(loop);
}

void loop_fini(struct loop *loop)
{
    while (mailbox_run(loop->mailbox) > 0) {
    }
    handshake_queue_free(loop->handshakes);
    event_free(loop->mail);
    mailbox_free(loop->mailbox);
    event_base_free(loop->base);
}

void loop_run(struct loop *loop)
{
    CHECK(event_base_dispatch(loop->base) == 0);
}

void loop_break(struct loop *loop)
{
    event_base_loopbreak(loop->base);
}

static void *run_thread(void *context)
{
    loop_run(context);
    return NULL;
}

void loop_start(struct loop *loop, const char *thread_name)
{
    CHECK(pthread_create(&loop->thread, NULL, run_thread, loop) == 0);
    (void)pthread_setname_np(loop->thread, thread_name);
}

static void on_stop(struct task *task)
{
    loop_break(CONTAINER_OF(task, struct loop, stop));
}

void loop_stop(struct loop *loop)
{
    mailbox_post(loop->mailbox, &loop->stop, on_stop);
    CHECK(pthread_join(loop->thread, NULL) == 0);
}

struct event *loop_timer(struct loop *loop, short flags, event_callback_fn fire, void *context)
{
    struct event *timer = event_new(loop->base, -1, flags, fire, context);
    CHECK(timer != NULL);
    return timer;
}

void loop_timer_set(struct event *timer, uint64_t delay_ms)
{
    struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};
    CHECK(event_add(timer, &delay) == 0);
}

struct event *loop_watch(struct loop *loop, int fd, event_callback_fn ready, void *context)
{
    struct event *event = event_new(loop->base, fd, EV_READ | EV_PERSIST, ready, context);
    CHECK(event != NULL && event_add(event, NULL) == 0);
    return event;
}
