/* api_table: for each guarded admin API, the change that an item asks for and who may ask for it.
 */
#pragma once

#include "base/wire/request_items.h"
#include "policy/change.h"

/* How to learn whether the broker would let this client make the change. */
enum right_check {
    RIGHT_BY_VALIDATING,
    RIGHT_TO_DELETE_TOPIC,
    RIGHT_TO_ALTER_CLUSTER,
    RIGHT_TO_DELETE_GROUP,
    RIGHT_TO_READ_GROUP,
};

struct guarded_api {
    /* False for an item that can do no harm. A topic named by id has the id's text as its name. */
    bool (*read)(const struct request_items *list, const struct item *item, struct change *c);
    enum item_depth depth;
    enum right_check right;
};

/* NULL for an API that has none. */
const struct guarded_api *guarded_api_find(enum api_key key);

/* A name from the wire as C text. A NUL becomes DEL, so that no name can pass for a shorter one. */
const char *guarded_api_name(struct arena *arena, struct slice name);
/* The same for a buffer, which it empties. */
const char *guarded_api_keep(struct arena *arena, struct buffer *text);

/* Whether this is one of the topics in which coordinators keep offsets and transactions. */
bool guarded_api_is_internal(struct slice topic);
