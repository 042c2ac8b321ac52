#include "base/random.h"

#include <errno.h>
#include <sys/random.h>

#include "base/check.h"

void random_fill(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)bytes + done, size - done, 0);
        CHECK(got >= 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}

uint64_t random_u64(void)
{
    uint64_t value = 0;
    random_fill(&value, sizeof value);
    return value;
}

void random_hex(char *text, size_t size)
{
    CHECK(size > 0);
    random_fill(text, size);
    for (size_t i = 0; i + 1 < size; i++) {
        text[i] = "0123456789abcdef"[text[i] & 0xf];
    }
    text[size - 1] = '\0';
}

uint64_t prng_next(struct prng *p)
{
    p->state += 0x9e3779b97f4a7c15;
    uint64_t value = p->state;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t prng_below(struct prng *p, uint64_t bound)
{
    CHECK(bound > 0);
    return prng_next(p) % bound;
}
