#include "shadow/queue/pinned_batches.h"

#include "base/arena.h"
#include "base/wire/records/batch_header.h"

struct pinned_response {
    struct shared_arena *memory;
    size_t batch_count;
};

/* In a copy, the records are followed by the positions, the bytes, and the decompressed ones. */
struct pinned_batch {
    struct stored_batch stored;
    struct pinned_response *response; /* NULL for a copy */
    int32_t partition;
    size_t references; /* one for each record or run, and one while it is open */
    size_t bytes;
    struct arena headers;
    size_t taken;
    struct record records[];
};

static void release_response(struct pinned_batches *all, struct pinned_response *response)
{
    if (response != NULL && --response->batch_count == 0) {
        all->bytes -= response->memory->bytes;
        all->newest = all->newest != response ? all->newest : NULL;
        shared_arena_release(response->memory);
        free(response);
    }
}

static void release(struct pinned_batches *all, struct pinned_batch *batch)
{
    if (--batch->references == 0) {
        release_response(all, batch->response);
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

/* Returns NULL unless `bytes` more fit beside the response. A few long jobs can keep a response
 * each, so what is unused of those may take only half of the room, and leaves the rest for copies.
 */
static struct pinned_response *pin_response(struct pinned_batches *all, struct shared_arena *memory,
                                            size_t bytes, size_t most_bytes)
{
    if (memory == NULL || all->bytes + bytes > most_bytes) {
        return NULL;
    }
    if (all->newest == NULL || all->newest->memory != memory) {
        if (all->bytes + bytes + memory->bytes > most_bytes ||
            pinned_batches_excess_bytes(all) + memory->bytes > most_bytes / 2) {
            return NULL;
        }
        all->newest = mem_alloc(sizeof *all->newest);
        all->newest->memory = shared_arena_retain(memory);
        all->bytes += memory->bytes;
    }
    all->newest->batch_count++;
    return all->newest;
}

static size_t index_bytes(const struct stored_batch *stored)
{
    return stored->positions != NULL ? (stored->record_count + 1) * sizeof *stored->positions : 0;
}

static size_t plain_bytes(const struct record *fetched)
{
    return fetched->codec != CODEC_NONE ? fetched->batch->records.size : 0;
}

static void copy_batch(struct pinned_batch *batch, const struct record *fetched)
{
    const struct stored_batch *from = fetched->batch;
    uint8_t *copy = (uint8_t *)&batch->records[from->record_count];
    if (from->positions != NULL) {
        batch->stored.positions = memcpy(copy, from->positions, index_bytes(from));
        copy = &copy[index_bytes(from)];
    }
    batch->stored.bytes.data = memcpy(copy, from->bytes.data, from->bytes.size);
    batch->stored.records.data =
        plain_bytes(fetched) > 0
            ? memcpy(&copy[from->bytes.size], from->records.data, plain_bytes(fetched))
            : &copy[BATCH_HEADER_BYTES];
    batch->stored.memory = NULL;
}

static void open_batch(struct pinned_batches *all, const struct record *fetched, size_t most_bytes)
{
    const struct stored_batch *from = fetched->batch;
    if (from->records.size < RUN_BATCH_BYTES_MIN) {
        return;
    }
    size_t bytes = sizeof(struct pinned_batch) + from->record_count * sizeof(struct record);
    struct pinned_response *response = pin_response(all, from->memory, bytes, most_bytes);
    bytes += response == NULL ? index_bytes(from) + from->bytes.size + plain_bytes(fetched) : 0;
    if (all->bytes + bytes > most_bytes) {
        return;
    }
    struct pinned_batch *batch = all->open = mem_resize(NULL, 1, bytes);
    *batch =
        (struct pinned_batch){*from, response, fetched->partition, .references = 1, .bytes = bytes};
    all->bytes += bytes;
    if (response == NULL) {
        copy_batch(batch, fetched);
    }
}

/* Where the pinned batch has these bytes of the fetched record. */
static struct slice in_batch(const struct pinned_batch *batch, const struct record *fetched,
                             struct slice bytes)
{
    if (bytes.data != NULL) {
        bytes.data = &batch->stored.records.data[bytes.data - fetched->batch->records.data];
    }
    return bytes;
}

static const struct record_header *
copy_headers(struct pinned_batches *all, struct pinned_batch *batch, const struct record *fetched)
{
    struct record_header *headers =
        arena_array(&batch->headers, fetched->header_count, sizeof *headers);
    for (size_t i = 0; i < fetched->header_count; i++) {
        headers[i].name = in_batch(batch, fetched, fetched->headers[i].name);
        headers[i].value = in_batch(batch, fetched, fetched->headers[i].value);
    }
    batch->bytes += fetched->header_count * sizeof *headers;
    all->bytes += fetched->header_count * sizeof *headers;
    return headers;
}

static struct record *pin(struct pinned_batches *all, struct pinned_batch *batch,
                          const struct record *fetched)
{
    CHECK(batch->taken < batch->stored.record_count);
    struct record *record = &batch->records[batch->taken++];
    *record = *fetched;
    record->batch = &batch->stored;
    record->key = in_batch(batch, fetched, fetched->key);
    record->value = in_batch(batch, fetched, fetched->value);
    record->headers = fetched->header_count > 0 ? copy_headers(all, batch, fetched) : NULL;
    record->size =
        batch->stored.positions != NULL ? record_run_size(record, 1) : record_size(fetched);
    all->record_bytes += record->size;
    batch->references++;
    return record;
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
    struct record *record = pin(all, batch, fetched);
    if (fetched->offset == batch->stored.last_offset) {
        CHECK(batch->references > 1);
        close_batch(all);
    }
    return record;
}

static struct pinned_batch *batch_of(const struct record *record)
{
    return CONTAINER_OF(record->batch, struct pinned_batch, stored);
}

/* Each of the rest may come to need a place among the batch's records. */
bool pinned_batches_may_take_rest(const struct pinned_batches *all, const struct record *last,
                                  const struct record *fetched)
{
    const struct pinned_batch *batch = all->open;
    return continues(batch, fetched) && last->batch == &batch->stored &&
           batch->stored.positions != NULL &&
           batch->taken + (size_t)(batch->stored.last_offset - last->offset) <=
               batch->stored.record_count;
}

static void set_count(struct pinned_batches *all, struct record *run, uint32_t count)
{
    CHECK(count - 1 <= UINT16_MAX && run->offset + count - 1 <= run->batch->last_offset);
    all->record_bytes -= run->size;
    run->following = (uint16_t)(count - 1);
    run->size = record_run_size(run, count);
    all->record_bytes += run->size;
}

void pinned_batches_extend(struct pinned_batches *all, struct record *first, uint32_t count)
{
    set_count(all, first, count);
    close_batch(all);
}

struct record *pinned_batches_take_next(struct pinned_batches *all, const struct record *run)
{
    struct run_member room;
    return run->offset + run->following < run->batch->last_offset
               ? pin(all, batch_of(run), record_run_at(run, record_run_count(run), &room))
               : NULL;
}

struct record *pinned_batches_split(struct pinned_batches *all, struct record *run, uint32_t count)
{
    uint32_t left = record_run_count(run) - count;
    set_count(all, run, count);
    struct record *rest = pinned_batches_take_next(all, run);
    set_count(all, rest, left);
    return rest;
}

void pinned_batches_give_back(struct pinned_batches *all, struct record *record)
{
    if (record == NULL || record->batch == NULL) {
        free(record);
        return;
    }
    all->record_bytes -= record->size;
    release(all, batch_of(record));
}
