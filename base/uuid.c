#include "base/uuid.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

enum {
    BITS = 128,
    BITS_PER_DIGIT = 6,
    DIGITS = UUID_TEXT_SIZE - 1
};

bool uuid_equal(struct uuid a, struct uuid b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool uuid_is_zero(struct uuid id)
{
    return uuid_equal(id, (struct uuid){0});
}

const char *uuid_format(struct uuid id, char text[UUID_TEXT_SIZE])
{
    for (int i = 0; i < DIGITS; i++) {
        int digit = 0;
        for (int bit = i * BITS_PER_DIGIT; bit < (i + 1) * BITS_PER_DIGIT; bit++) {
            digit = digit << 1 | (bit < BITS ? id.bytes[bit / 8] >> (7 - bit % 8) & 1 : 0);
        }
        text[i] = alphabet[digit];
    }
    text[DIGITS] = '\0';
    return text;
}

bool uuid_parse(struct slice text, struct uuid *id)
{
    *id = (struct uuid){0};
    if (text.size != DIGITS) {
        return false;
    }
    for (int bit = 0; bit < BITS; bit++) {
        const char *found = memchr(alphabet, text.data[bit / BITS_PER_DIGIT], sizeof alphabet - 1);
        if (found == NULL) {
            return false;
        }
        long value = (found - alphabet) >> (BITS_PER_DIGIT - 1 - bit % BITS_PER_DIGIT) & 1;
        id->bytes[bit / 8] |= (uint8_t)(value << (7 - bit % 8));
    }
    return true;
}
