/* sha256: a digest as text. */
#pragma once

#include "base/slice.h"

enum {
    SHA256_HEX_SIZE = 65
};

/* Fills `text` with the first size - 1 hexadecimal digits and a NUL. `size` is odd, and at most
 * SHA256_HEX_SIZE. Returns `text`. */
const char *sha256_hex(struct slice bytes, char *text, size_t size);
