#include "policy/format1_defaults.h"

#include "policy/setting_table.h"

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

void format1_defaults_correct(const struct cluster_facts *cluster, const struct topic_facts *live,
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
