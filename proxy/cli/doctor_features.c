#include "proxy/cli/doctor_features.h"

#include "base/json.h"
#include "base/wire/describe_log_dirs.h"
#include "proxy/cli/terminal.h"

enum {
    METADATA_TOPIC_ID_VERSION = 10,
    LIST_GROUPS_TYPES_VERSION = 5,
};

struct feature {
    const char *name;
    enum api_key key; /* it needs this API, at this version or a later one */
    int16_t version;
    const char *since; /* the clusters that have that */
    bool needs_topic_ids;
    bool is_of_share_groups;
    bool is_of_plain_groups;
};

static const struct feature features[] = {
    {"exact rights before a refusal", API_METADATA, METADATA_OPERATIONS_VERSION,
     .since = "Kafka 2.3"},
    {"consumer groups' positions", API_DESCRIBE_LOG_DIRS, DESCRIBE_LOG_DIRS_SENT_VERSION,
     .since = "Kafka 2.0", .is_of_plain_groups = true},
    {"queues and dead letters", API_METADATA, METADATA_OPERATIONS_VERSION, .since = "Kafka 2.3"},
    {"workers under KIP-848", API_CONSUMER_GROUP_HEARTBEAT, 1, .since = "Kafka 4.0"},
    {FEATURE_SHARE_CONSUMERS, API_METADATA, METADATA_BY_ID_VERSION, .since = "Kafka 3.1",
     .needs_topic_ids = true, .is_of_share_groups = true},
    {"listing share groups", API_LIST_GROUPS, LIST_GROUPS_TYPES_VERSION, .since = "Kafka 3.8",
     .needs_topic_ids = true, .is_of_share_groups = true},
    /* Groups got settings in the same release as this version. */
    {"share groups' own settings", API_CONSUMER_GROUP_HEARTBEAT, 1, .since = "Kafka 4.0",
     .is_of_share_groups = true},
    {"re-created topics, by their ids", API_METADATA, METADATA_TOPIC_ID_VERSION,
     .since = "Kafka 2.8", .needs_topic_ids = true},
    {"rollbacks, by the metadata log", API_DESCRIBE_QUORUM, 0, .since = "KRaft"},
};

/* For each feature, the first broker that is too old for it, or -1. */
static void find_old_brokers(const struct client *client, const struct settings *settings,
                             const struct metadata_response *cluster, int32_t *old_brokers)
{
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        old_brokers[i] = -1;
    }
    for (size_t b = 0; b < cluster->broker_count; b++) {
        const struct broker_entry *broker = &cluster->brokers[b];
        struct call_ctx ctx = call_ctx_within(settings->limits.connect_timeout_ms, -1);
        struct address address;
        struct broker_conn *conn = address_init(&address, broker->host, broker->port)
                                       ? client_connect(client, &address, &ctx)
                                       : NULL;
        for (size_t i = 0; conn != NULL && i < COUNT_OF(features); i++) {
            if (old_brokers[i] < 0 &&
                broker_conn_newest_version(conn, features[i].key) < features[i].version) {
                old_brokers[i] = broker->node_id;
            }
        }
        broker_conn_close(conn);
    }
}

/* NULL if nothing stands in the feature's way. */
static json_t *cause_of_lack(const struct feature *feature, int32_t old_broker,
                             const struct settings *settings, struct cluster_traits traits)
{
    if (old_broker >= 0) {
        return json_sprintf("needs %s: broker %d lacks %s v%d", feature->since, old_broker,
                            api_find((int)feature->key)->name, feature->version);
    }
    if (feature->needs_topic_ids && traits.lacks_topic_ids) {
        return json_string("needs topic ids: inter.broker.protocol.version is below 2.8");
    }
    if (feature->is_of_share_groups && settings->queues.share == SHARE_RELAY) {
        return json_string("queues.share is relay, which leaves them to the cluster");
    }
    if (feature->is_of_plain_groups && settings->consumers.check_interval_ms == 0) {
        return json_string("consumers.check_interval is off");
    }
    if (feature->is_of_plain_groups && traits.hides_groups) {
        return json_string("holdfast's own user lacks Describe on every group");
    }
    return NULL;
}

json_t *doctor_features(const struct client *client, const struct settings *settings,
                        const struct metadata_response *cluster, struct cluster_traits traits)
{
    int32_t old_brokers[COUNT_OF(features)];
    find_old_brokers(client, settings, cluster, old_brokers);
    json_t *all = json_array();
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        json_t *cause = cause_of_lack(&features[i], old_brokers[i], settings, traits);
        json_array_append_new(all, json_pack("{s:s, s:b, s:o*}", "name", features[i].name,
                                             "available", cause == NULL, "cause", cause));
    }
    return all;
}

void doctor_features_print(const json_t *found)
{
    if (json_array_size(found) == 0) {
        return;
    }
    terminal_blank_line();
    terminal_line("Features that depend on the cluster:");
    terminal_blank_line();
    struct grid *grid = grid_new("\t\t");
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *feature = json_array_get(found, i);
        bool is_available = field_flag(feature, "available");
        grid_cell(grid, "%s", is_available ? "yes" : "no");
        grid_tone(grid, is_available ? TONE_GOOD : TONE_WARNING);
        grid_cell(grid, "%s", field_text(feature, "name"));
        grid_cell(grid, "%s", is_available ? "" : field_text(feature, "cause"));
    }
    grid_print(grid);
}
