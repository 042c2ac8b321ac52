/* The fleet's life cycle, and the look-ups in its state. */
#include <unistd.h>

#include "base/clock.h"
#include "base/net/resolver.h"
#include "base/random.h"
#include "proxy/fleet/fleet_internal.h"
#include "shadow/runner/owner_epoch.h"
#include "shadow/runner/summary.h"

enum {
    CLOSING_POLL_US = 2000
};

static void find_metrics(struct fleet *fleet)
{
    static const struct metric_family families[] = {
        [FLEET_METRIC_INSTANCES] = {"holdfast_fleet_instances",
                                    METRIC_GAUGE,
                                    "Instances that can own queues.",
                                    {NULL}},
        [FLEET_METRIC_OWNED_GROUPS] = {"holdfast_fleet_owned_groups",
                                       METRIC_GAUGE,
                                       "Queue groups that this instance owns.",
                                       {NULL}},
        [FLEET_METRIC_UNOWNED_GROUPS] = {"holdfast_fleet_unowned_groups",
                                         METRIC_GAUGE,
                                         "Queue groups whose owner has gone.",
                                         {NULL}},
        [FLEET_METRIC_TAKEOVERS] = {"holdfast_fleet_takeovers_total",
                                    METRIC_COUNTER,
                                    "Groups that this instance came to own.",
                                    {NULL}},
        [FLEET_METRIC_HANDOVERS] = {"holdfast_fleet_handovers_total",
                                    METRIC_COUNTER,
                                    "Groups that this instance began to hand to another.",
                                    {NULL}},
        [FLEET_METRIC_LAPSES] = {"holdfast_fleet_lease_lapses_total",
                                 METRIC_COUNTER,
                                 "Times that this instance lost its lease, and so all its groups.",
                                 {NULL}},
        [FLEET_METRIC_FORWARDED] = {"holdfast_fleet_passed_calls_total",
                                    METRIC_COUNTER,
                                    "Requests and orders that were passed to another instance.",
                                    {NULL}},
        [FLEET_METRIC_PEER_CONNECTIONS] = {"holdfast_fleet_peer_connections",
                                           METRIC_GAUGE,
                                           "Connections on the peer port.",
                                           {NULL}},
        [FLEET_METRIC_PEER_FAILURES] =
            {"holdfast_fleet_peer_failures_total",
             METRIC_COUNTER,
             "Times that another instance could not be reached, or did not answer.",
             {NULL}},
        [FLEET_METRIC_PEER_REFUSALS] = {"holdfast_fleet_peer_refusals_total",
                                        METRIC_COUNTER,
                                        "Connections that the peer port turned away.",
                                        {NULL}},
    };
    for (size_t i = 0; i < FLEET_METRIC_COUNT; i++) {
        fleet->metrics[i] = metrics_series(fleet->env->metrics, &families[i], NULL);
    }
    fleet->group_limit = metrics_limit(fleet->env->metrics, "fleet.groups");
    fleet->memory_waits = metrics_limit(fleet->env->metrics, "limits.memory");
}

struct owned_group *owned_group_find(const struct fleet *fleet, struct slice group)
{
    struct owned_group *owned = NULL;
    HASH_FIND(hh, fleet->owned_groups, group.data, group.size, owned);
    return owned;
}

static struct group_epoch epoch_of(void *context, const char *group)
{
    struct fleet *fleet = context;
    struct group_epoch term = {0};
    pthread_mutex_lock(&fleet->lock);
    const struct owned_group *owned = owned_group_find(fleet, slice_of(group));
    if (owned != NULL && clock_monotonic_ms() < fleet->lease_end_ms) {
        term = (struct group_epoch){owned->term, owned->state != OWNED_GROUP_KEPT};
    }
    pthread_mutex_unlock(&fleet->lock);
    return term;
}

static uint64_t unfinished_elsewhere(void *context, struct slice topic)
{
    struct fleet *fleet = context;
    pthread_mutex_lock(&fleet->lock);
    const struct name_entry *backlog = name_map_find(&fleet->backlogs, topic);
    uint64_t unfinished = backlog != NULL ? (uint64_t)backlog->number : 0;
    pthread_mutex_unlock(&fleet->lock);
    return unfinished;
}

struct fleet *fleet_new(const struct context *env, struct runner *runner)
{
    struct fleet *fleet = mem_alloc(sizeof *fleet);
    const struct settings *settings = settings_acquire(env->settings);
    fleet->env = env;
    fleet->runner = runner;
    fleet->is_shared = store_is_shared(settings);
    if (fleet->is_shared) {
        fleet->owns_queues = settings->fleet.owns_queues;
        fleet->lease_ms = settings->fleet.lease_ms;
        random_fill(&fleet->peer_token, sizeof fleet->peer_token);
        pthread_mutex_init(&fleet->lock, NULL);
        membership_init(fleet);
        find_metrics(fleet);
        budget_init(&fleet->budget, env->metrics);
        fleet->reservations = lane_reservations_new(settings->queues.lane_count);
        fleet->resolver = resolver_new();
        fleet->remote_conns = remote_conns_new(env);
        loop_start(remote_conns_loop(fleet->remote_conns), "peers");
        runner_set_ownership(runner,
                             (struct owner_epoch_source){fleet, epoch_of, unfinished_elsewhere});
    } else if (settings->fleet.peer.port != 0 || !settings->fleet.owns_queues) {
        log_warn(env->log, "peer and fleet.own_queues do nothing without store.url");
    }
    settings_release(settings);
    return fleet;
}

bool fleet_is_shared(const struct fleet *fleet)
{
    return fleet->is_shared;
}

void fleet_add_filter(struct fleet *fleet, struct request_filter filter)
{
    remote_conns_add_filter(fleet->remote_conns, filter);
}

void fleet_on_loss(struct fleet *fleet, void (*evict)(void *context, const char *group),
                   void *context)
{
    fleet->evict = evict;
    fleet->evict_context = context;
}

bool fleet_start(struct fleet *fleet, struct failure *failure)
{
    if (!fleet->is_shared) {
        return true;
    }
    fleet->membership.settings = settings_acquire(fleet->env->settings);
    const struct fleet_settings *settings = &fleet->membership.settings->fleet;
    if (!peer_tls_init(&fleet->tls, fleet->membership.settings, failure)) {
        return failure_wrap(failure, "fleet.tls");
    }
    struct address at =
        settings->peer.port != 0 ? settings->peer : (struct address){"127.0.0.1", 0};
    struct address advertised = settings->advertise.host[0] != '\0' ? settings->advertise : at;
    if (fleet->owns_queues) {
        fleet->server = peer_server_open(fleet, &at, &at.port, failure);
        if (fleet->server == NULL) {
            return failure_wrap(failure, "peer");
        }
        advertised.port = advertised.port != 0 ? advertised.port : at.port;
    }
    membership_start(&fleet->membership, &advertised);
    return true;
}

void fleet_drain(struct fleet *fleet)
{
    if (fleet->is_shared) {
        fleet->is_draining = true;
        fleet_hurry(fleet);
    }
}

static bool is_handing_over(struct fleet *fleet, uint64_t round)
{
    pthread_mutex_lock(&fleet->lock);
    bool may_have_target =
        fleet->round_read <= round ||
        instances_least_loaded(&fleet->instances, UINT64_MAX, fleet->id, fleet->id) != NULL;
    bool is_busy = fleet->owned_groups != NULL && may_have_target && fleet->round_failed <= round;
    pthread_mutex_unlock(&fleet->lock);
    return is_busy;
}

void fleet_close(struct fleet *fleet)
{
    if (!fleet->is_shared) {
        return;
    }
    /* With no client of its own, an instance comes here before its handover has begun. */
    uint64_t round = fleet->round_begun;
    fleet_drain(fleet);
    uint64_t deadline_ms = clock_monotonic_ms() + fleet->lease_ms;
    while (is_handing_over(fleet, round) && clock_monotonic_ms() < deadline_ms) {
        usleep(CLOSING_POLL_US);
    }

    pthread_mutex_lock(&fleet->lock);
    fleet->is_closed = true;
    pthread_mutex_unlock(&fleet->lock);
    if (fleet->server != NULL) {
        peer_server_close(fleet->server);
    }
    while (fleet->loop_work_count > 0 || remote_conns_count(fleet->remote_conns) > 0) {
        usleep(CLOSING_POLL_US);
    }
}

void fleet_stop(struct fleet *fleet)
{
    if (fleet->is_shared) {
        executor_stop(fleet->membership.executor);
        loop_stop(remote_conns_loop(fleet->remote_conns));
    }
}

void fleet_free(struct fleet *fleet)
{
    if (fleet->is_shared) {
        remote_conns_free(fleet->remote_conns);
        resolver_free(fleet->resolver);
        lane_reservations_free(fleet->reservations);
        peer_tls_fini(&fleet->tls);
        ownership_fini(&fleet->ownership);
        free(fleet->instances.items);
        name_map_clear(&fleet->pending_groups);
        name_map_clear(&fleet->backlogs);
        executor_free(fleet->membership.executor);
        settings_release(fleet->membership.settings);
        pthread_mutex_destroy(&fleet->lock);
    }
    free(fleet);
}

struct runner *fleet_runner(const struct fleet *fleet)
{
    return fleet->runner;
}

const char *fleet_instance(const struct fleet *fleet)
{
    return fleet->is_shared ? fleet->env->instance_id : NULL;
}

bool fleet_has_group(struct fleet *fleet, struct slice group)
{
    return fleet->is_shared ? fleet_find_group(fleet, group, NULL) != FLEET_ROUTE_NOWHERE
                            : runner_knows_group(fleet->runner, group);
}

struct lane_reservations *fleet_lane_reservations(struct fleet *fleet)
{
    return fleet->reservations;
}

void fleet_hurry(struct fleet *fleet)
{
    executor_wake(fleet->membership.executor);
}

void fleet_request_owner(struct fleet *fleet, struct slice group)
{
    char *name = slice_to_string(group);
    pthread_mutex_lock(&fleet->lock);
    if (name_map_count(&fleet->pending_groups) < OWNERSHIP_GROUPS_MAX) {
        name_map_put(&fleet->pending_groups, name, "", 0);
    }
    pthread_mutex_unlock(&fleet->lock);
    free(name);
}

void backlog_add(struct name_map *backlogs, struct slice topic, uint64_t unfinished)
{
    char *name = slice_to_string(topic);
    const struct name_entry *known = name_map_find(backlogs, topic);
    name_map_put(backlogs, name, "",
                 (int64_t)(unfinished + (known != NULL ? (uint64_t)known->number : 0)));
    free(name);
}

/* Look-ups. */

bool fleet_has_ownership(struct fleet *fleet)
{
    return fleet->round_read > 0;
}

static enum fleet_route there(const struct instance *instance, struct instance *owner)
{
    if (owner != NULL) {
        *owner = *instance;
    }
    return FLEET_ROUTE_THERE;
}

enum fleet_route fleet_find_group(struct fleet *fleet, struct slice group, struct instance *owner)
{
    uint64_t now_ms = clock_monotonic_ms();
    enum fleet_route route = FLEET_ROUTE_IN_TRANSIT;
    pthread_mutex_lock(&fleet->lock);
    struct owned_group *owned = group.size > 0 ? owned_group_find(fleet, group) : NULL;
    if (owned == NULL) {
        const struct group_owner *group_owner = ownership_find_group(&fleet->ownership, group);
        const struct instance *instance =
            group_owner != NULL ? instances_find(&fleet->instances, group_owner->owner) : NULL;
        if (group_owner == NULL) {
            route = FLEET_ROUTE_NOWHERE;
        } else if (instance != NULL && !uuid_equal(instance->peer_token, fleet->peer_token)) {
            route = there(instance, owner);
        }
    } else if (owned->state == OWNED_GROUP_KEPT && now_ms < fleet->lease_end_ms) {
        owned->requested_ms = now_ms;
        route = FLEET_ROUTE_HERE;
    }
    pthread_mutex_unlock(&fleet->lock);
    return route;
}

enum fleet_route fleet_find_lane(struct fleet *fleet, struct uuid topic, int32_t lane,
                                 struct instance *owner)
{
    pthread_mutex_lock(&fleet->lock);
    const struct instance *instance =
        ownership_lane_owner(&fleet->ownership, &fleet->instances, topic, lane);
    enum fleet_route route = instance == NULL ? FLEET_ROUTE_NOWHERE
                             : uuid_equal(instance->peer_token, fleet->peer_token)
                                 ? FLEET_ROUTE_HERE
                                 : there(instance, owner);
    pthread_mutex_unlock(&fleet->lock);
    return route;
}

struct uuid *fleet_other_owners(struct fleet *fleet, struct arena *arena, size_t *count)
{
    pthread_mutex_lock(&fleet->lock);
    struct uuid *ids = arena_array(arena, fleet->instances.count, sizeof *ids);
    *count = 0;
    for (size_t i = 0; i < fleet->instances.count; i++) {
        const struct instance *instance = &fleet->instances.items[i];
        if (instance->group_count > 0 && !uuid_equal(instance->peer_token, fleet->peer_token)) {
            ids[(*count)++] = instance->id;
        }
    }
    pthread_mutex_unlock(&fleet->lock);
    return ids;
}

struct slice fleet_topic_name(struct fleet *fleet, struct uuid topic, struct arena *arena)
{
    size_t count = 0;
    pthread_mutex_lock(&fleet->lock);
    const struct lane_block *block = ownership_lane_blocks(&fleet->ownership, topic, &count);
    struct slice name = block != NULL ? arena_slice(arena, block->name) : SLICE_NULL;
    pthread_mutex_unlock(&fleet->lock);
    return name;
}
