#include "shadow/client/producer_conn.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "shadow/client/sasl_client.h"

enum {
    FLOW_BYTES = 64 * 1024
};

/* Bytes on their way in one direction. It is filled only when empty. */
struct copy_direction {
    uint8_t bytes[FLOW_BYTES];
    size_t start, end;
};

struct producer_conn {
    const struct keeper *keeper;
    struct address broker;
    int near_fd;
    pthread_t thread;
    struct producer_conn *next;
};

struct keeper {
    struct producer_conns tunnels;
    const struct context *env;
    int stop_fd;
    pthread_mutex_t lock;
    struct producer_conn *unjoined;
};

/* Moves the flow's bytes on if it has any, and else takes more in. */
static struct io_progress advance(struct copy_direction *flow, bool is_outward, int near_fd,
                                  struct broker_conn *far, struct call_ctx *attempt)
{
    bool is_empty = flow->start == flow->end;
    if (is_empty) {
        flow->start = flow->end = 0;
    }
    enum broker_conn_direction direction = is_empty ? BROKER_CONN_RECEIVING : BROKER_CONN_SENDING;
    uint8_t *bytes = flow->bytes + flow->start;
    size_t size = is_empty ? FLOW_BYTES : flow->end - flow->start;
    struct io_progress motion =
        is_empty == is_outward ? broker_conn_move_plain(near_fd, direction, bytes, size, attempt)
                               : broker_conn_move(far, direction, bytes, size, attempt);
    *(is_empty ? &flow->end : &flow->start) += motion.size;
    return motion;
}

static void copy(const struct producer_conn *t, struct broker_conn *far, struct call_ctx *attempt)
{
    struct copy_direction *flows = mem_array(2, sizeof *flows);
    for (;;) {
        struct io_progress out = advance(&flows[0], true, t->near_fd, far, attempt);
        struct io_progress in = advance(&flows[1], false, t->near_fd, far, attempt);
        if ((out.size == 0 && out.events == 0) || (in.size == 0 && in.events == 0)) {
            break;
        }
        if (out.size > 0 || in.size > 0) {
            continue;
        }
        struct pollfd fds[] = {
            {.fd = t->keeper->stop_fd, .events = POLLIN},
            {.fd = t->near_fd}, /* for its closing, even while the broker takes nothing */
            {.fd = out.fd, .events = out.events},
            {.fd = in.fd, .events = in.events},
        };
        if ((poll(fds, COUNT_OF(fds), -1) < 0 && errno != EINTR) || fds[0].revents != 0 ||
            fds[1].revents != 0) {
            break;
        }
    }
    free(flows);
}

static void *run(void *context)
{
    struct producer_conn *t = context;
    const struct context *env = t->keeper->env;
    const struct settings *settings = settings_acquire(env->settings);
    struct call_ctx attempt = {
        .deadline_ms = clock_monotonic_ms() + settings->limits.connect_timeout_ms,
        .stop_fd = t->keeper->stop_fd,
    };
    struct broker_conn *far = sasl_client_open(settings, &t->broker, &attempt);
    settings_release(settings);
    if (far != NULL) {
        copy(t, far, &attempt);
    } else { /* the scout meets the same trouble, and says so once */
        log_debug(env->log, "cannot open a tunnel", log_text("host", t->broker.host),
                  log_text("cause", attempt.failure.cause));
    }
    broker_conn_close(far);
    close(t->near_fd);
    return NULL;
}

static void join(struct keeper *keeper, int (*join_thread)(pthread_t, void **))
{
    for (struct producer_conn **link = &keeper->unjoined; *link != NULL;) {
        struct producer_conn *t = *link;
        if (join_thread(t->thread, NULL) == 0) {
            *link = t->next;
            free(t);
        } else {
            link = &t->next;
        }
    }
}

static int open_producer_conn(const struct producer_conns *tunnels, const struct address *broker)
{
    struct keeper *keeper = CONTAINER_OF(tunnels, struct keeper, tunnels);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        return -1;
    }
    struct producer_conn *t = mem_alloc(sizeof *t);
    *t = (struct producer_conn){.keeper = keeper, .broker = *broker, .near_fd = ends[1]};
    int error = pthread_create(&t->thread, NULL, run, t);
    if (error != 0) {
        free(t);
        close(ends[0]);
        close(ends[1]);
        errno = error;
        return -1;
    }
    pthread_mutex_lock(&keeper->lock);
    join(keeper, pthread_tryjoin_np);
    t->next = keeper->unjoined;
    keeper->unjoined = t;
    pthread_mutex_unlock(&keeper->lock);
    return ends[0];
}

struct producer_conns *producer_conns_new(const struct context *env)
{
    struct keeper *keeper = mem_alloc(sizeof *keeper);
    *keeper = (struct keeper){
        .tunnels = {open_producer_conn}, .env = env, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    CHECK(keeper->stop_fd >= 0);
    pthread_mutex_init(&keeper->lock, NULL);
    return &keeper->tunnels;
}

void producer_conns_free(struct producer_conns *tunnels)
{
    struct keeper *keeper = CONTAINER_OF(tunnels, struct keeper, tunnels);
    eventfd_write(keeper->stop_fd, 1);
    join(keeper, pthread_join);
    close(keeper->stop_fd);
    pthread_mutex_destroy(&keeper->lock);
    free(keeper);
}
