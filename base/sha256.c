#include "base/sha256.h"

#include <openssl/sha.h>
#include <stdio.h>

#include "base/check.h"

const char *sha256_hex(struct slice bytes, char *text, size_t size)
{
    CHECK(size > 1 && size % 2 == 1 && size <= SHA256_HEX_SIZE);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(bytes.data, bytes.size, digest);
    for (size_t i = 0; i < size / 2; i++) {
        (void)snprintf(text + 2 * i, 3, "%02x", digest[i]);
    }
    return text;
}
