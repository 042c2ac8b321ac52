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
    *action = (enum action)slice_index_in(name, action_names, ACTION_COUNT);
    return *action < ACTION_COUNT;
}

void action_list_names(struct buffer *out)
{
    for (enum action a = 0; a < ACTION_COUNT; a++) {
        buffer_format(out, "%s%s", a > 0 ? ", " : "", action_names[a]);
    }
}

static const char *const kind_names[] = {
    [RESOURCE_TOPIC] = "topic",
    [RESOURCE_GROUP] = "group",
    [RESOURCE_BROKER] = "broker",
    [RESOURCE_CLUSTER] = "cluster",
};

const char *resource_kind_name(enum resource_kind kind)
{
    CHECK(kind < COUNT_OF(kind_names));
    return kind_names[kind];
}

bool resource_kind_parse(const char *name, enum resource_kind *kind)
{
    *kind = (enum resource_kind)slice_index_in(slice_of(name), kind_names, COUNT_OF(kind_names));
    return *kind < COUNT_OF(kind_names);
}

bool resource_equal(struct resource a, struct resource b)
{
    return a.kind == b.kind && (a.kind == RESOURCE_CLUSTER || strcmp(a.name, b.name) == 0);
}
