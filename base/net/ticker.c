#include "base/net/ticker.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "base/check.h"

static void on_expiry(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct ticker *t = context;
    uint64_t expiries = 0;
    if (read(fd, &expiries, sizeof expiries) > 0) {
        t->tick(t->context);
    }
}

void ticker_init(struct ticker *t, struct loop *loop, void (*tick)(void *context), void *context)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    CHECK(fd >= 0);
    *t = (struct ticker){loop_watch(loop, fd, on_expiry, t), tick, context, false};
}

void ticker_fini(struct ticker *t)
{
    int fd = event_get_fd(t->expiry);
    event_free(t->expiry);
    close(fd);
}

static void set_period(struct ticker *t, uint64_t period_ms)
{
    const struct timespec period = {(time_t)(period_ms / 1000), (long)(period_ms % 1000 * 1000000)};
    const struct itimerspec setting = {.it_interval = period, .it_value = period};
    CHECK(timerfd_settime(event_get_fd(t->expiry), 0, &setting, NULL) == 0);
    t->is_running = period_ms > 0;
}

void ticker_start(struct ticker *t, uint64_t period_ms)
{
    if (!t->is_running) {
        set_period(t, period_ms);
    }
}

void ticker_stop(struct ticker *t)
{
    set_period(t, 0);
}
