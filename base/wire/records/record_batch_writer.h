/*
 * record_batch_writer: writes queue records as one Kafka record batch.
 *
 * Start one with batch_writer_start, add records in rising order of offset, and end it with
 * batch_writer_finish. A batch without records takes no bytes, because some clients advance on an
 * empty one.
 */
#pragma once

#include "base/buffer.h"
#include "base/wire/records/record_run.h"

struct batch_writer {
    struct buffer *out;
    size_t start;
    int32_t count;
    int64_t first_offset;
    int64_t last_offset;
    int64_t first_timestamp_ms;
    int64_t max_timestamp_ms;
    bool is_log_append_time; /* the caller may set it, if all its records have one timestamp */
    enum codec codec;        /* of the last compressed batch that a record was read from */
    struct compressor *compressor; /* the caller may set this, and change that */
};

struct batch_writer batch_writer_start(struct buffer *out);

/* False when `offset` is too far from the batch's first to be written in it. */
bool batch_writer_reaches(const struct batch_writer *batch, int64_t offset);

/* `added` follow the record's own headers, and replace those that have their names. */
void batch_writer_add(struct batch_writer *batch, int64_t offset, const struct record *record,
                      const struct record_header *added, size_t added_count);

/* Headers as a record has them on the wire. */
struct encoded_headers {
    struct slice bytes;
    size_t count;
};

/* Appends to `out`. */
struct encoded_headers batch_writer_encode_headers(const struct record_header *headers,
                                                   size_t count, struct buffer *out);
/* As batch_writer_add() for the record that is `index` after `first` in an indexed batch, without
 * decoding it. That has no header to replace. */
void batch_writer_copy(struct batch_writer *batch, int64_t offset, const struct record *first,
                       uint32_t index, struct encoded_headers added);

/* Given a `compressor`, uses the batch's `codec` if that makes it smaller. The writer is then ready
 * for another batch. */
void batch_writer_finish(struct batch_writer *batch);
