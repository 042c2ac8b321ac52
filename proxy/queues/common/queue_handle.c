#include "proxy/queues/common/queue_handle.h"

#include <utlist.h>

#include "base/format.h"

static void on_work(void *context)
{
    struct queue_handle *handle = context;
    delayed_fetches_serve(&handle->fetches, handle->queue, handle->handles->ops->fetch);
}

static void on_ready(void *context)
{
    struct queue_handle *handle = context;
    struct queue_worker *worker;
    DL_FOREACH (handle->workers, worker) {
        handle->handles->ops->on_ready(worker);
    }
    on_work(handle);
}

static void on_down(void *context, enum runner_error trouble, const char *cause)
{
    (void)trouble; /* the runner has logged both */
    (void)cause;
    struct queue_handle *handle = context;
    struct queue_worker *worker, *next;
    handle->references++; /* the last worker may end here */
    DL_FOREACH_SAFE (handle->workers, worker, next) {
        handle->handles->ops->on_down(worker);
    }
    if (handle->handles->ops->on_void != NULL) {
        handle->handles->ops->on_void(handle);
    }
    queue_handle_release(handle);
}

struct queue_handle *queue_handle_acquire(struct queue_handles *handles, const char *group,
                                          const char *topic)
{
    static const struct runner_queue_events events = {on_ready, on_down, on_work};
    char *key = mem_format("%s/%s", topic, group); /* no topic has a slash in its name */
    struct queue_handle *handle = NULL;
    HASH_FIND_STR(handles->by_key, key, handle);
    if (handle == NULL) {
        handle = mem_alloc(sizeof *handle);
        handle->handles = handles;
        handle->key = key;
        handle->group = key + strlen(topic) + 1;
        handle->topic = mem_string(topic);
        handle->queue =
            runner_open(handles->frontend->runner, handle->group, handle->topic, &events, handle);
        HASH_ADD_STR(handles->by_key, key, handle);
    } else {
        free(key);
    }
    handle->references++;
    return handle;
}

void queue_handle_release(struct queue_handle *handle)
{
    if (--handle->references == 0) {
        runner_close(handle->queue);
        HASH_REMOVE(handle->handles->by_key, handle);
        free(handle->key);
        free(handle->topic);
        free(handle);
    }
}

struct slice queue_handle_refusal(const struct queue_handle *handle, struct arena *arena)
{
    const char *cause = NULL;
    if (runner_trouble(handle->queue, &cause) != RUNNER_TROUBLE_REFUSED) {
        return SLICE_NULL;
    }
    return slice_of(
        arena_format(arena, "holdfast refuses the queue on %s: %s", handle->topic, cause));
}

static void on_synced(void *context, bool durable)
{
    struct queue_sync *sync = context;
    queue_handle_release(sync->handle);
    sync->done(sync, durable);
}

void queue_handle_sync(struct queue_handle *handle, struct queue_sync *sync)
{
    sync->handle = handle;
    handle->references++; /* closing the queue would cancel the wait */
    runner_sync(handle->queue, on_synced, sync);
}

void queue_worker_init(struct queue_worker *worker, struct queue_handles *handles,
                       struct member *member, const char *topic)
{
    *worker = (struct queue_worker){
        .handle = queue_handle_acquire(handles, member->group->id, topic),
        .label = member->label,
        .inflight.member = &member->inflight,
    };
    DL_APPEND(worker->handle->workers, worker);
    runner_note_principal(worker->handle->queue, member->principal);
}

void queue_worker_fini(struct queue_worker *worker)
{
    CHECK(worker->consumer == NULL);
    DL_DELETE(worker->handle->workers, worker);
    queue_handle_release(worker->handle);
    worker->handle = NULL;
}

void queue_worker_join(struct queue_worker *worker)
{
    struct queue_handle *handle = worker->handle;
    if (worker->consumer == NULL && runner_is_ready(handle->queue)) {
        const struct queue_handle_ops *ops = handle->handles->ops;
        worker->consumer =
            runner_join(handle->queue, ops->lease_shape, ops->on_lease_expired, worker);
        runner_set_consumer_name(worker->consumer, worker->label);
    }
}

void queue_worker_leave(struct queue_worker *worker, enum queue_leave_reason reason)
{
    if (worker->consumer != NULL) {
        runner_leave(worker->consumer, queue_inflight_leave_reason(&worker->inflight, reason));
        worker->consumer = NULL;
    }
}
