#include "proxy/relay/tally.h"

static const struct metric_family connections_family = {
    "holdfast_connections", METRIC_GAUGE, "Open client connections.", {NULL}};
static const struct metric_family requests_family = {
    "holdfast_requests_total", METRIC_COUNTER, "Requests taken from clients.", {NULL}};
static const struct metric_family memory_waits_family = {
    "holdfast_memory_waits_total",
    METRIC_COUNTER,
    "Frames that had to wait for room in limits.memory.",
    {NULL}};
static const struct metric_family closed_family = {"holdfast_connections_closed_total",
                                                   METRIC_COUNTER,
                                                   "Connections that holdfast or a broker ended.",
                                                   {"reason"}};
static const struct metric_family unheard_family = {
    "holdfast_unheard_failures_total",
    METRIC_COUNTER,
    "Failed acks=0 writes, of which the producer cannot be told.",
    {"error"}};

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
};

void tally_init(struct tally *t, const struct environment *env)
{
    t->env = env;
    t->connections = metrics_series(env->metrics, &connections_family, NULL);
    t->requests = metrics_series(env->metrics, &requests_family, NULL);
    t->memory_waits = metrics_series(env->metrics, &memory_waits_family, NULL);
    for (enum close_reason reason = 0; reason < CLOSE_REASON_COUNT; reason++) {
        t->closed[reason] = metrics_series(env->metrics, &closed_family, &reason_names[reason]);
    }
    /* A series that appears with its first failure hides that one from increase(). */
    static const char *const usual_errors[] = {"DISCONNECTED", "NOT_ENOUGH_REPLICAS",
                                               "NOT_LEADER_OR_FOLLOWER", "POLICY_VIOLATION",
                                               "REQUEST_TIMED_OUT"};
    for (size_t i = 0; i < COUNT_OF(usual_errors); i++) {
        tally_unheard(t, usual_errors[i], 0);
    }
}

void tally_close(struct tally *t, enum log_level level, const struct peer *peer,
                 enum close_reason reason, const char *cause)
{
    metric_add(t->closed[reason], 1);
    struct log_field node = peer->node_id == BOOTSTRAP_NODE ? log_text("node", "bootstrap")
                                                            : log_number("node", peer->node_id);
    log_at(t->env->log, level, "closed a connection", log_text("reason", reason_names[reason]),
           log_text("cause", cause), log_text("client", peer->address),
           log_text("principal", peer->principal), node, {0});
}

void tally_unheard(struct tally *t, const char *error, size_t count)
{
    metric_add(metrics_series(t->env->metrics, &unheard_family, &error), (int64_t)count);
}
