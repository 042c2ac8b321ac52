/* utf8: reads text that may not be well formed. */
#pragma once

#include "base/buffer.h"

/* The length of the character that `text` starts with, or 0 if it is not UTF-8. */
size_t utf8_decode(struct slice text, uint32_t *character);

/* Whether it is UTF-8, and has no NUL. */
bool utf8_is_text(struct slice bytes);

/* Whether a terminal or a reader of lines could act on it: C0, C1, DEL and the line separators. */
static inline bool utf8_is_control(uint32_t character)
{
    return character < ' ' || (character >= 0x7f && character <= 0x9f) || character == 0x2028 ||
           character == 0x2029;
}

/* Skips the byte-order mark with which some editors begin a file. */
struct slice utf8_without_mark(struct slice text);

void utf8_append(struct buffer *out, uint32_t character);

/* Appends `text`, with U+FFFD for each byte that is NUL or not UTF-8. */
void utf8_append_repaired(struct buffer *out, struct slice text);
