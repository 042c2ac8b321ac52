#include "proxy/gate/reset_queue.h"

#include "proxy/fleet/forward_command.h"

enum move_result move_queue(struct fleet *fleet, const char *group, const struct topic_facts *topic,
                            const int64_t *targets, const char *peer, struct failure *failure)
{
    static const enum move_result results[] = {
        [COMMAND_OK] = MOVE_DONE,
        [COMMAND_INVALID] = MOVE_FAILED,
        [COMMAND_NOT_FOUND] = MOVE_NO_QUEUE,
        [COMMAND_CONFLICT] = MOVE_FAILED,
        [COMMAND_UNAVAILABLE] = MOVE_NOT_YET,
    };
    struct queue_command seek = {.command.peer = peer,
                                 .kind = QUEUE_COMMAND_SEEK,
                                 .group = group,
                                 .topic = topic->name,
                                 .targets = targets,
                                 .target_count = (size_t)topic->partition_count};
    struct completion finished;
    command_prepare_wait(&seek.command, &finished);
    fleet_submit_command(fleet, &seek);
    command_wait(&seek.command);
    json_decref(seek.command.response);
    arena_fini(&seek.arena);
    failure_set(failure, "cannot move its queue of %s: %s", topic->name,
                seek.command.failure.cause);
    return results[seek.command.status];
}
