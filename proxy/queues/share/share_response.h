/*
 * share_response: gathers the response to a ShareFetch or ShareAcknowledge, in any order, and
 * writes it.
 *
 * A batch whose records are nearly all acquired is sent as the log has it, and the client skips the
 * rest. Other records are written as new batches.
 *
 * Invariants  The response holds the record of each offset that it lists as acquired, because a
 *             client acknowledges any other as a gap. It holds none twice.
 * Ownership   A zeroed builder is empty. Its records must last until it is written.
 */
#pragma once

#include "base/wire/share_fetch.h"
#include "shadow/queue/types.h"

/* Something to say about a partition: an outcome, or consecutive records. */
struct share_builder_item {
    struct uuid topic_id;
    struct share_fetch_response_partition outcome;
    struct acquired_records run;
    size_t first_record; /* in the builder's */
    size_t record_count; /* of which each may be a run */
    size_t record_bytes; /* roughly, once written */
};

struct share_builder {
    struct share_builder_item *items;
    size_t count;
    size_t capacity;
    const struct record **records;
    size_t record_count;
    size_t record_capacity;
    struct compressor *compressor; /* set it before writing records */
    struct buffer_refs *refs;      /* the same: they take the batches that need no copy */
    size_t shared_bytes;           /* of the records that may be in those */
};

/* The result lasts until the next call. */
struct share_builder_item *share_builder_add(struct share_builder *builder, struct uuid topic_id,
                                             int32_t partition);
void share_builder_deliver(struct share_builder *builder, struct uuid topic_id, int32_t partition,
                           const struct queue_delivery *delivery);

/* Appends `head`, with the items as its topics, as the response of that API. Empties the builder.
 */
void share_builder_write(struct share_builder *builder, struct share_response head,
                         enum api_key key, int16_t version, struct buffer *out);
