#include "proxy/gate/reset_offsets.h"

#include "base/clock.h"
#include "base/wire/errors.h"
#include "proxy/gate/reset_queue.h"
#include "shadow/runner/mirror_metadata.h"

#define NEEDS_NO_MEMBERS "which takes a group with no members (try again when their sessions end)"

enum {
    RETRY_MS = 500
};

void offset_reset_fini(struct offset_reset *reset)
{
    if (reset->admin != NULL) {
        queue_admin_free(reset->admin);
    }
}

static struct queue_admin *admin_of(struct offset_reset *reset)
{
    reset->admin = reset->admin != NULL ? reset->admin
                                        : queue_admin_new(reset->cmd->target.client, reset->group);
    return reset->admin;
}

bool offset_reset_find(struct offset_reset *reset, const struct topic_facts *topic, int64_t *times)
{
    return queue_admin_find_offsets(admin_of(reset), topic->name, (size_t)topic->partition_count,
                                    times, &reset->failure);
}

static enum move_result commit(struct offset_reset *reset, struct queue_admin *admin,
                               const struct topic_facts *topic, const int64_t *targets)
{
    size_t count = (size_t)topic->partition_count;
    struct group_offset *offsets = mem_array(count, sizeof *offsets);
    for (size_t i = 0; i < count; i++) {
        offsets[i].offset = targets[i] >= 0 ? targets[i] : GROUP_OFFSET_UNCHANGED;
    }
    bool ok = queue_admin_write_group(admin, topic->name, count, offsets, &reset->failure);
    free(offsets);
    if (ok) {
        return MOVE_DONE;
    }
    bool is_denied = queue_admin_was_denied(admin);
    failure_wrap(&reset->failure, "cannot commit its offsets for %s, %s", topic->name,
                 is_denied ? "which takes Read on both (see holdfast doctor)" : NEEDS_NO_MEMBERS);
    return is_denied ? MOVE_FAILED : MOVE_NOT_YET;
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
    enum move_result result = move_queue(reset->cmd->fleet, reset->group, topic, targets,
                                         reset->cmd->command->peer, &reset->failure);
    if (result == MOVE_NO_QUEUE) {
        char *name = mem_format(MIRROR_PREFIX "%s", reset->group);
        struct queue_admin *mirror = queue_admin_new(reset->cmd->target.client, name);
        result = commit(reset, mirror, topic, targets);
        queue_admin_free(mirror);
        free(name);
    }
    return result;
}

static enum move_result alter_share_group(struct offset_reset *reset,
                                          const struct topic_facts *topic, const int64_t *targets)
{
    int16_t error_code = target_cluster_move_share_group(&reset->cmd->target, reset->group, topic,
                                                         targets, &reset->failure);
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

static enum move_result try_once(struct offset_reset *reset, enum offset_store kept_by,
                                 const struct topic_facts *topic, const int64_t *targets)
{
    return kept_by == KEPT_BY_QUEUE         ? seek_queue(reset, topic, targets)
           : kept_by == KEPT_BY_SHARE_GROUP ? alter_share_group(reset, topic, targets)
                                            : commit(reset, admin_of(reset), topic, targets);
}

bool offset_reset_set(struct offset_reset *reset, enum offset_store kept_by,
                      const struct topic_facts *topic, const int64_t *targets)
{
    enum move_result result = try_once(reset, kept_by, topic, targets);
    if (result == MOVE_NOT_YET && clock_monotonic_ms() < reset->deadline_ms) {
        log_info(reset->cmd->env->log, "waiting to set a group's offsets",
                 log_text("group", reset->group), log_text("cause", reset->failure.cause));
    }
    while (result == MOVE_NOT_YET && clock_monotonic_ms() < reset->deadline_ms &&
           executor_sleep(reset->cmd->executor, RETRY_MS)) {
        result = try_once(reset, kept_by, topic, targets);
    }
    return result == MOVE_DONE;
}
