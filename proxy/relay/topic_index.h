/*
 * topic_index: finds a topic in a Metadata answer, such as a probe's, and tells what the client may
 * do with it.
 *
 * Ownership  An index lives in its arena, and points into the answer.
 */
#pragma once

#include "base/wire/metadata.h"

struct topic_index {
    const struct metadata_topic **topics;
    size_t count;
    bool by_id;
};

/* `answer` may be NULL. */
struct topic_index topic_index_of(const struct metadata_response *answer, bool by_id,
                                  struct arena *arena);

/* NULL when the answer lacks it. */
const struct metadata_topic *topic_index_find(const struct topic_index *index,
                                              struct topic_ref ref);

/* What the broker would answer to that operation on the topic; ERROR_NONE if it is allowed. */
int16_t topic_error_for(const struct metadata_topic *topic, enum acl_operation operation);
