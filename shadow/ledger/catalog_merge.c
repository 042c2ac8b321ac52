/* How the catalog takes in what the store has, which other instances write to as well. */
#include "policy/drift.h"
#include "shadow/ledger/catalog.h"

/* One that has not been saved yet is the youngest. */
static int64_t birth_of(const struct topic_baseline *r)
{
    return r->born_at_ms != 0 ? r->born_at_ms : INT64_MAX;
}

static bool is_same_log(const struct topic_facts *a, const struct topic_facts *b)
{
    return !a->gone && !b->gone && uuid_equal(a->id, b->id);
}

static struct topic_baseline keep_stronger(const struct policy_settings *policy,
                                           const struct topic_baseline *base,
                                           const struct topic_baseline *later)
{
    struct topic_facts baseline = topic_baseline_baseline(base);
    struct topic_facts next = drift_keep_stronger(policy, &baseline, &later->facts);
    struct topic_baseline result = topic_baseline_copy(base);
    if (later->facts.gone ||
        (baseline.gone && next.partition_count != later->facts.partition_count)) {
        return result; /* if that is out of date, the scanner will see it */
    }
    topic_baseline_revise(&result, &next, is_same_log(&baseline, &next));
    result.gone_at_ms = 0;
    result.drift_digest = later->drift_digest;
    result.drift_since_ms = later->drift_since_ms;
    if (is_same_log(&next, &later->facts)) {
        topic_baseline_take_offsets(&result, &later->facts, later->offsets_at_ms);
        result.marker = later->marker;
        result.is_replaced |= later->is_replaced;
        json_decref(result.others);
        result.others = json_incref(later->others);
    }
    return result;
}

/* One record from two that were kept apart. Of two with the same birth, the one that was eased
 * last holds a decision that the other missed, and wins. Otherwise nobody decided on the
 * difference, and `later` counts only where it is not drift from the other. */
static struct topic_baseline record_reconcile(const struct policy_settings *policy,
                                              const struct topic_baseline *earlier,
                                              const struct topic_baseline *later)
{
    struct topic_baseline result;
    if (birth_of(later) < birth_of(earlier)) {
        result = keep_stronger(policy, later, earlier);
    } else if (birth_of(later) > birth_of(earlier) || later->eased_at_ms == earlier->eased_at_ms) {
        result = keep_stronger(policy, earlier, later);
    } else {
        result = topic_baseline_copy(later->eased_at_ms > earlier->eased_at_ms ? later : earlier);
    }
    result.changed_at_ms =
        (earlier->changed_at_ms > later->changed_at_ms ? earlier : later)->changed_at_ms;
    return result;
}

/* An observation in the store has no offsets, so those that were seen here stay. */
static void take_observation(struct catalog_entry *e, struct catalog_entry *stored)
{
    struct topic_facts *seen = &stored->seen;
    if (e->seen.partitions != NULL && seen->partitions != NULL && is_same_log(&e->seen, seen)) {
        for (int32_t i = 0; i < seen->partition_count && i < e->seen.partition_count; i++) {
            seen->partitions[i].start_offset = e->seen.partitions[i].start_offset;
            seen->partitions[i].end_offset = e->seen.partitions[i].end_offset;
        }
    }
    topic_baseline_free_facts(&e->seen);
    json_decref(e->seen_others);
    e->seen = *seen;
    e->seen_others = stored->seen_others;
    e->state = stored->state;
    e->deleted_id = stored->deleted_id;
    e->is_unreadable = false;
    *seen = (struct topic_facts){0};
    stored->seen_others = NULL;
}

/* Looks that began before another instance's decision or discovery are out of date. */
static void note_news(struct catalog_entry *e, const struct catalog_entry *stored,
                      const struct moment *m)
{
    const struct topic_baseline *theirs = &stored->record;
    bool is_first = !catalog_entry_has_record(e);
    if (theirs->changed_at_ms > e->record.changed_at_ms &&
        (!is_first || theirs->changed_at_ms > m->unix_ms - CATALOG_SETTLE_MS)) {
        e->changed_at_ms = m->now_ms - 1;
    }
    if (!is_first && (theirs->eased_at_ms > e->record.eased_at_ms ||
                      theirs->drift_digest != e->record.drift_digest)) {
        e->looked_at_ms = m->now_ms;
    }
}

static void reconcile(struct catalog *c, struct catalog_entry *e, struct catalog_entry *stored,
                      const struct moment *m)
{
    json_t *theirs = catalog_write_entry(stored, c->shares_observations);
    int64_t lead_ms = e->record.changed_at_ms - stored->record.changed_at_ms;
    bool is_ahead = lead_ms > 0 || (lead_ms == 0 && name_map_has(&c->unsaved, e->name));
    struct topic_baseline next = is_ahead
                                     ? record_reconcile(m->policy, &stored->record, &e->record)
                                     : record_reconcile(m->policy, &e->record, &stored->record);
    topic_baseline_fini(&e->record);
    e->record = next;
    if (stored->state != CATALOG_ENTRY_UNSEEN && (!is_ahead || e->state == CATALOG_ENTRY_UNSEEN)) {
        take_observation(e, stored);
    }
    json_t *ours = catalog_write_entry(e, c->shares_observations);
    if (json_equal(ours, theirs)) {
        name_map_remove(&c->unsaved, e->name);
        catalog_classify(c, e, m->policy);
    } else {
        catalog_mark_unsaved(c, e);
        catalog_review(c, e, m);
    }
    json_decref(ours);
    json_decref(theirs);
}

bool catalog_take_entry(struct catalog *c, json_t *object, int64_t revision, bool in_doubt,
                        const struct moment *m, struct failure *failure)
{
    struct catalog_entry stored;
    if (!catalog_read_entry(object, &stored, failure)) {
        return false;
    }
    struct catalog_entry *e = catalog_find_or_add(c, stored.record.facts.name);
    name_map_remove(&c->dropped, e->name);
    e->revision = revision;
    if (c->shares_observations) {
        note_news(e, &stored, m);
    } else {
        stored.state = CATALOG_ENTRY_UNSEEN;
    }
    if (catalog_entry_has_record(e) && (in_doubt || name_map_has(&c->unsaved, e->name))) {
        reconcile(c, e, &stored, m);
    } else {
        topic_baseline_fini(&e->record);
        e->record = stored.record;
        stored.record = (struct topic_baseline){0};
        if (stored.state != CATALOG_ENTRY_UNSEEN) {
            take_observation(e, &stored);
        }
        /* No review: instances whose rules differ would each correct the other's drift. */
        catalog_classify(c, e, m->policy);
    }
    catalog_entry_fini(&stored);
    return true;
}
