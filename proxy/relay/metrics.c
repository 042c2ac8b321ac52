#include "proxy/relay/metrics.h"

static const struct metric_family connections_family = {
    "holdfast_connections", METRIC_GAUGE, "Open client connections.", {NULL}};
static const struct metric_family connections_limit_family = {
    "holdfast_connections_limit", METRIC_GAUGE, "The value of limits.connections.", {NULL}};
static const struct metric_family accepted_family = {
    "holdfast_connections_accepted_total", METRIC_COUNTER, "Client connections taken.", {NULL}};
static const struct metric_family requests_family = {
    "holdfast_requests_total", METRIC_COUNTER, "Requests taken from clients.", {"api"}};
static const struct metric_family bytes_family = {"holdfast_relayed_bytes_total",
                                                  METRIC_COUNTER,
                                                  "Bytes of Kafka frames written.",
                                                  {"direction"}};
static const struct metric_family duration_family = {
    "holdfast_request_duration_seconds",
    METRIC_HISTOGRAM,
    "Time from the start of a request to a broker until the start of its answer.",
    {"api"}};
static const struct metric_family closed_family = {"holdfast_connections_closed_total",
                                                   METRIC_COUNTER,
                                                   "Connections that holdfast or a broker ended.",
                                                   {"reason"}};
static const struct metric_family acks0_family = {
    "holdfast_unheard_failures_total",
    METRIC_COUNTER,
    "Records with acks=0 that were given up, of which the producer cannot be told.",
    {"error"}};
static const struct metric_family unconfirmed_family = {
    "holdfast_unconfirmed_records",
    METRIC_GAUGE,
    "Records with acks=0 that holdfast keeps until a broker confirms them.",
    {NULL}};
static const struct metric_family merged_family = {
    "holdfast_merged_batches_total",
    METRIC_COUNTER,
    "Clients' record batches that were sent to a broker as part of a larger one.",
    {NULL}};

static const char *const reason_names[CLOSE_REASON_COUNT] = {
    [CLOSE_MALFORMED] = "malformed",
    [CLOSE_OVERSIZED] = "oversized",
    [CLOSE_UNSUPPORTED] = "unsupported",
    [CLOSE_TIMEOUT] = "timeout",
    [CLOSE_TLS] = "tls",
    [CLOSE_PROXY_PROTOCOL] = "proxy_protocol",
    [CLOSE_UNREACHABLE] = "unreachable",
    [CLOSE_BROKER_CLOSED] = "broker_closed",
    [CLOSE_MEMORY] = "memory",
    [CLOSE_LIMIT] = "limit",
    [CLOSE_REFUSED] = "refused",
    [CLOSE_LOGIN] = "login",
};

static void init_by_api(struct relay_metrics *t)
{
    struct metrics *metrics = t->env->metrics;
    for (int key = 0; key < API_KEY_COUNT; key++) {
        const struct api *api = api_find(key);
        if (api != NULL && (api->handling & API_REFUSED) == 0) {
            const char *kind = key == API_PRODUCE || key == API_FETCH ? api->name : "other";
            t->requests[key] = metrics_series(metrics, &requests_family, &api->name);
            t->durations[key] = metrics_histogram(metrics, &duration_family, &kind);
        }
    }
}

void relay_metrics_init(struct relay_metrics *t, const struct context *env)
{
    t->env = env;
    t->connections = metrics_series(env->metrics, &connections_family, NULL);
    t->connections_limit = metrics_series(env->metrics, &connections_limit_family, NULL);
    t->accepted = metrics_series(env->metrics, &accepted_family, NULL);
    t->to_brokers = metrics_series(env->metrics, &bytes_family, &(const char *){"to_broker"});
    t->to_clients = metrics_series(env->metrics, &bytes_family, &(const char *){"to_client"});
    t->memory_waits = metrics_limit(env->metrics, "limits.memory");
    t->pipeline_waits = metrics_limit(env->metrics, "limits.requests_in_flight");
    t->accumulator_waits = metrics_limit(env->metrics, "unconfirmed_writes");
    t->unconfirmed_records = metrics_series(env->metrics, &unconfirmed_family, NULL);
    t->merged_batches = metrics_series(env->metrics, &merged_family, NULL);
    t->limit_of[CLOSE_LIMIT] = metrics_limit(env->metrics, "limits.connections");
    t->limit_of[CLOSE_OVERSIZED] = metrics_limit(env->metrics, "limits.frame");
    init_by_api(t);
    for (enum close_reason reason = 0; reason < CLOSE_REASON_COUNT; reason++) {
        t->closed[reason] = metrics_series(env->metrics, &closed_family, &reason_names[reason]);
    }
    /* A series that appears with its first failure hides that one from increase(). */
    static const char *const usual_errors[] = {"DISCONNECTED", "NOT_ENOUGH_REPLICAS",
                                               "NOT_LEADER_OR_FOLLOWER", "POLICY_VIOLATION",
                                               "REQUEST_TIMED_OUT"};
    for (size_t i = 0; i < COUNT_OF(usual_errors); i++) {
        relay_metrics_acks0_failures(t, usual_errors[i], 0);
    }
}

void relay_metrics_close(struct relay_metrics *t, enum log_level level, const struct peer *peer,
                         enum close_reason reason, const char *cause)
{
    metric_add(t->closed[reason], 1);
    if (t->limit_of[reason] != NULL) {
        metric_add(t->limit_of[reason], 1);
    }
    struct log_field node = peer->node_id == BOOTSTRAP_NODE ? log_text("node", "bootstrap")
                                                            : log_number("node", peer->node_id);
    log_at(t->env->log, level, "closed a connection", log_text("reason", reason_names[reason]),
           log_text("cause", cause), log_text("client", peer->address),
           log_text("principal", peer->principal), node, {0});
}

void relay_metrics_acks0_failures(struct relay_metrics *t, const char *error, size_t count)
{
    metric_add(metrics_series(t->env->metrics, &acks0_family, &error), (int64_t)count);
}
