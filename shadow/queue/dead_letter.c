#include "shadow/queue/dead_letter.h"

#include <inttypes.h>
#include <stdio.h>

enum label {
    LABEL_GROUP,
    LABEL_TOPIC,
    LABEL_PARTITION,
    LABEL_OFFSET,
    LABEL_TIMESTAMP,
    LABEL_DELIVERIES,
    LABEL_CAUSE,
    LABEL_COUNT,
};

#define ERROR_HEADER "holdfast-error"

_Static_assert(LABEL_COUNT + 1 == (int)DEAD_LETTER_HEADERS, "readers leave room for every label");

static const char *const names[LABEL_COUNT] = {
    [LABEL_GROUP] = "holdfast-group",
    [LABEL_TOPIC] = "holdfast-origin-topic",
    [LABEL_PARTITION] = "holdfast-origin-partition",
    [LABEL_OFFSET] = "holdfast-origin-offset",
    [LABEL_TIMESTAMP] = "holdfast-origin-timestamp",
    [LABEL_DELIVERIES] = "holdfast-origin-deliveries",
    [LABEL_CAUSE] = "holdfast-cause",
};

static struct slice number_text(struct arena *arena, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    return arena_slice(arena, slice_of(text));
}

struct record dead_letter_encode(const struct dead_letter *letter, struct arena *arena)
{
    const struct record *original = &letter->original;
    const struct slice values[LABEL_COUNT] = {
        [LABEL_GROUP] = letter->group,
        [LABEL_TOPIC] = letter->topic,
        [LABEL_PARTITION] = number_text(arena, original->partition),
        [LABEL_OFFSET] = number_text(arena, original->offset),
        [LABEL_TIMESTAMP] = number_text(arena, original->timestamp_ms),
        [LABEL_DELIVERIES] = number_text(arena, letter->deliveries),
        [LABEL_CAUSE] = letter->cause,
    };
    size_t own = original->header_count;
    struct record_header *headers = arena_array(arena, own + DEAD_LETTER_HEADERS, sizeof *headers);
    for (size_t i = 0; i < own; i++) {
        headers[i] = original->headers[i];
    }
    if (letter->error.size > 0) {
        headers[own++] = (struct record_header){slice_of(ERROR_HEADER), letter->error};
    }
    for (size_t i = 0; i < LABEL_COUNT; i++) {
        headers[own + i] = (struct record_header){slice_of(names[i]), values[i]};
    }
    return (struct record){
        .key = original->key,
        .value = original->value,
        .headers = headers,
        .header_count = own + LABEL_COUNT,
    };
}

bool dead_letter_decode(const struct record *encoded, const char *group, const char *topic,
                        struct dead_letter *letter)
{
    if (encoded->header_count < LABEL_COUNT) {
        return false;
    }
    const struct record_header *labels = &encoded->headers[encoded->header_count - LABEL_COUNT];
    for (size_t i = 0; i < LABEL_COUNT; i++) {
        if (!slice_is(labels[i].name, names[i])) {
            return false;
        }
    }
    *letter = (struct dead_letter){
        .original = *encoded,
        .group = labels[LABEL_GROUP].value,
        .topic = labels[LABEL_TOPIC].value,
        .cause = labels[LABEL_CAUSE].value,
    };
    struct record *original = &letter->original;
    original->header_count -= LABEL_COUNT;
    if (original->header_count > 0 && slice_is(labels[-1].name, ERROR_HEADER)) {
        letter->error = original->headers[--original->header_count].value;
    }
    int64_t partition = 0;
    bool ok = slice_is(letter->group, group) && slice_is(letter->topic, topic) &&
              slice_to_int64(labels[LABEL_PARTITION].value, &partition) &&
              slice_to_int64(labels[LABEL_OFFSET].value, &original->offset) &&
              slice_to_int64(labels[LABEL_TIMESTAMP].value, &original->timestamp_ms) &&
              slice_to_int64(labels[LABEL_DELIVERIES].value, &letter->deliveries);
    original->partition = (int32_t)partition;
    return ok && partition >= 0 && partition <= INT32_MAX && original->offset >= 0 &&
           original->offset < INT64_MAX;
}
