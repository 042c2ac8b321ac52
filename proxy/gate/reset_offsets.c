#include "proxy/gate/reset_offsets.h"

#include "base/clock.h"
#include "base/wire/errors.h"
#include "proxy/gate/reset_queue.h"
#include "shadow/runner/mirror_metadata.h"

#define NEEDS_NO_MEMBERS "which takes a group with no members (try again when their sessions end)"

enum {
    RETRY_MS = 500
};

void offset_reset_fini(struct offset_reset *m)
{
    if (m->inquiry != NULL) {
        queue_admin_free(m->inquiry);
    }
}

static struct queue_admin *inquiry_of(struct offset_reset *m)
{
    m->inquiry = m->inquiry != NULL ? m->inquiry : queue_admin_new(m->deed->site.client, m->group);
    return m->inquiry;
}

bool offset_reset_find(struct offset_reset *m, const struct topic_facts *topic, int64_t *times)
{
    return queue_admin_find_offsets(inquiry_of(m), topic->name, (size_t)topic->partition_count,
                                    times, &m->failure);
}

static enum move_result commit(struct offset_reset *m, struct queue_admin *inquiry,
                               const struct topic_facts *topic, const int64_t *targets)
{
    size_t count = (size_t)topic->partition_count;
    struct group_offset *offsets = mem_array(count, sizeof *offsets);
    for (size_t i = 0; i < count; i++) {
        offsets[i].offset = targets[i] >= 0 ? targets[i] : GROUP_OFFSET_UNCHANGED;
    }
    bool ok = queue_admin_write_group(inquiry, topic->name, count, offsets, &m->failure);
    free(offsets);
    if (ok) {
        return MOVE_DONE;
    }
    bool is_denied = queue_admin_was_denied(inquiry);
    failure_wrap(&m->failure, "cannot commit its offsets for %s, %s", topic->name,
                 is_denied ? "which takes Read on both (see holdfast doctor)" : NEEDS_NO_MEMBERS);
    return is_denied ? MOVE_FAILED : MOVE_NOT_YET;
}

/* A queue that has no state yet will start from its mirror. */
static enum move_result seek_queue(struct offset_reset *m, const struct topic_facts *topic,
                                   const int64_t *targets)
{
    if (m->deed->state->stage == GATE_HELD) {
        failure_set(&m->failure, "a queue stands still while the gate is held: run holdfast gate "
                                 "open consumers first");
        return MOVE_FAILED;
    }
    enum move_result result =
        move_queue(m->deed->fleet, m->group, topic, targets, m->deed->command->peer, &m->failure);
    if (result == MOVE_NO_QUEUE) {
        char *name = mem_format(MIRROR_PREFIX "%s", m->group);
        struct queue_admin *mirror = queue_admin_new(m->deed->site.client, name);
        result = commit(m, mirror, topic, targets);
        queue_admin_free(mirror);
        free(name);
    }
    return result;
}

static enum move_result alter_share_group(struct offset_reset *m, const struct topic_facts *topic,
                                          const int64_t *targets)
{
    int16_t error_code =
        target_cluster_move_share_group(&m->deed->site, m->group, topic, targets, &m->failure);
    if (error_code == ERROR_NONE) {
        return MOVE_DONE;
    }
    if (error_code == ERROR_UNSUPPORTED_VERSION) { /* so the share door serves it */
        return seek_queue(m, topic, targets);
    }
    failure_wrap(&m->failure, "cannot set its offsets for %s%s", topic->name,
                 error_code == ERROR_NON_EMPTY_GROUP ? ", " NEEDS_NO_MEMBERS : "");
    bool is_denied = error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
                     error_code == ERROR_TOPIC_AUTHORIZATION_FAILED;
    return is_denied ? MOVE_FAILED : MOVE_NOT_YET;
}

static enum move_result try_once(struct offset_reset *m, enum offset_store keeping,
                                 const struct topic_facts *topic, const int64_t *targets)
{
    return keeping == KEPT_BY_QUEUE         ? seek_queue(m, topic, targets)
           : keeping == KEPT_BY_SHARE_GROUP ? alter_share_group(m, topic, targets)
                                            : commit(m, inquiry_of(m), topic, targets);
}

bool offset_reset_set(struct offset_reset *m, enum offset_store keeping,
                      const struct topic_facts *topic, const int64_t *targets)
{
    enum move_result result = try_once(m, keeping, topic, targets);
    if (result == MOVE_NOT_YET && clock_monotonic_ms() < m->deadline_ms) {
        log_info(m->deed->env->log, "waiting to set a group's offsets", log_text("group", m->group),
                 log_text("cause", m->failure.cause));
    }
    while (result == MOVE_NOT_YET && clock_monotonic_ms() < m->deadline_ms &&
           executor_sleep(m->deed->executor, RETRY_MS)) {
        result = try_once(m, keeping, topic, targets);
    }
    return result == MOVE_DONE;
}
