/* How the catalog takes in a change that passed the guard, without waiting to see it. */
#include "policy/setting_table.h"
#include "shadow/ledger/catalog.h"

static void note_change(struct catalog *c, struct catalog_entry *e, const struct moment *m)
{
    e->changed_at_ms = m->now_ms;
    e->is_predicted = false;
    e->record.changed_at_ms = topic_baseline_stamp(e->record.changed_at_ms, m->unix_ms);
    catalog_mark_unsaved(c, e);
    catalog_review(c, e, m);
}

static void note_easing(struct catalog_entry *e, const struct moment *m)
{
    e->record.eased_at_ms = topic_baseline_stamp(e->record.eased_at_ms, m->unix_ms);
}

static bool may_be_drift(const struct topic_facts *before, const struct topic_facts *after)
{
    return after->replicas < before->replicas ||
           after->partition_count != before->partition_count ||
           config_weakened(&before->config, &after->config,
                           before->overridden | after->overridden) != 0;
}

/* Changes the record and the observation alike, so that drift between them stays as it is. Returns
 * whether either changed. */
static bool apply_to_both(const struct catalog *c, struct catalog_entry *e,
                          const struct change *change, const struct cluster_facts *before,
                          const struct moment *m)
{
    struct topic_facts next = e->record.facts;
    change_apply_to_topic(change, before, &c->cluster, &next);
    bool changed = !topic_baseline_same_settings(&next, &e->record.facts) ||
                   next.replicas != e->record.facts.replicas;
    if (may_be_drift(&e->record.facts, &next)) {
        note_easing(e, m);
    }
    if (changed) {
        topic_baseline_revise(&e->record, &next, true);
    }
    if (e->state == CATALOG_ENTRY_LIVE) {
        next = e->seen;
        change_apply_to_topic(change, before, &c->cluster, &next);
        changed = changed || !topic_baseline_same_settings(&next, &e->seen);
        topic_baseline_assign_facts(&e->seen, &next);
    }
    return changed;
}

static void apply_to_brokers(struct catalog *c, const struct change *change, const struct moment *m)
{
    if (!change_is_of_config(change)) {
        return;
    }
    struct arena arena = {0};
    struct cluster_facts before = facts_copy_cluster(&c->cluster, &arena);
    change_apply_to_cluster(change, &c->cluster);
    c->cluster_changed_at_ms = m->now_ms;
    c->cluster_stamp_ms = topic_baseline_stamp(c->cluster_stamp_ms, m->unix_ms);
    c->cluster_is_unsaved = c->shares_observations;
    for (struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        if (catalog_entry_has_record(e) && !e->record.facts.gone &&
            e->state != CATALOG_ENTRY_ABSENT && apply_to_both(c, e, change, &before, m)) {
            note_change(c, e, m);
        }
    }
    arena_fini(&arena);
}

/* Whether the record is of an earlier topic of this name, whose loss nobody has accepted. It is
 * then the only proof of what that topic held, and outlasts whatever befalls a namesake. */
static bool proves_loss(const struct catalog_entry *e, const struct moment *m)
{
    struct arena arena = {0};
    struct findings drift = catalog_drift(e, m->policy, &arena);
    bool is_lost = findings_find(&drift, ACTION_DELETE_TOPIC, "topic") != NULL;
    arena_fini(&arena);
    return is_lost;
}

static bool is_sealed(const struct catalog *c, const struct catalog_entry *e)
{
    return catalog_is_frozen(c) && catalog_entry_has_record(e) && !e->record.facts.gone;
}

static void create(struct catalog *c, const struct change_outcome *done, const struct moment *m)
{
    struct topic_facts facts = {.name = done->change->resource.name, .id = done->topic_id};
    change_apply_to_topic(done->change, &c->cluster, &c->cluster, &facts);
    if (facts.partition_count < 1 || facts.partition_count > TOPIC_BASELINE_PARTITIONS_MAX) {
        return; /* the default is not known; the scanner will see what it was */
    }
    struct catalog_entry *e = catalog_find_or_add(c, facts.name);
    /* Another count has passed the guard only by an operator's leave. */
    if (is_sealed(c, e) ||
        (proves_loss(e, m) && facts.partition_count == e->record.facts.partition_count)) {
        e->look_due_ms = m->now_ms + 1;
        return;
    }
    facts.replicas = facts.replicas > 0 ? facts.replicas : 1;
    facts.recreated_at_ms = catalog_entry_has_record(e) ? m->unix_ms : 0;
    struct topic_baseline old = e->record;
    e->record = (struct topic_baseline){.born_at_ms = old.born_at_ms,
                                        .changed_at_ms = old.changed_at_ms,
                                        .eased_at_ms = old.eased_at_ms};
    topic_baseline_fini(&old);
    note_easing(e, m);
    topic_baseline_assign_facts(&e->record.facts, &facts);
    topic_baseline_assign_facts(&e->seen, &facts);
    e->state = CATALOG_ENTRY_LIVE;
    e->look_due_ms = m->now_ms + 1;
    note_change(c, e, m);
    e->is_predicted = facts.recreated_at_ms == 0;
}

static void delete_topic(struct catalog *c, struct catalog_entry *e, const struct moment *m)
{
    if (!is_sealed(c, e) && !proves_loss(e, m)) {
        /* A record takes on added replicas only once they have settled, which these never will. */
        if (e->state == CATALOG_ENTRY_LIVE && e->seen.replicas > e->record.facts.replicas) {
            e->record.facts.replicas = e->seen.replicas;
        }
        e->record.facts.gone = true;
        e->record.gone_at_ms = m->unix_ms;
        note_easing(e, m);
    }
    e->deleted_id = e->state == CATALOG_ENTRY_LIVE ? e->seen.id : e->record.facts.id;
    e->state = CATALOG_ENTRY_ABSENT;
    catalog_note_deletion(c, e->name);
    topic_baseline_free_facts(&e->seen);
}

void catalog_apply(struct catalog *c, const struct change_outcome *done, const struct moment *m)
{
    const struct change *change = done->change;
    if (change->resource.kind == RESOURCE_BROKER || change->resource.kind == RESOURCE_CLUSTER) {
        apply_to_brokers(c, change, m);
        return;
    }
    if (change->resource.kind != RESOURCE_TOPIC ||
        !topic_name_is_valid(slice_of(change->resource.name))) {
        return;
    }
    if (change->kind == CHANGE_CREATE_TOPIC) {
        create(c, done, m);
        return;
    }
    struct catalog_entry *e = catalog_find(c, slice_of(change->resource.name));
    if (e == NULL || !catalog_entry_has_record(e)) {
        return;
    }
    if (change->kind == CHANGE_DELETE_TOPIC) {
        delete_topic(c, e, m);
        note_change(c, e, m);
        return;
    }
    e->look_due_ms = m->now_ms + 1;
    if (apply_to_both(c, e, change, &c->cluster, m)) {
        note_change(c, e, m);
    }
}
