#include "proxy/gate/groups.h"

#include "base/json.h"
#include "proxy/gate/filter.h"

struct gate_group *gate_groups_add(struct gate_group **groups, const char *name)
{
    struct gate_group *group = NULL;
    HASH_FIND_STR(*groups, name, group);
    json_t *as_utf8 = json_string(name);
    if (group == NULL && as_utf8 != NULL) {
        group = mem_alloc(sizeof *group);
        group->name = mem_string(name);
        HASH_ADD_KEYPTR(hh, *groups, group->name, strlen(name), group);
    }
    json_decref(as_utf8);
    return group;
}

void gate_groups_free(struct gate_group *groups)
{
    while (groups != NULL) {
        struct gate_group *group = groups;
        HASH_REMOVE(groups, group);
        name_map_clear(&group->topics);
        free(group->name);
        free(group);
    }
}

static void add_topic(struct gate_group *group, const char *topic, bool is_queue)
{
    if (is_queue || !name_map_has(&group->topics, topic)) {
        name_map_put(&group->topics, topic, "", is_queue);
    }
    group->has_queue |= is_queue;
}

static void add_subscription(const struct gate_command *cmd, struct gate_group *group,
                             const char *topic)
{
    struct slice name = slice_of(topic);
    struct slice suffix = slice_of(cmd->settings->queues.lane_suffix);
    if (strcmp(topic, SHARE_GROUP_MARK) == 0) {
        group->is_share = true;
    } else if (suffix.size > 0 && slice_ends_with(name, suffix) &&
               view_find(&cmd->check.live, topic) == NULL) {
        char *source = slice_to_string(slice_head(name, name.size - suffix.size));
        add_topic(group, source, true);
        free(source);
    } else if (name.size > 0) {
        add_topic(group, topic, false);
    }
}

static void add_facts(struct gate_group *group, const struct group_facts *facts)
{
    group->trouble = facts->trouble != NULL ? facts->trouble : group->trouble;
    group->is_share |= facts->is_share;
    group->committed = !facts->is_queue && facts->position_count > 0 ? facts : group->committed;
    for (size_t i = 0; i < facts->position_count; i++) {
        add_topic(group, facts->positions[i].topic, facts->is_queue);
    }
}

struct gate_group *gate_groups_new(struct gate_command *cmd)
{
    const struct cluster_check *check = gate_command_run_check(cmd);
    struct gate_group *groups = NULL;
    struct name_map waiting = gate_copy_waiting(cmd->gate);
    NAME_MAP_EACH (entry, &waiting) {
        struct gate_group *group = gate_groups_add(&groups, entry->text);
        CHECK(group != NULL);
        group->is_waiting = true;
        add_subscription(cmd, group, gate_waiting_topic(entry));
    }
    name_map_clear(&waiting);
    for (size_t i = 0; i < check->group_count; i++) {
        struct gate_group *group = gate_groups_add(&groups, check->groups[i].name);
        if (group != NULL) {
            add_facts(group, &check->groups[i]);
        }
    }
    return groups;
}

static bool is_served_here(const struct queue_settings *settings, const struct gate_group *group)
{
    bool is_known = group->has_queue;
    for (size_t i = 0; i < settings->rule_count; i++) {
        is_known = is_known || strcmp(settings->rules[i].group, group->name) == 0;
    }
    return settings->share == SHARE_AUTO ? is_known : settings->share == SHARE_SERVE;
}

enum offset_store gate_group_offset_store(const struct gate_command *cmd,
                                          const struct gate_group *group, const char *topic)
{
    const struct name_entry *read = name_map_find(&group->topics, slice_of(topic));
    if (read != NULL && read->number != 0) {
        return KEPT_BY_QUEUE;
    }
    if (!group->is_share) {
        return KEPT_AS_OFFSETS;
    }
    return is_served_here(&cmd->settings->queues, group) ? KEPT_BY_QUEUE : KEPT_BY_SHARE_GROUP;
}
