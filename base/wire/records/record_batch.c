#include "base/wire/records/record_batch.h"

#include <isa-l/crc.h>

#include "base/wire/records/batch_header.h"
#include "base/wire/records/batch_reader.h"
#include "base/wire/records/record_run.h"

enum {
    MAGIC_AT = 4, /* in every format, counted from the end of the length */
    MAGIC_TIMESTAMPS = 1,
    MARKER_ABORT = 0,
    HEADERS_MAX = 100000,
    DECOMPRESSED_BYTES_MAX = 256 << 20,
    COPIED_BYTES_MAX = 8 << 10, /* a larger batch stays where it was decompressed */
};

static const char malformed[] = "the batch is malformed";

enum batch_kind {
    BATCH_RECORDS,
    BATCH_ABORTED,
    BATCH_MARKER,
    BATCH_ABORT_MARKER,
};

struct unpacking {
    struct fetch_conn_read *read;
    struct decompressor *decompressor;
    struct arena *arena;
    struct decoded_batches result;
    enum batch_kind kind; /* of the batch that was opened last */
};

/* One message of the old formats. When it is compressed, its value holds others. */
struct message {
    int64_t offset;
    uint32_t crc;
    struct slice checked;
    uint8_t magic;
    uint64_t attributes;
    int64_t timestamp_ms;
    struct slice key;
    struct slice value;
};

static bool take_message(struct slice *rest, struct message *m)
{
    struct batch_reader outer = {.rest = *rest};
    m->offset = (int64_t)batch_reader_number(&outer, 8);
    struct batch_reader b = {.rest = batch_reader_take(&outer, batch_reader_number(&outer, 4))};
    *rest = outer.rest;
    m->crc = (uint32_t)batch_reader_number(&b, 4);
    m->checked = b.rest;
    m->magic = (uint8_t)batch_reader_number(&b, 1);
    m->attributes = batch_reader_number(&b, 1);
    m->timestamp_ms = m->magic == MAGIC_TIMESTAMPS ? (int64_t)batch_reader_number(&b, 8) : -1;
    m->key = batch_reader_nullable(&b, (int32_t)batch_reader_number(&b, 4));
    m->value = batch_reader_nullable(&b, (int32_t)batch_reader_number(&b, 4));
    return !b.is_bad && m->magic < BATCH_MAGIC && m->offset >= 0;
}

/* Records. */

static bool take_headers(struct batch_reader *b, struct header_room *room, struct record *out)
{
    uint64_t count = (uint64_t)batch_reader_varint(b);
    if (count > b->rest.size || count > HEADERS_MAX + room->extra) {
        return false;
    }
    if (count > room->capacity) {
        room->capacity = count;
        room->items = mem_resize(room->items, count, sizeof *room->items);
    }
    for (size_t i = 0; i < count; i++) {
        room->items[i].name = batch_reader_take(b, (uint64_t)batch_reader_varint(b));
        room->items[i].value = batch_reader_nullable(b, batch_reader_varint(b));
    }
    out->headers = room->items;
    out->header_count = count;
    return !b->is_bad;
}

bool record_batch_decode_record(struct slice *bytes, int64_t base_timestamp_ms,
                                struct header_room *room, struct record *out)
{
    struct batch_reader outer = {.rest = *bytes};
    struct batch_reader b = {.rest =
                                 batch_reader_take(&outer, (uint64_t)batch_reader_varint(&outer))};
    *bytes = outer.rest;
    (void)batch_reader_take(&b, 1); /* attributes */
    out->timestamp_ms = (int64_t)((uint64_t)base_timestamp_ms + (uint64_t)batch_reader_varint(&b));
    out->offset = batch_reader_varint(&b);
    out->key = batch_reader_nullable(&b, batch_reader_varint(&b));
    out->value = batch_reader_nullable(&b, batch_reader_varint(&b));
    bool ok = take_headers(&b, room, out);
    room->has_left_bytes = b.rest.size > 0;
    return ok;
}

/* Leaves the record's offset as it is written. */
static bool take_record(struct log_batch *batch, struct header_room *room, struct record *out)
{
    if (batch->magic < BATCH_MAGIC) {
        struct message m;
        bool ok = take_message(&batch->rest, &m) && (m.attributes & BATCH_ATTRIBUTE_CODEC) == 0;
        *out = (struct record){
            .offset = m.offset, .timestamp_ms = m.timestamp_ms, .key = m.key, .value = m.value};
        return ok;
    }
    return record_batch_decode_record(&batch->rest, batch->timestamp_ms, room, out) &&
           (--batch->count == 0) == (batch->rest.size == 0);
}

bool record_batch_read_record(struct log_batch *batch, struct header_room *room, struct record *out)
{
    if (!take_record(batch, room, out) ||
        __builtin_add_overflow(out->offset, batch->base_offset, &out->offset) ||
        out->offset < batch->next_offset || out->offset > batch->last_offset) {
        return false;
    }
    batch->next_offset = out->offset + 1;
    out->timestamp_ms = batch->is_stamped ? batch->timestamp_ms : out->timestamp_ms;
    out->is_log_append_time = batch->is_stamped;
    out->codec = batch->codec;
    out->following = 0;
    out->batch = batch->magic == BATCH_MAGIC ? &batch->stored : NULL;
    return true;
}

/* Transactions. */

static int by_producer(const void *left, const void *right)
{
    const struct aborted_transaction *a = left;
    const struct aborted_transaction *b = right;
    if (a->producer_id != b->producer_id) {
        return a->producer_id < b->producer_id ? -1 : 1;
    }
    return (a->first_offset > b->first_offset) - (a->first_offset < b->first_offset);
}

/* The producer's aborted transaction that is open at this offset, or NULL. */
static struct aborted_transaction *find_aborted(const struct fetch_conn_read *read,
                                                int64_t producer_id, int64_t offset)
{
    const struct aborted_transaction key = {.producer_id = producer_id, .first_offset = offset};
    size_t low = 0;
    size_t high = read->aborted_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (by_producer(&read->aborted[middle], &key) <= 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    struct aborted_transaction *last = low > 0 ? &read->aborted[low - 1] : NULL;
    return last != NULL && last->producer_id == producer_id && !last->has_ended ? last : NULL;
}

/* Compaction may have left a control batch empty. */
static const char *follow_marker(struct unpacking *u, struct log_batch *batch,
                                 struct aborted_transaction *aborted)
{
    u->kind = BATCH_MARKER;
    if (batch->rest.size == 0) {
        return NULL;
    }
    struct header_room room = {0};
    struct record marker = {0};
    bool ok = record_batch_read_record(batch, &room, &marker);
    free(room.items);
    struct batch_reader key = {.rest = marker.key};
    (void)batch_reader_number(&key, 2); /* its version */
    bool aborts = batch_reader_number(&key, 2) == MARKER_ABORT;
    if (!ok || key.is_bad) {
        return aborted != NULL ? malformed : NULL;
    }
    u->kind = aborts ? BATCH_ABORT_MARKER : BATCH_MARKER;
    if (aborted != NULL) {
        aborted->has_ended = aborts;
    }
    return NULL;
}

/* The first offset of the earliest aborted transaction that has yet to end. */
static int64_t aborted_from(const struct fetch_conn_read *read)
{
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < read->aborted_count; i++) {
        if (!read->aborted[i].has_ended && read->aborted[i].first_offset < first) {
            first = read->aborted[i].first_offset;
        }
    }
    return first;
}

/* Compaction removes aborted records too, and does not say which offsets they had. Those of a gap
 * within an aborted transaction are taken for its own. Once the leader has forgotten where that
 * began, so are those between an earlier marker and its marker. */
static uint64_t count_markers(const struct unpacking *u, const struct log_batch *batch,
                              enum batch_kind previous, int64_t aborted_offset)
{
    int64_t from = u->result.next_offset;
    int64_t first = batch->base_offset > from ? batch->base_offset : from;
    bool is_between_markers = u->kind == BATCH_ABORT_MARKER && previous >= BATCH_MARKER;
    if (!is_between_markers && aborted_offset > from) {
        from = aborted_offset < first ? aborted_offset : first;
    }
    return (uint64_t)((u->kind == BATCH_RECORDS ? first : batch->last_offset + 1) - from);
}

/* Batches. These return NULL or an error, and leave a batch that has nothing for us empty. */

static const char *expand(struct unpacking *u, uint64_t attributes, struct slice *bytes)
{
    unsigned codec = attributes & BATCH_ATTRIBUTE_CODEC;
    if (codec == CODEC_NONE || bytes->size == 0) {
        return NULL;
    }
    static const char *const errors[] = {
        [DECOMPRESS_DAMAGED] = "the batch cannot be decompressed",
        [DECOMPRESS_TOO_LARGE] = "the batch has more than 256 MiB once it is decompressed",
        [DECOMPRESS_UNKNOWN_CODEC] = "the batch has an unknown compression",
    };
    struct buffer plain = {0};
    const char *error =
        errors[decompress(u->decompressor, codec, *bytes, DECOMPRESSED_BYTES_MAX, &plain)];
    u->result.grown_bytes += error == NULL ? plain.size : 0;
    if (error == NULL && plain.size > COPIED_BYTES_MAX) {
        uint8_t *kept = mem_resize(plain.data, plain.size, 1);
        arena_adopt(u->arena, kept, plain.size);
        *bytes = (struct slice){kept, plain.size};
        return NULL;
    }
    if (error == NULL) {
        *bytes = arena_slice(u->arena, buffer_slice(&plain));
    }
    buffer_fini(&plain);
    return error;
}

static const char *open_batch(struct unpacking *u, struct slice whole, struct log_batch *batch)
{
    struct batch_header header;
    if (!batch_header_decode(whole, &header)) {
        return malformed;
    }
    if (!batch_matches_crc(whole)) {
        return "the batch fails its CRC32C";
    }
    if (header.last_offset_delta < 0 || batch->base_offset < 0 ||
        batch->base_offset >= INT64_MAX - header.last_offset_delta) {
        return malformed;
    }
    uint64_t attributes = header.attributes;
    struct slice records = slice_skip(whole, BATCH_HEADER_BYTES);
    batch->count = (uint32_t)header.record_count;
    batch->next_offset = batch->base_offset;
    batch->last_offset = batch->base_offset + header.last_offset_delta;
    batch->is_stamped = (attributes & BATCH_ATTRIBUTE_LOG_APPEND_TIME) != 0;
    batch->timestamp_ms = batch->is_stamped ? header.max_timestamp_ms : header.base_timestamp_ms;

    struct aborted_transaction *aborted =
        find_aborted(u->read, header.producer_id, batch->last_offset);
    if ((attributes & BATCH_ATTRIBUTE_CONTROL) != 0) {
        struct log_batch control = *batch;
        control.rest = records;
        const char *error = expand(u, attributes, &control.rest);
        return error != NULL ? error : follow_marker(u, &control, aborted);
    }
    if (aborted != NULL && (attributes & BATCH_ATTRIBUTE_TRANSACTIONAL) != 0) {
        u->kind = BATCH_ABORTED;
        return NULL;
    }
    batch->rest = records;
    const char *error = expand(u, attributes, &batch->rest);
    batch->codec = attributes & BATCH_ATTRIBUTE_CODEC;
    batch->stored = (struct stored_batch){.bytes = whole,
                                          .records = batch->rest,
                                          .base_offset = batch->base_offset,
                                          .last_offset = batch->last_offset,
                                          .timestamp_ms = batch->timestamp_ms,
                                          .record_count = batch->count};
    return error == NULL && (batch->count == 0) != (batch->rest.size == 0) ? malformed : error;
}

static const char *open_message(struct unpacking *u, struct slice whole, struct log_batch *batch)
{
    struct message m;
    batch->rest = whole;
    if (!take_message(&whole, &m) || m.offset == INT64_MAX) {
        return malformed;
    }
    if (m.crc != crc32_gzip_refl(0, m.checked.data, m.checked.size)) {
        return "the message fails its CRC32";
    }
    batch->base_offset = 0;
    batch->last_offset = m.offset;
    batch->is_stamped =
        m.magic == MAGIC_TIMESTAMPS && (m.attributes & BATCH_ATTRIBUTE_LOG_APPEND_TIME) != 0;
    batch->timestamp_ms = m.timestamp_ms;
    batch->codec = m.attributes & BATCH_ATTRIBUTE_CODEC;
    if (batch->codec == CODEC_NONE) {
        return NULL;
    }
    batch->rest = m.value;
    const char *error = expand(u, m.attributes, &batch->rest);
    /* With timestamps came relative offsets. The wrapper has the true one of the last message. */
    for (struct slice rest = batch->rest;
         error == NULL && m.magic == MAGIC_TIMESTAMPS && rest.size > 0;) {
        struct message inner;
        if (!take_message(&rest, &inner)) {
            return malformed;
        }
        batch->base_offset = m.offset - inner.offset;
    }
    return error;
}

struct decoded_batches record_batch_read_batches(struct fetch_conn_read *read, size_t room_bytes,
                                                 struct decompressor *d, struct arena *arena)
{
    struct unpacking u = {read, d, arena, {.next_offset = read->offset}, BATCH_RECORDS};
    struct log_batch **last = &u.result.batches;
    if (read->aborted_count > 0) {
        qsort(read->aborted, read->aborted_count, sizeof *read->aborted, by_producer);
    }
    struct batch_reader b = {.rest = read->records};
    while (u.result.grown_bytes < room_bytes) {
        struct slice start = b.rest;
        struct log_batch batch = {.base_offset = (int64_t)batch_reader_number(&b, 8)};
        struct slice body = batch_reader_take(&b, batch_reader_number(&b, 4));
        if (b.is_bad) {
            break;
        }
        batch.magic = body.size > MAGIC_AT ? body.data[MAGIC_AT] : UINT8_MAX;
        bool follows_gap = batch.base_offset > u.result.next_offset;
        int64_t aborted_offset = follows_gap ? aborted_from(read) : INT64_MAX;
        enum batch_kind previous = u.kind;
        u.kind = BATCH_RECORDS;
        struct slice whole = slice_head(start, start.size - b.rest.size);
        u.result.error = batch.magic == BATCH_MAGIC ? open_batch(&u, whole, &batch)
                                                    : open_message(&u, whole, &batch);
        if (u.result.error == NULL && batch.last_offset < u.result.next_offset) {
            if (u.result.next_offset == read->offset) {
                continue;
            }
            u.result.error = "the batch is out of order";
        }
        if (u.result.error != NULL) {
            break;
        }
        if (batch.magic == BATCH_MAGIC) {
            u.result.passed.markers += count_markers(&u, &batch, previous, aborted_offset);
        }
        u.result.passed.bytes += whole.size;
        u.result.next_offset = batch.last_offset + 1;
        if (batch.rest.size > 0) {
            u.result.index_bytes += record_run_index(&batch, arena);
            batch.passed = u.result.passed;
            u.result.passed = (struct log_passed){0};
            *last = arena_array(arena, 1, sizeof **last);
            **last = batch;
            last = &(*last)->next;
        }
    }
    return u.result;
}
