#include "proxy/cli/serve_services.h"

#include "proxy/admin/stored_queue_settings.h"
#include "proxy/fleet/fleet.h"
#include "proxy/gate/commands.h"
#include "proxy/gate/filter.h"
#include "proxy/gate/producer_ids.h"
#include "proxy/guard/dead_letter_topics.h"
#include "proxy/guard/guard.h"
#include "proxy/guard/reset_observer.h"
#include "proxy/queues/common/owner_chain.h"
#include "proxy/queues/queues.h"
#include "shadow/ledger/command.h"
#include "shadow/runner/runner.h"
#include "shadow/store/monitor.h"

static bool has_group(void *fleet, struct slice group_id)
{
    return fleet_has_group(fleet, group_id);
}

const struct settings *services_derive_settings(struct services *s,
                                                const struct settings *configured)
{
    const struct settings *moved = gate_apply_failover(s->gate, configured);
    const struct settings *next = stored_queue_settings_apply(s->queue_entries, moved);
    settings_release(moved);
    return next;
}

static void follow_registry(struct services *s)
{
    json_t *entries = registry_entries(s->registry);
    json_t *of_queues = stored_queue_settings_select(entries);
    bool has_changed = s->queue_entries != NULL ? !json_equal(of_queues, s->queue_entries)
                                                : json_object_size(of_queues) > 0;
    bool is_read = entries != NULL;
    json_decref(entries);
    json_decref(s->queue_entries);
    s->queue_entries = of_queues;
    if (has_changed) {
        const struct settings *current = settings_acquire(s->env->settings);
        const struct settings *next = services_derive_settings(s, settings_as_configured(current));
        relay_use_settings(s->relay, next);
        settings_publish(s->env->settings, next);
        settings_release(current);
    }
    runner_await_settings(s->runner, !is_read);
}

static void on_registry_changed(struct task *task)
{
    struct services *s = CONTAINER_OF(task, struct services, registry_change);
    s->is_registry_change_posted = false;
    if (!s->is_stopped) {
        follow_registry(s);
    }
}

static void on_registry_change(void *services)
{
    struct services *s = services;
    if (!atomic_exchange(&s->is_registry_change_posted, true)) {
        mailbox_post(s->mailbox, &s->registry_change, on_registry_changed);
    }
}

/* The gate holds everything until this is done. */
static void follow_failover(struct services *s)
{
    if (!gate_posture(s->gate).is_moving) {
        return;
    }
    const struct settings *current = settings_acquire(s->env->settings);
    const struct settings *next = services_derive_settings(s, settings_as_configured(current));
    settings_publish(s->env->settings, settings_retain(next));
    relay_fail_over(s->relay, next);
    cluster_monitor_hurry(s->cluster_monitor);
    gate_confirm_failover(s->gate, next);
    settings_release(next);
    settings_release(current);
}

static void on_gate_changed(struct task *task)
{
    struct services *s = CONTAINER_OF(task, struct services, gate_change);
    s->is_gate_change_posted = false;
    if (!s->is_stopped) {
        follow_failover(s);
    }
}

static void on_gate_change(void *services, bool has_closed)
{
    struct services *s = services;
    relay_on_gate_change(s->relay, has_closed);
    if (!atomic_exchange(&s->is_gate_change_posted, true)) {
        mailbox_post(s->mailbox, &s->gate_change, on_gate_changed);
    }
}

void services_init(struct services *s)
{
    const struct context *env = s->env;
    const struct client *client = cluster_monitor_client(s->cluster_monitor);
    struct relay *relay = s->relay;
    s->store_monitor = store_monitor_new(env);
    s->ledger = ledger_new(env, client);
    s->registry = registry_new(env, s->ledger, on_registry_change, s);
    s->gate = gate_new(env, s->ledger, on_gate_change, s);
    follow_failover(s);
    s->restart_check = restart_check_new(env, client, s->gate);
    s->gate_filter = gate_filter_new(env, s->gate, s->restart_check);
    s->runner = runner_new(env);
    s->fleet = fleet_new(env, s->runner);
    runner_set_gate(s->runner, s->gate);
    s->gate_commands = gate_commands_new(env, client, s->gate, s->ledger, s->fleet);
    s->group_monitor = group_monitor_new(env, client, s->ledger);
    s->reset_observer = reset_observer_new(env, s->ledger);
    s->guard = guard_new(env, s->ledger, s->group_monitor,
                         (struct guard_queues){s->runner, has_group, s->fleet});
    s->queue_frontends = queue_frontends_new(env, s->fleet);

    relay_add_gate_hook(relay, gate_filter_hook(s->gate_filter));
    relay_add_filter(relay, queue_frontends_lanes_filter(s->queue_frontends));
    relay_add_filter(relay, dead_letter_topics_filter());
    relay_add_filter(relay, producer_ids_filter());
    relay_add_filter(relay, queue_frontends_settings_filter(s->queue_frontends));
    relay_add_filter(relay, reset_observer_filter(s->reset_observer));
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
    follow_failover(s);
    restart_check_start(s->restart_check);
    ledger_start(s->ledger);
    registry_start(s->registry);
    follow_registry(s);
    group_monitor_start(s->group_monitor);
    runner_start(s->runner, cluster_monitor_client(s->cluster_monitor));
    queue_frontends_start(s->queue_frontends);
    gate_commands_start(s->gate_commands);
    return fleet_start(s->fleet, failure);
}

void services_stop(struct services *s)
{
    s->is_stopped = true;
    store_monitor_hurry(s->store_monitor);
    restart_check_stop(s->restart_check);
    gate_commands_stop(s->gate_commands);
    fleet_close(s->fleet);
    runner_stop(s->runner);
    fleet_stop(s->fleet);
    gate_stop(s->gate);
    group_monitor_stop(s->group_monitor);
    registry_stop(s->registry);
    ledger_stop(s->ledger);
}

void services_fini(struct services *s)
{
    mailbox_run(s->mailbox); /* it may hold the changes of the gate and the registry */
    queue_frontends_free(s->queue_frontends);
    runner_free(s->runner);
    fleet_free(s->fleet);
    guard_free(s->guard);
    reset_observer_free(s->reset_observer);
    group_monitor_free(s->group_monitor);
    gate_commands_free(s->gate_commands);
    gate_filter_free(s->gate_filter);
    restart_check_free(s->restart_check);
    gate_free(s->gate);
    registry_free(s->registry);
    json_decref(s->queue_entries);
    ledger_free(s->ledger);
    store_monitor_free(s->store_monitor);
}
