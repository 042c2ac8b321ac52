/*
 * topic_ids: the ids of queue topics, and the way back from an id to its name.
 *
 * An id is "holdfast" and a hash of the name. So every instance agrees on it across restarts, and
 * a loop can tell it from a broker's at a glance.
 *
 * Limits   The 10,000 names that were last looked up. A client that uses a forgotten id is told so,
 *          and asks for the name again.
 * Threads  Any.
 */
#pragma once

#include "base/arena.h"
#include "base/uuid.h"

#define QUEUE_TOPIC_ID_MARK "holdfast"

struct uuid queue_topic_id(struct slice name);
bool is_queue_topic_id(struct uuid id);

struct topic_ids *topic_ids_new(void);
void topic_ids_free(struct topic_ids *ids);

void topic_ids_add(struct topic_ids *ids, struct slice name);
void topic_ids_remove(struct topic_ids *ids, struct uuid id);

/* A copy in `arena`, or null. */
struct slice topic_ids_name(struct topic_ids *ids, struct uuid id, struct arena *arena);
