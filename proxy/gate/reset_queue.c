#include "proxy/gate/reset_queue.h"

#include <semaphore.h>

#include "proxy/fleet/forward_command.h"

struct seek {
    struct runner_order order;
    sem_t done;
};

static void on_sought(struct runner_order *order)
{
    sem_post(&CONTAINER_OF(order, struct seek, order)->done);
}

enum move_result move_queue(struct fleet *fleet, const char *group, const struct topic_facts *topic,
                            const int64_t *targets, const char *peer, struct failure *failure)
{
    static const enum move_result results[] = {
        [QUEUE_COMMAND_DONE] = MOVE_DONE,
        [QUEUE_COMMAND_NO_QUEUE] = MOVE_NO_QUEUE,
        [QUEUE_COMMAND_REFUSED] = MOVE_FAILED,
        [QUEUE_COMMAND_UNAVAILABLE] = MOVE_NOT_YET,
    };
    struct seek seek = {.order = {.kind = QUEUE_COMMAND_SEEK,
                                  .group = group,
                                  .topic = topic->name,
                                  .targets = targets,
                                  .target_count = (size_t)topic->partition_count,
                                  .peer = peer,
                                  .done = on_sought}};
    sem_init(&seek.done, 0, 0);
    fleet_give(fleet, &seek.order);
    while (sem_wait(&seek.done) != 0) {
        /* a signal */
    }
    sem_destroy(&seek.done);
    arena_fini(&seek.order.arena);
    failure_set(failure, "cannot move its queue of %s: %s", topic->name, seek.order.failure.cause);
    return results[seek.order.outcome];
}
