/* The input is the records of a batch. If the merger takes it twice, the result must read as those
 * records twice. */
#include "base/wire/records/batch_merger.h"
#include "base/wire/records/record_batch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Lists the records' timestamps and content, and returns how many they are. */
static int64_t list_records(struct slice batch, struct buffer *out)
{
    struct arena arena = {0};
    struct decompressor d = {0};
    struct header_room room = {0};
    struct decoded_batches decoded = record_batch_read_batches(
        &(struct fetch_conn_read){.records = batch}, SIZE_MAX, &d, &arena);
    CHECK(decoded.error == NULL && decoded.batches != NULL);
    int64_t count = 0;
    for (struct record r = {0}; decoded.batches->rest.size > 0; count++) {
        CHECK(record_batch_read_record(decoded.batches, &room, &r) && r.offset == count);
        buffer_format(out, "%lld %zu %zu %zu ", (long long)r.timestamp_ms, r.key.size, r.value.size,
                      r.header_count);
        buffer_append(out, r.key);
        buffer_append(out, r.value);
    }
    free(room.items);
    decompressor_fini(&d);
    arena_fini(&arena);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2) {
        return 0;
    }
    enum codec codec = data[0] % (CODEC_ZSTD + 1);
    const struct batch_header header = {.attributes = (uint16_t)codec,
                                        .last_offset_delta = data[1] % 4,
                                        .record_count = data[1] % 4 + 1,
                                        .base_timestamp_ms = (int8_t)data[1]};
    struct batch_merger m = {0};
    struct buffer batch = {0};
    (void)buffer_reserve(&batch, BATCH_HEADER_BYTES);
    batch.size = BATCH_HEADER_BYTES;
    compress_records(&m.compressor, codec, (struct slice){data + 2, size - 2}, &batch);
    batch_header_encode(&header, &batch, 0);

    batch_merger_start(&m);
    bool is_taken = batch_merger_add(&m, buffer_slice(&batch));
    struct slice merged = is_taken && batch_merger_add(&m, buffer_slice(&batch))
                              ? batch_merger_finish(&m)
                              : SLICE_NULL;
    if (merged.data != NULL) {
        struct buffer apart = {0};
        struct buffer together = {0};
        int64_t count = list_records(buffer_slice(&batch), &apart);
        count += list_records(buffer_slice(&batch), &apart);
        CHECK(list_records(merged, &together) == count &&
              slice_equal(buffer_slice(&apart), buffer_slice(&together)));
        buffer_fini(&apart);
        buffer_fini(&together);
    }
    buffer_fini(&batch);
    batch_merger_fini(&m);
    return 0;
}
