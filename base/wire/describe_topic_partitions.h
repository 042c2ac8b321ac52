/*
 * describe_topic_partitions: DescribeTopicPartitions, version 0, which Java's admin client prefers.
 */
#pragma once

#include "base/wire/metadata.h"

/* Reads only the topics' names. */
MUST_USE bool describe_topic_partitions_request_decode(struct reader *r, struct arena *arena,
                                                       struct topic_ref **topics, size_t *count);

/* `topic` comes with its name. Returns true once it is filled in, to replace the broker's. */
typedef bool topic_replace_fn(void *context, struct metadata_topic *topic);

/* Copies a response from `r` to `out`, and offers `replace` each topic that has an error. */
MUST_USE bool describe_topic_partitions_response_amend(struct reader *r, topic_replace_fn *replace,
                                                       void *context, struct buffer *out);
