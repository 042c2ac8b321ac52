#include "proxy/config/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/file.h"
#include "base/units.h"
#include "proxy/config/suggest.h"

enum {
    EXPANDED_BYTES_MAX = 1024 * 1024
};

static size_t find_word(const char *const *words, const char *text)
{
    size_t index = 0;
    while (words[index] != NULL && strcasecmp(words[index], text) != 0) {
        index++;
    }
    return index;
}

bool value_parse_bool(const char *text, bool *value, struct failure *failure)
{
    const char *const *words = OPTION_WORDS("false", "true", "no", "yes", "off", "on", "0", "1");
    size_t index = find_word(words, text);
    *value = index % 2 == 1;
    return words[index] != NULL || failure_set(failure, "\"%s\" is not true or false", text);
}

static bool parse_choice(const struct option *row, const char *text, uint32_t *field,
                         struct failure *failure)
{
    size_t index = find_word(row->choices, text);
    if (row->choices[index] != NULL) {
        *field = row->type == OPTION_CHOICES ? *field | 1U << index : (uint32_t)index;
        return true;
    }
    struct suggestion suggestion = {.typed = text};
    struct buffer list = {0};
    for (size_t i = 0; i < index; i++) {
        suggest_consider(&suggestion, row->choices[i]);
        buffer_format(&list, "%s%s", i == 0 ? "" : i + 1 < index ? ", " : " or ", row->choices[i]);
    }
    failure_set(failure, "\"%s\" is not %s%s", text, buffer_string(&list),
                suggest_text(&suggestion, ""));
    buffer_fini(&list);
    return false;
}

static bool parse_number(const char *text, uint64_t *value, struct failure *failure)
{
    int64_t number = 0;
    if (text[strspn(text, "0123456789")] != '\0') {
        return failure_set(failure, "\"%s\" is not a whole number written in digits", text);
    }
    if (!slice_to_int64(slice_of(text), &number)) {
        return failure_set(failure, "\"%s\" is too large", text);
    }
    *value = (uint64_t)number;
    return true;
}

static const char *format_number(uint64_t value, char text[UNITS_TEXT_SIZE])
{
    (void)snprintf(text, UNITS_TEXT_SIZE, "%" PRIu64, value);
    return text;
}

static const struct {
    bool (*parse)(const char *text, uint64_t *value, struct failure *failure);
    const char *(*format)(uint64_t value, char text[UNITS_TEXT_SIZE]);
} amounts[] = {
    [OPTION_NUMBER] = {parse_number, format_number},
    [OPTION_DURATION] = {units_parse_duration, units_format_duration},
    [OPTION_SIZE] = {units_parse_size, units_format_size},
};

static bool parse_amount(const struct option *row, const char *text, uint64_t *field,
                         struct failure *failure)
{
    uint64_t value = 0;
    if (!amounts[row->type].parse(text, &value, failure)) {
        return row->none != NULL &&
               failure_set(failure, "%s (or write %s)", failure->cause, row->none);
    }
    char bound[UNITS_TEXT_SIZE];
    if (value < row->min) {
        return failure_set(failure, "%s is less than the least allowed, %s", text,
                           amounts[row->type].format(row->min, bound));
    }
    if (row->max != 0 && value > row->max) {
        return failure_set(failure, "%s is more than the most allowed, %s", text,
                           amounts[row->type].format(row->max, bound));
    }
    *field = value;
    return true;
}

bool value_parse(const struct option *row, const char *text, void *field, struct arena *arena,
                 struct failure *failure)
{
    if (text[0] == '\0') {
        return failure_set(failure, "the value is empty");
    }
    switch (row->type) {
    case OPTION_BOOL:
        CHECK(row->size == sizeof(bool));
        return value_parse_bool(text, field, failure);
    case OPTION_NUMBER:
    case OPTION_DURATION:
    case OPTION_SIZE:
        CHECK(row->size == sizeof(uint64_t));
        return parse_amount(row, text, field, failure);
    case OPTION_CHOICE:
    case OPTION_CHOICES:
        CHECK(row->size == sizeof(uint32_t));
        return parse_choice(row, text, field, failure);
    default:
        text = arena_string(arena, slice_of(text));
        if (row->parse != NULL) {
            return row->parse(text, field, arena, failure);
        }
        *(const char **)field = text;
        return true;
    }
}

const char *value_format(const struct option *row, const char *text, const void *field,
                         struct arena *arena)
{
    switch (row->type) {
    case OPTION_BOOL:
        return *(const bool *)field ? "true" : "false";
    case OPTION_NUMBER:
    case OPTION_DURATION:
    case OPTION_SIZE:
        return amounts[row->type].format(*(const uint64_t *)field,
                                         arena_array(arena, UNITS_TEXT_SIZE, 1));
    case OPTION_CHOICE:
    case OPTION_CHOICES:
        return row->choices[find_word(row->choices, text)];
    default:
        return text;
    }
}

/* What a row holds, wherever that lives. */
static struct slice contents_of(const struct option *row, const char *holder)
{
    const char *field = holder + row->offset;
    if (row->item_size > 0) {
        size_t count = *(const size_t *)(holder + row->count_offset);
        return (struct slice){*(const uint8_t *const *)field, count * row->item_size};
    }
    return row->type == OPTION_TEXT ? slice_of(*(const char *const *)field)
                                    : (struct slice){(const uint8_t *)field, row->size};
}

bool value_equal(const struct option *row, const char *a, const char *b)
{
    return slice_equal(contents_of(row, a), contents_of(row, b));
}

const char *value_of_variable(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment != NULL && *environment != NULL; environment++) {
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=') {
            return (*environment)[length + 1] != '\0' ? *environment + length + 1 : NULL;
        }
    }
    return NULL;
}

/* Editors and `echo` end a file with a newline that is no part of the secret. */
static bool append_file(const char *path, struct buffer *out, struct failure *failure)
{
    size_t start = out->size;
    if (!file_read(path, EXPANDED_BYTES_MAX, out, failure)) {
        return false;
    }
    while (out->size > start &&
           (out->data[out->size - 1] == '\n' || out->data[out->size - 1] == '\r')) {
        out->size--;
    }
    return !slice_contains(slice_skip(buffer_slice(out), start), '\0') ||
           failure_set(failure, "%s is not text", path);
}

static bool append_variable(char *reference, char *const *environment, struct buffer *out,
                            struct failure *failure)
{
    size_t length =
        strspn(reference, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    const char *fallback =
        strncmp(reference + length, ":-", 2) == 0 ? reference + length + 2 : NULL;
    if (length == 0 || (reference[length] != '\0' && fallback == NULL)) {
        return failure_set(failure, "write ${NAME}, ${NAME:-DEFAULT} or ${file:PATH}, "
                                    "or $${ to mean ${ itself");
    }
    reference[length] = '\0';
    const char *value = value_of_variable(environment, reference);
    if (value == NULL && fallback == NULL) {
        return failure_set(failure, "the environment variable %s is not set", reference);
    }
    buffer_append(out, slice_of(value != NULL ? value : fallback));
    return true;
}

bool value_expand(const char *text, char *const *environment, bool reads_files, struct buffer *out,
                  struct failure *failure)
{
    const char *scheme = "file:";
    bool ok = true;
    while (ok && *text != '\0') {
        if (strncmp(text, "$${", 3) == 0) {
            buffer_append(out, slice_of("${"));
            text += 3;
        } else if (strncmp(text, "${", 2) != 0) {
            buffer_append_byte(out, (uint8_t)*text++);
        } else {
            const char *end = strchr(text, '}');
            if (end == NULL) {
                return failure_set(failure, "a ${ has no }; write $${ to mean ${ itself");
            }
            char *reference = slice_to_string(
                (struct slice){(const uint8_t *)text + 2, (size_t)(end - text) - 2});
            if (strncmp(reference, scheme, strlen(scheme)) != 0) {
                ok = append_variable(reference, environment, out, failure);
            } else if (reads_files) {
                ok = append_file(reference + strlen(scheme), out, failure);
            } else {
                buffer_append(out, slice_of(reference + strlen(scheme)));
            }
            free(reference);
            text = end + 1;
        }
        if (out->size > EXPANDED_BYTES_MAX) {
            return failure_set(failure, "the value is over the limit of %d bytes",
                               EXPANDED_BYTES_MAX);
        }
    }
    return ok;
}
