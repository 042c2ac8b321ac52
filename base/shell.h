/* shell: users' text inside a command that holdfast prints for someone to paste. */
#pragma once

#include "base/buffer.h"

/* Appends `word` so that a POSIX shell reads it back as one word, and expands nothing in it. */
void shell_quote(struct buffer *out, const char *word);
/* Two quoted words that no command takes for flags. */
void shell_append_operands(struct buffer *out, const char *first, const char *second);
