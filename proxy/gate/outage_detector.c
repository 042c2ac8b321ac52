#include "proxy/gate/outage_detector.h"

#include <poll.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/random.h"

enum {
    CONNECTIONS = 2, /* so that a rolling restart is no break */
    PING_MS = 3000,
    TIMEOUT_MS = 2000,
};

struct broker_connection {
    struct broker_conn *conn; /* NULL if it is not open */
    int32_t node_id;
};

struct outage_detector {
    const struct context *env;
    const struct client *client;
    int stop_fd;
    size_t broker_count; /* when they were last listed */
    uint64_t ping_at_ms;

    pthread_mutex_t lock; /* for other threads to read these */
    struct broker_connection connections[CONNECTIONS];
    struct address bootstrap;
};

struct outage_detector *outage_detector_new(const struct context *env, const struct client *client,
                                            int stop_fd)
{
    struct outage_detector *c = mem_alloc(sizeof *c);
    *c = (struct outage_detector){.env = env, .client = client, .stop_fd = stop_fd};
    pthread_mutex_init(&c->lock, NULL);
    return c;
}

static void replace(struct outage_detector *c, size_t index, struct broker_connection next)
{
    pthread_mutex_lock(&c->lock);
    broker_conn_close(c->connections[index].conn);
    c->connections[index] = next;
    pthread_mutex_unlock(&c->lock);
}

static void close_all(struct outage_detector *c)
{
    for (size_t i = 0; i < CONNECTIONS; i++) {
        replace(c, i, (struct broker_connection){0});
    }
}

void outage_detector_free(struct outage_detector *c)
{
    close_all(c);
    pthread_mutex_destroy(&c->lock);
    free(c);
}

static struct pollfd closing_of(const struct broker_connection *connection)
{
    return (struct pollfd){.fd = connection->conn != NULL ? broker_conn_fd(connection->conn) : -1,
                           .events = POLLRDHUP};
}

static bool is_open(const struct broker_connection *connection)
{
    struct pollfd closing = closing_of(connection);
    return connection->conn != NULL && poll(&closing, 1, 0) == 0;
}

static size_t count_open(const struct outage_detector *c)
{
    size_t count = 0;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        count += is_open(&c->connections[i]);
    }
    return count;
}

static struct broker_connection connect_to(const struct outage_detector *c,
                                           const struct cluster_view *view, size_t broker,
                                           struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(TIMEOUT_MS, c->stop_fd);
    struct broker_conn *conn = client_connect(c->client, &view->node_addresses[broker], &ctx);
    *failure = ctx.failure;
    return (struct broker_connection){conn, view->node_ids[broker]};
}

/* Fills one empty place. A connection that is made as the last other one closes would hide the
 * break, so it is kept only if that is still open afterwards. */
static bool add_connection(struct outage_detector *c, bool is_first, struct failure *failure)
{
    struct arena arena = {0};
    struct cluster_view view = {0};
    size_t place = c->connections[0].conn != NULL;
    const struct broker_connection *other = &c->connections[1 - place];
    struct broker_connection next = {0};
    failure_set(failure, "the cluster lists no broker");
    if (client_describe_topics(c->client, (const char *[]){""}, 0, &arena, &view, failure)) {
        c->broker_count = view.node_count;
    }
    size_t first = (size_t)(random_u64() >> 1);
    for (size_t i = 0; i < view.node_count && i <= CONNECTIONS && next.conn == NULL; i++) {
        size_t broker = (first + i) % view.node_count;
        if (is_first || view.node_ids[broker] != other->node_id) {
            next = connect_to(c, &view, broker, failure);
        }
    }
    arena_fini(&arena);
    if (!is_first && !is_open(other)) {
        broker_conn_close(next.conn);
        return false;
    }
    replace(c, place, next);
    return next.conn != NULL;
}

bool outage_detector_begin(struct outage_detector *c, struct failure *failure)
{
    const struct settings *settings = settings_acquire(c->env->settings);
    close_all(c);
    pthread_mutex_lock(&c->lock);
    c->bootstrap = settings->upstream.bootstrap[0];
    pthread_mutex_unlock(&c->lock);
    settings_release(settings);
    c->broker_count = c->ping_at_ms = 0;
    return add_connection(c, true, failure);
}

bool outage_detector_saw_none(struct outage_detector *c, const struct settings *settings)
{
    pthread_mutex_lock(&c->lock);
    bool is_unbroken =
        count_open(c) > 0 && address_equal(&c->bootstrap, &settings->upstream.bootstrap[0]);
    pthread_mutex_unlock(&c->lock);
    return is_unbroken;
}

static bool ping(const struct outage_detector *c, struct broker_conn *conn)
{
    struct call_ctx ctx = call_ctx_within(TIMEOUT_MS, c->stop_fd);
    struct arena arena = {0};
    bool ok =
        broker_conn_request(conn, &(struct kafka_request){API_API_VERSIONS, .arena = &arena}, &ctx);
    arena_fini(&arena);
    return ok;
}

void outage_detector_maintain(struct outage_detector *c)
{
    bool is_due = clock_monotonic_ms() >= c->ping_at_ms;
    bool has_lost = false;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        const struct broker_connection *connection = &c->connections[i];
        if (connection->conn != NULL &&
            (!is_open(connection) || (is_due && !ping(c, connection->conn)))) {
            replace(c, i, (struct broker_connection){0});
            has_lost = true;
        }
    }
    if ((is_due || has_lost) && count_open(c) == 1 && c->broker_count > 1) {
        (void)add_connection(c, false, &(struct failure){""});
    }
    c->ping_at_ms = is_due ? clock_monotonic_ms() + PING_MS : c->ping_at_ms;
}

void outage_detector_wait(struct outage_detector *c, int fd, int timeout_ms)
{
    struct pollfd events[] = {{.fd = fd, .events = POLLIN},
                              closing_of(&c->connections[0]),
                              closing_of(&c->connections[1])};
    (void)poll(events, COUNT_OF(events), timeout_ms);
}
