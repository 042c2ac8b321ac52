/*
 * record_batch: turns the bytes that a leader sent for a partition into committed records. No I/O.
 *
 * It has two steps, for two threads. The first checks and decompresses whole batches, and drops
 * markers and aborted transactions. The second takes one record at a time, and copies nothing.
 * Both also read the two formats from before Kafka 0.11, which an old log may still hold, except
 * for the faulty LZ4 frames of the first.
 *
 * Limits  A batch may grow to 256 MiB, and a record may have 100,000 headers.
 */
#pragma once

#include "base/wire/records/compression.h"
#include "base/wire/records/fetch_types.h"
#include "base/wire/records/record.h"

/* What a read has gone over. */
struct log_passed {
    uint64_t markers; /* offsets of transaction markers and of aborted records */
    uint64_t bytes;   /* as the log has them */
};

struct log_batch {
    struct slice rest;          /* the records that are yet to be taken */
    struct stored_batch stored; /* zeroed for the old formats */
    uint8_t magic;
    uint8_t codec;
    uint32_t count;      /* of those; the old formats have none */
    int64_t base_offset; /* what the records' own offsets count from */
    int64_t next_offset; /* the least that the next record may have */
    int64_t last_offset;
    int64_t timestamp_ms; /* what theirs count from; or theirs, if the broker stamped them */
    bool is_stamped;
    struct log_passed passed; /* since the batch before it in the list, with its own bytes */
    struct log_batch *next;
};

struct decoded_batches {
    struct log_batch *batches; /* the first may have records below the offset that was read */
    int64_t next_offset;       /* to read from, or where the error is */
    struct log_passed passed;  /* after the last of the batches */
    size_t grown_bytes;        /* by decompression */
    size_t index_bytes;        /* of their `positions` */
    const char *error;         /* or NULL */
};

/* Stops before a batch that is cut short, or once the batches have grown by `room_bytes`. */
struct decoded_batches record_batch_read_batches(struct fetch_conn_read *read, size_t room_bytes,
                                                 struct decompressor *d, struct arena *arena);

/* Room for one record's headers. Zeroed, it is empty; free `items`. */
struct header_room {
    struct record_header *items;
    size_t capacity;
    size_t extra;        /* headers that a record may have beyond the limit */
    bool has_left_bytes; /* after the last record's headers, which some readers overlook */
};

/* Takes a record of today's format off `bytes`. Its offset is left as it is written. */
MUST_USE bool record_batch_decode_record(struct slice *bytes, int64_t base_timestamp_ms,
                                         struct header_room *room, struct record *out);

/* While the batch has a rest. Sets all but the partition, or returns false for a malformed one. */
MUST_USE bool record_batch_read_record(struct log_batch *batch, struct header_room *room,
                                       struct record *out);
