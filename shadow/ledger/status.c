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

struct snapshot {
    bool is_shared;
    bool is_watching;
    char scanner_id[INSTANCE_ID_SIZE];
    bool is_running;
    bool is_loaded;
    bool is_foreign;
    bool is_gate_closed;
    struct catalog_counts counts;
    int64_t approvals;
    int64_t overrides;
    int64_t pass_began_at_ms;
    struct failure store_trouble;
    struct failure cluster_trouble;
    struct failure deleted_topics_trouble;
};

static struct snapshot take_snapshot(struct ledger *l)
{
    int64_t unix_ms = clock_unix_ms();
    pthread_mutex_lock(&l->memory);
    struct snapshot s = {
        .is_shared = l->is_shared,
        .is_watching = ledger_is_watching(l),
        .is_running = l->is_running,
        .is_loaded = l->is_loaded,
        .is_foreign = catalog_is_foreign(&l->catalog),
        .counts = catalog_count(&l->catalog),
        .approvals = permits_count(&l->approvals, unix_ms),
        .overrides = permits_count(&l->overrides, unix_ms),
        .pass_began_at_ms = l->pass_began_at_ms,
        .store_trouble = l->store_trouble,
        .cluster_trouble = l->cluster_trouble,
        .deleted_topics_trouble = l->deleted_topics_trouble,
        .is_gate_closed = l->gate.is_closed || name_map_count(&l->gate.topics) > 0,
    };
    memcpy(s.scanner_id, l->scanner_id, sizeof s.scanner_id);
    pthread_mutex_unlock(&l->memory);
    return s;
}

static void publish(struct ledger *l, const struct metric_family *family, const char *label,
                    int64_t value)
{
    metric_set(metrics_series(l->env->metrics, family, label != NULL ? &label : NULL), value);
}

void status_publish_metrics(struct ledger *l)
{
    struct snapshot s = take_snapshot(l);
    for (enum protection_level level = 0; level <= PROTECTION_AT_RISK; level++) {
        publish(l, &topics, protection_level_name(level), (int64_t)s.counts.by_level[level]);
    }
    publish(l, &drifted, NULL, (int64_t)s.counts.drifted);
    publish(l, &watching, NULL, s.is_watching);
    publish(l, &foreign, NULL, s.is_foreign);
    publish(l, &unreadable, NULL, (int64_t)s.counts.unreadable);
    publish(l, &fresh_since, NULL, s.pass_began_at_ms / 1000);
    publish(l, &permits, "approval", s.approvals);
    publish(l, &permits, "override", s.overrides);
}

static void warn(json_t *warnings, char *sentence)
{
    json_array_append_new(warnings, field_string(sentence, SIZE_MAX));
    free(sentence);
}

static json_t *doubts(const struct snapshot *s)
{
    json_t *warnings = json_array();
    if (s->store_trouble.cause[0] != '\0') {
        warn(warnings, mem_format("Guarded changes are refused: %s.", s->store_trouble.cause));
    }
    if (s->is_shared && s->store_trouble.cause[0] != '\0') {
        warn(warnings, mem_string("The ledger is not being kept fresh without the store."));
    } else if (s->cluster_trouble.cause[0] != '\0') {
        warn(warnings,
             mem_format("The ledger is not being kept fresh: %s.", s->cluster_trouble.cause));
    } else if (s->is_loaded && s->pass_began_at_ms == 0) {
        warn(warnings, mem_string("The first scan of the cluster has not ended yet."));
    }
    if (s->counts.unreadable > 0) {
        warn(warnings, mem_format("The configuration of %zu topic%s could not be read: holdfast "
                                  "doctor names the rights that it lacks.",
                                  s->counts.unreadable, s->counts.unreadable == 1 ? "" : "s"));
    }
    return warnings;
}

void status_add_warnings(struct ledger *l, json_t *response)
{
    struct snapshot s = take_snapshot(l);
    if (s.pass_began_at_ms != 0) {
        field_set_time(response, "fresh_since", s.pass_began_at_ms);
    }
    json_object_set_new(response, "warnings", doubts(&s));
}

json_t *ledger_command_status(struct ledger *l)
{
    struct snapshot s = take_snapshot(l);
    json_t *status = json_object();
    json_t *warnings = doubts(&s);
    const char *store = s.store_trouble.cause[0] != '\0' ? "down" : "ok";
    field_set_word(status, "store", s.is_running ? store : "not open");
    field_set_word(status, "watcher", s.scanner_id);
    field_set_number(status, "topics", (int64_t)s.counts.live);
    field_set_number(status, "weak_topics",
                     (int64_t)(s.counts.live - s.counts.by_level[PROTECTION_SOUND]));
    field_set_number(status, "at_risk_topics", (int64_t)s.counts.by_level[PROTECTION_AT_RISK]);
    field_set_number(status, "drifted_topics", (int64_t)s.counts.drifted);
    field_set_number(status, "deleted_topics", (int64_t)s.counts.gone);
    field_set_number(status, "approvals", s.approvals);
    field_set_number(status, "overrides", s.overrides);
    if (s.pass_began_at_ms != 0) {
        field_set_time(status, "fresh_since", s.pass_began_at_ms);
    }
    if (s.deleted_topics_trouble.cause[0] != '\0') {
        warn(warnings, mem_format("If the store is lost, deleted topics could be re-created in "
                                  "another shape: %s.",
                                  s.deleted_topics_trouble.cause));
    }
    if (s.is_gate_closed && (s.is_foreign || s.counts.drifted > 0)) {
        warn(warnings, mem_string("The cluster is not as recorded: see holdfast gate check."));
    } else if (s.is_foreign) {
        warn(warnings,
             mem_string(
                 "This is not the cluster that the ledger records: see holdfast drift list."));
    } else if (s.counts.drifted > 0) {
        warn(warnings,
             mem_format("%zu topic%s weakened behind holdfast's back: see holdfast drift list.",
                        s.counts.drifted, s.counts.drifted == 1 ? " was" : "s were"));
    }
    if (s.overrides > 0) {
        warn(warnings,
             mem_string("An override lets refused changes through: see holdfast permits."));
    }
    json_object_set_new(status, "warnings", warnings);
    return status;
}
