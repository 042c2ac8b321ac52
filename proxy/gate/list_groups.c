/* Reads the groups of one broker, and their committed offsets. */
#include "base/wire/list_groups.h"
#include "base/format.h"
#include "base/wire/describe_share_group_offsets.h"
#include "base/wire/errors.h"
#include "base/wire/offset_fetch.h"
#include "proxy/gate/target_cluster.h"

static bool send_request(const struct target_cluster *target, const struct address *broker,
                         struct kafka_request *request, struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(TARGET_CLUSTER_TIMEOUT_MS, target->stop_fd);
    return client_request(target->client, TO_BROKER(broker), request, &ctx, failure);
}

static bool malformed(const struct kafka_request *request, struct failure *failure)
{
    return failure_set(failure, "the answer to %s is malformed: %s",
                       api_find((int)request->key)->name, request->response.error);
}

static void take_positions(struct group_facts *group, const struct topic_list *list,
                           struct arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        count += list->topics[i].partition_count;
    }
    group->positions = arena_array(arena, count, sizeof *group->positions);
    for (size_t i = 0; i < list->topic_count; i++) {
        const char *topic = arena_string(arena, list->topics[i].ref.name);
        for (size_t k = 0; k < list->topics[i].partition_count; k++) {
            const struct partition_entry *p = &list->topics[i].partitions[k];
            if (p->offset >= 0) {
                group->positions[group->position_count++] =
                    (struct group_position){topic, p->index, .offset = p->offset};
            }
        }
    }
}

static bool read_group(const struct target_cluster *target, const struct address *broker,
                       const struct listed_group *listed, struct group_facts *group,
                       struct arena *arena, struct failure *failure)
{
    struct arena scratch = {0};
    struct buffer body = {0};
    bool is_share = slice_is(listed->protocol_type, "share");
    int16_t version =
        is_share ? DESCRIBE_SHARE_GROUP_OFFSETS_SENT_VERSION : OFFSET_FETCH_SENT_VERSION;
    if (is_share) {
        struct share_offsets_request_group asked = {.group_id = listed->group_id};
        describe_share_group_offsets_request_encode(&(struct share_offsets_request){&asked, 1},
                                                    version, &body);
    } else {
        offset_fetch_all_encode(listed->group_id, &body);
    }
    struct kafka_request request = {is_share ? API_DESCRIBE_SHARE_GROUP_OFFSETS : API_OFFSET_FETCH,
                                    version, version, &scratch, .body = buffer_slice(&body)};
    struct topic_list list = {0};
    int16_t error_code = ERROR_NONE;
    bool ok = send_request(target, broker, &request, failure);
    if (ok && !(is_share ? describe_share_group_offsets_first_decode : offset_fetch_all_decode)(
                  &request.response, &scratch, &list, &error_code)) {
        ok = malformed(&request, failure);
    }
    *group =
        (struct group_facts){.name = arena_string(arena, listed->group_id), .is_share = is_share};
    if (ok && error_code != ERROR_NONE) {
        group->trouble =
            arena_format(arena, "its offsets are not to be had: %s", error_name(error_code));
    } else if (ok) {
        take_positions(group, &list, arena);
    }
    buffer_fini(&body);
    arena_fini(&scratch);
    return ok;
}

bool target_cluster_read_groups(const struct target_cluster *target, const struct address *broker,
                                target_cluster_group_fn *visit, void *context, struct arena *arena,
                                struct failure *failure)
{
    struct kafka_request request = {API_LIST_GROUPS, LIST_GROUPS_SENT_VERSION,
                                    LIST_GROUPS_SENT_VERSION, .arena = arena};
    struct list_groups_response list;
    if (!send_request(target, broker, &request, failure)) {
        return false;
    }
    if (!list_groups_response_decode(&request.response, request.version, arena, &list)) {
        return malformed(&request, failure);
    }
    for (size_t i = 0; i < list.group_count; i++) {
        struct group_facts group;
        if (!read_group(target, broker, &list.groups[i], &group, arena, failure)) {
            return false;
        }
        visit(context, &group);
    }
    return list.error_code == ERROR_NONE ||
           failure_set(failure, "ListGroups failed: %s", error_name(list.error_code));
}
