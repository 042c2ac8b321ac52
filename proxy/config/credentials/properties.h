/*
 * properties: the KEY=VALUE files that Kafka's clients are configured with. No I/O.
 *
 * Java's dialect has escapes and continued lines, and is Latin-1, as Kafka's tools read it, unless
 * it starts with UTF-8's byte-order mark. librdkafka's takes each line as it stands. Values are
 * trimmed, as Kafka trims them, and the last of a repeated key wins.
 */
#pragma once

#include "base/arena.h"
#include "base/failure.h"
#include "base/name_map.h"

enum dialect {
    DIALECT_JAVA,
    DIALECT_LIBRDKAFKA,
};

/* Fills `entries` anew: each key, with its value as the text and its line as the number. A failure
 * is "LINE: cause", and quotes nothing. */
MUST_USE bool properties_parse(struct slice text, enum dialect dialect, struct arena *scratch,
                               struct name_map *entries, struct failure *failure);
