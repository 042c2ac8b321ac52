#include "base/json.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/utf8.h"

json_t *json_text(struct slice text)
{
    if (text.data == NULL) {
        return json_null();
    }
    struct buffer clean = {0};
    utf8_append_repaired(&clean, text);
    json_t *string = json_string_nocheck(buffer_string(&clean));
    buffer_fini(&clean);
    return string;
}

json_t *field_string(const char *text, size_t size_max)
{
    struct slice whole = slice_of(text);
    struct buffer kept = {0};
    utf8_append_repaired(&kept, whole.size > size_max ? slice_head(whole, size_max) : whole);
    if (whole.size > size_max) {
        buffer_append(&kept, slice_of("..."));
    }
    json_t *string = json_string(buffer_string(&kept));
    buffer_fini(&kept);
    return string;
}

void field_repair(char **text, const char *from, size_t size_max)
{
    json_t *string = field_string(from, size_max);
    free(*text);
    *text = mem_string(json_string_value(string));
    json_decref(string);
}

void field_append_format(json_t *array, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    CHECK(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    json_array_append_new(array, json_text(slice_of(text)));
    free(text);
}

void field_set_text(json_t *object, const char *key, const char *text, size_t size_max)
{
    if (text != NULL && text[0] != '\0') {
        CHECK(json_object_set_new(object, key, field_string(text, size_max)) == 0);
    }
}

void field_set_word(json_t *object, const char *key, const char *text)
{
    field_set_text(object, key, text, SIZE_MAX);
}

void field_set_number(json_t *object, const char *key, int64_t number)
{
    CHECK(json_object_set_new(object, key, json_integer(number)) == 0);
}

void field_set_time(json_t *object, const char *key, int64_t unix_ms)
{
    char text[CLOCK_TEXT_SIZE];
    field_set_word(object, key, clock_format(unix_ms, text));
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

int64_t field_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

int64_t field_stamp(const json_t *object, const char *key)
{
    int64_t number = field_number(object, key);
    return number > 0 && number < INT64_MAX / 2 ? number : 0;
}

bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

char *field_encode(const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    CHECK(text != NULL);
    return text;
}

json_t *field_decode(struct slice bytes)
{
    json_t *value = json_loadb((const char *)bytes.data, bytes.size, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(value)) {
        json_decref(value);
        return NULL;
    }
    return value;
}
