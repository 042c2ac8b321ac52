#include "policy/facts.h"

#include <stdlib.h>

#include "policy/setting_table.h"

static int compare_name(const void *name, const void *topic)
{
    return strcmp(name, ((const struct topic_facts *)topic)->name);
}

const struct topic_facts *view_find(const struct view *v, const char *name)
{
    if (v->topic_count == 0) {
        return NULL;
    }
    return bsearch(name, v->topics, v->topic_count, sizeof *v->topics, compare_name);
}

static int compare_text(const void *name, const void *member)
{
    return strcmp(name, *(const char *const *)member);
}

bool view_is_blind_to(const struct view *v, const char *name)
{
    return v->unseen_count > 0 &&
           bsearch(name, v->unseen, v->unseen_count, sizeof *v->unseen, compare_text) != NULL;
}

int64_t facts_inherited(const struct cluster_facts *cluster, const struct broker_facts *broker,
                        enum setting s)
{
    if (config_has(&broker->dynamic, s)) {
        return broker->dynamic.values[s];
    }
    return config_get(config_has(&cluster->defaults, s) ? &cluster->defaults : &broker->fixed, s);
}

void facts_resolve(const struct cluster_facts *cluster, struct topic_facts *topic)
{
    for (enum setting s = 0; s < SETTING_COUNT && cluster->broker_count > 0; s++) {
        if ((topic->overridden & setting_bit(s)) != 0) {
            continue;
        }
        int64_t weakest = facts_inherited(cluster, &cluster->brokers[0], s);
        for (size_t i = 1; i < cluster->broker_count; i++) {
            weakest =
                setting_weakest(s, weakest, facts_inherited(cluster, &cluster->brokers[i], s));
        }
        config_set(&topic->config, s, weakest);
    }
}

int64_t facts_record_count(const struct topic_facts *topic)
{
    if (topic->partitions == NULL) {
        return -1;
    }
    int64_t count = 0;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        const struct partition_facts *p = &topic->partitions[i];
        if (p->start_offset < 0 || p->end_offset < p->start_offset ||
            __builtin_add_overflow(count, p->end_offset - p->start_offset, &count)) {
            return -1;
        }
    }
    return count;
}
