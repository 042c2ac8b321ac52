/*
 * batch_merger: makes one record batch of several that a producer sent to a partition, since a
 * Produce request may carry only one for each.
 *
 * Invariants  Records keep their order, timestamp, key, value and headers.
 *             It takes no batch that a broker could refuse for its form, because merging would hide
 *             the fault, and none that has a producer id.
 *             The result has the batches' compression. Producers leave a batch plain when that is
 *             smaller, so plain batches may join compressed ones.
 * Limits      The records have at most MERGED_BYTES_MAX before compression. A compressed batch over
 *             64 KiB is left alone: compressing it again would cost more than its own request.
 * Ownership   A zeroed merger is ready, and keeps its memory from one result to the next.
 */
#pragma once

#include "base/wire/records/batch_header.h"
#include "base/wire/records/compression.h"

enum {
    MERGED_BYTES_MAX = 1000 * 1000 /* below the default of max.message.bytes */
};

struct batch_merger {
    struct batch_header header;
    size_t largest_bytes; /* of the batches */
    struct buffer plain;  /* room for the header, and the records so far */
    struct buffer scratch;
    struct decompressor decompressor;
    struct compressor compressor;
};

void batch_merger_fini(struct batch_merger *m);

void batch_merger_start(struct batch_merger *m);

/* Returns false, and changes nothing, for a batch that it does not take. */
MUST_USE bool batch_merger_add(struct batch_merger *m, struct slice batch);

/* After at least one batch. The result is valid until the next start. It is null if compression has
 * made it smaller than one of the batches, which could so slip under the topic's size limit. */
struct slice batch_merger_finish(struct batch_merger *m);
