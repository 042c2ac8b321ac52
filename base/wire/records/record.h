/*
 * record: one Kafka record, within its batch or copied into an allocation of its own.
 *
 * Invariants  Immutable once built. A null key, value or header value has data == NULL; an empty
 *             one does not.
 * Ownership   Release the result of record_new() with free().
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/shared_arena.h"
#include "base/wire/records/compression.h"

struct record_header {
    struct slice name;
    struct slice value;
};

/* A batch in the format of Kafka 0.11 and later. */
struct stored_batch {
    struct slice bytes;   /* as the log has it */
    struct slice records; /* after its header, and decompressed */
    int64_t base_offset;
    int64_t last_offset;
    int64_t timestamp_ms; /* what its records' own count from */
    uint32_t record_count;
    const uint32_t *positions;   /* of each in `records`, and of their end; or NULL: record_run.h */
    struct shared_arena *memory; /* that holds all three, if it may be kept; or NULL */
};

struct record {
    int32_t partition;
    bool is_log_append_time; /* its timestamp is the broker's */
    uint8_t codec;           /* of the batch that it was read from */
    uint16_t following;      /* records that go with it, and count in its `size`: record_run.h */
    int64_t offset;
    int64_t timestamp_ms; /* -1 when the record has none */
    struct slice key;
    struct slice value;
    const struct record_header *headers;
    size_t header_count;
    size_t size; /* set by record_new(): bytes of memory, more than the record takes on the wire */
    const struct stored_batch *batch; /* that it points into, or NULL */
};

/* The `size` that a copy of `parts` would have. */
size_t record_size(const struct record *parts);

/* Copies `parts` and all that it points to. */
struct record *record_new(const struct record *parts);

/* The last header of that name, or NULL. */
const struct record_header *record_header(const struct record *record, const char *name);

/* Tells a record from another that took its offset. Stored, so it must never change. */
uint64_t record_fingerprint(const struct record *record);

enum {
    FINGERPRINT_INPUT_BYTES =
        256 /* of the key and of the value: the cost stays flat for large records */
};

/* All that a fingerprint is made of. It is far quicker to copy than to hash. */
struct record_fingerprint_input {
    int64_t timestamp_ms;
    struct fingerprint_input_part {
        size_t size; /* of the whole */
        uint8_t start[FINGERPRINT_INPUT_BYTES];
    } key, value;
};

void record_take_fingerprint_input(const struct record *record,
                                   struct record_fingerprint_input *input);
uint64_t record_fingerprint_input_fingerprint(const struct record_fingerprint_input *input);
/* The same without the timestamp, which a copy of the log may have replaced. Stored too. */
uint64_t record_fingerprint_input_content(const struct record_fingerprint_input *input);
