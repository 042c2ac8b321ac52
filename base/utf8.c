#include "base/utf8.h"

size_t utf8_decode(struct slice text, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.size == 0) {
        return 0;
    }
    uint32_t value = text.data[0];
    size_t length = value < 0x80 ? 1 : value < 0xc0 ? 0 : value < 0xe0 ? 2 : value < 0xf0 ? 3 : 4;
    if (length == 0 || length > text.size || value > 0xf4) {
        return 0;
    }
    value &= length > 1 ? 0x7fU >> length : 0x7fU;
    for (size_t i = 1; i < length; i++) {
        if ((text.data[i] & 0xc0) != 0x80) {
            return 0;
        }
        value = value << 6 | (text.data[i] & 0x3fU);
    }
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    *character = value;
    return value < smallest[length] || value > 0x10ffff || is_surrogate ? 0 : length;
}

bool utf8_is_text(struct slice bytes)
{
    uint32_t character = 0;
    size_t size = 0;
    while (bytes.size > 0 && (size = utf8_decode(bytes, &character)) > 0 && character != 0) {
        bytes = slice_skip(bytes, size);
    }
    return bytes.size == 0;
}

void utf8_append(struct buffer *out, uint32_t character)
{
    static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    buffer_append_byte(out, (uint8_t)(marks[more] | character >> 6 * more));
    while (more-- > 0) {
        buffer_append_byte(out, (uint8_t)(0x80 | (character >> 6 * more & 0x3f)));
    }
}

void utf8_append_repaired(struct buffer *out, struct slice text)
{
    while (text.size > 0) {
        uint32_t character = 0;
        size_t length = utf8_decode(text, &character);
        bool is_good = length > 0 && character != 0;
        buffer_append(out, is_good ? slice_head(text, length) : slice_of("\xef\xbf\xbd"));
        text = slice_skip(text, is_good ? length : 1);
    }
}

struct slice utf8_without_mark(struct slice text)
{
    struct slice mark = slice_of("\xef\xbb\xbf");
    return slice_skip(text, slice_starts_with(text, mark) ? mark.size : 0);
}
