/* value: turns one piece of text into a setting, strictly. */
#pragma once

#include "base/buffer.h"
#include "proxy/config/option.h"

/* For a row that holds several values, `field` is one item of its array, or its set of bits. */
MUST_USE bool value_parse(const struct option *row, const char *text, void *field,
                          struct arena *arena, struct failure *failure);

/* Takes true, yes, on and 1, and their opposites, in either case. */
MUST_USE bool value_parse_bool(const char *text, bool *value, struct failure *failure);

/* What value_parse made of `text`, written in one way however it was given. */
const char *value_format(const struct option *row, const char *text, const void *field,
                         struct arena *arena);

/* Whether a row is the same in two structs. Arrays are compared byte for byte. */
bool value_equal(const struct option *row, const char *a, const char *b);

/* The variable's value in `environment`, which is like `environ`; NULL if it is unset or empty. */
const char *value_of_variable(char *const *environment, const char *name);

/* Appends `text` with each ${NAME}, ${NAME:-DEFAULT} and ${file:PATH} replaced. "$${" stands for
 * "${". Unless `reads_files`, a file's path stands for its contents. The result has at most 1 MiB,
 * and the failure holds none of it. */
MUST_USE bool value_expand(const char *text, char *const *environment, bool reads_files,
                           struct buffer *out, struct failure *failure);
