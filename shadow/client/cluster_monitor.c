#include "shadow/client/cluster_monitor.h"
#include "shadow/client/describe.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/wire/finalized_features.h"
#include "proxy/admin/request.h"
#include "shadow/client/fetch_conn.h"
#include "shadow/client/metadata.h"
#include "shadow/client/offsets.h"
#include "shadow/client/producer_conn.h"

enum {
    TOPOLOGY_TIMEOUT_MS = 10 * 1000,
    OFFSETS_TIMEOUT_MS = 5 * 1000,
    PAUSE_MIN_MS = 250, /* however often the scout is hurried */
    WITNESS_COUNT = 3,  /* they take turns, so a large cluster costs no more links */
    WITNESS_TIMEOUT_MS = 1000,
};

static const struct {
    const char *name;
    uint64_t pause_ms;
} states[] = {
    [SCOUT_UNREACHABLE] = {"unreachable", 1000},
    [SCOUT_WRONG_CLUSTER] = {"wrong cluster", 3000},
    [SCOUT_LOCKED_OUT] = {"locked out", 5000}, /* each try puts a line in the broker's log */
    [SCOUT_CONNECTED] = {"connected", 3000},
};

static const struct metric_family connected_family = {
    .name = "holdfast_cluster_connected",
    .type = METRIC_GAUGE,
    .help = "1 while holdfast's own client reaches the expected cluster and is let in.",
};

/* A report, and the memory behind it. */
struct finding {
    struct scout_report report;
    struct arena arena;
};

struct scout {
    const struct context *env;
    scout_listener *listener;
    void *context;
    struct topology topology;
    struct pool *pool;
    struct tunnels *tunnels;
    struct metric *connected;
    int stop_fd; /* stays readable once written */
    int hurry_fd;
    atomic_bool is_stopped;
    bool is_running;
    pthread_t thread;

    pthread_mutex_t lock; /* only the scout's thread writes what it covers */
    bool has_looked;
    struct finding latest;
};

static struct attempt attempt_within(const struct scout *scout, uint64_t timeout_ms)
{
    return (struct attempt){.deadline_ms = clock_monotonic_ms() + timeout_ms,
                            .stop_fd = scout->stop_fd};
}

static int compare_brokers(const void *a, const void *b)
{
    int32_t left = ((const struct scout_broker *)a)->node_id;
    int32_t right = ((const struct scout_broker *)b)->node_id;
    return (left > right) - (left < right);
}

static void list_brokers(struct scout *scout, const struct metadata_response *response,
                         struct finding *finding)
{
    struct scout_broker *brokers =
        arena_array(&finding->arena, response->broker_count, sizeof *brokers);
    struct address *addresses =
        arena_array(&finding->arena, response->broker_count, sizeof *addresses);
    size_t count = 0;
    for (size_t i = 0; i < response->broker_count; i++) {
        const struct broker_entry *entry = &response->brokers[i];
        if (entry->node_id >= 0 && address_init(&addresses[count], entry->host, entry->port)) {
            brokers[count] = (struct scout_broker){entry->node_id, addresses[count]};
            count++;
        }
    }
    qsort(brokers, count, sizeof *brokers, compare_brokers);
    finding->report.brokers = brokers;
    finding->report.broker_count = count;
    pool_set_brokers(scout->pool, addresses, count);
}

static struct finding look(struct scout *scout)
{
    const struct settings *settings = settings_acquire(scout->env->settings);
    struct attempt attempt = attempt_within(scout, settings->limits.connect_timeout_ms);
    struct finding finding = {0};
    struct scout_report *report = &finding.report;
    struct metadata_response response;
    if (!survey_metadata(scout->pool, NULL, &(struct metadata_request){0}, &finding.arena,
                         &response, &attempt)) {
        report->state = attempt.fault == FAULT_LOCKED_OUT ? SCOUT_LOCKED_OUT : SCOUT_UNREACHABLE;
    } else if (survey_check_cluster(&response, settings->upstream.expect_cluster_id,
                                    &attempt.failure)) {
        report->state = SCOUT_CONNECTED;
        report->cluster_id = arena_string(&finding.arena, response.cluster_id);
        list_brokers(scout, &response, &finding);
    } else {
        report->state = SCOUT_WRONG_CLUSTER;
        report->cluster_id = arena_string(&finding.arena, response.cluster_id);
        pool_set_brokers(scout->pool, NULL, 0);
    }
    if (report->state != SCOUT_CONNECTED) {
        report->cause = arena_string(&finding.arena, slice_of(attempt.failure.cause));
    }
    settings_release(settings);
    return finding;
}

static void log_state(struct log *log, const struct scout_report *report)
{
    struct log_field cause = log_text("cause", report->cause);
    switch (report->state) {
    case SCOUT_UNREACHABLE:
        log_error(log, "cannot reach the cluster; retrying", cause);
        break;
    case SCOUT_WRONG_CLUSTER:
        log_error(log, "this is not the expected cluster; relaying nothing to it", cause);
        break;
    case SCOUT_LOCKED_OUT:
        log_warn(log, "cannot log in to the cluster; relaying, but without facts or queues", cause);
        break;
    case SCOUT_CONNECTED:
        log_info(log, "connected to the cluster", log_text("cluster_id", report->cluster_id),
                 log_number("brokers", (int64_t)report->broker_count));
        break;
    }
}

static void publish(struct scout *scout, struct finding finding)
{
    struct finding last = scout->latest;
    if (!scout->has_looked || finding.report.state != last.report.state ||
        !slice_equal(slice_of(finding.report.cluster_id), slice_of(last.report.cluster_id))) {
        log_state(scout->env->log, &finding.report);
    }
    pthread_mutex_lock(&scout->lock);
    scout->has_looked = true;
    scout->latest = finding;
    pthread_mutex_unlock(&scout->lock);
    arena_fini(&last.arena);
    metric_set(scout->connected, finding.report.state == SCOUT_CONNECTED);
    if (scout->listener != NULL) {
        scout->listener(scout->context, &finding.report);
    }
}

static bool omits_a_broker(const struct metadata_response *response,
                           const struct scout_report *report)
{
    size_t shared = 0;
    for (size_t i = 0; i < response->broker_count; i++) {
        struct scout_broker key = {.node_id = response->brokers[i].node_id};
        shared += bsearch(&key, report->brokers, report->broker_count, sizeof key,
                          compare_brokers) != NULL;
    }
    return shared < report->broker_count;
}

/* A broker that is cut off from the controllers goes on describing the past, and never hears that
 * the others have dropped it. So a second one is asked, and followed if it has dropped any. */
static void hear_a_witness(struct scout *scout, size_t turn)
{
    const struct scout_report *report = &scout->latest.report;
    if (report->broker_count < 2) {
        return;
    }
    const struct address *witness =
        &report->brokers[turn % WITNESS_COUNT % report->broker_count].address;
    struct attempt attempt = attempt_within(scout, WITNESS_TIMEOUT_MS);
    struct arena arena = {0};
    struct metadata_response response;
    if (survey_metadata(scout->pool, witness, &(struct metadata_request){0}, &arena, &response,
                        &attempt) &&
        slice_equal(response.cluster_id, slice_of(report->cluster_id)) &&
        omits_a_broker(&response, report)) {
        pool_prefer(scout->pool, witness);
        scout_hurry(scout);
    }
    arena_fini(&arena);
}

static void pause_for(struct scout *scout, uint64_t pause_ms)
{
    struct attempt least = attempt_within(scout, PAUSE_MIN_MS);
    struct attempt most = attempt_within(scout, pause_ms);
    if (!attempt_wait(&least, -1, 0, "") && attempt_wait(&most, scout->hurry_fd, POLLIN, "")) {
        eventfd_read(scout->hurry_fd, &(eventfd_t){0});
    }
}

static void *run(void *context)
{
    struct scout *scout = context;
    for (size_t turn = 0; !scout->is_stopped; turn++) {
        struct finding finding = look(scout);
        if (scout->is_stopped) {
            arena_fini(&finding.arena);
        } else {
            publish(scout, finding);
            hear_a_witness(scout, turn);
            pause_for(scout, states[finding.report.state].pause_ms);
        }
    }
    return NULL;
}

static bool ask_expected_cluster(struct scout *scout, const struct metadata_request *request,
                                 struct arena *arena, struct metadata_response *response,
                                 struct attempt *attempt)
{
    if (scout->is_stopped) {
        return attempt_fail(attempt, FAULT_CALLED_OFF, "holdfast is stopping");
    }
    const struct settings *settings = settings_acquire(scout->env->settings);
    bool ok =
        survey_metadata(scout->pool, NULL, request, arena, response, attempt) &&
        survey_check_cluster(response, settings->upstream.expect_cluster_id, &attempt->failure);
    settings_release(settings);
    return ok;
}

static bool describe(void *context, const char *const *topics, size_t topic_count,
                     struct arena *arena, struct cluster_view *view, struct failure *failure)
{
    struct arena scratch = {0};
    struct metadata_request request = {.all_topics = topics == NULL};
    request.topic_count = topics != NULL ? topic_count : 0;
    request.topics = arena_array(&scratch, request.topic_count, sizeof *request.topics);
    for (size_t i = 0; i < request.topic_count; i++) {
        request.topics[i].name = slice_of(topics[i]);
    }
    struct attempt attempt = attempt_within(context, TOPOLOGY_TIMEOUT_MS);
    struct metadata_response response;
    bool ok = ask_expected_cluster(context, &request, &scratch, &response, &attempt) &&
              survey_view(&request, &response, arena, view, &attempt.failure);
    arena_fini(&scratch);
    return ok || failure_set(failure, "cannot describe the cluster: %s", attempt.failure.cause);
}

static bool epoch_end(void *context, const struct topic_view *topic, int32_t partition,
                      int32_t leader_epoch, struct epoch_end *end, struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, TOPOLOGY_TIMEOUT_MS);
    return survey_epoch_end(scout->pool, topic, partition, leader_epoch, end, &attempt) ||
           failure_set(failure, "cannot find the end of epoch %d of %s-%d: %s", leader_epoch,
                       topic->name, partition, attempt.failure.cause);
}

static bool configs(void *context, const struct address *address, enum config_owner owner,
                    struct config_view *views, size_t count, struct arena *arena,
                    struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, TOPOLOGY_TIMEOUT_MS);
    return inquiry_configs(scout->pool, address, owner, views, count, arena, &attempt) ||
           failure_set(failure, "DescribeConfigs failed: %s", attempt.failure.cause);
}

static bool bounds(void *context, const struct address *leader, struct log_bounds *logs,
                   size_t count, struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, TOPOLOGY_TIMEOUT_MS);
    return inquiry_bounds(scout->pool, leader, logs, count, &attempt) ||
           failure_set(failure, "ListOffsets failed: %s", attempt.failure.cause);
}

static bool moves(void *context, struct arena *arena, struct partition_move **found, size_t *count,
                  struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, TOPOLOGY_TIMEOUT_MS);
    return inquiry_moves(scout->pool, arena, found, count, &attempt) ||
           failure_set(failure, "ListPartitionReassignments failed: %s", attempt.failure.cause);
}

static bool offsets(void *context, struct offsets_errand *errand, struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, OFFSETS_TIMEOUT_MS);
    attempt.stop_fd =
        -1; /* the queues write their mirrors as they stop, which is after the scout */
    return offsets_ask(scout->pool, errand, &attempt) ||
           failure_set(failure, "%s", attempt.failure.cause);
}

static bool confirm(void *context, const struct cluster_view *view, struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, TOPOLOGY_TIMEOUT_MS);
    return survey_confirm(scout->pool, view, &attempt) ||
           failure_set(failure, "%s", attempt.failure.cause);
}

static bool ask_metadata_offset(struct link *link, void *offset, struct attempt *attempt)
{
    *(int64_t *)offset = -1;
    if (link_version(link, API_API_VERSIONS, 0, attempt) < FINALIZED_FEATURES_VERSION) {
        return true;
    }
    struct arena arena = {0};
    struct buffer body = {0};
    struct reader response;
    finalized_features_request_encode(&body);
    bool ok =
        link_ask(link, API_API_VERSIONS, FINALIZED_FEATURES_VERSION, &body, &arena, &response,
                 attempt) &&
        (finalized_features_epoch_decode(&response, offset) || link_malformed(&response, attempt));
    arena_fini(&arena);
    return ok;
}

static bool metadata_offset(void *context, int64_t *offset, struct failure *failure)
{
    struct scout *scout = context;
    struct attempt attempt = attempt_within(scout, TOPOLOGY_TIMEOUT_MS);
    return pool_ask(scout->pool, NULL, ask_metadata_offset, offset, &attempt) ||
           failure_set(failure, "ApiVersions failed: %s", attempt.failure.cause);
}

struct scout *scout_new(const struct context *env, scout_listener *listener, void *context)
{
    struct scout *scout = mem_alloc(sizeof *scout);
    *scout = (struct scout){
        .env = env,
        .listener = listener,
        .context = context,
        .topology = {.context = scout,
                     .offsets = offsets,
                     .confirm = confirm,
                     .metadata_offset = metadata_offset,
                     .taps = &scout_fetch_conn_ops,
                     .describe = describe,
                     .epoch_end = epoch_end,
                     .configs = configs,
                     .bounds = bounds,
                     .moves = moves},
        .pool = pool_new(env->settings),
        .tunnels = tunnels_new(env),
        .connected = metrics_series(env->metrics, &connected_family, NULL),
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .hurry_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .latest.report.cause = "no broker has answered yet",
    };
    CHECK(scout->stop_fd >= 0 && scout->hurry_fd >= 0);
    pthread_mutex_init(&scout->lock, NULL);
    return scout;
}

void scout_free(struct scout *scout)
{
    CHECK(!scout->is_running);
    tunnels_free(scout->tunnels);
    pool_free(scout->pool);
    close(scout->stop_fd);
    close(scout->hurry_fd);
    arena_fini(&scout->latest.arena);
    pthread_mutex_destroy(&scout->lock);
    free(scout);
}

void scout_start(struct scout *scout)
{
    CHECK(pthread_create(&scout->thread, NULL, run, scout) == 0);
    pthread_setname_np(scout->thread, "scout");
    scout->is_running = true;
}

void scout_stop(struct scout *scout)
{
    scout->is_stopped = true;
    eventfd_write(scout->stop_fd, 1);
    if (scout->is_running) {
        pthread_join(scout->thread, NULL);
        scout->is_running = false;
    }
}

void scout_hurry(struct scout *scout)
{
    eventfd_write(scout->hurry_fd, 1);
}

const struct topology *scout_topology(struct scout *scout)
{
    return &scout->topology;
}

const struct tunnels *scout_tunnels(struct scout *scout)
{
    return scout->tunnels;
}

json_t *scout_status(void *context)
{
    struct scout *scout = context;
    pthread_mutex_lock(&scout->lock);
    const struct scout_report *report = &scout->latest.report;
    json_t *brokers = json_array();
    for (size_t i = 0; i < report->broker_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        json_array_append_new(brokers,
                              json_pack("{s:i, s:s}", "node", report->brokers[i].node_id, "address",
                                        address_format(&report->brokers[i].address, text)));
    }
    json_t *warnings = json_array();
    if (report->cause != NULL) {
        json_array_append_new(warnings, admin_text(slice_of(report->cause)));
    }
    json_t *status = json_pack("{s:s, s:o, s:o, s:o}", "state", states[report->state].name, "id",
                               admin_text(slice_of(report->cluster_id)), "brokers", brokers,
                               "warnings", warnings);
    pthread_mutex_unlock(&scout->lock);
    return status;
}
