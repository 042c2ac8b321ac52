#include "shadow/client/producer_conn.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/net/stream.h"
#include "base/wire/header.h"
#include "shadow/client/sasl_client.h"

enum {
    COPY_BYTES = 64 * 1024
};

/* A place in a run of frames. */
struct copy_position {
    uint64_t frames_ended;
    uint32_t prefix_seen; /* of the current frame; 0 between two */
    uint32_t body_left;
};

/* Bytes on their way in one direction. It is filled only when empty. */
struct copy_direction {
    uint8_t bytes[COPY_BYTES];
    struct slice pending;
    struct copy_position written;
    bool is_blocked; /* the last write took nothing */
};

struct producer_conn {
    const struct producer_conn_set *set;
    struct address broker;
    int library_fd;
    pthread_t thread;
    struct producer_conn *next;
};

/* Moves over the bytes, but not past the end of a frame. Returns how many that were. */
static size_t follow_frame(struct copy_position *at, struct slice bytes)
{
    size_t count = 0;
    for (; count < bytes.size && at->prefix_seen < FRAME_PREFIX_BYTES; at->prefix_seen++) {
        at->body_left = at->body_left << 8 | bytes.data[count++];
    }
    if (at->prefix_seen < FRAME_PREFIX_BYTES) {
        return count;
    }
    size_t body = at->body_left < bytes.size - count ? at->body_left : bytes.size - count;
    at->body_left -= (uint32_t)body;
    if (at->body_left == 0) {
        *at = (struct copy_position){.frames_ended = at->frames_ended + 1};
    }
    return count + body;
}

/* Writes the direction's bytes on if it has any, and else reads more. */
static struct stream_result advance(struct copy_direction *direction, struct stream *from,
                                    struct stream *to, struct pollfd *awaited, struct call_ctx *ctx)
{
    struct stream_result result;
    if (direction->pending.size == 0) {
        result = stream_try_read(from, direction->bytes, COPY_BYTES, ctx);
        direction->pending = (struct slice){direction->bytes, result.size};
        *awaited = (struct pollfd){.fd = from->fd, .events = result.events};
        return result;
    }
    /* A write stops at the end of a frame, or else a busy connection might never be between two. */
    struct copy_position after = direction->written;
    struct slice part = slice_head(direction->pending, follow_frame(&after, direction->pending));
    result = stream_try_write(to, part, ctx);
    (void)follow_frame(&direction->written, slice_head(part, result.size));
    direction->pending = slice_skip(direction->pending, result.size);
    direction->is_blocked = result.size == 0;
    *awaited = (struct pollfd){.fd = to->fd, .events = result.events};
    return result;
}

/* TLS may have taken a part of a write that it says is blocked. */
static bool is_before_request(const struct copy_direction *requests)
{
    return requests->pending.size > 0 && requests->written.prefix_seen == 0 &&
           !requests->is_blocked;
}

static bool renew_login(const struct producer_conn *conn, struct broker_conn *upstream)
{
    const struct context *env = conn->set->env;
    const struct settings *settings = settings_acquire(env->settings);
    struct call_ctx ctx = call_ctx_within(settings->limits.connect_timeout_ms, conn->set->stop_fd);
    settings_release(settings);
    bool ok = broker_conn_renew_login(upstream, &ctx);
    if (!ok) {
        log_debug(env->log, "cannot renew a tunnel's login", log_text("host", conn->broker.host),
                  log_text("cause", ctx.failure.cause));
    }
    return ok;
}

static void copy(const struct producer_conn *conn, struct broker_conn *upstream,
                 struct call_ctx *ctx)
{
    struct stream *broker = broker_conn_stream(upstream);
    struct stream library = {.fd = conn->library_fd};
    struct copy_direction *requests = mem_alloc(sizeof *requests);
    struct copy_direction *responses = mem_alloc(sizeof *responses);
    struct pollfd fds[4] = {
        {.fd = conn->set->stop_fd, .events = POLLIN},
        {.fd = library.fd}, /* for its closing, even while the broker takes nothing */
    };
    for (;;) {
        struct stream_result out = {.events = POLLOUT};
        fds[2].fd = -1;
        if (!is_before_request(requests) || !broker_conn_login_is_due(upstream)) {
            out = advance(requests, &library, broker, &fds[2], ctx);
        } else if (requests->written.frames_ended == responses->written.frames_ended) {
            if (!renew_login(conn, upstream)) {
                break;
            }
            out = advance(requests, &library, broker, &fds[2], ctx);
        }
        struct stream_result in = advance(responses, broker, &library, &fds[3], ctx);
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
    free(requests);
    free(responses);
}

static void *run(void *context)
{
    struct producer_conn *conn = context;
    const struct context *env = conn->set->env;
    const struct settings *settings = settings_acquire(env->settings);
    struct call_ctx ctx = call_ctx_within(settings->limits.connect_timeout_ms, conn->set->stop_fd);
    struct broker_conn *upstream = sasl_client_open(settings, env->logins, &conn->broker, &ctx);
    settings_release(settings);
    if (upstream != NULL) {
        copy(conn, upstream, &ctx);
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
