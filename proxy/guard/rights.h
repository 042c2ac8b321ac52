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

/* An answer's topics, sorted for rights_find_topic. */
struct topic_index {
    const struct metadata_topic **topics;
    size_t count;
    bool by_id;
};

/* `answer` may be NULL. */
struct topic_index rights_index(const struct metadata_response *answer, bool by_id,
                                struct arena *arena);
const struct metadata_topic *rights_find_topic(const struct topic_index *index,
                                               struct topic_ref ref);

/* What the broker would answer to that operation on the topic; ERROR_NONE if it is allowed. */
int16_t rights_topic_error(const struct metadata_topic *topic, enum acl_operation operation);

/* Withholds the item unless the client may delete that topic, or records of it. */
void rights_check_deletion(struct item *item, const struct metadata_topic *topic);
