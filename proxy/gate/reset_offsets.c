/* Sets where a held group goes on from in one topic, wherever that is kept. */
#include "base/clock.h"
#include "base/wire/errors.h"
#include "proxy/fleet/forward_command.h"
#include "proxy/gate/groups.h"
#include "shadow/client/queue_admin.h"
#include "shadow/runner/mirror_metadata.h"

#define NEEDS_NO_MEMBERS "which takes a group with no members (try again when their sessions end)"

enum {
    RETRY_MS = 500
};

enum move_result {
    MOVE_DONE,
    MOVE_FAILED,
    MOVE_NOT_YET, /* worth another try */
    MOVE_NO_QUEUE,
};

static enum move_result commit(struct offset_reset *reset, const char *group,
                               const struct topic_facts *topic, const int64_t *targets)
{
    size_t count = (size_t)topic->partition_count;
    struct group_offset *offsets = mem_array(count, sizeof *offsets);
    for (size_t i = 0; i < count; i++) {
        offsets[i].offset = targets[i] >= 0 ? targets[i] : GROUP_OFFSET_UNCHANGED;
    }
    struct queue_admin *admin = queue_admin_new(reset->cmd->target.client, group);
    bool ok = queue_admin_write_group(admin, topic->name, count, offsets, &reset->failure);
    bool is_denied = !ok && queue_admin_was_denied(admin);
    queue_admin_free(admin);
    free(offsets);
    if (ok) {
        return MOVE_DONE;
    }
    failure_wrap(&reset->failure, "cannot commit its offsets for %s, %s", topic->name,
                 is_denied ? "which takes Read on both (see holdfast doctor)" : NEEDS_NO_MEMBERS);
    return is_denied ? MOVE_FAILED : MOVE_NOT_YET;
}

/* Has the queue moved by its owner, and waits for that. */
static enum move_result move_queue(struct offset_reset *reset, const struct topic_facts *topic,
                                   const int64_t *targets)
{
    static const enum move_result results[] = {
        [COMMAND_OK] = MOVE_DONE,
        [COMMAND_INVALID] = MOVE_FAILED,
        [COMMAND_NOT_FOUND] = MOVE_NO_QUEUE,
        [COMMAND_CONFLICT] = MOVE_FAILED,
        [COMMAND_UNAVAILABLE] = MOVE_NOT_YET,
    };
    struct queue_command seek = {.command.peer = reset->cmd->command->peer,
                                 .kind = QUEUE_COMMAND_SEEK,
                                 .group = reset->group->name,
                                 .topic = topic->name,
                                 .targets = targets,
                                 .target_count = (size_t)topic->partition_count};
    struct completion finished;
    command_prepare_wait(&seek.command, &finished);
    fleet_submit_command(reset->cmd->fleet, &seek);
    command_wait(&seek.command);
    json_decref(seek.command.response);
    arena_fini(&seek.arena);
    failure_set(&reset->failure, "cannot move its queue of %s: %s", topic->name,
                seek.command.failure.cause);
    return results[seek.command.status];
}

/* A queue that has no state yet will start from its mirror. */
static enum move_result seek_queue(struct offset_reset *reset, const struct topic_facts *topic,
                                   const int64_t *targets)
{
    if (reset->cmd->state->stage == GATE_HELD) {
        failure_set(&reset->failure,
                    "a queue stands still while the gate is held: run holdfast gate "
                    "open consumers first");
        return MOVE_FAILED;
    }
    enum move_result result = move_queue(reset, topic, targets);
    if (result == MOVE_NO_QUEUE) {
        char *name = mem_format(MIRROR_PREFIX "%s", reset->group->name);
        result = commit(reset, name, topic, targets);
        free(name);
    }
    return result;
}

static enum move_result alter_share_group(struct offset_reset *reset,
                                          const struct topic_facts *topic, const int64_t *targets)
{
    struct admin_part entry = {.name = slice_of(topic->name)};
    entry.items.parts = mem_array((size_t)topic->partition_count, sizeof entry);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        if (targets[i] >= 0) {
            entry.items.parts[entry.items.count++] =
                (struct admin_part){.index = i, .start_offset = targets[i]};
        }
    }
    struct admin_part request = {.name = slice_of(reset->group->name), .items = {&entry, 1}};
    struct call_ctx ctx = call_ctx_within(TARGET_CLUSTER_TIMEOUT_MS, reset->cmd->target.stop_fd);
    struct admin_result result;
    bool has_response =
        client_admin_request(reset->cmd->target.client, TO_COORDINATOR(reset->group->name),
                             API_ALTER_SHARE_GROUP_OFFSETS, 0, 0, &request, &result, &ctx);
    free(entry.items.parts);
    int16_t error_code = target_cluster_error(has_response, &result, &ctx, &reset->failure);
    if (error_code == ERROR_NONE) {
        return MOVE_DONE;
    }
    if (error_code == ERROR_UNSUPPORTED_VERSION) { /* so the share-group front end serves it */
        return seek_queue(reset, topic, targets);
    }
    failure_wrap(&reset->failure, "cannot set its offsets for %s%s", topic->name,
                 error_code == ERROR_NON_EMPTY_GROUP ? ", " NEEDS_NO_MEMBERS : "");
    bool is_denied = error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
                     error_code == ERROR_TOPIC_AUTHORIZATION_FAILED;
    return is_denied ? MOVE_FAILED : MOVE_NOT_YET;
}

bool offset_reset_set(struct offset_reset *reset, const struct topic_facts *topic,
                      const int64_t *targets)
{
    enum offset_store kept_by = gate_group_offset_store(reset->cmd, reset->group, topic->name);
    for (bool is_first = true; is_first || executor_sleep(reset->cmd->executor, RETRY_MS);
         is_first = false) {
        enum move_result result = kept_by == KEPT_BY_QUEUE ? seek_queue(reset, topic, targets)
                                  : kept_by == KEPT_BY_SHARE_GROUP
                                      ? alter_share_group(reset, topic, targets)
                                      : commit(reset, reset->group->name, topic, targets);
        if (result != MOVE_NOT_YET || clock_monotonic_ms() >= reset->deadline_ms) {
            return result == MOVE_DONE;
        }
        if (is_first) {
            log_info(reset->cmd->env->log, "waiting to set a group's offsets",
                     log_text("group", reset->group->name),
                     log_text("cause", reset->failure.cause));
        }
    }
    return false;
}
