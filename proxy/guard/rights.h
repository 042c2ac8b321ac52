/*
 * rights: asks the broker whether it would let this client do what some items of a request ask.
 *
 * An item that it would not is withheld with the broker's own error. So a client learns nothing
 * from a refusal, and spends no approval, unless it could have made the change.
 */
#pragma once

#include "proxy/guard/routes.h"
#include "proxy/relay/probe.h"

/* The caller keeps this in the exchange's arena until `done` runs. */
struct rights_question {
    struct exchange *exchange;
    struct docket *docket;    /* its selected items are asked about */
    const char *const *names; /* for each item, the name of its resource */
    enum right_check check;
    exchange_event_fn *done;
    void *context;
};

void rights_ask(struct rights_question *q);

/* Withholds the item unless the client may delete that topic, or records of it. */
void rights_check_deletion(struct item *item, const struct metadata_topic *topic);
