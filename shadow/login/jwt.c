#include "shadow/login/jwt.h"

#include <openssl/evp.h>

enum {
    CLAIMS_BYTES_MAX = 64 * 1024
};

static bool base64url_decode(struct slice text, struct buffer *out)
{
    struct buffer padded = {0};
    for (size_t i = 0; i < text.size && text.data[i] != '='; i++) {
        uint8_t c = text.data[i];
        buffer_append_byte(&padded, c == '-' ? '+' : c == '_' ? '/' : c);
    }
    size_t size = padded.size * 3 / 4;
    while (padded.size % 4 != 0) {
        buffer_append_byte(&padded, '=');
    }
    int decoded = EVP_DecodeBlock(buffer_reserve(out, padded.size), buffer_slice(&padded).data,
                                  (int)padded.size);
    buffer_fini(&padded);
    out->size = decoded >= (int)size ? size : 0;
    return out->size > 0;
}

void base64url_encode(struct slice bytes, struct buffer *out)
{
    uint8_t *text = buffer_reserve(out, bytes.size / 3 * 4 + 5);
    int size = EVP_EncodeBlock(text, bytes.data, (int)bytes.size);
    for (int i = 0; i < size && text[i] != '='; i++, out->size++) {
        text[i] = text[i] == '+' ? '-' : text[i] == '/' ? '_' : text[i];
    }
}

json_t *jwt_claims(struct slice token)
{
    (void)slice_split(&token, '.');
    struct slice encoded = slice_split(&token, '.');
    struct buffer text = {0};
    json_t *claims = NULL;
    if (encoded.size <= CLAIMS_BYTES_MAX && base64url_decode(encoded, &text)) {
        claims = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    }
    buffer_fini(&text);
    return claims;
}
