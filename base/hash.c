#include "base/hash.h"

#include <endian.h>
#include <string.h>
#include <sys/auxv.h>

static uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static uint64_t load(const uint8_t *bytes, size_t size)
{
    uint64_t word = 0;
    if (size > 0) {
        memcpy(&word, bytes, size);
    }
    return le64toh(word);
}

static void mix(uint64_t v[4], int rounds)
{
    for (int i = 0; i < rounds; i++) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

static void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v, 2);
    v[0] ^= word;
}

uint64_t hash_keyed(const uint8_t key[16], const void *data, size_t size)
{
    uint64_t low = load(key, 8);
    uint64_t high = load(key + 8, 8);
    uint64_t v[4] = {low ^ 0x736f6d6570736575, high ^ 0x646f72616e646f6d, low ^ 0x6c7967656e657261,
                     high ^ 0x7465646279746573};

    const uint8_t *next = data;
    size_t left = size;
    for (; left >= 8; left -= 8, next += 8) {
        absorb(v, load(next, 8));
    }
    absorb(v, load(next, left) | (uint64_t)size << 56);

    v[2] ^= 0xff;
    mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t hash_bytes(const void *data, size_t size)
{
    /* The kernel gives each process 16 random bytes, so the key needs no global of ours. */
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return hash_keyed((const uint8_t *)getauxval(AT_RANDOM), data, size);
}
