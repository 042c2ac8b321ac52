#include "proxy/guard/api_table.h"

#include <inttypes.h>

#include "policy/format.h"

const char *guarded_api_name(struct arena *arena, struct slice name)
{
    char *text = arena_string(arena, name);
    for (size_t i = 0; i < name.size; i++) {
        if (text[i] == '\0') {
            text[i] = '\x7f';
        }
    }
    return text;
}

const char *guarded_api_keep(struct arena *arena, struct buffer *text)
{
    const char *kept = guarded_api_name(arena, buffer_slice(text));
    buffer_fini(text);
    return kept;
}

bool guarded_api_is_internal(struct slice topic)
{
    return slice_is(topic, "__consumer_offsets") || slice_is(topic, "__transaction_state") ||
           slice_is(topic, "__share_group_state");
}

static struct change about(const struct request_items *list, const struct item *item,
                           enum change_kind kind, enum resource_kind resource)
{
    return (struct change){
        .kind = kind,
        .resource = {resource, resource == RESOURCE_CLUSTER
                                   ? ""
                                   : guarded_api_name(list->arena, item->entry->name)},
        .partition = list->depth == DEPTH_PARTITION ? (int32_t)item->part->index : NO_PARTITION,
    };
}

static bool plain(struct change *c, enum action action, const char *key, const char *value)
{
    c->kind = CHANGE_PLAIN;
    c->action = action;
    c->key = key;
    c->value = value;
    return true;
}

static void read_edits(const struct request_items *list, const struct item *item, struct change *c)
{
    struct admin_list configs = item->part->configs;
    struct config_edit *edits = arena_array(list->arena, configs.count, sizeof *edits);
    for (size_t i = 0; i < configs.count; i++) {
        const struct admin_part *p = &configs.parts[i];
        edits[i] =
            (struct config_edit){p->name, p->value, (enum edit_operation)p->config_operation};
    }
    c->edits = edits;
    c->edit_count = configs.count;
}

/* These settings make a share group skip records, or give up on them sooner. */
static bool read_group_config(const struct request_items *list, const struct item *item,
                              struct change *c)
{
    static const char *const keys[] = {"share.auto.offset.reset", "share.delivery.count.limit",
                                       "share.isolation.level",
                                       "errors.deadletterqueue.topic.name"};
    struct buffer text = {0};
    buffer_format(&text, "%s", list->key == API_ALTER_CONFIGS ? "replaced" : "changed");
    bool states = list->key == API_ALTER_CONFIGS;
    for (size_t i = 0; i < item->part->configs.count; i++) {
        const struct admin_part *p = &item->part->configs.parts[i];
        for (size_t k = 0; k < COUNT_OF(keys); k++) {
            if (slice_is(p->name, keys[k])) {
                buffer_format(&text, " %s=%.*s", keys[k], SLICE_ARGS(p->value));
                states = true;
            }
        }
    }
    *c = about(list, item, CHANGE_PLAIN, RESOURCE_GROUP);
    return plain(c, ACTION_RESET_OFFSETS, "settings", guarded_api_keep(list->arena, &text)) &&
           states;
}

static bool read_config(const struct request_items *list, const struct item *item, struct change *c)
{
    enum change_kind kind =
        list->key == API_ALTER_CONFIGS ? CHANGE_REPLACE_CONFIG : CHANGE_EDIT_CONFIG;
    switch (item->part->resource_type) {
    case CONFIG_OF_TOPIC:
        *c = about(list, item, kind, RESOURCE_TOPIC);
        break;
    case CONFIG_OF_BROKER:
        *c =
            about(list, item, kind, item->part->name.size > 0 ? RESOURCE_BROKER : RESOURCE_CLUSTER);
        break;
    case CONFIG_OF_GROUP:
        return read_group_config(list, item, c);
    default:
        return false;
    }
    read_edits(list, item, c);
    return true;
}

static bool read_creation(const struct request_items *list, const struct item *item,
                          struct change *c)
{
    const struct admin_part *p = item->part;
    *c = about(list, item, CHANGE_CREATE_TOPIC, RESOURCE_TOPIC);
    read_edits(list, item, c);
    c->partition_count = (int32_t)p->num_partitions;
    c->replicas = (int32_t)p->replication_factor;
    for (size_t i = 0; i < p->assignments.count; i++) {
        int32_t replicas = (int32_t)int32_list_count(p->assignments.parts[i].broker_ids);
        c->partition_count = (int32_t)p->assignments.count;
        c->replicas = i == 0 || replicas < c->replicas ? replicas : c->replicas;
    }
    return true;
}

static bool read_deletion(const struct request_items *list, const struct item *item,
                          struct change *c)
{
    *c = about(list, item, CHANGE_DELETE_TOPIC, RESOURCE_TOPIC);
    if (item->part->name.data == NULL) {
        char id[UUID_TEXT_SIZE];
        c->resource.name = guarded_api_name(list->arena, slice_of(uuid_format(item->part->id, id)));
    }
    return true;
}

static bool read_growth(const struct request_items *list, const struct item *item, struct change *c)
{
    *c = about(list, item, CHANGE_ADD_PARTITIONS, RESOURCE_TOPIC);
    c->partition_count = (int32_t)item->part->num_partitions;
    return true;
}

static bool read_truncation(const struct request_items *list, const struct item *item,
                            struct change *c)
{
    *c = about(list, item, CHANGE_DELETE_RECORDS, RESOURCE_TOPIC);
    c->offset = item->part->offset;
    return true;
}

/* A null list cancels, which leaves the partition with the replicas that it had. */
static bool read_reassignment(const struct request_items *list, const struct item *item,
                              struct change *c)
{
    *c = about(list, item, CHANGE_REASSIGN, RESOURCE_TOPIC);
    c->replicas = (int32_t)int32_list_count(item->part->replicas);
    c->cancels = item->part->replicas.packed.data == NULL;
    return true;
}

static bool read_election(const struct request_items *list, const struct item *item,
                          struct change *c)
{
    if (list->request.election_type == ELECTION_PREFERRED) {
        return false;
    }
    *c = about(list, item, CHANGE_PLAIN,
               list->depth == DEPTH_REQUEST ? RESOURCE_CLUSTER : RESOURCE_TOPIC);
    return plain(c, ACTION_WEAKEN_REPLICATION, "election", "unclean");
}

static bool read_group_deletion(const struct request_items *list, const struct item *item,
                                struct change *c)
{
    *c = about(list, item, CHANGE_PLAIN, RESOURCE_GROUP);
    return plain(c, ACTION_RESET_OFFSETS, "offsets", "deleted with the group");
}

static void list_partitions(struct buffer *text, struct admin_list topics, bool with_offsets)
{
    for (size_t i = 0; i < topics.count; i++) {
        const struct admin_part *topic = &topics.parts[i];
        buffer_format(text, " %.*s", SLICE_ARGS(topic->name));
        for (size_t k = 0; k < topic->items.count; k++) {
            buffer_format(text, "%c%" PRId64, k == 0 ? ':' : ',', topic->items.parts[k].index);
            if (with_offsets) {
                buffer_format(text, "=%" PRId64, topic->items.parts[k].start_offset);
            }
        }
    }
}

static bool read_offsets(const struct request_items *list, const struct item *item,
                         struct change *c)
{
    bool moved = list->key == API_ALTER_SHARE_GROUP_OFFSETS;
    struct buffer text = {0};
    buffer_format(&text, "%s", moved ? "moved to" : "deleted for");
    list_partitions(&text, item->part->items, moved);
    *c = about(list, item, CHANGE_PLAIN, RESOURCE_GROUP);
    return plain(c, ACTION_RESET_OFFSETS, "offsets", guarded_api_keep(list->arena, &text));
}

static bool read_markers(const struct request_items *list, const struct item *item,
                         struct change *c)
{
    struct buffer text = {0};
    for (size_t i = 0; i < item->part->items.count; i++) {
        const struct admin_part *marker = &item->part->items.parts[i];
        buffer_format(&text, "%s%s for producer %" PRId64 " on", i > 0 ? ", " : "",
                      marker->transaction_result != 0 ? "committed" : "aborted",
                      marker->producer_id);
        list_partitions(&text, marker->items, false);
    }
    *c = about(list, item, CHANGE_PLAIN, RESOURCE_CLUSTER);
    return plain(c, ACTION_END_TRANSACTION, "transaction", guarded_api_keep(list->arena, &text));
}

/* The controller lowers a feature only if the request says that it may. */
static bool read_features(const struct request_items *list, const struct item *item,
                          struct change *c)
{
    struct buffer text = {0};
    *c = about(list, item, CHANGE_EDIT_CONFIG, RESOURCE_CLUSTER);
    for (size_t i = 0; i < item->part->items.count; i++) {
        const struct admin_part *p = &item->part->items.parts[i];
        c->enables_elr |= slice_is(p->name, FEATURE_ELR) && p->max_version_level > 0;
        if (p->allow_downgrade != 0 || p->upgrade_type > FEATURE_UPGRADE) {
            buffer_format(&text, "%s %.*s=%" PRId64, text.size == 0 ? "lowered to" : "",
                          SLICE_ARGS(p->name), p->max_version_level);
        }
    }
    if (text.size > 0) {
        plain(c, ACTION_ALTER_CLUSTER, "features", guarded_api_keep(list->arena, &text));
    }
    c->kind = c->enables_elr ? CHANGE_EDIT_CONFIG : CHANGE_PLAIN;
    return c->enables_elr || c->key != NULL;
}

static bool read_node_removal(const struct request_items *list, const struct item *item,
                              struct change *c)
{
    *c = about(list, item, CHANGE_PLAIN, RESOURCE_BROKER);
    c->resource.name = format_number(list->arena, item->part->broker_id);
    return plain(c, ACTION_ALTER_CLUSTER,
                 list->key == API_REMOVE_RAFT_VOTER ? "vote" : "registration", "removed");
}

static const struct guarded_api apis[API_KEY_COUNT] = {
    [API_ALTER_CONFIGS] = {read_config, DEPTH_ENTRY, RIGHT_BY_VALIDATING},
    [API_INCREMENTAL_ALTER_CONFIGS] = {read_config, DEPTH_ENTRY, RIGHT_BY_VALIDATING},
    [API_CREATE_TOPICS] = {read_creation, DEPTH_ENTRY, RIGHT_BY_VALIDATING},
    [API_CREATE_PARTITIONS] = {read_growth, DEPTH_ENTRY, RIGHT_BY_VALIDATING},
    [API_DELETE_TOPICS] = {read_deletion, DEPTH_ENTRY, RIGHT_TO_DELETE_TOPIC},
    [API_DELETE_RECORDS] = {read_truncation, DEPTH_PARTITION, RIGHT_TO_DELETE_TOPIC},
    [API_ALTER_PARTITION_REASSIGNMENTS] = {read_reassignment, DEPTH_PARTITION,
                                           RIGHT_TO_ALTER_CLUSTER},
    [API_ELECT_LEADERS] = {read_election, DEPTH_PARTITION, RIGHT_TO_ALTER_CLUSTER},
    [API_DELETE_GROUPS] = {read_group_deletion, DEPTH_ENTRY, RIGHT_TO_DELETE_GROUP},
    [API_OFFSET_DELETE] = {read_offsets, DEPTH_REQUEST, RIGHT_TO_DELETE_GROUP},
    [API_DELETE_SHARE_GROUP_OFFSETS] = {read_offsets, DEPTH_REQUEST, RIGHT_TO_DELETE_GROUP},
    [API_ALTER_SHARE_GROUP_OFFSETS] = {read_offsets, DEPTH_REQUEST, RIGHT_TO_READ_GROUP},
    [API_WRITE_TXN_MARKERS] = {read_markers, DEPTH_REQUEST, RIGHT_TO_ALTER_CLUSTER},
    [API_UPDATE_FEATURES] = {read_features, DEPTH_REQUEST, RIGHT_TO_ALTER_CLUSTER},
    [API_UNREGISTER_BROKER] = {read_node_removal, DEPTH_REQUEST, RIGHT_TO_ALTER_CLUSTER},
    [API_UNREGISTER_CONTROLLER] = {read_node_removal, DEPTH_REQUEST, RIGHT_TO_ALTER_CLUSTER},
    [API_REMOVE_RAFT_VOTER] = {read_node_removal, DEPTH_REQUEST, RIGHT_TO_ALTER_CLUSTER},
};

const struct guarded_api *guarded_api_find(enum api_key key)
{
    return key < API_KEY_COUNT && apis[key].read != NULL ? &apis[key] : NULL;
}
