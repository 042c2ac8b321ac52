/* status: the ledger's metrics, its section of the status, and the warnings on its responses. */
#include "base/clock.h"
#include "base/json.h"
#include "shadow/ledger/ledger_internal.h"

static const struct metric_family topics = {
    "holdfast_topics",
    METRIC_GAUGE,
    "Topics in the cluster, by how well they are protected.",
    {"protection"}};
static const struct metric_family drifted = {
    "holdfast_drifted_topics",
    METRIC_GAUGE,
    "Topics that are weaker than the ledger's record of them.",
    {0}};
static const struct metric_family foreign = {
    "holdfast_cluster_id_changed",
    METRIC_GAUGE,
    "Whether the cluster is not the one that the ledger records.",
    {0}};
static const struct metric_family unreadable = {
    "holdfast_unreadable_topics",
    METRIC_GAUGE,
    "Topics whose configuration holdfast could not read.",
    {0}};
static const struct metric_family fresh_since = {
    "holdfast_ledger_fresh_timestamp_seconds",
    METRIC_GAUGE,
    "Unix time since which every topic has been looked at; 0 before the first scan.",
    {0}};
static const struct metric_family permits = {
    "holdfast_permits", METRIC_GAUGE, "Approvals and overrides that are in force.", {"kind"}};

static const struct metric_family watching = {
    "holdfast_ledger_watching",
    METRIC_GAUGE,
    "Whether this instance is the one that watches the cluster.",
    {0}};

static void publish(struct ledger *l, const struct metric_family *family, const char *label,
                    int64_t value)
{
    metric_set(metrics_series(l->env->metrics, family, label != NULL ? &label : NULL), value);
}

void status_publish_metrics(struct ledger *l)
{
    pthread_mutex_lock(&l->memory);
    struct catalog_counts counts = catalog_count(&l->catalog);
    for (enum protection_level level = 0; level <= PROTECTION_AT_RISK; level++) {
        publish(l, &topics, protection_level_name(level), (int64_t)counts.by_level[level]);
    }
    publish(l, &drifted, NULL, (int64_t)counts.drifted);
    publish(l, &watching, NULL, ledger_is_watching(l));
    publish(l, &foreign, NULL, catalog_is_foreign(&l->catalog));
    publish(l, &unreadable, NULL, (int64_t)counts.unreadable);
    publish(l, &fresh_since, NULL, l->pass_began_at_ms / 1000);
    publish(l, &permits, "approval", permits_count(&l->approvals, clock_unix_ms()));
    publish(l, &permits, "override", permits_count(&l->overrides, clock_unix_ms()));
    pthread_mutex_unlock(&l->memory);
}

/* With `memory`. Returns the warnings, borrowed. */
static json_t *add_freshness(const struct ledger *l, struct catalog_counts counts, json_t *response)
{
    if (l->pass_began_at_ms != 0) {
        field_set_time(response, "fresh_since", l->pass_began_at_ms);
    }
    json_t *warnings = json_array();
    json_object_set_new(response, "warnings", warnings);
    if (l->store_trouble.cause[0] != '\0') {
        field_append_format(warnings, "Guarded changes are refused: %s.", l->store_trouble.cause);
    }
    if (l->is_shared && l->store_trouble.cause[0] != '\0') {
        field_append_format(warnings, "The ledger is not being kept fresh without the store.");
    } else if (l->cluster_trouble.cause[0] != '\0') {
        field_append_format(warnings, "The ledger is not being kept fresh: %s.",
                            l->cluster_trouble.cause);
    } else if (l->is_loaded && l->pass_began_at_ms == 0) {
        field_append_format(warnings, "The first scan of the cluster has not ended yet.");
    }
    if (counts.unreadable > 0) {
        field_append_format(warnings,
                            "The configuration of %zu topic%s could not be read: holdfast "
                            "doctor names the rights that it lacks.",
                            counts.unreadable, counts.unreadable == 1 ? "" : "s");
    }
    return warnings;
}

void status_add_warnings(struct ledger *l, json_t *response)
{
    pthread_mutex_lock(&l->memory);
    add_freshness(l, catalog_count(&l->catalog), response);
    pthread_mutex_unlock(&l->memory);
}

json_t *ledger_command_status(struct ledger *l)
{
    json_t *status = json_object();
    pthread_mutex_lock(&l->memory);
    struct catalog_counts counts = catalog_count(&l->catalog);
    int64_t overrides = permits_count(&l->overrides, clock_unix_ms());
    bool is_gate_closed = l->gate.is_closed || name_map_count(&l->gate.topics) > 0;
    const char *store = l->store_trouble.cause[0] != '\0' ? "down" : "ok";
    field_set_word(status, "store", l->is_running ? store : "not open");
    field_set_word(status, "watcher", l->scanner_id);
    field_set_number(status, "topics", (int64_t)counts.live);
    field_set_number(status, "weak_topics",
                     (int64_t)(counts.live - counts.by_level[PROTECTION_SOUND]));
    field_set_number(status, "at_risk_topics", (int64_t)counts.by_level[PROTECTION_AT_RISK]);
    field_set_number(status, "drifted_topics", (int64_t)counts.drifted);
    field_set_number(status, "missing_topics", (int64_t)counts.missing);
    field_set_number(status, "deleted_topics", (int64_t)counts.gone);
    field_set_number(status, "approvals", permits_count(&l->approvals, clock_unix_ms()));
    field_set_number(status, "overrides", overrides);
    json_t *warnings = add_freshness(l, counts, status);
    if (l->audit_topic_trouble.cause[0] != '\0') {
        field_append_format(warnings, "The audit log is not reaching audit.topic: %s.",
                            l->audit_topic_trouble.cause);
    }
    if (l->deleted_topics_trouble.cause[0] != '\0') {
        field_append_format(warnings,
                            "If the store is lost, deleted topics could be re-created in "
                            "another shape: %s.",
                            l->deleted_topics_trouble.cause);
    }
    size_t weakened = counts.drifted - counts.missing;
    if (counts.missing > 0) {
        field_append_format(warnings,
                            "%zu recorded topic%s missing: see holdfast drift list. To create "
                            "%s again, empty, run holdfast restore.",
                            counts.missing, counts.missing == 1 ? " is" : "s are",
                            counts.missing == 1 ? "it" : "them");
    }
    if (is_gate_closed && (catalog_is_foreign(&l->catalog) || counts.drifted > 0)) {
        field_append_format(warnings, "The cluster is not as recorded: see holdfast gate check.");
    } else if (catalog_is_foreign(&l->catalog)) {
        field_append_format(
            warnings, "This is not the cluster that the ledger records: see holdfast drift list.");
    } else if (weakened > 0) {
        field_append_format(warnings,
                            "%zu topic%s weakened behind holdfast's back: see holdfast drift list.",
                            weakened, weakened == 1 ? " was" : "s were");
    }
    if (overrides > 0) {
        field_append_format(warnings,
                            "An override lets refused changes through: see holdfast permits.");
    }
    pthread_mutex_unlock(&l->memory);
    return status;
}
