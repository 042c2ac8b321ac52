/* How a record gets the inherited values that were unknown or misread when it was written. */
#include "policy/format1_defaults.h"
#include "shadow/ledger/catalog.h"

static void correct(struct catalog *c, struct catalog_entry *e, const struct topic_facts *live,
                    const struct moment *m)
{
    struct topic_baseline *r = &e->record;
    if (!r->facts.may_be_misread || !c->cluster.has_first_listed || c->cluster.broker_count == 0) {
        return;
    }
    struct topic_facts before = r->facts;
    format1_defaults_correct(&c->cluster, live, &r->facts);
    if (!topic_baseline_same_settings(&before, &r->facts)) {
        /* Or another instance's copy, which may look stronger, would win when they are merged. */
        r->eased_at_ms = topic_baseline_stamp(r->eased_at_ms, m->unix_ms);
    }
    catalog_mark_unsaved(c, e);
}

static void fill_in(struct catalog *c, struct catalog_entry *e)
{
    struct config *recorded = &e->record.facts.config;
    uint64_t learnt = recorded->unknown & ~e->seen.config.unknown;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((learnt & ~e->seen.overridden & setting_bit(s)) != 0) {
            config_copy(recorded, &e->seen.config, s);
            catalog_mark_unsaved(c, e);
        }
    }
}

void catalog_complete_inherited(struct catalog *c, struct catalog_entry *e, const struct moment *m)
{
    if (!catalog_entry_has_record(e) || catalog_is_foreign(c)) {
        return;
    }
    if (e->state == CATALOG_ENTRY_LIVE) {
        correct(c, e, &e->seen, m);
        fill_in(c, e);
    } else if (e->state == CATALOG_ENTRY_ABSENT || e->record.facts.gone) {
        correct(c, e, NULL, m);
    }
}

void catalog_complete_gone(struct catalog *c, const struct moment *m)
{
    if (c->has_completed_gone || catalog_is_foreign(c)) {
        return;
    }
    c->has_completed_gone = true;
    for (struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        if (e->record.facts.gone) {
            catalog_complete_inherited(c, e, m);
        }
    }
}
