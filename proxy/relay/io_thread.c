#include "proxy/relay/io_thread.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/net/issuer.h"
#include "proxy/relay/connection.h"

enum {
    MEMORY_POLL_MS = 5 /* any thread may free memory, and none should pay to announce it */
};

/* What the main loop asks of an I/O thread. */
struct io_thread_command {
    struct task task;
    struct io_thread *thread;
    int fd;
    struct peer peer;
    struct setup setup;
    enum stopping stopping;
};

struct setup setup_retain(const struct setup *setup)
{
    (void)settings_retain(setup->settings);
    CHECK(setup->listener_tls == NULL || SSL_CTX_up_ref(setup->listener_tls) == 1);
    CHECK(setup->upstream_tls == NULL || SSL_CTX_up_ref(setup->upstream_tls) == 1);
    issuer_retain(setup->issuer);
    return *setup;
}

void setup_release(struct setup *setup)
{
    settings_release(setup->settings);
    SSL_CTX_free(setup->listener_tls);
    SSL_CTX_free(setup->upstream_tls);
    issuer_release(setup->issuer);
    *setup = (struct setup){0};
}

/* Sees to the writes that no client's connection can send. */
static void sweep_accumulator(struct io_thread *w)
{
    struct accumulator *accumulator = w->shared->accumulator;
    if (w->stopping == STOPPING_NOW) {
        accumulator_give_up(accumulator, "holdfast is stopping, and its drain is over");
        return;
    }
    struct own_conn wanted[OWN_CONNS_PER_SWEEP];
    size_t count = accumulator_sweep(accumulator, clock_monotonic_ms(),
                                     w->setup.settings->limits.delivery_timeout_ms, wanted);
    for (size_t i = 0; i < count; i++) {
        connection_open_own(w, wanted[i]);
    }
}

static void on_tick(void *context)
{
    struct io_thread *w = context;
    for (struct list_link *link = w->connections.next; link != &w->connections; link = link->next) {
        connection_tick(CONTAINER_OF(link, struct connection, all));
    }
    if (!accumulator_is_unused(w->shared->accumulator)) {
        sweep_accumulator(w);
    } else if (list_is_empty(&w->connections)) {
        ticker_stop(&w->tick);
    }
}

static void on_wake(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct io_thread *w = context;
    list_append(&w->woken, &w->end_of_round);
    while (w->woken.next != &w->end_of_round) {
        connection_run(CONTAINER_OF(w->woken.next, struct connection, woken));
    }
    list_link_remove(&w->end_of_round);
}

void io_thread_wake(struct io_thread *w, struct list_link *woken)
{
    if (!list_link_is_listed(woken)) {
        list_append(&w->woken, woken);
        loop_timer_set(w->wake, 0);
    }
}

bool io_thread_has_waiting(const struct io_thread *w, enum claim claim)
{
    return !list_is_empty(&w->waiting[claim]);
}

static bool anyone_waits(const struct io_thread *w)
{
    return io_thread_has_waiting(w, CLAIM_RESPONSE) ||
           io_thread_has_waiting(w, CLAIM_SMALL_REQUEST) ||
           io_thread_has_waiting(w, CLAIM_LARGE_REQUEST);
}

bool io_thread_is_pressed(const struct io_thread *w)
{
    return budget_is_tight(&w->shared->budget) || anyone_waits(w);
}

static void on_memory_poll(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct io_thread *w = context;
    for (enum claim claim = 0; claim < CLAIM_COUNT; claim++) {
        while (io_thread_has_waiting(w, claim)) {
            struct flow *oldest = CONTAINER_OF(w->waiting[claim].next, struct flow, waiting);
            if (!flow_admit(oldest)) {
                break;
            }
            connection_wake(oldest->connection);
        }
    }
    if (!anyone_waits(w)) {
        event_del(w->memory_poll);
    }
}

void io_thread_await_memory(struct io_thread *w, enum claim claim, struct list_link *waiting)
{
    if (!evtimer_pending(w->memory_poll, NULL)) {
        loop_timer_set(w->memory_poll, MEMORY_POLL_MS);
    }
    list_append(&w->waiting[claim], waiting);
    metric_add(w->shared->metrics.memory_waits, 1);
}

struct io_thread *io_thread_new(struct shared *shared, const struct setup *setup)
{
    struct io_thread *w = mem_alloc(sizeof *w);
    w->shared = shared;
    w->setup = setup_retain(setup);
    w->buffers.budget = &shared->budget;
    list_init(&w->connections);
    list_init(&w->woken);
    list_init(&w->large_logins);
    for (enum claim claim = 0; claim < CLAIM_COUNT; claim++) {
        list_init(&w->waiting[claim]);
    }
    loop_init(&w->loop);
    ticker_init(&w->tick, &w->loop, on_tick, w);
    w->wake = loop_timer(&w->loop, 0, on_wake, w);
    w->memory_poll = loop_timer(&w->loop, EV_PERSIST, on_memory_poll, w);
    return w;
}

void io_thread_free(struct io_thread *w)
{
    CHECK(list_is_empty(&w->connections));
    ticker_fini(&w->tick);
    event_free(w->wake);
    event_free(w->memory_poll);
    loop_fini(&w->loop);
    free(w->partitions.items);
    batch_merger_fini(&w->merger);
    thread_buffers_fini(&w->buffers);
    setup_release(&w->setup);
    free(w);
}

static void post(struct io_thread *w, struct io_thread_command order,
                 void (*run)(struct task *task))
{
    struct io_thread_command *posted = mem_alloc(sizeof *posted);
    *posted = order;
    posted->thread = w;
    mailbox_post(w->loop.mailbox, &posted->task, run);
}

static struct io_thread_command receive(struct task *task)
{
    struct io_thread_command *posted = CONTAINER_OF(task, struct io_thread_command, task);
    struct io_thread_command order = *posted;
    free(posted);
    return order;
}

static void on_adopt(struct task *task)
{
    struct io_thread_command order = receive(task);
    ticker_start(&order.thread->tick, TICK_MS);
    connection_open(order.thread, order.fd, &order.peer);
}

void io_thread_adopt(struct io_thread *w, int fd, const struct peer *peer)
{
    post(w, (struct io_thread_command){.fd = fd, .peer = *peer}, on_adopt);
}

static void on_reload(struct task *task)
{
    struct io_thread_command order = receive(task);
    setup_release(&order.thread->setup);
    order.thread->setup = order.setup;
}

void io_thread_reload(struct io_thread *w, const struct setup *setup)
{
    post(w, (struct io_thread_command){.setup = setup_retain(setup)}, on_reload);
}

static void on_stop(struct task *task)
{
    struct io_thread_command order = receive(task);
    struct io_thread *w = order.thread;
    w->stopping = order.stopping;
    for (struct list_link *link = w->connections.next; link != &w->connections; link = link->next) {
        connection_wake(CONTAINER_OF(link, struct connection, all));
    }
}

void io_thread_stop(struct io_thread *w, enum stopping how)
{
    post(w, (struct io_thread_command){.stopping = how}, on_stop);
}
