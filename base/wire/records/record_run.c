#include "base/wire/records/record_run.h"

#include <strings.h>

#include "base/mem.h"

#define OWN_HEADER_PREFIX "holdfast"

static bool has_plain_headers(const struct record *record)
{
    for (size_t i = 0; i < record->header_count; i++) {
        struct slice name = record->headers[i].name;
        if (name.size > strlen(OWN_HEADER_PREFIX) &&
            strncasecmp((const char *)name.data, OWN_HEADER_PREFIX, strlen(OWN_HEADER_PREFIX)) ==
                0) {
            return false;
        }
    }
    return record->header_count <= RUN_HEADERS_MAX;
}

INLINES_ALL size_t record_run_index(struct log_batch *batch, struct arena *arena)
{
    struct stored_batch *stored = &batch->stored;
    uint32_t count = stored->record_count;
    if (count < 2 || stored->last_offset - stored->base_offset != count - 1 ||
        stored->records.size < RUN_BATCH_BYTES_MIN || count > stored->records.size) {
        return 0;
    }
    struct log_batch rest = *batch;
    struct header_room room = {0};
    struct record record;
    uint32_t *positions = NULL;
    uint32_t taken = 0;
    while (rest.rest.size > 0 && record_batch_read_record(&rest, &room, &record) &&
           !room.has_left_bytes && has_plain_headers(&record)) {
        /* Most batches that have a header of ours have one on their first record. */
        positions =
            positions != NULL ? positions : arena_array(arena, count + 1, sizeof *positions);
        positions[++taken] = (uint32_t)(stored->records.size - rest.rest.size);
    }
    free(room.items);
    stored->positions = taken == count ? positions : NULL;
    return positions != NULL ? (count + 1) * sizeof *positions : 0;
}

uint32_t record_run_count_within(const struct record *run, size_t bytes)
{
    if (run->size <= bytes) {
        return record_run_count(run);
    }
    uint32_t fits = 0;
    for (uint32_t most = run->following; fits < most;) {
        uint32_t middle = most - (most - fits) / 2;
        if (record_run_size(run, middle) <= bytes) {
            fits = middle;
        } else {
            most = middle - 1;
        }
    }
    return fits;
}

const struct record *record_run_at(const struct record *first, uint32_t index,
                                   struct run_member *room)
{
    if (index == 0) {
        return first;
    }
    const struct stored_batch *stored = first->batch;
    uint32_t place = (uint32_t)(first->offset - stored->base_offset) + index;
    CHECK(place < stored->record_count);
    room->record = (struct record){
        .partition = first->partition,
        .is_log_append_time = first->is_log_append_time,
        .codec = first->codec,
        .batch = stored,
    };
    struct header_room headers = {room->headers, .capacity = RUN_HEADERS_MAX};
    struct slice bytes = slice_skip(stored->records, stored->positions[place]);
    CHECK(record_batch_decode_record(&bytes, stored->timestamp_ms, &headers, &room->record));
    room->record.offset = first->offset + index;
    if (first->is_log_append_time) {
        room->record.timestamp_ms = first->timestamp_ms;
    }
    room->record.size = record_run_size(&room->record, 1);
    return &room->record;
}
