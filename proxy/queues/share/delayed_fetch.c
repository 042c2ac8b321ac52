#include "proxy/queues/share/delayed_fetch.h"

#include <utlist.h>

#include "proxy/queues/share/acquired.h"

void delayed_fetch_move(struct delayed_fetch *spot, struct delayed_fetch **line)
{
    if (spot->line != NULL) {
        DL_DELETE(*spot->line, spot);
    }
    spot->line = line;
    if (line != NULL) {
        DL_APPEND(*line, spot);
    }
}

static void deal(void *context)
{
    struct share_queue *handle = context;
    struct delayed_fetch *unserved = NULL;
    while (handle->line != NULL && runner_has_work(handle->queue)) {
        struct delayed_fetch *spot = handle->line;
        delayed_fetch_move(spot, NULL);
        if (!spot->offer(spot)) {
            delayed_fetch_move(spot, &unserved);
        }
    }
    bool is_work_left = runner_has_work(handle->queue);
    while (unserved != NULL) {
        struct delayed_fetch *spot = unserved;
        delayed_fetch_move(spot, is_work_left ? NULL : &handle->line);
        if (is_work_left) {
            spot->pass_over(spot);
        }
    }
}

static void on_ready(void *context)
{
    struct share_queue *handle = context;
    struct acquired *acquired;
    DL_FOREACH (handle->hands, acquired) {
        acquired_join(acquired);
    }
    deal(handle);
}

static void on_down(void *context, enum runner_trouble trouble, const char *cause)
{
    (void)trouble; /* the runner has logged both */
    (void)cause;
    struct share_queue *handle = context;
    struct acquired *acquired;
    DL_FOREACH (handle->hands, acquired) {
        acquired_return_all(acquired, QUEUE_RECALLED);
    }
}

static const struct runner_queue_events events = {on_ready, on_down, deal};

struct share_queue *share_queue_acquire(struct share_queues *handles, const char *group,
                                        const char *topic)
{
    char *key = mem_format("%s/%s", topic, group); /* no topic has a slash in its name */
    struct share_queue *handle = NULL;
    HASH_FIND_STR(handles->all, key, handle);
    if (handle == NULL) {
        handle = mem_alloc(sizeof *handle);
        handle->handles = handles;
        handle->key = key;
        handle->queue = runner_open(handles->runner, group, topic, &events, handle);
        HASH_ADD_STR(handles->all, key, handle);
    } else {
        free(key);
    }
    handle->references++;
    return handle;
}

void share_queue_release(struct share_queue *handle)
{
    if (--handle->references == 0) {
        runner_close(handle->queue);
        HASH_REMOVE(handle->handles->all, handle);
        free(handle->key);
        free(handle);
    }
}
