#include "base/net/handshake_queue.h"

#include <time.h>
#include <utlist.h>

#include "base/mem.h"

enum {
    STEPS_PER_NEW_HANDSHAKE = 8
};

struct handshake_queue {
    struct event *run;
    struct transport *begun; /* oldest first, like the next */
    struct transport *fresh;
    uint64_t steps;
    uint64_t yielded_at_ns;
};

/* The thread's own clock stands still while it is idle or the system runs others. */
static uint64_t cpu_time_ns(void)
{
    struct timespec now;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
    return (uint64_t)now.tv_sec * 1000 * 1000 * 1000 + (uint64_t)now.tv_nsec;
}

static bool is_empty(const struct handshake_queue *q)
{
    return q->begun == NULL && q->fresh == NULL;
}

static void take_step(struct handshake_queue *q)
{
    bool prefers_fresh = ++q->steps % STEPS_PER_NEW_HANDSHAKE == 0;
    struct transport *t =
        q->begun == NULL || (prefers_fresh && q->fresh != NULL) ? q->fresh : q->begun;
    handshake_queue_leave(t);
    t->has_turn = t->readable = true;
    t->on_ready(t->context);
}

static void on_run(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct handshake_queue *q = context;
    uint64_t now_ns = cpu_time_ns();
    uint64_t end_ns = now_ns + (now_ns - q->yielded_at_ns);
    while (!is_empty(q) && now_ns <= end_ns) {
        take_step(q);
        now_ns = cpu_time_ns();
    }
    q->yielded_at_ns = now_ns;
    if (!is_empty(q)) {
        loop_timer_set(q->run, 0);
    }
}

struct handshake_queue *handshake_queue_new(struct loop *loop)
{
    struct handshake_queue *q = mem_alloc(sizeof *q);
    q->run = loop_timer(loop, 0, on_run, q);
    return q;
}

void handshake_queue_free(struct handshake_queue *q)
{
    CHECK(is_empty(q));
    event_free(q->run);
    free(q);
}

void handshake_queue_join(struct handshake_queue *q, struct transport *t)
{
    if (is_empty(q)) {
        q->yielded_at_ns = cpu_time_ns();
        loop_timer_set(q->run, 0);
    }
    /* A connection that holdfast opens is for a client that it has already taken on. */
    t->waiting_list = SSL_is_server(t->tls) && SSL_in_before(t->tls) ? &q->fresh : &q->begun;
    DL_APPEND(*t->waiting_list, t);
}

void handshake_queue_leave(struct transport *t)
{
    if (t->waiting_list != NULL) {
        DL_DELETE(*t->waiting_list, t);
        t->waiting_list = NULL;
    }
}
