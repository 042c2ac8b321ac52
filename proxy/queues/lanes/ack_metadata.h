/*
 * ack_metadata: reads what a worker wrote in a commit's metadata.
 *
 *     holdfast:release                    the delivery just below the committed offset
 *     holdfast:release=17,19;accept=21    exactly these deliveries
 *
 * Metadata without the prefix is not meant for holdfast. A verb that went unnoticed would accept a
 * failed record, so the prefix is recognised in any case and amid white space, and then held to
 * the exact form.
 */
#pragma once

#include "base/slice.h"
#include "shadow/queue/types.h"

enum {
    VERBS_LISTED_MAX = 256 /* more than fit in the 4,096 characters that Kafka allows */
};

enum verbs_form {
    VERBS_NONE,
    VERBS_LAST,
    VERBS_LISTED,
    VERBS_MALFORMED,
};

struct listed_verb {
    int64_t offset;
    enum queue_ack_type verb;
};

struct verbs {
    enum verbs_form form;
    enum queue_ack_type last;
    size_t count;
    struct listed_verb listed[VERBS_LISTED_MAX]; /* by rising offset, each once */
};

void verbs_parse(struct slice metadata, struct verbs *verbs);
