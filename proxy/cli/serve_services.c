#include "proxy/cli/serve_services.h"

#include "proxy/fleet/fleet.h"
#include "proxy/gate/commands.h"
#include "proxy/gate/filter.h"
#include "proxy/guard/dead_letter_topics.h"
#include "proxy/guard/guard.h"
#include "proxy/queues/common/owner_chain.h"
#include "proxy/queues/queues.h"
#include "shadow/ledger/command.h"
#include "shadow/runner/runner.h"
#include "shadow/store/monitor.h"

static bool has_group(void *fleet, struct slice group_id)
{
    return fleet_has_group(fleet, group_id);
}

void services_init(struct services *s)
{
    const struct context *env = s->env;
    const struct client *client = cluster_monitor_client(s->cluster_monitor);
    struct relay *relay = s->relay;
    s->store_monitor = store_monitor_new(env);
    s->ledger = ledger_new(env, client);
    s->gate = gate_new(env, s->ledger, relay_on_gate_change, relay);
    s->restart_check = restart_check_new(env, client, s->gate);
    s->gate_filter = gate_filter_new(env, s->gate, s->restart_check);
    s->runner = runner_new(env);
    s->fleet = fleet_new(env, s->runner);
    runner_set_gate(s->runner, s->gate);
    s->gate_commands = gate_commands_new(env, client, s->gate, s->ledger, s->fleet);
    s->guard = guard_new(env, s->ledger, (struct guard_queues){s->runner, has_group, s->fleet});
    s->queue_frontends = queue_frontends_new(env, s->fleet);

    relay_add_gate_hook(relay, gate_filter_hook(s->gate_filter));
    relay_add_filter(relay, queue_frontends_lanes_filter(s->queue_frontends));
    relay_add_filter(relay, dead_letter_topics_filter());
    relay_add_filter(relay, queue_frontends_settings_filter(s->queue_frontends));
    relay_add_filter(relay, guard_filter(s->guard));
    relay_add_filter(relay, queue_frontends_share_filter(s->queue_frontends));
    if (fleet_is_shared(s->fleet)) {
        relay_add_filter(relay, owner_chain_filter(s->fleet));
    }
}

bool services_start(struct services *s, struct failure *failure)
{
    store_monitor_start(s->store_monitor);
    gate_start(s->gate);
    restart_check_start(s->restart_check);
    ledger_start(s->ledger);
    runner_start(s->runner, cluster_monitor_client(s->cluster_monitor));
    queue_frontends_start(s->queue_frontends);
    gate_commands_start(s->gate_commands);
    return fleet_start(s->fleet, failure);
}

void services_stop(struct services *s)
{
    store_monitor_hurry(s->store_monitor);
    restart_check_stop(s->restart_check);
    gate_commands_stop(s->gate_commands);
    fleet_close(s->fleet);
    runner_stop(s->runner);
    fleet_stop(s->fleet);
    gate_stop(s->gate);
    ledger_stop(s->ledger);
}

void services_fini(struct services *s)
{
    queue_frontends_free(s->queue_frontends);
    runner_free(s->runner);
    fleet_free(s->fleet);
    guard_free(s->guard);
    gate_commands_free(s->gate_commands);
    gate_filter_free(s->gate_filter);
    restart_check_free(s->restart_check);
    gate_free(s->gate);
    ledger_free(s->ledger);
    store_monitor_free(s->store_monitor);
}
