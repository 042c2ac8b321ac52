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

enum dialect {
    DIALECT_JAVA,
    DIALECT_LIBRDKAFKA,
};

struct properties {
    const char *name;
    const char *value;
    uint32_t line;
    const struct properties *earlier;
};

/* Sets `last` to the file's last entry, or NULL. A failure is "LINE: cause", and quotes nothing. */
MUST_USE bool properties_parse(struct slice text, enum dialect dialect, struct arena *arena,
                               const struct properties **last, struct failure *failure);

/* The entry with that name, or NULL. */
const struct properties *properties_find(const struct properties *last, const char *name);
