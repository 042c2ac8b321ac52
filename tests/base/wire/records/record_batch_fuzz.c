/*
 * What a queue reads from a leader. The first byte chooses: a response, a compressed payload,
 * or record batches. The first batch has its checksum mended, or no input would get past it.
 */
#include "base/wire/fetch.h"
#include "base/wire/find_coordinator.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "base/wire/records/record_batch.h"
#include "base/wire/records/record_batch_writer.h"
#include "shadow/queue/pinned_batches.h"
#include "tests/shadow/client/log_bytes.h"

/* A copy of its bytes says what the record does, and so does the next one's. */
static void check_in_run(const struct record *record)
{
    for (uint32_t i = 0;
         record->batch != NULL && i < 2 && record->offset + i <= record->batch->last_offset; i++) {
        struct buffer outs[2] = {0};
        struct batch_writer writers[] = {batch_writer_start(&outs[0]),
                                         batch_writer_start(&outs[1])};
        struct run_member room;
        batch_writer_add(&writers[0], 0, record_run_at(record, i, &room), NULL, 0);
        batch_writer_copy(&writers[1], 0, record, i, (struct encoded_headers){0});
        CHECK(outs[0].size <= outs[1].size &&
              writers[0].max_timestamp_ms == writers[1].max_timestamp_ms);
        buffer_fini(&outs[0]);
        buffer_fini(&outs[1]);
    }
}

static void read_batches(struct slice input, struct decompressor *d, struct arena *arena)
{
    struct aborted_transaction aborted[] = {{0, 0, false}, {1, 2, false}};
    struct fetch_conn_read read = {
        .records = arena_slice(arena, input), .aborted = aborted, .aborted_count = 2};
    log_bytes_seal((uint8_t *)read.records.data, input.size);
    struct decoded_batches unpacked = record_batch_read_batches(&read, 1 << 20, d, arena);
    struct header_room room = {0};
    struct pinned_batches pinned = {0};
    for (struct log_batch *batch = unpacked.batches; batch != NULL; batch = batch->next) {
        struct record record = {0};
        while (batch->rest.size > 0 && record_batch_read_record(batch, &room, &record)) {
            CHECK(record.offset >= 0 && record.offset < unpacked.next_offset);
            struct record *kept = pinned_batches_take(&pinned, &record, 1 << 20);
            CHECK(slice_equal(kept->key, record.key) && slice_equal(kept->value, record.value));
            free(record_new(kept));
            if (batch->stored.positions != NULL) {
                check_in_run(kept);
            }
            pinned_batches_give_back(&pinned, kept);
        }
    }
    pinned_batches_fini(&pinned);
    free(room.items);
}

static void read_group_responses(struct slice input, struct arena *arena)
{
    struct find_coordinator_response found;
    struct topic_list list;
    int16_t error_code = 0;
    struct reader r = reader_of(input, false);
    CHECK(!find_coordinator_response_decode(&r, &found) || found.host.size < input.size);
    r = reader_of(input, false);
    CHECK(!offset_fetch_response_decode(&r, arena, &list, &error_code) ||
          list.topic_count < input.size);
    r = reader_of(input, false);
    CHECK(!offset_commit_response_decode(&r, arena, &list) || list.topic_count < input.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct slice input = {data + 1, size - 1};
    struct arena arena = {0};
    struct decompressor d = {0};
    if (data[0] <= CODEC_ZSTD) {
        struct buffer plain = {0};
        CHECK(decompress(&d, data[0], input, 1 << 24, &plain) != DECOMPRESS_DONE ||
              plain.size <= 1 << 24);
        buffer_fini(&plain);
    } else if (data[0] <= FETCH_NEWEST_SENT_VERSION + 1) {
        int16_t version = (int16_t)(data[0] - 1);
        struct reader r = api_reader(API_FETCH, version, input);
        struct fetch_response response;
        CHECK(!fetch_response_decode(&r, version, &arena, &response) ||
              response.list.topic_count <= size);
    } else if (data[0] == 'g') {
        read_group_responses(input, &arena);
    } else {
        read_batches(input, &d, &arena);
    }
    decompressor_fini(&d);
    arena_fini(&arena);
    return 0;
}
