#include "shadow/client/cluster_monitor.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/wire/metadata.h"
#include "shadow/client/client_internal.h"

enum {
    PAUSE_MIN_MS = 250,    /* however often the scout is hurried */
    CROSS_CHECK_COUNT = 3, /* they take turns, so a large cluster costs no more links */
    CROSS_CHECK_TIMEOUT_MS = 1000,
};

static const struct {
    const char *name;
    uint64_t pause_ms;
} states[] = {
    [CLUSTER_MONITOR_UNREACHABLE] = {"unreachable", 1000},
    [CLUSTER_MONITOR_WRONG_CLUSTER] = {"wrong cluster", 3000},
    [CLUSTER_MONITOR_LOCKED_OUT] = {"locked out",
                                    5000}, /* each try puts a line in the broker's log */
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
};

struct cluster_monitor {
    const struct context *env;
    cluster_monitor_listener *listener;
    void *context;
    struct client *client;
    struct metric *connected;
    int stop_fd; /* stays readable once written */
    int hurry_fd;
    atomic_bool is_stopped;
    bool is_running;
    pthread_t thread;

    pthread_mutex_t lock; /* only the scout's thread writes what it covers */
    bool has_looked;
    struct poll_result latest;
};

static struct call_ctx attempt_within(const struct cluster_monitor *cluster_monitor,
                                      uint64_t timeout_ms)
{
    return (struct call_ctx){.deadline_ms = clock_monotonic_ms() + timeout_ms,
                             .stop_fd = cluster_monitor->stop_fd};
}

static int compare_brokers(const void *a, const void *b)
{
    int32_t left = ((const struct cluster_monitor_broker *)a)->node_id;
    int32_t right = ((const struct cluster_monitor_broker *)b)->node_id;
    return (left > right) - (left < right);
}

static void list_brokers(struct cluster_monitor *cluster_monitor,
                         const struct metadata_response *response, struct poll_result *finding)
{
    struct cluster_monitor_broker *brokers =
        arena_array(&finding->arena, response->broker_count, sizeof *brokers);
    struct address *addresses =
        arena_array(&finding->arena, response->broker_count, sizeof *addresses);
    size_t count = 0;
    for (size_t i = 0; i < response->broker_count; i++) {
        const struct broker_entry *entry = &response->brokers[i];
        if (entry->node_id >= 0 && address_init(&addresses[count], entry->host, entry->port)) {
            brokers[count] = (struct cluster_monitor_broker){entry->node_id, addresses[count]};
            count++;
        }
    }
    qsort(brokers, count, sizeof *brokers, compare_brokers);
    finding->report.brokers = brokers;
    finding->report.broker_count = count;
    broker_pool_set_brokers(cluster_monitor->client->pool, addresses, count);
}

static struct poll_result look(struct cluster_monitor *cluster_monitor)
{
    const struct settings *settings = settings_acquire(cluster_monitor->env->settings);
    struct call_ctx attempt = attempt_within(cluster_monitor, settings->limits.connect_timeout_ms);
    struct poll_result finding = {0};
    struct cluster_monitor_report *report = &finding.report;
    struct metadata_response response;
    if (!client_request_metadata(cluster_monitor->client, TO_ANY_BROKER,
                                 &(struct metadata_request){0}, &finding.arena, &response,
                                 &attempt)) {
        report->state = attempt.error_kind == ERROR_KIND_LOCKED_OUT ? CLUSTER_MONITOR_LOCKED_OUT
                                                                    : CLUSTER_MONITOR_UNREACHABLE;
    } else if (client_check_cluster(&response, settings->upstream.expect_cluster_id,
                                    &attempt.failure)) {
        report->state = CLUSTER_MONITOR_CONNECTED;
        report->cluster_id = arena_string(&finding.arena, response.cluster_id);
        list_brokers(cluster_monitor, &response, &finding);
    } else {
        report->state = CLUSTER_MONITOR_WRONG_CLUSTER;
        report->cluster_id = arena_string(&finding.arena, response.cluster_id);
        broker_pool_set_brokers(cluster_monitor->client->pool, NULL, 0);
    }
    if (report->state != CLUSTER_MONITOR_CONNECTED) {
        report->cause = arena_string(&finding.arena, slice_of(attempt.failure.cause));
    }
    settings_release(settings);
    return finding;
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

static void publish(struct cluster_monitor *cluster_monitor, struct poll_result finding)
{
    struct poll_result last = cluster_monitor->latest;
    if (!cluster_monitor->has_looked || finding.report.state != last.report.state ||
        !slice_equal(slice_of(finding.report.cluster_id), slice_of(last.report.cluster_id))) {
        log_state(cluster_monitor->env->log, &finding.report);
    }
    pthread_mutex_lock(&cluster_monitor->lock);
    cluster_monitor->has_looked = true;
    cluster_monitor->latest = finding;
    pthread_mutex_unlock(&cluster_monitor->lock);
    arena_fini(&last.arena);
    metric_set(cluster_monitor->connected, finding.report.state == CLUSTER_MONITOR_CONNECTED);
    if (cluster_monitor->listener != NULL) {
        cluster_monitor->listener(cluster_monitor->context, &finding.report);
    }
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

/* A broker that is cut off from the controllers goes on describing the past, and never hears that
 * the others have dropped it. So a second one is asked, and followed if it has dropped any. */
static void hear_a_cross_check(struct cluster_monitor *cluster_monitor, size_t turn)
{
    const struct cluster_monitor_report *report = &cluster_monitor->latest.report;
    if (report->broker_count < 2) {
        return;
    }
    const struct address *witness =
        &report->brokers[turn % CROSS_CHECK_COUNT % report->broker_count].address;
    struct call_ctx attempt = attempt_within(cluster_monitor, CROSS_CHECK_TIMEOUT_MS);
    struct arena arena = {0};
    struct metadata_response response;
    if (client_request_metadata(cluster_monitor->client, TO_BROKER(witness),
                                &(struct metadata_request){0}, &arena, &response, &attempt) &&
        slice_equal(response.cluster_id, slice_of(report->cluster_id)) &&
        omits_a_broker(&response, report)) {
        broker_pool_prefer(cluster_monitor->client->pool, witness);
        cluster_monitor_hurry(cluster_monitor);
    }
    arena_fini(&arena);
}

static void pause_for(struct cluster_monitor *cluster_monitor, uint64_t pause_ms)
{
    struct call_ctx least = attempt_within(cluster_monitor, PAUSE_MIN_MS);
    struct call_ctx most = attempt_within(cluster_monitor, pause_ms);
    if (!call_ctx_wait(&least, -1, 0, "") &&
        call_ctx_wait(&most, cluster_monitor->hurry_fd, POLLIN, "")) {
        eventfd_read(cluster_monitor->hurry_fd, &(eventfd_t){0});
    }
}

static void *run(void *context)
{
    struct cluster_monitor *cluster_monitor = context;
    for (size_t turn = 0; !cluster_monitor->is_stopped; turn++) {
        struct poll_result finding = look(cluster_monitor);
        if (cluster_monitor->is_stopped) {
            arena_fini(&finding.arena);
        } else {
            publish(cluster_monitor, finding);
            hear_a_cross_check(cluster_monitor, turn);
            pause_for(cluster_monitor, states[finding.report.state].pause_ms);
        }
    }
    return NULL;
}

struct cluster_monitor *cluster_monitor_new(const struct context *env,
                                            cluster_monitor_listener *listener, void *context)
{
    struct cluster_monitor *cluster_monitor = mem_alloc(sizeof *cluster_monitor);
    *cluster_monitor = (struct cluster_monitor){
        .env = env,
        .listener = listener,
        .context = context,
        .connected = metrics_series(env->metrics, &connected_family, NULL),
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .hurry_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .latest.report.cause = "no broker has answered yet",
    };
    CHECK(cluster_monitor->stop_fd >= 0 && cluster_monitor->hurry_fd >= 0);
    cluster_monitor->client = client_new(env->settings, cluster_monitor->stop_fd);
    pthread_mutex_init(&cluster_monitor->lock, NULL);
    return cluster_monitor;
}

void cluster_monitor_free(struct cluster_monitor *cluster_monitor)
{
    CHECK(!cluster_monitor->is_running);
    client_free(cluster_monitor->client);
    close(cluster_monitor->stop_fd);
    close(cluster_monitor->hurry_fd);
    arena_fini(&cluster_monitor->latest.arena);
    pthread_mutex_destroy(&cluster_monitor->lock);
    free(cluster_monitor);
}

void cluster_monitor_start(struct cluster_monitor *cluster_monitor)
{
    CHECK(pthread_create(&cluster_monitor->thread, NULL, run, cluster_monitor) == 0);
    pthread_setname_np(cluster_monitor->thread, "scout");
    cluster_monitor->is_running = true;
}

void cluster_monitor_stop(struct cluster_monitor *cluster_monitor)
{
    cluster_monitor->is_stopped = true;
    eventfd_write(cluster_monitor->stop_fd, 1);
    if (cluster_monitor->is_running) {
        pthread_join(cluster_monitor->thread, NULL);
        cluster_monitor->is_running = false;
    }
}

void cluster_monitor_hurry(struct cluster_monitor *cluster_monitor)
{
    eventfd_write(cluster_monitor->hurry_fd, 1);
}

const struct client *cluster_monitor_client(struct cluster_monitor *cluster_monitor)
{
    return cluster_monitor->client;
}

json_t *cluster_monitor_status(void *context)
{
    struct cluster_monitor *cluster_monitor = context;
    pthread_mutex_lock(&cluster_monitor->lock);
    const struct cluster_monitor_report *report = &cluster_monitor->latest.report;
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
    pthread_mutex_unlock(&cluster_monitor->lock);
    return status;
}
