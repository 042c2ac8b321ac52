#include "proxy/relay/relay.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/net/resolver.h"
#include "base/net/tls.h"
#include "proxy/relay/broker_map.h"
#include "proxy/relay/client_subject.h"
#include "proxy/relay/io_thread.h"
#include "proxy/relay/write_failures.h"

enum {
    DESCRIPTORS_SPARED = 256 /* for the store, the admin port and holdfast's own clients */
};

struct relay {
    struct shared shared;
    struct setup setup;
    struct listeners *listeners;
    struct io_thread **threads;
    size_t io_thread_count;
    uint64_t connections_accepted;

    pthread_mutex_t lock; /* over what the cluster monitor has said */
    enum cluster_monitor_state cluster_state;
    struct failure cluster_trouble;
};

static bool setup_init(struct setup *setup, const struct context *env, const struct settings *s,
                       struct failure *failure)
{
    *setup = (struct setup){.settings = settings_retain(s)};
    bool loaded = true;
    if (s->tls.certificate != NULL) {
        setup->listener_tls = tls_listener_context(&s->tls, failure);
        loaded = setup->listener_tls != NULL || failure_wrap(failure, "tls");
    }
    if (loaded && s->upstream.tls.enabled) {
        setup->upstream_tls = tls_upstream_context(&s->upstream.tls, failure);
        loaded = setup->upstream_tls != NULL || failure_wrap(failure, "upstream.tls");
    }
    if (loaded && s->upstream.tls.issuer.certificate != NULL) {
        setup->issuer = client_subject_load_issuer(s, env->metrics, failure);
        loaded = setup->issuer != NULL || failure_wrap(failure, "upstream.tls.issuer");
    }
    if (!loaded) {
        setup_release(setup);
    }
    return loaded;
}

/* Takes all the descriptors that the process may have, and returns how many connections get. */
static int raise_descriptor_limit(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0) {
        limit.rlim_cur = limit.rlim_max;
    }
    int total = limit.rlim_cur < INT32_MAX ? (int)limit.rlim_cur : INT32_MAX;
    return total - (total / 4 < DESCRIPTORS_SPARED ? total / 4 : DESCRIPTORS_SPARED);
}

struct relay *relay_new(const struct context *env, struct loop *main_loop,
                        struct listeners *listeners, struct failure *failure)
{
    struct setup setup;
    const struct settings *s = settings_acquire(env->settings);
    bool loaded = setup_init(&setup, env, s, failure);
    settings_release(s);
    if (!loaded) {
        return NULL;
    }
    union endpoint listen_at;
    if (!endpoint_of_address(&setup.settings->listen, &listen_at, failure) ||
        !listeners_open(listeners, &listen_at, failure)) {
        setup_release(&setup);
        return NULL;
    }

    struct relay *r = mem_alloc(sizeof *r);
    r->setup = setup;
    r->listeners = listeners;
    pthread_mutex_init(&r->lock, NULL);
    failure_set(&r->cluster_trouble, "the cluster has not answered yet");
    r->shared.cluster_is_doubted = setup.settings->upstream.expect_cluster_id != NULL;

    r->shared.env = env;
    r->shared.listens_on_loopback = endpoint_is_loopback(&listen_at);
    r->shared.descriptor_limit = raise_descriptor_limit();
    r->shared.resolver = resolver_new();
    budget_init(&r->shared.budget, env->metrics);
    budget_set_limit(&r->shared.budget, setup.settings->limits.memory_bytes);
    relay_metrics_init(&r->shared.metrics, env);
    metric_set(r->shared.metrics.connections_limit, (int64_t)setup.settings->limits.connections);
    r->shared.accumulator = accumulator_new(
        &r->shared.budget, r->shared.metrics.unconfirmed_records, write_failures_hooks(&r->shared));
    producer_conn_set_init(&r->shared.own_logins, env);
    r->shared.broker_map = broker_map_new(env, main_loop, listeners, &listen_at);
    broker_map_load(r->shared.broker_map);
    return r;
}

void relay_free(struct relay *r)
{
    for (size_t i = 0; i < r->io_thread_count; i++) {
        loop_stop(&r->threads[i]->loop);
        io_thread_free(r->threads[i]);
    }
    free(r->threads);
    producer_conn_set_fini(&r->shared.own_logins);
    accumulator_free(r->shared.accumulator);
    broker_map_free(r->shared.broker_map);
    resolver_free(r->shared.resolver);
    setup_release(&r->setup);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

void relay_add_filter(struct relay *r, struct request_filter filter)
{
    CHECK(r->threads == NULL && r->shared.filter_count < FILTERS_MAX);
    r->shared.filters[r->shared.filter_count++] = filter;
}

void relay_add_gate_hook(struct relay *r, struct gate_hook gate_hook)
{
    CHECK(r->shared.filter_count == 0);
    r->shared.gate_hook = gate_hook;
    relay_add_filter(r, (struct request_filter){.context = gate_hook.context,
                                                .on_request = gate_hook.on_request});
    relay_on_gate_change(r, false);
}

void relay_on_gate_change(void *relay, bool has_closed)
{
    struct relay *r = relay;
    atomic_fetch_add(&r->shared.gate_changes, 1);
    atomic_fetch_add(&r->shared.gate_closings, has_closed);
}

void relay_keep_state(struct relay *r)
{
    broker_map_keep(r->shared.broker_map);
}

void relay_on_cluster_report(void *relay, const struct cluster_monitor_report *report)
{
    struct relay *r = relay;
    if (report->state == CLUSTER_MONITOR_CONNECTED) {
        broker_map_list(r->shared.broker_map, report->brokers, report->broker_count);
    }
    pthread_mutex_lock(&r->lock);
    r->cluster_state = report->state;
    failure_set(&r->cluster_trouble, "%s", report->cause != NULL ? report->cause : "");
    if (report->state != CLUSTER_MONITOR_UNREACHABLE) {
        r->shared.cluster_is_doubted = report->state == CLUSTER_MONITOR_WRONG_CLUSTER;
    }
    pthread_mutex_unlock(&r->lock);
}

bool relay_is_ready(struct relay *r, struct failure *cause)
{
    pthread_mutex_lock(&r->lock);
    bool is_ready = r->cluster_state == CLUSTER_MONITOR_CONNECTED ||
                    r->cluster_state == CLUSTER_MONITOR_LOCKED_OUT;
    *cause = r->cluster_trouble;
    pthread_mutex_unlock(&r->lock);
    return is_ready;
}

static bool admit(struct relay *r, int fd, enum close_reason *reason, struct failure *failure)
{
    uint64_t limit = r->setup.settings->limits.connections;
    *reason = CLOSE_LIMIT;
    if (relay_connections(r) >= limit) {
        return failure_set(failure, "limits.connections, %" PRIu64 ", is reached", limit);
    }
    if (fd >= r->shared.descriptor_limit) {
        return failure_set(failure, "out of file descriptors; raise ulimit -n");
    }
    *reason = CLOSE_REFUSED;
    pthread_mutex_lock(&r->lock);
    bool admitted = !r->shared.cluster_is_doubted ||
                    failure_set(failure, "upstream.expect_cluster_id is not confirmed: %s",
                                r->cluster_trouble.cause);
    pthread_mutex_unlock(&r->lock);
    return admitted;
}

static void on_accepted(void *context, int fd, uint16_t port, const union endpoint *from)
{
    struct relay *r = context;
    struct peer peer = {.connection_id = ++r->connections_accepted,
                        .node_id = broker_map_route_port(r->shared.broker_map, port)};
    (void)endpoint_format(from, peer.address);
    enum close_reason reason;
    struct failure failure;
    if (!admit(r, fd, &reason, &failure)) {
        relay_metrics_close(&r->shared.metrics, LEVEL_WARN, &peer, reason, failure.cause);
        close(fd);
        return;
    }
    metric_add(r->shared.metrics.connections, 1);
    metric_add(r->shared.metrics.accepted, 1);
    io_thread_adopt(r->threads[peer.connection_id % r->io_thread_count], fd, &peer);
}

void relay_start(struct relay *r, struct cluster_monitor *cluster_monitor)
{
    r->shared.cluster_monitor = cluster_monitor;
    r->io_thread_count = r->setup.settings->threads;
    r->threads = mem_array(r->io_thread_count, sizeof *r->threads);
    for (size_t i = 0; i < r->io_thread_count; i++) {
        r->threads[i] = io_thread_new(&r->shared, &r->setup);
        loop_start(&r->threads[i]->loop, "relay");
    }
    listeners_start(r->listeners, on_accepted, r);
}

bool relay_reload(struct relay *r, const struct settings *settings, struct failure *failure)
{
    struct setup setup;
    if (!setup_init(&setup, r->shared.env, settings, failure)) {
        return false;
    }
    setup_release(&r->setup);
    r->setup = setup;
    budget_set_limit(&r->shared.budget, settings->limits.memory_bytes);
    metric_set(r->shared.metrics.connections_limit, (int64_t)settings->limits.connections);
    for (size_t i = 0; i < r->io_thread_count; i++) {
        io_thread_reload(r->threads[i], &r->setup);
    }
    return true;
}

void relay_use_settings(struct relay *r, const struct settings *settings)
{
    settings_release(r->setup.settings);
    r->setup.settings = settings_retain(settings);
    for (size_t i = 0; i < r->io_thread_count; i++) {
        io_thread_reload(r->threads[i], &r->setup);
    }
}

void relay_fail_over(struct relay *r, const struct settings *settings)
{
    atomic_store(&r->shared.failover_serial, settings->failover.serial);
    broker_map_fail_over(r->shared.broker_map, settings);
    relay_use_settings(r, settings);
}

static void stop_io_threads(struct relay *r, enum stopping how)
{
    listeners_stop(r->listeners);
    for (size_t i = 0; i < r->io_thread_count; i++) {
        io_thread_stop(r->threads[i], how);
    }
}

void relay_drain(struct relay *r)
{
    stop_io_threads(r, STOPPING_DRAIN);
}

void relay_cut(struct relay *r)
{
    stop_io_threads(r, STOPPING_NOW);
}

size_t relay_connections(const struct relay *r)
{
    return relay_metrics_connections(&r->shared.metrics);
}

bool relay_is_drained(const struct relay *r)
{
    return relay_connections(r) == 0 && accumulator_is_unused(r->shared.accumulator);
}

json_t *relay_status(void *relay)
{
    struct relay *r = relay;
    char text[ADDRESS_TEXT_SIZE];
    json_t *warnings = json_array();
    json_t *section = json_pack(
        "{s:s, s:b, s:I, s:I}", "bootstrap", address_format(&r->setup.settings->advertise, text),
        "tls", r->setup.listener_tls != NULL, "connections", (json_int_t)relay_connections(r),
        "memory_bytes", (json_int_t)atomic_load(&r->shared.budget.used_bytes->value));
    broker_map_status(r->shared.broker_map, section, warnings);
    client_subject_add_warnings(&r->shared, r->setup.issuer, warnings);
    if (budget_is_tight(&r->shared.budget)) {
        json_array_append_new(warnings,
                              json_string("Connections hold more than half of limits.memory, so "
                                          "reads are small. Raise it, or find the stalled peer."));
    }
    size_t failing = accumulator_failing_partitions(r->shared.accumulator);
    if (failing > 0) {
        json_array_append_new(
            warnings,
            json_sprintf("Writes with acks=0 to %zu partition%s have failed, and are being tried "
                         "again until limits.delivery_timeout or a stop. The log names the topics "
                         "and causes.",
                         failing, failing == 1 ? "" : "s"));
    }
    json_object_set_new(section, "warnings", warnings);
    return section;
}
