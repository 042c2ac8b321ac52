#include "policy/action.h"

const char *const action_names[ACTION_COUNT + 1] = {
    [ACTION_SHRINK_RETENTION] = "shrink-retention",
    [ACTION_RECREATE_TOPIC] = "recreate-topic",
    [ACTION_WEAKEN_REPLICATION] = "weaken-replication",
    [ACTION_DELETE_TOPIC] = "delete-topic",
    [ACTION_DELETE_RECORDS] = "delete-records",
    [ACTION_ADD_PARTITIONS] = "add-partitions",
    [ACTION_RESET_OFFSETS] = "reset-offsets",
    [ACTION_END_TRANSACTION] = "end-transaction",
    [ACTION_ALTER_CLUSTER] = "alter-cluster",
};

const char *action_name(enum action action)
{
    CHECK(action < ACTION_COUNT);
    return action_names[action];
}

bool action_parse(struct slice name, enum action *action)
{
    for (enum action a = 0; a < ACTION_COUNT; a++) {
        if (slice_is(name, action_names[a])) {
            *action = a;
            return true;
        }
    }
    return false;
}

void action_list_names(struct buffer *out)
{
    for (enum action a = 0; a < ACTION_COUNT; a++) {
        buffer_format(out, "%s%s", a > 0 ? ", " : "", action_names[a]);
    }
}

const char *resource_kind_name(enum resource_kind kind)
{
    static const char *const names[] = {
        [RESOURCE_TOPIC] = "topic",
        [RESOURCE_GROUP] = "group",
        [RESOURCE_BROKER] = "broker",
        [RESOURCE_CLUSTER] = "cluster",
    };
    CHECK(kind < COUNT_OF(names));
    return names[kind];
}

bool resource_equal(struct resource a, struct resource b)
{
    return a.kind == b.kind && (a.kind == RESOURCE_CLUSTER || strcmp(a.name, b.name) == 0);
}
