#include "proxy/config/credentials/properties.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/settings.h"
#include "base/utf8.h"

#define BLANKS " \t\f"

enum {
    HEX_DIGITS = 4,
    SURROGATE_HIGH = 0xd800,
    SURROGATE_LOW = 0xdc00,
    SURROGATE_END = 0xe000,
};

struct properties_scanner {
    struct slice rest;
    uint32_t line; /* the last that was taken */
    bool is_utf8;
    struct arena *arena;
};

/* A line ends with LF, CR or both. Blanks at its start are dropped. */
static struct slice take_line(struct properties_scanner *s)
{
    size_t end = 0;
    while (end < s->rest.size && s->rest.data[end] != '\n' && s->rest.data[end] != '\r') {
        end++;
    }
    struct slice line = slice_head(s->rest, end);
    s->rest = slice_skip(s->rest, end);
    s->rest = slice_skip(s->rest, slice_starts_with(s->rest, slice_of("\r")));
    s->rest = slice_skip(s->rest, slice_starts_with(s->rest, slice_of("\n")));
    s->line++;
    while (line.size > 0 && slice_contains(slice_of(BLANKS), line.data[0])) {
        line = slice_skip(line, 1);
    }
    return line;
}

static bool is_continued(struct slice line)
{
    size_t count = 0;
    while (count < line.size && line.data[line.size - 1 - count] == '\\') {
        count++;
    }
    return count % 2 == 1;
}

/* Reads \uXXXX. */
static bool take_unit(const char **text, uint32_t *unit)
{
    char digits[HEX_DIGITS + 1] = "";
    if (strncmp(*text, "\\u", 2) != 0) {
        return false;
    }
    for (size_t i = 0; i < HEX_DIGITS; i++) {
        digits[i] = (*text)[2 + i];
        if (!isxdigit((unsigned char)digits[i])) {
            return false;
        }
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    *text += 2 + HEX_DIGITS;
    return true;
}

/* Reads one such unit, or the two that make a character past U+FFFF. */
static bool take_character(const char **text, uint32_t *character)
{
    uint32_t low = 0;
    if (!take_unit(text, character) || *character == 0) {
        return false;
    }
    if (*character < SURROGATE_HIGH || *character >= SURROGATE_END) {
        return true;
    }
    if (*character >= SURROGATE_LOW || !take_unit(text, &low) || low < SURROGATE_LOW ||
        low >= SURROGATE_END) {
        return false;
    }
    *character = 0x10000 + ((*character - SURROGATE_HIGH) << 10) + (low - SURROGATE_LOW);
    return true;
}

/* Reads up to the first of `ends` that is not escaped. NULL after a bad \u. */
static const char *take_escaped(const struct properties_scanner *s, const char **text,
                                const char *ends)
{
    static const char letters[] = "tnrf";
    static const char meanings[] = "\t\n\r\f";
    struct buffer out = {0};
    bool ok = true;
    while (ok && strchr(ends, **text) == NULL) {
        uint32_t character = 0;
        if (strncmp(*text, "\\u", 2) == 0) {
            ok = take_character(text, &character);
            utf8_append(&out, character);
            continue;
        }
        bool is_escape = (*text)[0] == '\\' && (*text)[1] != '\0';
        *text += is_escape;
        const char *letter = is_escape ? strchr(letters, **text) : NULL;
        uint8_t byte = (uint8_t)(letter != NULL ? meanings[letter - letters] : **text);
        (*text)++;
        if (s->is_utf8) {
            buffer_append_byte(&out, byte);
        } else {
            utf8_append(&out, byte);
        }
    }
    const char *result = ok ? arena_string(s->arena, slice_trim(buffer_slice(&out))) : NULL;
    buffer_fini(&out);
    return result;
}

static bool read_java(struct properties_scanner *s, struct slice line, struct property *entry)
{
    struct buffer whole = {0};
    for (; is_continued(line); line = take_line(s)) {
        buffer_append(&whole, slice_head(line, line.size - 1));
    }
    buffer_append(&whole, line);
    const char *text = buffer_string(&whole);
    entry->name = take_escaped(s, &text, "=:" BLANKS);
    text += strspn(text, BLANKS);
    text += *text == '=' || *text == ':';
    entry->value = entry->name != NULL ? take_escaped(s, &text, "") : NULL;
    buffer_fini(&whole);
    return entry->value != NULL;
}

bool properties_parse(struct slice text, enum dialect dialect, struct arena *scratch,
                      struct name_map *entries, struct failure *failure)
{
    struct slice rest = utf8_without_mark(text);
    struct properties_scanner s = {rest, 0, rest.size < text.size, scratch};
    name_map_clear(entries);
    if (slice_contains(text, '\0')) {
        return failure_set(failure, "1: this is not plain text; save it as ASCII or UTF-8");
    }
    while (s.rest.size > 0) {
        struct slice line = take_line(&s);
        if (line.size == 0 || line.data[0] == '#' || line.data[0] == '!') {
            continue;
        }
        uint32_t first_line = s.line;
        struct property entry;
        if (dialect == DIALECT_LIBRDKAFKA) {
            entry.name = arena_string(scratch, slice_trim(slice_split(&line, '=')));
            entry.value = arena_string(scratch, slice_trim(line));
        } else if (!read_java(&s, line, &entry)) {
            return failure_set(failure,
                               "%u: \\u is not followed by a character's four hex digits; write a "
                               "backslash as \\\\",
                               first_line);
        }
        name_map_put(entries, entry.name, entry.value, first_line);
    }
    return true;
}
