#include "proxy/gate/groups.h"

#include "base/json.h"
#include "proxy/gate/filter.h"

json_t *gate_groups_child(json_t *object, const char *name)
{
    if (json_object_get(object, name) == NULL) {
        json_object_set_new(object, name, json_object());
    }
    return json_object_get(object, name);
}

static void add_queue(json_t *group, const char *topic)
{
    gate_groups_child(gate_groups_child(group, "topics"), topic);
    gate_groups_child(gate_groups_child(group, "queues"), topic);
}

static void add_subscription(const struct gate_command *d, json_t *group, const char *topic)
{
    struct slice name = slice_of(topic);
    struct slice suffix = slice_of(d->settings->queues.lane_suffix);
    if (strcmp(topic, SHARE_GROUP_MARK) == 0) {
        json_object_set_new(group, "is_share", json_true());
    } else if (suffix.size > 0 && slice_ends_with(name, suffix) &&
               view_find(&d->inspection.live, topic) == NULL) {
        char *source = slice_to_string(slice_head(name, name.size - suffix.size));
        add_queue(group, source);
        free(source);
    } else {
        gate_groups_child(gate_groups_child(group, "topics"), topic);
    }
}

static void add_facts(json_t *group, const struct group_facts *facts)
{
    if (facts->trouble != NULL) {
        field_set_word(group, "trouble", facts->trouble);
    }
    if (facts->is_share) {
        json_object_set_new(group, "is_share", json_true());
    }
    for (size_t i = 0; i < facts->position_count; i++) {
        const struct group_position *p = &facts->positions[i];
        if (facts->is_queue) {
            add_queue(group, p->topic);
            continue;
        }
        char *partition = mem_format("%d", p->partition);
        field_set_number(gate_groups_child(gate_groups_child(group, "topics"), p->topic), partition,
                         p->offset);
        free(partition);
    }
}

json_t *gate_groups_new(struct gate_command *d)
{
    const struct cluster_check *in = gate_command_inspect(d);
    json_t *roster = json_object();
    json_t *waiting = gate_copy_waiting(d->gate);
    for (void *i = json_object_iter(waiting); i != NULL; i = json_object_iter_next(waiting, i)) {
        json_t *group = gate_groups_child(roster, json_object_iter_key(i));
        json_t *topics = json_object_iter_value(i);
        json_object_set_new(group, "is_waiting", json_true());
        for (void *k = json_object_iter(topics); k != NULL; k = json_object_iter_next(topics, k)) {
            add_subscription(d, group, json_object_iter_key(k));
        }
    }
    json_decref(waiting);
    for (size_t i = 0; i < in->group_count; i++) {
        add_facts(gate_groups_child(roster, in->groups[i].name), &in->groups[i]);
    }
    return roster;
}

static bool is_served_here(const struct queue_settings *settings, const char *name,
                           const json_t *group)
{
    bool is_known = json_object_get(group, "queues") != NULL;
    for (size_t i = 0; i < settings->rule_count; i++) {
        is_known = is_known || strcmp(settings->rules[i].group, name) == 0;
    }
    return settings->share == SHARE_AUTO ? is_known : settings->share == SHARE_SERVE;
}

enum offset_store gate_groups_offset_store(const struct gate_command *d, const char *name,
                                           const json_t *group, const char *topic)
{
    if (json_object_get(json_object_get(group, "queues"), topic) != NULL) {
        return KEPT_BY_QUEUE;
    }
    if (!field_flag(group, "is_share")) {
        return KEPT_AS_OFFSETS;
    }
    return is_served_here(&d->settings->queues, name, group) ? KEPT_BY_QUEUE : KEPT_BY_SHARE_GROUP;
}
