/* json: reads and sets the fields of jansson objects, and makes any bytes safe as JSON text. */
#pragma once

#include <jansson.h>

#include "base/slice.h"

/* A JSON string, repaired if the bytes are not UTF-8. JSON null for a null slice. */
MUST_USE json_t *json_text(struct slice text);

/* A user's text, repaired if it is not UTF-8, and cut to `size_max` bytes with "..." added. */
MUST_USE json_t *field_string(const char *text, size_t size_max);

/* The same in place of `*text`, which is on the heap or NULL. */
void field_repair(char **text, const char *from, size_t size_max);

PRINTF_LIKE(2) void field_append_format(json_t *array, const char *format, ...);

/* For NULL or an empty text, these set nothing. */
void field_set_text(json_t *object, const char *key, const char *text, size_t size_max);
void field_set_word(json_t *object, const char *key, const char *text);
void field_set_number(json_t *object, const char *key, int64_t number);

/* Times are RFC 3339 in UTC and of one width, so strcmp orders them. */
void field_set_time(json_t *object, const char *key, int64_t unix_ms);

/* "", 0 and false stand for a member that is missing or of another type. */
const char *field_text(const json_t *object, const char *key);
int64_t field_number(const json_t *object, const char *key);
bool field_flag(const json_t *object, const char *key);

/* A time or a count that is safe to add to: 0 if it is negative or absurdly large. */
int64_t field_stamp(const json_t *object, const char *key);

/* Compact text, which the caller frees. */
MUST_USE char *field_encode(const json_t *value);

/* NULL unless the bytes are a JSON object. */
MUST_USE json_t *field_decode(struct slice bytes);
