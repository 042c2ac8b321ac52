#include "proxy/queues/common/delayed_fetch.h"

#include <utlist.h>

void delayed_fetch_move(struct delayed_fetch *fetch, struct delayed_fetch **list)
{
    if (fetch->list != NULL) {
        DL_DELETE(*fetch->list, fetch);
    }
    fetch->list = list;
    if (list != NULL) {
        DL_APPEND(*list, fetch);
    }
}

void delayed_fetches_serve(struct delayed_fetches *fetches, const struct runner_queue *queue,
                           const struct delayed_fetch_ops *ops)
{
    struct delayed_fetch *fed = NULL;
    struct delayed_fetch *passed_over = NULL;
    while ((fetches->idle != NULL || fetches->busy != NULL) && runner_has_work(queue)) {
        struct delayed_fetch *fetch = fetches->idle != NULL ? fetches->idle : fetches->busy;
        delayed_fetch_move(fetch, NULL);
        if (!ops->offer(fetch)) {
            delayed_fetch_move(fetch, &passed_over);
        } else if (ops->complete != NULL && !fetch->is_fed) {
            fetch->is_fed = true;
            LL_PREPEND2(fed, fetch, next_fed);
        }
    }
    while (passed_over != NULL) {
        struct delayed_fetch *fetch = passed_over;
        delayed_fetch_move(fetch, NULL);
        ops->pass_over(fetch);
    }
    for (; fed != NULL; fed = fed->next_fed) {
        fed->is_fed = false;
        ops->complete(fed);
    }
}
