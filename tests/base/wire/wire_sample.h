/*
 * wire_sample: writes fields with seeded random values, so that a test states only a layout.
 *
 * One seed always gives the same bytes, which lets a test build a message twice with one
 * difference: as it comes, and as it should leave.
 */
#pragma once

#include "base/random.h"
#include "base/wire/api.h"

/* The bytes of a string literal, NULs included. */
#define LITERAL_BYTES(text) ((struct slice){(const uint8_t *)(text), sizeof(text) - 1})

struct wire_sample {
    struct prng prng;
    struct writer w;
    int16_t version;
    bool unknown_tags; /* whether structures may end in tagged fields that no version defines */
};

struct wire_sample wire_sample_of(enum api_key key, int16_t version, uint64_t seed,
                                  struct buffer *out);

/*
 * Writes the fields of `layout`, which are separated by spaces:
 *
 *     1 2 4 8 u    a number of that many bytes; a UUID
 *     b            a boolean
 *     s n          a string; one that may be null
 *     r            bytes
 *     [ ... ]      an array of structures, each ending in its tagged fields
 *     l            an array of int32
 *     t            tagged fields
 *
 * A suffix limits a field to some versions, as in 4@3 (from 3 on) and 4@8-10. An array's suffix
 * follows its opening bracket.
 */
void wire_sample_write(struct wire_sample *s, const char *layout);
