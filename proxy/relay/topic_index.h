/*
 * topic_index: finds a topic in a Metadata response, such as a probe's, and tells what the client
 * may do with it.
 *
 * Ownership  An index lives in its arena, and points into the response.
 */
#pragma once

#include "base/wire/metadata.h"

struct topic_index {
    const struct metadata_topic **topics;
    size_t count;
    bool by_id;
};

/* `response` may be NULL. */
struct topic_index topic_index_of(const struct metadata_response *response, bool by_id,
                                  struct arena *arena);

/* NULL when the response lacks it. */
const struct metadata_topic *topic_index_find(const struct topic_index *index,
                                              struct topic_ref ref);

/* NULL when the topic lacks it. */
const struct metadata_partition *topic_find_partition(const struct metadata_topic *topic,
                                                      int64_t index);

/* What the broker would answer to that operation on the topic; ERROR_NONE if it is allowed. */
int16_t topic_error_for(const struct metadata_topic *topic, enum acl_operation operation);
