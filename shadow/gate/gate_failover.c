/*
 * How an instance follows a failover. The configuration file goes on naming the old cluster, so the
 * settings that holdfast runs with are derived from the file's and the gate's state.
 */
#include "base/clock.h"
#include "base/json.h"
#include "shadow/gate/gate_internal.h"

static struct topic_alias_table copy_aliases(struct topic_alias_table table, bool is_reversed,
                                             struct arena *arena)
{
    struct topic_alias_table copy = {arena_array(arena, table.count, sizeof *copy.items),
                                     table.count};
    for (size_t i = 0; i < table.count; i++) {
        const struct topic_alias *alias = &table.items[i];
        copy.items[i] = is_reversed ? (struct topic_alias){alias->to, alias->from} : *alias;
    }
    topic_alias_sort(copy);
    return copy;
}

static void override_upstream(struct settings *s, const struct gate_state *state)
{
    struct upstream_settings *upstream = &s->upstream;
    const struct failover_record *failover = state->failover;
    if (upstream->expect_cluster_id != NULL &&
        name_map_has(&state->left, upstream->expect_cluster_id)) {
        upstream->expect_cluster_id = arena_string(&s->arena, slice_of(failover->cluster_id));
    }
    if (!gate_state_overrides(state, upstream)) {
        return;
    }
    upstream->bootstrap =
        arena_array(&s->arena, name_map_count(&failover->bootstrap), sizeof *upstream->bootstrap);
    upstream->bootstrap_count = 0;
    NAME_MAP_EACH (address, &failover->bootstrap) {
        CHECK(address_parse(&upstream->bootstrap[upstream->bootstrap_count++], address->name, false,
                            &(struct failure){""}));
    }
}

const struct settings *gate_apply_failover(struct gate *g, const struct settings *configured)
{
    struct gate_state *state = gate_current_state(g);
    const struct failover_record *failover = state->failover;
    if (failover == NULL) {
        gate_state_release(state);
        return settings_retain(configured);
    }
    struct settings *s = settings_derive(configured);
    s->failover = (struct failover_settings){failover->serial, failover->count,
                                             copy_aliases(failover->aliases, false, &s->arena),
                                             copy_aliases(failover->aliases, true, &s->arena)};
    override_upstream(s, state);
    gate_state_release(state);
    return s;
}

void gate_confirm_failover(struct gate *g, const struct settings *in_use)
{
    char text[ADDRESS_TEXT_SIZE];
    log_info(g->env->log, "following the last failover",
             log_text("upstream", address_format(&in_use->upstream.bootstrap[0], text)));
    pthread_mutex_lock(&g->lock);
    g->followed_failover = in_use->failover.serial;
    gate_publish(g, gate_state_retain(g->state), false);
    pthread_mutex_unlock(&g->lock);
}

void gate_add_failover_status(const struct gate *g, json_t *status, json_t *warnings)
{
    const struct failover_record *failover = g->state->failover;
    if (failover == NULL) {
        return;
    }
    const char *address = failover->bootstrap.first->name;
    field_set_number(status, "failed_over_unix_ms", failover->serial);
    field_set_word(status, "failed_over_to", address);
    const struct settings *settings = settings_acquire(g->env->settings);
    if (gate_state_overrides(g->state, &settings_as_configured(settings)->upstream)) {
        char time[CLOCK_TEXT_SIZE];
        field_append_format(warnings,
                            "upstream.bootstrap has no effect, since the failover of %s left that "
                            "cluster. To stay on this one, set it to %s.",
                            clock_format(failover->serial, time), address);
    }
    settings_release(settings);
}
