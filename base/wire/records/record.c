#include "base/wire/records/record.h"

#include "base/hash.h"
#include "base/mem.h"

static struct slice copy_to(uint8_t **next, struct slice bytes)
{
    if (bytes.data == NULL) {
        return SLICE_NULL;
    }
    struct slice copy = {memcpy(*next, bytes.data, bytes.size), bytes.size};
    *next += bytes.size;
    return copy;
}

size_t record_size(const struct record *parts)
{
    size_t size = sizeof *parts + parts->key.size + parts->value.size;
    for (size_t i = 0; i < parts->header_count; i++) {
        const struct record_header *header = &parts->headers[i];
        size += sizeof *header + header->name.size + header->value.size;
    }
    return size;
}

struct record *record_new(const struct record *parts)
{
    CHECK(parts->following == 0);
    size_t size = record_size(parts);
    struct record *record = mem_resize(NULL, 1, size);
    struct record_header *headers = (struct record_header *)(record + 1);
    uint8_t *next = (uint8_t *)(headers + parts->header_count);

    *record = *parts;
    record->size = size;
    record->batch = NULL;
    record->headers = headers;
    record->key = copy_to(&next, parts->key);
    record->value = copy_to(&next, parts->value);
    for (size_t i = 0; i < parts->header_count; i++) {
        headers[i].name = copy_to(&next, parts->headers[i].name);
        headers[i].value = copy_to(&next, parts->headers[i].value);
    }
    return record;
}

const struct record_header *record_header(const struct record *record, const char *name)
{
    struct slice wanted = slice_of(name);
    for (size_t i = record->header_count; i-- > 0;) {
        if (slice_equal(record->headers[i].name, wanted)) {
            return &record->headers[i];
        }
    }
    return NULL;
}

static size_t fingerprint_input_size(size_t size)
{
    return size < FINGERPRINT_INPUT_BYTES ? size : FINGERPRINT_INPUT_BYTES;
}

static void take_part(struct slice bytes, struct fingerprint_input_part *part)
{
    part->size = bytes.size;
    if (bytes.size > 0) {
        memcpy(part->start, bytes.data, fingerprint_input_size(bytes.size));
    }
}

void record_take_fingerprint_input(const struct record *record,
                                   struct record_fingerprint_input *input)
{
    input->timestamp_ms = record->timestamp_ms;
    take_part(record->key, &input->key);
    take_part(record->value, &input->value);
}

static uint64_t mix(uint64_t sum, const struct fingerprint_input_part *part)
{
    uint8_t key[16];
    for (size_t i = 0; i < 8; i++) {
        key[i] = (uint8_t)(sum >> (8 * i));
        key[8 + i] = (uint8_t)((uint64_t)part->size >> (8 * i));
    }
    return hash_keyed(key, part->start, fingerprint_input_size(part->size));
}

uint64_t record_fingerprint_input_fingerprint(const struct record_fingerprint_input *input)
{
    return mix(mix((uint64_t)input->timestamp_ms, &input->key), &input->value);
}

uint64_t record_fingerprint_input_content(const struct record_fingerprint_input *input)
{
    return mix(mix(0, &input->key), &input->value);
}

uint64_t record_fingerprint(const struct record *record)
{
    struct record_fingerprint_input input;
    record_take_fingerprint_input(record, &input);
    return record_fingerprint_input_fingerprint(&input);
}
