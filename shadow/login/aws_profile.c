#include "shadow/login/aws_profile.h"

#include <ctype.h>

#include "base/utf8.h"

/* Inside a line, a comment starts only after a space. */
static struct slice without_comment(struct slice line)
{
    for (size_t i = 0; i < line.size; i++) {
        if ((line.data[i] == '#' || line.data[i] == ';') && (i == 0 || line.data[i - 1] <= ' ')) {
            return slice_trim(slice_head(line, i));
        }
    }
    return slice_trim(line);
}

static bool names_profile(struct slice section, enum aws_file file, const char *profile)
{
    struct slice word = slice_of("profile");
    if (file == AWS_FILE_CONFIG && slice_starts_with(section, word) && section.size > word.size &&
        isblank(section.data[word.size])) {
        return slice_is(slice_trim(slice_skip(section, word.size)), profile);
    }
    return slice_is(section, profile) &&
           (file == AWS_FILE_CREDENTIALS || slice_is(section, "default"));
}

static void put(struct name_map *properties, struct slice key, struct slice value)
{
    char *name = slice_to_string(key);
    char *text = slice_to_string(value);
    for (char *c = name; *c != '\0'; c++) {
        *c = (char)tolower((unsigned char)*c);
    }
    name_map_put(properties, name, text, 0);
    free(name);
    free(text);
}

bool aws_profile_parse(struct slice text, enum aws_file file, const char *profile,
                       struct name_map *properties, bool *is_found, struct failure *failure)
{
    struct slice rest = utf8_without_mark(text);
    bool is_inside = false;
    size_t key_indent = SIZE_MAX; /* a line that is indented more belongs to the key above it */
    for (size_t number = 1; rest.data != NULL; number++) {
        struct slice whole = slice_split(&rest, '\n');
        struct slice line = without_comment(whole);
        if (line.size == 0 || (size_t)(line.data - whole.data) > key_indent) {
            continue;
        }
        bool is_section = line.data[0] == '[';
        key_indent = is_section ? SIZE_MAX : (size_t)(line.data - whole.data);
        struct slice head = slice_split(&line, is_section ? ']' : '=');
        if (line.data == NULL || slice_contains(whole, '\0')) {
            return failure_set(failure, "%zu: this is neither [NAME] nor KEY = VALUE, in UTF-8",
                               number);
        }
        if (is_section) {
            is_inside = names_profile(slice_trim(slice_skip(head, 1)), file, profile);
            *is_found |= is_inside;
        } else if (is_inside) {
            put(properties, slice_trim(head), slice_trim(line));
        }
    }
    return true;
}
