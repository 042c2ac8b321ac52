/*
 * How a record gets the inherited values that were unknown or misread when it was written.
 *
 * The holdfast that wrote format 1 gave a topic the first synonym that a broker listed, such as
 * log.retention.hours where log.retention.ms is in effect, and Kafka's built-in default for a
 * setting that the broker listed under no name of Kafka's. Only a recorded value that this mistake
 * accounts for is replaced, so real drift stays drift.
 */
#include "policy/setting_table.h"
#include "shadow/ledger/catalog.h"

/* The weakest broker's value, each way that it can be read. */
struct readings {
    int64_t misread;      /* what format 1 would record now */
    int64_t misread_file; /* the same, were no dynamic default set */
    int64_t file;
};

static struct readings read_broker(const struct cluster_facts *cluster,
                                   const struct broker_facts *broker, enum setting s)
{
    int64_t listed = config_get(&broker->first_listed, s);
    struct readings r = {listed, listed, config_get(&broker->fixed, s)};
    if (config_has(&broker->dynamic, s)) {
        r.misread = broker->dynamic.values[s];
    } else if (config_has(&cluster->defaults, s) && !cluster->takes_cluster_properties) {
        r.misread = cluster->defaults.values[s];
    }
    return r;
}

static struct readings read_brokers(const struct cluster_facts *cluster, enum setting s)
{
    struct readings weakest = read_broker(cluster, &cluster->brokers[0], s);
    for (size_t i = 1; i < cluster->broker_count; i++) {
        struct readings r = read_broker(cluster, &cluster->brokers[i], s);
        weakest = (struct readings){setting_weakest(s, weakest.misread, r.misread),
                                    setting_weakest(s, weakest.misread_file, r.misread_file),
                                    setting_weakest(s, weakest.file, r.file)};
    }
    return weakest;
}

void catalog_correct_format1(const struct cluster_facts *cluster, const struct topic_facts *live,
                             struct topic_facts *recorded)
{
    CHECK(cluster->has_first_listed && cluster->broker_count > 0);
    struct config defaults = facts_with_defaults(cluster, &(struct config){0});
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((recorded->overridden & setting_bit(s)) != 0) {
            continue;
        }
        struct readings r = read_brokers(cluster, s);
        int64_t value = config_get(&recorded->config, s);
        bool live_inherits = live != NULL && (live->overridden & setting_bit(s)) == 0;
        if (value == r.misread && live_inherits) {
            config_copy(&recorded->config, &live->config, s);
        } else if (value == r.misread && (config_has(&defaults, s) || setting_row(s)->universal)) {
            config_copy(&recorded->config, &defaults, s);
        } else if (value == r.misread_file && r.file != value) {
            config_set(&recorded->config, s, r.file);
        }
    }
    recorded->may_be_misread = false;
}

static void correct(struct catalog *c, struct catalog_entry *e, const struct topic_facts *live,
                    const struct moment *m)
{
    struct topic_baseline *r = &e->record;
    if (!r->facts.may_be_misread || !c->cluster.has_first_listed || c->cluster.broker_count == 0) {
        return;
    }
    struct topic_facts before = r->facts;
    catalog_correct_format1(&c->cluster, live, &r->facts);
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
