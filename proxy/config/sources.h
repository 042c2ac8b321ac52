/*
 * sources: finds what the user gave for each slot of the flattened options. A flag beats a
 * variable, which beats the file. Variables that name no setting are ignored, as Kubernetes makes
 * some of its own.
 */
#pragma once

#include "proxy/config/flatten.h"
#include "proxy/config/load.h"
#include "proxy/config/yaml.h"

/* All that one reading of the configuration works from. */
struct sources {
    struct config_input input;
    char *const *environment; /* like `environ`; may be NULL */
    bool skips_unknown_keys;
    struct arena *scratch;
    struct config_errors *errors;
};

struct given {
    const struct node *node; /* NULL when the user gave nothing */
    struct config_position place;
    bool has_error;
};

/* Sets `given`, which has an item for each slot, from one map of the file, and reports the keys
 * that match no slot. `path` is the map's own name in errors: "", or such as "queues[2].". */
void source_match_file(const struct sources *sources, const struct flat_options *flat_options,
                       const struct node *map, const char *path, struct given *given);

/* Then puts flags and variables over it. Their nodes and entries have line 0. A map takes its
 * entries from variables one by one: HOLDFAST_PORTS_1 is the key 1 of `ports`. */
void source_match_outside(const struct sources *sources, const struct flat_options *flat_options,
                          struct given *given);

/* bind.c: fills a struct from its option table and these sources. `root` is the file's tree, or
 * NULL. `target` starts zeroed, and its strings and arrays go in `arena`. It is fit for use only if
 * no error was added. */
void config_bind(const struct option_table *table, const struct sources *sources,
                 const struct node *root, void *target, struct arena *arena);
