/*
 * ack_metadata: reads what a worker wrote in a commit's metadata.
 *
 *     holdfast:release                    the delivery just below the committed offset
 *     holdfast:release=17,19;accept=21    exactly these deliveries
 *     holdfast:reject=17;error=TEXT       and all the rest is the error of those that failed
 *
 * Metadata without the prefix is not meant for holdfast. A verb that went unnoticed would accept a
 * failed record, so the prefix is recognised in any case and amid white space, and then held to
 * the exact form.
 */
#pragma once

#include "base/slice.h"
#include "shadow/queue/types.h"

enum {
    ACK_METADATA_LISTED_MAX = 256 /* more than fit in the 4,096 characters that Kafka allows */
};

enum ack_metadata_form {
    ACK_METADATA_NONE,
    ACK_METADATA_LAST,
    ACK_METADATA_LISTED,
    ACK_METADATA_MALFORMED,
};

struct listed_verb {
    int64_t offset;
    enum queue_ack_type ack_type;
};

struct ack_metadata {
    enum ack_metadata_form form;
    enum queue_ack_type last;
    size_t count;
    struct listed_verb listed[ACK_METADATA_LISTED_MAX]; /* by rising offset, each once */
    struct slice error;                                 /* or null; it points into the metadata */
};

void ack_metadata_parse(struct slice metadata, struct ack_metadata *acks);
