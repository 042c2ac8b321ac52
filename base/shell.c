#include "base/shell.h"

void shell_quote(struct buffer *out, const char *word)
{
    size_t plain =
        strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@,+");
    if (plain > 0 && word[plain] == '\0') {
        buffer_append(out, slice_of(word));
        return;
    }
    buffer_append_byte(out, '\'');
    for (; *word != '\0'; word++) {
        if (*word == '\'') {
            buffer_append(out, slice_of("'\\''"));
        } else {
            buffer_append_byte(out, (uint8_t)*word);
        }
    }
    buffer_append_byte(out, '\'');
}

void shell_append_operands(struct buffer *out, const char *first, const char *second)
{
    buffer_format(out, "%s", first[0] == '-' || second[0] == '-' ? "-- " : "");
    shell_quote(out, first);
    buffer_append_byte(out, ' ');
    shell_quote(out, second);
}
