#include "shadow/queue/pinned_batches.h"

#include "base/arena.h"
#include "base/wire/records/batch_header.h"

enum {
    WORTHWHILE_BYTES = 1024 /* smaller batches are better sent together, as one */
};

/* The batch's bytes follow its records, and then come the decompressed ones. */
struct pinned_batch {
    struct stored_batch stored;
    int32_t partition;
    size_t references; /* one for each record, and one while it is open */
    size_t bytes;
    struct arena headers;
    size_t taken;
    struct record records[];
};

static void release(struct pinned_batches *all, struct pinned_batch *batch)
{
    if (--batch->references == 0) {
        all->bytes -= batch->bytes;
        arena_fini(&batch->headers);
        free(batch);
    }
}

static void close_batch(struct pinned_batches *all)
{
    if (all->open != NULL) {
        release(all, all->open);
        all->open = NULL;
    }
}

void pinned_batches_fini(struct pinned_batches *all)
{
    close_batch(all);
    CHECK(all->bytes == 0);
}

/* A batch's header has its offset, its size and its checksum. */
static bool continues(const struct pinned_batch *batch, const struct record *fetched)
{
    return batch != NULL && batch->partition == fetched->partition &&
           batch->taken < batch->stored.record_count &&
           memcmp(batch->stored.bytes.data, fetched->batch->bytes.data, BATCH_HEADER_BYTES) == 0;
}

static void open_batch(struct pinned_batches *all, const struct record *fetched, size_t most_bytes)
{
    const struct stored_batch *from = fetched->batch;
    size_t plain_bytes = fetched->codec != CODEC_NONE ? from->records.size : 0;
    size_t bytes = sizeof(struct pinned_batch) + from->record_count * sizeof(struct record) +
                   from->bytes.size + plain_bytes;
    if (from->records.size < WORTHWHILE_BYTES || all->bytes + bytes > most_bytes) {
        return;
    }
    struct pinned_batch *batch = all->open = mem_resize(NULL, 1, bytes);
    *batch = (struct pinned_batch){*from, fetched->partition, .references = 1, .bytes = bytes};
    uint8_t *copy = (uint8_t *)&batch->records[from->record_count];
    batch->stored.bytes.data = memcpy(copy, from->bytes.data, from->bytes.size);
    batch->stored.records.data =
        plain_bytes > 0 ? memcpy(&copy[from->bytes.size], from->records.data, plain_bytes)
                        : &copy[BATCH_HEADER_BYTES];
    all->bytes += bytes;
}

/* Where the copy has these bytes of the fetched record. */
static struct slice in_copy(const struct pinned_batch *batch, const struct record *fetched,
                            struct slice bytes)
{
    if (bytes.data != NULL) {
        bytes.data = &batch->stored.records.data[bytes.data - fetched->batch->records.data];
    }
    return bytes;
}

static const struct record_header *copy_headers(struct pinned_batches *all,
                                                const struct record *fetched)
{
    struct pinned_batch *batch = all->open;
    struct record_header *headers =
        arena_array(&batch->headers, fetched->header_count, sizeof *headers);
    for (size_t i = 0; i < fetched->header_count; i++) {
        headers[i].name = in_copy(batch, fetched, fetched->headers[i].name);
        headers[i].value = in_copy(batch, fetched, fetched->headers[i].value);
    }
    batch->bytes += fetched->header_count * sizeof *headers;
    all->bytes += fetched->header_count * sizeof *headers;
    return headers;
}

struct record *pinned_batches_take(struct pinned_batches *all, const struct record *fetched,
                                   size_t most_bytes)
{
    if (fetched->batch != NULL && !continues(all->open, fetched)) {
        close_batch(all);
        open_batch(all, fetched, most_bytes);
    }
    struct pinned_batch *batch = all->open;
    if (fetched->batch == NULL || batch == NULL) {
        return record_new(fetched);
    }
    struct record *record = &batch->records[batch->taken++];
    *record = *fetched;
    record->batch = &batch->stored;
    record->key = in_copy(batch, fetched, fetched->key);
    record->value = in_copy(batch, fetched, fetched->value);
    record->headers = fetched->header_count > 0 ? copy_headers(all, fetched) : NULL;
    record->size = record_size(fetched);
    all->record_bytes += record->size;
    if (fetched->offset == batch->stored.last_offset) {
        all->open = NULL; /* its last record takes over that reference */
    } else {
        batch->references++;
    }
    return record;
}

void pinned_batches_give_back(struct pinned_batches *all, struct record *record)
{
    if (record == NULL || record->batch == NULL) {
        free(record);
        return;
    }
    all->record_bytes -= record->size;
    release(all, CONTAINER_OF(record->batch, struct pinned_batch, stored));
}
