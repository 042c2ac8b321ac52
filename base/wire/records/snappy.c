#include "base/wire/records/snappy.h"

#include "base/wire/records/batch_reader.h"

enum {
    XERIAL_HEAD_BYTES = 16,
    GROWTH_MAX = 22,            /* three bytes can stand for 64 */
    FRAGMENT_BYTES = 64 * 1024, /* copies stay within one, so two bytes hold their distance */
    MATCH_BYTES_MIN = 4,
    COPY_BYTES_MAX = 64,
    TABLE_BITS = 13,
};

static uint64_t little_endian(struct batch_reader *b, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++) {
        number |= batch_reader_number(b, 1) << 8 * i;
    }
    return number;
}

/* Appends one literal, or one copy of what the block has yielded since `start`. */
static bool read_element(struct batch_reader *b, struct buffer *out, size_t start, size_t end)
{
    uint64_t tag = batch_reader_number(b, 1);
    uint64_t size = (tag >> 2) + 1;
    if ((tag & 3) == 0) {
        size = size > 60 ? little_endian(b, size - 60) + 1 : size;
        buffer_append(out, batch_reader_take(b, size <= end - out->size ? size : UINT64_MAX));
        return !b->is_bad;
    }
    uint64_t back = little_endian(b, (size_t)1 << ((tag & 3) - 1));
    if ((tag & 3) == 1) {
        size = (tag >> 2 & 7) + 4;
        back |= tag >> 5 << 8;
    }
    if (back == 0 || back > out->size - start || size > end - out->size) {
        return false;
    }
    while (size > 0) { /* a copy may overlap its own result */
        size_t piece = size < back ? size : back;
        memcpy(&out->data[out->size], &out->data[out->size - back], piece);
        out->size += piece;
        size -= piece;
    }
    return true;
}

static enum decompress_result read_block(const struct decompressor *d, struct slice block,
                                         size_t size_max, struct buffer *out)
{
    struct batch_reader b = {.rest = block};
    uint64_t size = batch_reader_uvarint(&b);
    if (b.is_bad || size > GROWTH_MAX * block.size) {
        return DECOMPRESS_DAMAGED;
    }
    if (size > size_max - out->size) {
        return DECOMPRESS_TOO_LARGE;
    }
    if (d->charge != NULL) {
        d->charge(d->context, size);
    }
    size_t start = out->size;
    (void)buffer_reserve(out, size);
    while (b.rest.size > 0) {
        if (!read_element(&b, out, start, start + size)) {
            return DECOMPRESS_DAMAGED;
        }
    }
    return out->size == start + size ? DECOMPRESS_DONE : DECOMPRESS_DAMAGED;
}

/* Java writes blocks in a framing of its library's own, and librdkafka writes one bare block. */
enum decompress_result snappy_decompress(const struct decompressor *d, struct slice packed,
                                         size_t size_max, struct buffer *out)
{
    const struct slice magic = {(const uint8_t *)"\x82SNAPPY", 8};
    if (!slice_starts_with(packed, magic)) {
        return read_block(d, packed, size_max, out);
    }
    struct batch_reader b = {.rest = packed};
    enum decompress_result result = DECOMPRESS_DONE;
    while (result == DECOMPRESS_DONE && b.rest.size > 0) {
        if (slice_starts_with(b.rest, magic)) {
            (void)batch_reader_take(&b, XERIAL_HEAD_BYTES);
        } else {
            result =
                read_block(d, batch_reader_take(&b, batch_reader_number(&b, 4)), size_max, out);
        }
    }
    return b.is_bad ? DECOMPRESS_DAMAGED : result;
}

static uint8_t *put_literal(uint8_t *at, struct slice bytes)
{
    if (bytes.size == 0) {
        return at;
    }
    size_t length = bytes.size - 1;
    if (length < 60) {
        *at++ = (uint8_t)(length << 2);
    } else {
        *at++ = 61 << 2; /* two bytes of length follow */
        *at++ = (uint8_t)length;
        *at++ = (uint8_t)(length >> 8);
    }
    return mempcpy(at, bytes.data, bytes.size);
}

static uint8_t *put_copy(uint8_t *at, size_t back, size_t size)
{
    for (size_t piece = 0; size > 0; size -= piece) {
        piece = size < COPY_BYTES_MAX ? size : COPY_BYTES_MAX;
        if (piece >= 4 && piece < 12 && back < 2048) {
            *at++ = (uint8_t)(1 | (piece - 4) << 2 | back >> 8 << 5);
            *at++ = (uint8_t)back;
        } else {
            *at++ = (uint8_t)(2 | (piece - 1) << 2);
            *at++ = (uint8_t)back;
            *at++ = (uint8_t)(back >> 8);
        }
    }
    return at;
}

/* How many bytes at `here` repeat those at `earlier`. */
static size_t match_size(struct slice in, size_t earlier, size_t here)
{
    size_t size = 0;
    while (here + size + sizeof(uint64_t) <= in.size &&
           memcmp(&in.data[earlier + size], &in.data[here + size], sizeof(uint64_t)) == 0) {
        size += sizeof(uint64_t);
    }
    while (here + size < in.size && in.data[earlier + size] == in.data[here + size]) {
        size++;
    }
    return size;
}

static uint8_t *put_fragment(uint8_t *at, struct slice in)
{
    uint16_t last_seen[1 << TABLE_BITS] = {0}; /* by the hash of four bytes */
    size_t written = 0;
    for (size_t here = 1; here + MATCH_BYTES_MIN <= in.size;) {
        uint32_t word = 0;
        memcpy(&word, &in.data[here], sizeof word);
        uint16_t *slot = &last_seen[word * 2654435761U >> (32 - TABLE_BITS)];
        size_t earlier = *slot;
        *slot = (uint16_t)here;
        if (memcmp(&in.data[earlier], &word, sizeof word) != 0) {
            here += 1 + (here - written) / 32; /* hurries through bytes that do not repeat */
            continue;
        }
        size_t size = match_size(in, earlier, here);
        at = put_literal(at, slice_skip(slice_head(in, here), written));
        at = put_copy(at, here - earlier, size);
        written = here += size;
    }
    return put_literal(at, slice_skip(in, written));
}

void snappy_compress(struct slice plain, struct buffer *out)
{
    uint8_t *start = buffer_reserve(out, 32 + plain.size + plain.size / 6);
    uint8_t *at = uvarint_encode(start, plain.size);
    for (size_t size = 0; plain.size > 0; plain = slice_skip(plain, size)) {
        size = plain.size < FRAGMENT_BYTES ? plain.size : FRAGMENT_BYTES;
        at = put_fragment(at, slice_head(plain, size));
    }
    out->size += (size_t)(at - start);
}
