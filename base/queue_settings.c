#include "base/queue_settings.h"

#include <string.h>

const struct queue_rule *queue_rule_find(const struct queue_settings *settings, const char *group,
                                         const char *topic)
{
    for (size_t i = 0; i < settings->rule_count; i++) {
        const struct queue_rule *rule = &settings->rules[i];
        if (strcmp(rule->group, group) == 0 &&
            (rule->topic == NULL || strcmp(rule->topic, topic) == 0)) {
            return rule;
        }
    }
    return &settings->defaults;
}
