#include "shadow/client/producer_conn.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/net/stream.h"
#include "shadow/client/sasl_client.h"

enum {
    COPY_BYTES = 64 * 1024
};

/* Bytes on their way in one direction. It is filled only when empty. */
struct copy_direction {
    uint8_t bytes[COPY_BYTES];
    struct slice pending;
};

struct producer_conn {
    const struct producer_conn_set *set;
    struct address broker;
    int library_fd;
    pthread_t thread;
    struct producer_conn *next;
};

/* Writes the direction's bytes on if it has any, and else reads more. */
static struct stream_result advance(struct copy_direction *direction, struct stream *from,
                                    struct stream *to, struct pollfd *awaited, struct call_ctx *ctx)
{
    struct stream_result result;
    if (direction->pending.size == 0) {
        result = stream_try_read(from, direction->bytes, COPY_BYTES, ctx);
        direction->pending = (struct slice){direction->bytes, result.size};
        *awaited = (struct pollfd){.fd = from->fd, .events = result.events};
    } else {
        result = stream_try_write(to, direction->pending, ctx);
        direction->pending = slice_skip(direction->pending, result.size);
        *awaited = (struct pollfd){.fd = to->fd, .events = result.events};
    }
    return result;
}

static void copy(const struct producer_conn *conn, struct stream *broker, struct call_ctx *ctx)
{
    struct stream library = {.fd = conn->library_fd};
    struct copy_direction *directions = mem_array(2, sizeof *directions);
    struct pollfd fds[4] = {
        {.fd = conn->set->stop_fd, .events = POLLIN},
        {.fd = library.fd}, /* for its closing, even while the broker takes nothing */
    };
    for (;;) {
        struct stream_result out = advance(&directions[0], &library, broker, &fds[2], ctx);
        struct stream_result in = advance(&directions[1], broker, &library, &fds[3], ctx);
        if ((out.size == 0 && out.events == 0) || (in.size == 0 && in.events == 0)) {
            break;
        }
        if (out.size > 0 || in.size > 0) {
            continue;
        }
        if ((poll(fds, COUNT_OF(fds), -1) < 0 && errno != EINTR) || fds[0].revents != 0 ||
            fds[1].revents != 0) {
            break;
        }
    }
    free(directions);
}

static void *run(void *context)
{
    struct producer_conn *conn = context;
    const struct context *env = conn->set->env;
    const struct settings *settings = settings_acquire(env->settings);
    struct call_ctx ctx = call_ctx_within(settings->limits.connect_timeout_ms, conn->set->stop_fd);
    struct broker_conn *upstream = sasl_client_open(settings, &conn->broker, &ctx);
    settings_release(settings);
    if (upstream != NULL) {
        copy(conn, broker_conn_stream(upstream), &ctx);
    } else { /* the cluster monitor meets the same trouble, and says so once */
        log_debug(env->log, "cannot open a tunnel", log_text("host", conn->broker.host),
                  log_text("cause", ctx.failure.cause));
    }
    broker_conn_close(upstream);
    close(conn->library_fd);
    return NULL;
}

static void join(struct producer_conn_set *set, int (*join_thread)(pthread_t, void **))
{
    for (struct producer_conn **at = &set->unjoined; *at != NULL;) {
        struct producer_conn *conn = *at;
        if (join_thread(conn->thread, NULL) == 0) {
            *at = conn->next;
            free(conn);
        } else {
            at = &conn->next;
        }
    }
}

int producer_conn_open(struct producer_conn_set *set, const struct address *broker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        return -1;
    }
    struct producer_conn *conn = mem_alloc(sizeof *conn);
    *conn = (struct producer_conn){.set = set, .broker = *broker, .library_fd = ends[1]};
    int error = pthread_create(&conn->thread, NULL, run, conn);
    if (error != 0) {
        free(conn);
        close(ends[0]);
        close(ends[1]);
        errno = error;
        return -1;
    }
    pthread_mutex_lock(&set->lock);
    join(set, pthread_tryjoin_np);
    conn->next = set->unjoined;
    set->unjoined = conn;
    pthread_mutex_unlock(&set->lock);
    return ends[0];
}

void producer_conn_set_init(struct producer_conn_set *set, const struct context *env)
{
    *set = (struct producer_conn_set){.env = env, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    CHECK(set->stop_fd >= 0);
    pthread_mutex_init(&set->lock, NULL);
}

void producer_conn_set_fini(struct producer_conn_set *set)
{
    eventfd_write(set->stop_fd, 1);
    join(set, pthread_join);
    close(set->stop_fd);
    pthread_mutex_destroy(&set->lock);
}
