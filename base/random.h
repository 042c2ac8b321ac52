/* random: the kernel's randomness for ids and tokens, and a seeded generator for the rest. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void random_fill(void *bytes, size_t size);
uint64_t random_u64(void);

/* Fills `text` with size - 1 random hexadecimal digits and a NUL. */
void random_hex(char *text, size_t size);

/* SplitMix64. Any seed is good, and one seed always gives the same sequence. Not for secrets. */
struct prng {
    uint64_t state;
};

uint64_t prng_next(struct prng *p);

/* A number from 0 to bound - 1. */
uint64_t prng_below(struct prng *p, uint64_t bound);
