/* How the catalog follows what the cluster shows. */
#include "base/json.h"
#include "policy/drift.h"
#include "shadow/ledger/catalog.h"

enum {
    /* A broker that is restarting still counts, or inherited values would change with it. */
    BROKER_KEPT_MS = 24 * 60 * 60 * 1000,
};

static bool is_settling(uint64_t changed_at_ms, uint64_t now_ms)
{
    return changed_at_ms != 0 && now_ms < changed_at_ms + CATALOG_SETTLE_MS;
}

static const struct broker_facts *find_broker(const struct cluster_facts *cluster, int32_t node_id)
{
    for (size_t i = 0; i < cluster->broker_count; i++) {
        if (cluster->brokers[i].node_id == node_id) {
            return &cluster->brokers[i];
        }
    }
    return NULL;
}

static bool same_dynamic_levels(const struct cluster_facts *known, const struct cluster_facts *live)
{
    for (size_t i = 0; i < live->broker_count; i++) {
        const struct broker_facts *broker = find_broker(known, live->brokers[i].node_id);
        if (broker != NULL && !config_equal(&broker->dynamic, &live->brokers[i].dynamic)) {
            return false;
        }
    }
    return config_equal(&known->defaults, &live->defaults);
}

static bool cluster_lags(const struct catalog *c, const struct cluster_facts *live, uint64_t now_ms)
{
    return is_settling(c->cluster_changed_at_ms, now_ms) && !same_dynamic_levels(&c->cluster, live);
}

static bool topic_lags(const struct catalog *c, const struct catalog_entry *e,
                       const struct topic_snapshot *s, uint64_t now_ms)
{
    if (!is_settling(e->changed_at_ms, now_ms) || s->presence == TOPIC_UNKNOWN) {
        return false;
    }
    if (s->presence == TOPIC_ABSENT) {
        return e->state == CATALOG_ENTRY_LIVE;
    }
    if (e->state != CATALOG_ENTRY_LIVE) {
        return !topic_ids_differ(s->facts.id, e->deleted_id);
    }
    struct topic_facts live = s->facts;
    facts_resolve(&c->cluster, &live);
    return (!uuid_is_zero(live.id) && uuid_equal(live.id, e->deleted_id)) ||
           topic_ids_differ(live.id, e->seen.id) || !topic_baseline_same_settings(&live, &e->seen);
}

bool catalog_contradicts(const struct catalog *c, const struct cluster_snapshot *snapshot,
                         const struct cluster_facts *cluster, uint64_t now_ms)
{
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        const struct catalog_entry *e = catalog_find(c, slice_of(snapshot->topics[i].facts.name));
        if (e != NULL && topic_lags(c, e, &snapshot->topics[i], now_ms)) {
            return true;
        }
    }
    return cluster != NULL && cluster_lags(c, cluster, now_ms);
}

static bool same_brokers(const struct cluster_facts *a, const struct cluster_facts *b)
{
    for (size_t i = 0; i < a->broker_count; i++) {
        const struct broker_facts *broker = find_broker(b, a->brokers[i].node_id);
        if (broker == NULL || !config_equal(&broker->fixed, &a->brokers[i].fixed)) {
            return false;
        }
    }
    return a->broker_count == b->broker_count && same_dynamic_levels(a, b) &&
           a->default_partitions == b->default_partitions &&
           a->default_replicas == b->default_replicas &&
           a->auto_create_disabled == b->auto_create_disabled &&
           a->controllers_choose_partitions == b->controllers_choose_partitions &&
           a->controllers_choose_replicas == b->controllers_choose_replicas &&
           a->controller_min_in_sync == b->controller_min_in_sync &&
           a->has_first_listed == b->has_first_listed;
}

static void observe_brokers(struct catalog *c, const struct cluster_facts *live, uint64_t now_ms)
{
    struct cluster_facts next = *live;
    size_t room = live->broker_count + c->cluster.broker_count;
    next.brokers = mem_array(room, sizeof *next.brokers);
    for (size_t i = 0; i < live->broker_count; i++) {
        next.brokers[i] = live->brokers[i];
        next.brokers[i].seen_at_ms = now_ms;
    }
    for (size_t i = 0; i < c->cluster.broker_count; i++) {
        if (find_broker(live, c->cluster.brokers[i].node_id) == NULL &&
            now_ms < c->cluster.brokers[i].seen_at_ms + BROKER_KEPT_MS) {
            next.brokers[next.broker_count++] = c->cluster.brokers[i];
        }
    }
    c->cluster_is_unsaved |= c->shares_observations && !same_brokers(&next, &c->cluster);
    free(c->cluster.brokers);
    c->cluster = next;
}

static void observe_cluster_id(struct catalog *c, const char *id)
{
    if (id[0] == '\0' || (c->live_cluster_id != NULL && strcmp(c->live_cluster_id, id) == 0)) {
        return;
    }
    free(c->live_cluster_id);
    c->live_cluster_id = mem_string(id);
    c->cluster.broker_count = 0;
    c->cluster_changed_at_ms = 0;
    for (struct catalog_entry *e = c->entries; e != NULL && catalog_is_foreign(c);
         e = catalog_entry_next(e)) {
        e->changed_at_ms = 0; /* no broker of this cluster lags behind a change to another */
    }
    c->cluster_is_unsaved = c->shares_observations;
    if (c->cluster_id == NULL) {
        c->cluster_id = mem_string(id);
        c->head_is_unsaved = true;
    }
    struct arena arena = {0};
    if (catalog_is_foreign(c) && c->report_drift != NULL) {
        c->report_drift(c->context, (struct resource){RESOURCE_CLUSTER, ""},
                        catalog_cluster_drift(c, &arena));
    }
    arena_fini(&arena);
}

static void see_others(struct catalog_entry *e, const struct topic_snapshot *s)
{
    json_t *others = s->other_count > 0 ? json_object() : NULL;
    for (size_t i = 0; i < s->other_count; i++) {
        /* jansson leaves out what is not UTF-8, which a broker never sends. */
        json_object_set_new(others, s->others[i].name, json_string(s->others[i].value));
    }
    json_decref(e->seen_others);
    e->seen_others = others;
}

static void adopt_others(struct topic_baseline *r, const struct catalog_entry *e)
{
    json_decref(r->others);
    r->others = json_incref(e->seen_others);
}

struct topic_baseline catalog_as_seen(const struct catalog_entry *e, int64_t unix_ms)
{
    struct topic_baseline next = topic_baseline_copy(&e->record);
    if (e->state == CATALOG_ENTRY_LIVE) {
        topic_baseline_revise(&next, &e->seen,
                              !next.facts.gone && !next.is_replaced &&
                                  !topic_ids_differ(next.facts.id, e->seen.id));
        next.marker = next.marker.timestamp_ms != 0 ? next.marker : e->seen_marker;
        topic_baseline_take_offsets(&next, &e->seen, unix_ms);
        adopt_others(&next, e);
        next.gone_at_ms = 0;
    } else if (!next.facts.gone) {
        next.facts.gone = true;
        next.gone_at_ms = unix_ms;
    }
    return next;
}

static int64_t recreated_at(const struct catalog_entry *e, struct uuid id, int64_t unix_ms)
{
    if (e->state == CATALOG_ENTRY_LIVE && !topic_ids_differ(e->seen.id, id)) {
        return e->seen.recreated_at_ms;
    }
    const struct topic_facts *recorded = &e->record.facts;
    bool is_another = topic_ids_differ(recorded->id, id) ||
                      (recorded->gone && (uuid_is_zero(id) || uuid_is_zero(recorded->id)));
    return is_another ? unix_ms : recorded->recreated_at_ms;
}

/* While partitions move, Metadata lists their old and their new replicas together. */
static bool replicas_are_steady(const struct catalog_entry *e, const struct topic_facts *live,
                                uint64_t now_ms)
{
    for (int32_t i = 0; i < live->partition_count; i++) {
        if (live->partitions[i].in_sync < live->partitions[i].replicas) {
            return false;
        }
    }
    return e->state == CATALOG_ENTRY_LIVE && e->seen.replicas == live->replicas &&
           !is_settling(e->changed_at_ms, now_ms);
}

/* Returns whether the record changed. */
static bool follow_live(struct catalog_entry *e, bool may_add_replicas, const struct moment *m)
{
    struct topic_baseline *r = &e->record;
    struct topic_facts next = e->seen;
    bool is_same_log = catalog_entry_has_record(e) && !r->facts.gone;
    if (catalog_entry_has_record(e)) {
        struct topic_facts baseline = topic_baseline_baseline(r);
        next = drift_keep_stronger(m->policy, &baseline, &e->seen);
        if (baseline.gone && next.partition_count != e->seen.partition_count) {
            return false; /* it is back in another shape: the last record stands */
        }
        is_same_log = is_same_log && !topic_ids_differ(next.id, baseline.id);
        if (is_same_log && next.replicas > baseline.replicas && !may_add_replicas) {
            next.replicas = baseline.replicas;
        }
    }
    bool changed = !is_same_log || !uuid_equal(next.id, r->facts.id) ||
                   next.replicas != r->facts.replicas ||
                   !topic_baseline_same_settings(&next, &r->facts) ||
                   next.recreated_at_ms != r->facts.recreated_at_ms;
    if (changed) {
        topic_baseline_revise(r, &next, is_same_log);
        r->gone_at_ms = 0;
    }
    if (topic_ids_differ(r->facts.id, e->seen.id) || r->is_replaced) {
        return changed; /* the rest would be about an impostor */
    }
    changed = topic_baseline_take_offsets(r, &e->seen, m->unix_ms) || changed;
    changed |= r->others != e->seen_others && !json_equal(r->others, e->seen_others);
    adopt_others(r, e);
    return changed;
}

static bool same_health(const struct partition_facts *a, const struct partition_facts *b)
{
    return a->replicas == b->replicas && a->in_sync == b->in_sync && a->has_leader == b->has_leader;
}

static bool is_news(const struct catalog_entry *e, const struct topic_facts *live)
{
    const struct topic_facts *seen = &e->seen;
    if (e->state != CATALOG_ENTRY_LIVE || seen->partitions == NULL ||
        !uuid_equal(seen->id, live->id) || seen->replicas != live->replicas ||
        !topic_baseline_same_settings(seen, live)) {
        return true;
    }
    for (int32_t i = 0; i < live->partition_count; i++) {
        if (!same_health(&seen->partitions[i], &live->partitions[i])) {
            return true;
        }
    }
    return false;
}

static void share_observation(struct catalog *c, struct catalog_entry *e)
{
    if (c->shares_observations) {
        catalog_mark_unsaved(c, e);
    }
}

/* What a change of id shows on other clusters. Returns whether the record changed. */
static bool follow_identity(struct catalog_entry *e, enum log_identity identity,
                            const struct moment *m)
{
    struct topic_baseline *r = &e->record;
    bool was_replaced = r->is_replaced;
    if (identity == LOG_OTHER || identity == LOG_SAME) {
        r->is_replaced = identity == LOG_OTHER;
    }
    if (r->is_replaced && !was_replaced) {
        struct arena arena = {0};
        struct topic_facts baseline = topic_baseline_baseline(r);
        if (drift_find(m->policy, &baseline, NULL, &arena).count == 0) {
            topic_baseline_revise(r, &baseline, false); /* its deletion needed no approval */
        }
        arena_fini(&arena);
        return true;
    }
    return r->is_replaced != was_replaced;
}

static bool follow_marker(struct topic_baseline *r, const struct topic_snapshot *s)
{
    bool follows = !r->is_replaced && s->identity != LOG_NOT_COMPARED &&
                   s->identity != LOG_UNKNOWN && s->marker.timestamp_ms != r->marker.timestamp_ms;
    r->marker = follows ? s->marker : r->marker;
    return follows;
}

static void observe_present(struct catalog *c, struct catalog_entry *e,
                            const struct topic_snapshot *s, const struct moment *m)
{
    struct topic_facts live = s->facts;
    facts_resolve(&c->cluster, &live);
    live.recreated_at_ms = recreated_at(e, live.id, m->unix_ms);
    bool may_add_replicas = replicas_are_steady(e, &live, m->now_ms);
    if (is_news(e, &live)) {
        share_observation(c, e);
    }
    topic_baseline_assign_facts(&e->seen, &live);
    see_others(e, s);
    e->state = CATALOG_ENTRY_LIVE;
    e->record.is_internal = s->is_internal;
    e->seen_marker = s->identity != LOG_NOT_COMPARED ? s->marker : e->seen_marker;
    if (catalog_is_frozen(c) && catalog_entry_has_record(e)) {
        return;
    }
    bool changed = catalog_entry_has_record(e) && follow_identity(e, s->identity, m);
    changed |= follow_live(e, may_add_replicas, m);
    if (follow_marker(&e->record, s) || changed) {
        catalog_mark_unsaved(c, e);
    }
}

static void observe_absent(struct catalog *c, struct catalog_entry *e, const struct moment *m)
{
    struct arena arena = {0};
    if (e->state != CATALOG_ENTRY_ABSENT) {
        share_observation(c, e);
        catalog_note_deletion(c, e->name);
    }
    e->state = CATALOG_ENTRY_ABSENT;
    topic_baseline_free_facts(&e->seen);
    if (!e->record.facts.gone && !catalog_is_frozen(c) &&
        catalog_drift(e, m->policy, &arena).count == 0) {
        e->record.facts.gone = true;
        e->record.gone_at_ms = m->unix_ms;
        catalog_mark_unsaved(c, e);
    }
    arena_fini(&arena);
}

/* What a new topic inherits was worked out from the brokers' defaults as last read. */
static void correct_prediction(struct catalog *c, struct catalog_entry *e,
                               const struct topic_snapshot *s)
{
    struct topic_facts live = s->facts;
    facts_resolve(&c->cluster, &live);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (((live.overridden | e->record.facts.overridden) & setting_bit(setting)) == 0 &&
            config_has(&live.config, setting)) {
            config_set(&e->record.facts.config, setting, config_get(&live.config, setting));
            config_set(&e->seen.config, setting, config_get(&live.config, setting));
        }
    }
    e->is_predicted = false;
    catalog_mark_unsaved(c, e);
}

static void observe_topic(struct catalog *c, const struct topic_snapshot *s, const struct moment *m)
{
    /* Only a topic that exists gets an entry: a client may ask about any name. */
    struct catalog_entry *e = s->facts.partition_count > 0
                                  ? catalog_find_or_add(c, s->facts.name)
                                  : catalog_find(c, slice_of(s->facts.name));
    if (e == NULL || m->now_ms < e->looked_at_ms || m->now_ms <= e->changed_at_ms) {
        return; /* something newer is known */
    }
    e->looked_at_ms = m->now_ms;
    e->look_due_ms = e->look_due_ms > m->now_ms ? e->look_due_ms : 0;
    bool is_newly_unreadable = s->presence == TOPIC_UNKNOWN && !e->is_unreadable;
    e->is_unreadable = s->presence == TOPIC_UNKNOWN;
    if (e->is_predicted && e->state == CATALOG_ENTRY_LIVE && s->presence == TOPIC_PRESENT &&
        !topic_ids_differ(s->facts.id, e->seen.id)) {
        correct_prediction(c, e, s);
    }
    if (is_newly_unreadable || topic_lags(c, e, s, m->now_ms)) {
        e->look_due_ms = m->now_ms + 1;
    } else if (s->presence == TOPIC_PRESENT) {
        observe_present(c, e, s, m);
        catalog_review(c, e, m);
    } else if (s->presence == TOPIC_ABSENT && catalog_entry_has_record(e)) {
        observe_absent(c, e, m);
        catalog_review(c, e, m);
    } else if (s->presence == TOPIC_ABSENT) {
        catalog_remove(c, e);
    }
}

void catalog_observe(struct catalog *c, const struct cluster_snapshot *snapshot,
                     const struct cluster_facts *cluster, const struct moment *m)
{
    observe_cluster_id(c, snapshot->cluster_id);
    if (cluster != NULL && m->now_ms >= c->cluster_looked_at_ms &&
        !cluster_lags(c, cluster, m->now_ms)) {
        c->cluster_looked_at_ms = m->now_ms;
        observe_brokers(c, cluster, m->now_ms);
        catalog_complete_gone(c, m);
    }
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        observe_topic(c, &snapshot->topics[i], m);
    }
}

void catalog_believe(struct catalog *c, const struct cluster_snapshot *snapshot,
                     const struct cluster_facts *cluster, const struct moment *m)
{
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        struct catalog_entry *e = catalog_find(c, slice_of(snapshot->topics[i].facts.name));
        if (e != NULL && e->changed_at_ms < m->now_ms) {
            e->changed_at_ms = e->looked_at_ms = 0;
        }
    }
    if (c->cluster_changed_at_ms < m->now_ms) {
        c->cluster_changed_at_ms = c->cluster_looked_at_ms = 0;
    }
    catalog_observe(c, snapshot, cluster, m);
}

/* Returns whether anything differed. */
static bool take_health(struct topic_facts *seen, const struct topic_facts *shape)
{
    bool differed = false;
    for (int32_t i = 0; i < seen->partition_count; i++) {
        struct partition_facts *p = &seen->partitions[i];
        const struct partition_facts *now = &shape->partitions[i];
        differed = differed || !same_health(p, now);
        p->replicas = now->replicas;
        p->in_sync = now->in_sync;
        p->has_leader = now->has_leader;
    }
    return differed;
}

void catalog_quick_scan(struct catalog *c, const struct topic_snapshot *shape,
                        const struct moment *m)
{
    struct catalog_entry *e = catalog_find_or_add(c, shape->facts.name);
    const struct topic_facts *seen = &e->seen;
    e->listed_at_ms = m->now_ms;
    if (e->is_unreadable || shape->presence != TOPIC_PRESENT) {
        return; /* left to the routine looks */
    }
    bool is_known = e->state == CATALOG_ENTRY_LIVE && uuid_equal(seen->id, shape->facts.id) &&
                    seen->partition_count == shape->facts.partition_count &&
                    seen->partitions != NULL;
    if (is_known && take_health(&e->seen, &shape->facts)) {
        share_observation(c, e);
        catalog_review(c, e, m);
    }
    if (!is_known || seen->replicas != shape->facts.replicas) {
        e->look_due_ms = m->now_ms;
    }
}

bool catalog_wants_look(const struct catalog_entry *e, uint64_t quick_scan_at_ms,
                        uint64_t pass_began_ms)
{
    if (e->look_due_ms != 0) {
        return true;
    }
    if (e->listed_at_ms != quick_scan_at_ms) {
        if (e->state == CATALOG_ENTRY_LIVE && !e->is_unreadable) {
            return true; /* it seems to have vanished */
        }
        if (e->record.facts.gone && e->state != CATALOG_ENTRY_LIVE && e->record.drift_digest == 0) {
            return false;
        }
    }
    return e->looked_at_ms < pass_began_ms;
}
