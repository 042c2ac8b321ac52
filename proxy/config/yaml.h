/*
 * yaml: a YAML file as a tree that knows its lines. Scalars stay text: what they mean is for
 * the reader to decide, so that `no` or `1.10` is never quietly turned into something else.
 *
 * Aliases share their anchor's node, and `<<` merges maps. Keys are text, and each map's are
 * unique.
 *
 * Limits  32 levels. Aliases may add 4 MiB to the document. The caller limits the text's size, and
 *         the cost is in proportion to that.
 */
#pragma once

#include "base/arena.h"
#include "proxy/config/errors.h"

enum node_kind {
    NODE_NULL, /* nothing, ~ or null */
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    uint32_t line;
    const char *text;    /* UTF-8 */
    struct entry *first; /* of a list or a map, in the file's order; merged entries come last */
    size_t count;
};

struct entry {
    const char *key; /* NULL in a list */
    uint32_t line;
    const struct node *value;
    struct entry *next;
};

/* Returns NULL after an error that ends the reading. A repeated key is reported and left out.
 * `source` names the file in errors. */
const struct node *config_parse_yaml(struct slice text, const char *source, struct arena *arena,
                                     struct config_errors *errors);

/* Scalars stay strings. A null becomes 0.0: jansson has one null for all, which could not be traced
 * to a line. */
MUST_USE json_t *node_to_json(const struct node *node);
