/* The rows of the `gate:` section. */
#include "proxy/config/option.h"

enum {
    TIME_MAX_MS = 24 * 60 * 60 * 1000
};

static const struct option rows[] = {
    {"auto_hold", OPTION_CHOICE, OPTION_FIELD(struct gate_settings, auto_hold), .fallback = "hold",
     .choices = OPTION_WORDS("hold", "alert"),
     .help = "What the recovery gate does when the cluster's id changes, or a topic comes back "
             "with another partition count."},
    {"settle_time", OPTION_DURATION, OPTION_FIELD(struct gate_settings, settle_time_ms),
     .fallback = "45s", .max = TIME_MAX_MS,
     .help = "For how long after the gate has opened to consumers only the clients of decided "
             "groups may read, and after it has opened to all, clients are helped to find their "
             "leaders. Make it no shorter than your consumers' session timeout."},
    {"connectors.client_ids", OPTION_VALUES,
     OPTION_ARRAY(struct gate_settings, connector_client_ids.globs, connector_client_ids.count),
     .form = "GLOB,...",
     .help = "The clients that the gate lets in last. Without it, `connector-*`, which are "
             "the tasks of Kafka Connect."},
    {"connectors.principals", OPTION_VALUES,
     OPTION_ARRAY(struct gate_settings, connector_principals.globs, connector_principals.count),
     .form = "GLOB,...", .parse = option_parse_principal, .keeps_commas = true,
     .help = "The same, by SASL name or certificate subject."},
    {"standby_lag", OPTION_DURATION, OPTION_FIELD(struct gate_settings, standby_lag_ms),
     .fallback = "1m", .max = TIME_MAX_MS,
     .help = "How long a record may wait to be mirrored before a standby counts as behind."},
    {"keep_topic_ids", OPTION_VALUES,
     OPTION_ARRAY(struct gate_settings, keep_topic_ids.globs, keep_topic_ids.count),
     .form = "GLOB,...",
     .help = "The client libraries, by the software name that they send, that are shown the old "
             "topic ids after a failover. Without it, `kgo`, which is franz-go."},
};

static void check_gate(void *target, struct option_scope *scope)
{
    static const char *const tasks[] = {"connector-*"};
    static const char *const franz_go[] = {"kgo"};
    struct gate_settings *gate = target;
    if (!option_given(scope, "connectors.client_ids")) {
        gate->connector_client_ids = (struct glob_list){(const char **)tasks, COUNT_OF(tasks)};
    }
    if (!option_given(scope, "keep_topic_ids")) {
        gate->keep_topic_ids = (struct glob_list){(const char **)franz_go, COUNT_OF(franz_go)};
    }
}

const struct option_table gate_options = {rows, COUNT_OF(rows), check_gate};
