#include "proxy/queues/share/delayed_fetch.h"

#include <utlist.h>

#include "proxy/queues/share/acquired.h"

void spot_move(struct spot *spot, struct spot **line)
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
    struct supply *supply = context;
    struct spot *unserved = NULL;
    while (supply->line != NULL && runner_has_work(supply->queue)) {
        struct spot *spot = supply->line;
        spot_move(spot, NULL);
        if (!spot->offer(spot)) {
            spot_move(spot, &unserved);
        }
    }
    bool is_work_left = runner_has_work(supply->queue);
    while (unserved != NULL) {
        struct spot *spot = unserved;
        spot_move(spot, is_work_left ? NULL : &supply->line);
        if (is_work_left) {
            spot->pass_over(spot);
        }
    }
}

static void on_ready(void *context)
{
    struct supply *supply = context;
    struct hand *hand;
    DL_FOREACH (supply->hands, hand) {
        hand_join(hand);
    }
    deal(supply);
}

static void on_down(void *context, enum runner_trouble trouble, const char *cause)
{
    (void)trouble; /* the runner has logged both */
    (void)cause;
    struct supply *supply = context;
    struct hand *hand;
    DL_FOREACH (supply->hands, hand) {
        hand_empty(hand, QUEUE_RECALLED);
    }
}

static const struct runner_queue_events events = {on_ready, on_down, deal};

struct supply *supply_acquire(struct supplies *supplies, const char *group, const char *topic)
{
    char *key = mem_format("%s/%s", topic, group); /* no topic has a slash in its name */
    struct supply *supply = NULL;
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

void supply_release(struct supply *supply)
{
    if (--supply->references == 0) {
        runner_close(supply->queue);
        HASH_REMOVE(supply->supplies->all, supply);
        free(supply->key);
        free(supply);
    }
}
