#include "proxy/queues/common/groups.h"

enum {
    CLIENT_ID_BYTES_MAX = 255
};

struct group *group_find(const struct group_table *table, struct slice group_id)
{
    struct group *group = NULL;
    HASH_FIND(hh, table->groups, group_id.data, group_id.size, group);
    return group;
}

struct member *member_find(const struct group *group, struct slice member_id)
{
    struct member *member = NULL;
    if (group != NULL && member_id.size > 0) {
        HASH_FIND(hh, group->members, member_id.data, member_id.size, member);
    }
    return member;
}

struct member *member_find_static(const struct group *group, struct slice instance_id)
{
    struct member *member = NULL;
    if (group != NULL && instance_id.size > 0) {
        HASH_FIND(by_instance, group->instances, instance_id.data, instance_id.size, member);
    }
    return member;
}

void member_init(struct member *member, struct group_table *table, const struct queue_request *req,
                 struct member_ids ids, void (*on_timer)(void *member))
{
    struct group *group = group_find(table, ids.group_id);
    if (group == NULL) {
        group = mem_alloc(sizeof *group);
        group->table = table;
        group->id = slice_to_string(ids.group_id);
        HASH_ADD_STR(table->groups, id, group);
    }
    member->group = group;
    member->id = slice_to_string(ids.member_id);
    HASH_ADD_STR(group->members, id, member);
    if (ids.instance_id.size > 0) {
        member->instance_id = slice_to_string(ids.instance_id);
        HASH_ADD_KEYPTR(by_instance, group->instances, member->instance_id, ids.instance_id.size,
                        member);
    }
    struct slice client_id = req->header->client_id;
    client_id.size = client_id.size < CLIENT_ID_BYTES_MAX ? client_id.size : CLIENT_ID_BYTES_MAX;
    member->client_id = slice_to_string(client_id);
    member->principal = req->peer->principal != NULL ? mem_string(req->peer->principal) : NULL;
    memcpy(member->host, req->peer->address, sizeof member->host);
    member->label = mem_format("%s@%s", member->client_id, member->host);
    member->timer = runner_timer_new(table->frontend->runner, on_timer, member);
    table->member_count++;
}

void member_fini(struct member *member)
{
    struct group *group = member->group;
    runner_timer_free(member->timer);
    HASH_REMOVE(group->members, member);
    if (member->instance_id != NULL) {
        HASH_DELETE(by_instance, group->instances, member);
    }
    free(member->id);
    free(member->instance_id);
    free(member->client_id);
    free(member->principal);
    free(member->label);
    group->table->member_count--;
    if (group->members == NULL) {
        HASH_REMOVE(group->table->groups, group);
        free(group->id);
        free(group);
    }
}
