#include "shadow/client/cluster_monitor.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/executor.h"
#include "base/json.h"
#include "base/wire/metadata.h"
#include "shadow/client/client_internal.h"

enum {
    PAUSE_MIN_MS = 250,    /* however often the cluster monitor is hurried */
    CROSS_CHECK_COUNT = 3, /* they take turns, so a large cluster costs no more connections */
    CROSS_CHECK_TIMEOUT_MS = 1000,
};

static const struct {
    const char *name;
    int pause_ms;
} states[] = {
    [CLUSTER_MONITOR_UNREACHABLE] = {"unreachable", 1000},
    [CLUSTER_MONITOR_WRONG_CLUSTER] = {"wrong cluster", 3000},
    /* Each try puts a line in the broker's log. */
    [CLUSTER_MONITOR_LOCKED_OUT] = {"locked out", 5000},
    [CLUSTER_MONITOR_CONNECTED] = {"connected", 3000},
};

static const struct metric_family connected_family = {
    .name = "holdfast_cluster_connected",
    .type = METRIC_GAUGE,
    .help = "1 while holdfast's own client reaches the expected cluster and is let in.",
};

/* A report, and the memory behind it. */
struct poll_result {
    struct cluster_monitor_report report;
    struct arena arena;
    bool is_outdated; /* it may be of the cluster that a failover has just left */
};

struct cluster_monitor {
    const struct context *env;
    cluster_monitor_listener *listener;
    void *context;
    struct client *client;
    struct metric *connected;
    struct executor *thread;
    size_t poll_count;

    pthread_mutex_t lock; /* only the cluster monitor's thread writes what it covers */
    bool has_polled;
    uint64_t polled_ms;
    struct poll_result latest;
};

static int compare_brokers(const void *a, const void *b)
{
    int32_t left = ((const struct cluster_monitor_broker *)a)->node_id;
    int32_t right = ((const struct cluster_monitor_broker *)b)->node_id;
    return (left > right) - (left < right);
}

static void list_brokers(struct cluster_monitor *monitor, const struct metadata_response *response,
                         struct poll_result *result)
{
    struct cluster_monitor_broker *brokers =
        arena_array(&result->arena, response->broker_count, sizeof *brokers);
    struct address *addresses =
        arena_array(&result->arena, response->broker_count, sizeof *addresses);
    size_t count = 0;
    for (size_t i = 0; i < response->broker_count; i++) {
        const struct broker_entry *entry = &response->brokers[i];
        if (entry->node_id >= 0 && address_init(&addresses[count], entry->host, entry->port)) {
            brokers[count] = (struct cluster_monitor_broker){entry->node_id, addresses[count]};
            count++;
        }
    }
    qsort(brokers, count, sizeof *brokers, compare_brokers);
    result->report.brokers = brokers;
    result->report.broker_count = count;
    broker_pool_set_brokers(monitor->client->pool, addresses, count);
}

static bool has_failed_over(const struct cluster_monitor *monitor, const struct settings *since)
{
    const struct settings *newest = settings_acquire(monitor->env->settings);
    bool is_other = newest->failover.serial != since->failover.serial;
    settings_release(newest);
    return is_other;
}

static struct poll_result poll_cluster(struct cluster_monitor *monitor)
{
    const struct settings *settings = settings_acquire(monitor->env->settings);
    struct call_ctx ctx =
        call_ctx_within(settings->limits.connect_timeout_ms, monitor->client->stop_fd);
    struct poll_result result = {0};
    struct cluster_monitor_report *report = &result.report;
    struct metadata_response response;
    bool has_response =
        client_request_metadata(monitor->client, TO_ANY_BROKER, &(struct metadata_request){0},
                                &result.arena, &response, &ctx);
    if (has_failed_over(monitor, settings)) {
        result.is_outdated = true;
    } else if (!has_response) {
        report->state = ctx.error_kind == ERROR_KIND_LOCKED_OUT ? CLUSTER_MONITOR_LOCKED_OUT
                                                                : CLUSTER_MONITOR_UNREACHABLE;
    } else if (client_check_cluster(&response, settings->upstream.expect_cluster_id,
                                    &ctx.failure)) {
        report->state = CLUSTER_MONITOR_CONNECTED;
        report->cluster_id = arena_string(&result.arena, response.cluster_id);
        list_brokers(monitor, &response, &result);
    } else {
        report->state = CLUSTER_MONITOR_WRONG_CLUSTER;
        report->cluster_id = arena_string(&result.arena, response.cluster_id);
        broker_pool_set_brokers(monitor->client->pool, NULL, 0);
    }
    if (report->state != CLUSTER_MONITOR_CONNECTED) {
        report->cause = arena_string(&result.arena, slice_of(ctx.failure.cause));
    }
    settings_release(settings);
    return result;
}

static void log_state(struct log *log, const struct cluster_monitor_report *report)
{
    struct log_field cause = log_text("cause", report->cause);
    switch (report->state) {
    case CLUSTER_MONITOR_UNREACHABLE:
        log_error(log, "cannot reach the cluster; retrying", cause);
        break;
    case CLUSTER_MONITOR_WRONG_CLUSTER:
        log_error(log, "this is not the expected cluster; relaying nothing to it", cause);
        break;
    case CLUSTER_MONITOR_LOCKED_OUT:
        log_warn(log, "cannot log in to the cluster; relaying, but without facts or queues", cause);
        break;
    case CLUSTER_MONITOR_CONNECTED:
        log_info(log, "connected to the cluster", log_text("cluster_id", report->cluster_id),
                 log_number("brokers", (int64_t)report->broker_count));
        break;
    }
}

static void publish(struct cluster_monitor *monitor, struct poll_result result)
{
    struct poll_result last = monitor->latest;
    if (!monitor->has_polled || result.report.state != last.report.state ||
        !slice_equal(slice_of(result.report.cluster_id), slice_of(last.report.cluster_id))) {
        log_state(monitor->env->log, &result.report);
    }
    pthread_mutex_lock(&monitor->lock);
    monitor->has_polled = true;
    monitor->polled_ms = clock_monotonic_ms();
    monitor->latest = result;
    pthread_mutex_unlock(&monitor->lock);
    arena_fini(&last.arena);
    metric_set(monitor->connected, result.report.state == CLUSTER_MONITOR_CONNECTED);
    monitor->listener(monitor->context, &result.report);
}

static bool omits_a_broker(const struct metadata_response *response,
                           const struct cluster_monitor_report *report)
{
    size_t shared = 0;
    for (size_t i = 0; i < response->broker_count; i++) {
        struct cluster_monitor_broker key = {.node_id = response->brokers[i].node_id};
        shared += bsearch(&key, report->brokers, report->broker_count, sizeof key,
                          compare_brokers) != NULL;
    }
    return shared < report->broker_count;
}

/* A broker that is cut off from the controllers goes on describing the past, and never learns that
 * the others have dropped it. So a second broker is asked, and followed if it has dropped any. */
static void cross_check(struct cluster_monitor *monitor, size_t turn)
{
    const struct cluster_monitor_report *report = &monitor->latest.report;
    if (report->broker_count < 2) {
        return;
    }
    const struct address *other =
        &report->brokers[turn % CROSS_CHECK_COUNT % report->broker_count].address;
    struct call_ctx ctx = call_ctx_within(CROSS_CHECK_TIMEOUT_MS, monitor->client->stop_fd);
    struct arena arena = {0};
    struct metadata_response response;
    if (client_request_metadata(monitor->client, TO_BROKER(other), &(struct metadata_request){0},
                                &arena, &response, &ctx) &&
        slice_equal(response.cluster_id, slice_of(report->cluster_id)) &&
        omits_a_broker(&response, report)) {
        broker_pool_prefer(monitor->client->pool, other);
        cluster_monitor_hurry(monitor);
    }
    arena_fini(&arena);
}

static int tick(void *context)
{
    struct cluster_monitor *monitor = context;
    struct poll_result result = poll_cluster(monitor);
    bool is_stopped = !executor_sleep(monitor->thread, 0);
    if (is_stopped || result.is_outdated) { /* the poll says nothing */
        arena_fini(&result.arena);
        return is_stopped ? EXECUTOR_NO_TIMEOUT : 0;
    }
    publish(monitor, result);
    cross_check(monitor, monitor->poll_count++);
    (void)executor_sleep(monitor->thread, PAUSE_MIN_MS);
    return states[result.report.state].pause_ms - PAUSE_MIN_MS;
}

struct cluster_monitor *cluster_monitor_new(const struct context *env,
                                            cluster_monitor_listener *listener, void *context)
{
    struct cluster_monitor *monitor = mem_alloc(sizeof *monitor);
    *monitor = (struct cluster_monitor){
        .env = env,
        .listener = listener,
        .context = context,
        .connected = metrics_series(env->metrics, &connected_family, NULL),
        .thread = executor_new((struct executor_config){"cluster-monitor", monitor, .tick = tick}),
        .latest.report.cause = "no broker has answered yet",
    };
    monitor->client = client_new(env->settings, env->logins, executor_stop_fd(monitor->thread));
    pthread_mutex_init(&monitor->lock, NULL);
    return monitor;
}

void cluster_monitor_free(struct cluster_monitor *monitor)
{
    client_free(monitor->client);
    executor_free(monitor->thread);
    arena_fini(&monitor->latest.arena);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

void cluster_monitor_start(struct cluster_monitor *monitor)
{
    executor_start(monitor->thread);
}

void cluster_monitor_stop(struct cluster_monitor *monitor)
{
    executor_stop(monitor->thread);
}

void cluster_monitor_hurry(struct cluster_monitor *monitor)
{
    executor_wake(monitor->thread);
}

const struct client *cluster_monitor_client(struct cluster_monitor *monitor)
{
    return monitor->client;
}

json_t *cluster_monitor_status(void *context)
{
    struct cluster_monitor *monitor = context;
    pthread_mutex_lock(&monitor->lock);
    const struct cluster_monitor_report *report = &monitor->latest.report;
    json_t *brokers = json_array();
    for (size_t i = 0; i < report->broker_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        json_array_append_new(brokers,
                              json_pack("{s:i, s:s}", "node", report->brokers[i].node_id, "address",
                                        address_format(&report->brokers[i].address, text)));
    }
    json_t *warnings = json_array();
    if (report->cause != NULL) {
        json_array_append_new(warnings, json_text(slice_of(report->cause)));
    }
    json_t *status = json_pack("{s:s, s:o, s:o, s:o}", "state", states[report->state].name, "id",
                               json_text(slice_of(report->cluster_id)), "brokers", brokers,
                               "warnings", warnings);
    if (report->state == CLUSTER_MONITOR_CONNECTED) {
        field_set_number(status, "response_age_ms",
                         (int64_t)(clock_monotonic_ms() - monitor->polled_ms));
    }
    pthread_mutex_unlock(&monitor->lock);
    return status;
}
