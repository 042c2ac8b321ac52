/* The input is tried as a frame, as it is and with a checksum that fits. */
#include <isa-l/crc.h>

#include "base/mem.h"
#include "base/wire/writer.h"
#include "shadow/cache/cache_format.h"

static void try_frame(struct slice bytes, uint64_t stamp)
{
    struct record *record = cache_frame_decode(bytes, stamp);
    if (record == NULL) {
        return;
    }
    struct buffer again = {0};
    cache_frame_append(&again, record, stamp);
    struct record *copy = cache_frame_decode(buffer_slice(&again), stamp);
    CHECK(copy != NULL && copy->size == record->size && copy->offset == record->offset &&
          slice_equal(copy->value, record->value));
    CHECK(cache_frame_decode(buffer_slice(&again), stamp + 1) == NULL);
    free(copy);
    free(record);
    buffer_fini(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t stamp = 7;
    try_frame((struct slice){data, size}, stamp);

    struct buffer frame = {0};
    struct writer w = {&frame, false};
    writer_int32(&w, 0);
    writer_int32(&w, (int32_t)(size + CACHE_FRAME_HEAD_BYTES));
    writer_raw(&w, (struct slice){data, size});
    unsigned crc = crc32_iscsi((uint8_t *)&stamp, sizeof stamp, UINT32_MAX);
    writer_patch_int32(frame.data, 0, (int32_t)~crc32_iscsi(frame.data + 4, (int)size + 4, crc));
    try_frame(buffer_slice(&frame), stamp);
    buffer_fini(&frame);
    return 0;
}
