/* Closes the gate by itself, for the signs of a disaster that the ledger or the restart check has
 * seen. */
#include "shadow/gate/gate_internal.h"

void gate_watch_ledger(struct gate *g)
{
    struct arena arena = {0};
    pthread_mutex_lock(&g->lock);
    struct disaster_signs signs = ledger_disaster_signs(g->ledger, &g->state->topics, &arena);
    if (g->state->failover != NULL &&
        strcmp(signs.live_cluster_id, g->state->failover->left_cluster_id) == 0 &&
        strcmp(signs.live_cluster_id, g->state->cluster_id) != 0) {
        /* The scan is older than the failover. Each new connection checks for itself. */
        signs.live_cluster_id = "";
        signs.is_foreign = false;
    }
    bool is_calm = name_map_count(&signs.misshapen) == 0 && signs.live_cluster_id[0] != '\0';
    if (signs.is_foreign) {
        struct failure other =
            gate_other_cluster_cause(signs.recorded_cluster_id, signs.live_cluster_id);
        gate_close_by_itself(g, other.cause);
    } else if (is_calm && (g->is_alerting || g->is_observing)) {
        /* Where the gate only reports, `holdfast drift accept` is all that ends an alert. */
        gate_take_cluster_id(g, signs.recorded_cluster_id);
        name_map_clear(&g->alerts);
    }
    gate_close_topics(g, &signs);
    pthread_mutex_unlock(&g->lock);
    gate_see_cluster(g, slice_of(signs.live_cluster_id));
    name_map_clear(&signs.misshapen);
    name_map_clear(&signs.topic_ids);
    arena_fini(&arena);
}

void gate_see_rollback(struct gate *g, const char *cause)
{
    pthread_mutex_lock(&g->lock);
    gate_close_by_itself(g, cause);
    pthread_mutex_unlock(&g->lock);
}
