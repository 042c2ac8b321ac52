#include "shadow/client/queue_admin.h"

#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "shadow/client/producer.h"

enum {
    TIMEOUT_MS = 5000,
    OFFSETS_BATCH_BYTES = 64 * 1024, /* far below a broker's default limit of 1 MiB */
    OFFSET_RECORD_BYTES = 80,        /* without the names and the metadata */
};

struct queue_admin {
    const struct client *client;
    char *group;
    bool was_denied;
    bool was_refused;
    bool has_created;
};

struct queue_admin *queue_admin_new(const struct client *client, const char *group)
{
    struct queue_admin *admin = mem_alloc(sizeof *admin);
    admin->client = client;
    admin->group = mem_string(group);
    return admin;
}

void queue_admin_free(struct queue_admin *admin)
{
    free(admin->group);
    free(admin);
}

bool queue_admin_was_denied(const struct queue_admin *admin)
{
    return admin->was_denied;
}

bool queue_admin_was_refused(const struct queue_admin *admin)
{
    return admin->was_refused;
}

bool queue_admin_has_created(const struct queue_admin *admin)
{
    return admin->has_created;
}

static bool is_denial(int16_t error_code)
{
    return error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ||
           error_code == ERROR_GROUP_AUTHORIZATION_FAILED;
}

bool queue_admin_check_code(int16_t error_code, struct failure *failure)
{
    return error_code == ERROR_NONE ||
           failure_set(failure, "%s%s", producer_error_text(error_code),
                       is_denial(error_code) ? " (for the user in upstream.credentials)" : "");
}

static bool check_error(struct queue_admin *admin, int16_t error_code, struct failure *failure)
{
    admin->was_denied = is_denial(error_code);
    return queue_admin_check_code(error_code, failure);
}

bool queue_admin_read_group(struct queue_admin *admin, const char *topic, size_t count,
                            struct group_offset *offsets, struct arena *arena,
                            struct failure *failure)
{
    struct partition_offset *items = arena_array(arena, count, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        items[i] = (struct partition_offset){(int32_t)i, -1, SLICE_NULL};
    }
    struct committed_offsets fetched = {admin->group, topic, items, count, .arena = arena};
    admin->was_denied = false;
    bool ok = count == 0 || (client_fetch_offsets(admin->client, &fetched, failure) &&
                             check_error(admin, fetched.error_code, failure));
    for (size_t i = 0; i < count; i++) {
        offsets[i] = (struct group_offset){items[i].offset, items[i].metadata};
    }
    return ok;
}

/* A coordinator writes all that one OffsetCommit or OffsetDelete changes as one batch, with the
 * group's and the topic's name in each record, and refuses a batch that is too large. */
static size_t offsets_per_request(const char *group, const char *topic, size_t metadata_bytes)
{
    return 1 + OFFSETS_BATCH_BYTES /
                   (strlen(group) + strlen(topic) + metadata_bytes + OFFSET_RECORD_BYTES);
}

bool queue_admin_write_group(struct queue_admin *admin, const char *topic, size_t count,
                             const struct group_offset *offsets, struct failure *failure)
{
    struct arena arena = {0};
    struct partition_offset *items = arena_array(&arena, count, sizeof *items);
    size_t item_count = 0;
    size_t metadata_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct slice metadata = offsets[i].metadata;
        if (offsets[i].offset >= 0) {
            items[item_count++] =
                (struct partition_offset){(int32_t)i, offsets[i].offset, metadata};
            metadata_bytes = metadata.size > metadata_bytes ? metadata.size : metadata_bytes;
        }
    }
    size_t most = offsets_per_request(admin->group, topic, metadata_bytes);
    admin->was_denied = false;
    bool ok = true;
    for (size_t first = 0; ok && first < item_count; first += most) {
        size_t left = item_count - first;
        struct committed_offsets commit = {admin->group, topic, &items[first],
                                           left < most ? left : most, .arena = &arena};
        ok = client_commit_offsets(admin->client, &commit, failure) &&
             check_error(admin, commit.error_code, failure);
    }
    arena_fini(&arena);
    return ok;
}

bool queue_admin_erase_group(struct queue_admin *admin, const char *topic, size_t count,
                             struct failure *failure)
{
    size_t most = offsets_per_request(admin->group, topic, 0);
    struct admin_result result = {0};
    admin->was_denied = admin->was_refused = false;
    for (size_t first = 0; result.error_code == ERROR_NONE && first < count; first += most) {
        struct call_ctx ctx = call_ctx_within(TIMEOUT_MS, -1);
        if (!client_delete_offsets(admin->client, admin->group, topic, first,
                                   count - first < most ? count - first : most, &result, &ctx)) {
            return failure_set(failure, "%s", ctx.failure.cause);
        }
    }
    return result.error_code == ERROR_GROUP_ID_NOT_FOUND ||
           check_error(admin, result.error_code, failure);
}

bool queue_admin_find_offsets_in_view(struct queue_admin *admin, const struct topic_view *topic,
                                      size_t count, int64_t *times, struct failure *failure)
{
    struct offset_query *queries = mem_array(count, sizeof *queries);
    bool *is_asked = mem_array(count, sizeof *is_asked);
    bool ok = true;
    admin->was_denied = false;
    for (size_t first = 0; ok && first < count; first++) {
        if (is_asked[first] || times[first] == QUEUE_ADMIN_SKIP) {
            times[first] = is_asked[first] ? times[first] : -1;
            continue;
        }
        const struct address *leader =
            first < topic->partition_count ? topic->partitions[first].leader_address : NULL;
        size_t query_count = 0;
        for (size_t i = first; i < count && i < topic->partition_count; i++) {
            if (topic->partitions[i].leader_address == leader && times[i] != QUEUE_ADMIN_SKIP) {
                queries[query_count++] =
                    (struct offset_query){topic->name, (int32_t)i, times[i], .offset = -1};
                is_asked[i] = true;
            }
        }
        ok = leader != NULL
                 ? client_list_offsets(admin->client, leader, queries, query_count, failure)
                 : failure_set(failure, "partition %zu has no leader", first);
        for (size_t i = 0; i < query_count; i++) {
            ok = ok && check_error(admin, queries[i].error_code, failure);
            times[queries[i].partition] = queries[i].offset;
        }
    }
    free(is_asked);
    free(queries);
    return ok;
}

bool queue_admin_find_offsets(struct queue_admin *admin, const char *topic, size_t count,
                              int64_t *times, struct failure *failure)
{
    struct arena arena = {0};
    struct cluster_view view;
    admin->was_denied = false;
    bool ok = client_describe_topics(admin->client, &topic, 1, &arena, &view, failure) &&
              queue_admin_find_offsets_in_view(admin, &view.topics[0], count, times, failure);
    arena_fini(&arena);
    return ok;
}

/* As check_error(), with the broker's own words where it has any. */
static bool check_change(struct queue_admin *admin, const struct admin_result *result,
                         struct failure *failure)
{
    if (check_error(admin, result->error_code, failure)) {
        return true;
    }
    admin->was_refused = !admin->was_denied && result->error_code != ERROR_REQUEST_TIMED_OUT &&
                         result->error_code != ERROR_NOT_CONTROLLER;
    if (result->message.cause[0] != '\0' && !admin->was_denied) {
        failure_set(failure, "%s: %s", producer_error_text(result->error_code),
                    result->message.cause);
    }
    return false;
}

bool queue_admin_create_topic(struct queue_admin *admin, const char *topic, int32_t replicas,
                              const struct property *settings, struct failure *failure)
{
    struct admin_part entry = {
        .name = slice_of(topic), .num_partitions = 1, .replication_factor = replicas};
    while (settings[entry.configs.count].name != NULL) {
        entry.configs.count++;
    }
    entry.configs.parts = mem_array(entry.configs.count, sizeof entry);
    for (size_t i = 0; i < entry.configs.count; i++) {
        entry.configs.parts[i].name = slice_of(settings[i].name);
        entry.configs.parts[i].value = slice_of(settings[i].value);
    }
    struct call_ctx ctx = call_ctx_within(TIMEOUT_MS, -1);
    struct admin_result result;
    bool has_response = client_create_topic(admin->client, &entry, &result, &ctx);
    free(entry.configs.parts);

    admin->was_denied = admin->was_refused = false;
    admin->has_created = has_response && result.error_code == ERROR_NONE;
    if (!has_response) {
        return failure_set(failure, "%s", ctx.failure.cause);
    }
    return result.error_code == ERROR_TOPIC_ALREADY_EXISTS || check_change(admin, &result, failure);
}

bool queue_admin_set_config(struct queue_admin *admin, const char *topic, struct property setting,
                            struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(TIMEOUT_MS, -1);
    struct admin_result result;
    admin->was_denied = admin->was_refused = false;
    return client_set_topic_config(admin->client, topic, setting, &result, &ctx)
               ? check_change(admin, &result, failure)
               : failure_set(failure, "%s", ctx.failure.cause);
}
