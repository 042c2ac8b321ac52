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
    struct share_queue *supply = context;
    struct delayed_fetch *unserved = NULL;
    while (supply->line != NULL && runner_has_work(supply->queue)) {
        struct delayed_fetch *spot = supply->line;
        delayed_fetch_move(spot, NULL);
        if (!spot->offer(spot)) {
            delayed_fetch_move(spot, &unserved);
        }
    }
    bool is_work_left = runner_has_work(supply->queue);
    while (unserved != NULL) {
        struct delayed_fetch *spot = unserved;
        delayed_fetch_move(spot, is_work_left ? NULL : &supply->line);
        if (is_work_left) {
            spot->pass_over(spot);
        }
    }
}

static void on_ready(void *context)
{
    struct share_queue *supply = context;
    struct acquired *hand;
    DL_FOREACH (supply->hands, hand) {
        acquired_join(hand);
    }
    deal(supply);
}

static void on_down(void *context, enum runner_trouble trouble, const char *cause)
{
    (void)trouble; /* the runner has logged both */
    (void)cause;
    struct share_queue *supply = context;
    struct acquired *hand;
    DL_FOREACH (supply->hands, hand) {
        acquired_empty(hand, QUEUE_RECALLED);
    }
}

static const struct runner_queue_events events = {on_ready, on_down, deal};

struct share_queue *share_queue_acquire(struct share_queues *supplies, const char *group,
                                        const char *topic)
{
    char *key = mem_format("%s/%s", topic, group); /* no topic has a slash in its name */
    struct share_queue *supply = NULL;
    HASH_FIND_STR(supplies->all, key, supply);
    if (supply == NULL) {
        supply = mem_alloc(sizeof *supply);
        supply->supplies = supplies;
        supply->key = key;
        supply->queue = runner_open(supplies->runner, group, topic, &events, supply);
        HASH_ADD_STR(supplies->all, key, supply);
    } else {
        free(key);
    }
    supply->references++;
    return supply;
}

void share_queue_release(struct share_queue *supply)
{
    if (--supply->references == 0) {
        runner_close(supply->queue);
        HASH_REMOVE(supply->supplies->all, supply);
        free(supply->key);
        free(supply);
    }
}
