/* The rows of the `gate:` section. */
#include "proxy/config/option.h"

enum {
    SETTLE_TIME_MAX_MS = 24 * 60 * 60 * 1000
};

static const struct option rows[] = {
    {"auto_hold", OPTION_CHOICE, OPTION_FIELD(struct gate_settings, auto_hold), .fallback = "hold",
     .choices = OPTION_WORDS("hold", "alert"),
     .help = "What the recovery gate does when the cluster's id changes, or a topic comes back "
             "with another partition count."},
    {"settle_time", OPTION_DURATION, OPTION_FIELD(struct gate_settings, settle_time_ms),
     .fallback = "45s", .max = SETTLE_TIME_MAX_MS,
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
};

static void check_gate(void *target, struct option_scope *scope)
{
    static const char *const tasks[] = {"connector-*"};
    if (!option_given(scope, "connectors.client_ids")) {
        ((struct gate_settings *)target)->connector_client_ids =
            (struct glob_list){(const char **)tasks, COUNT_OF(tasks)};
    }
}

const struct option_table gate_options = {rows, COUNT_OF(rows), check_gate};
