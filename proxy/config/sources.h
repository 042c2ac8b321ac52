/*
 * sources: finds what the user gave for each slot of the flattened options. A flag beats a
 * variable, which beats the file. Variables that name no setting are ignored, as Kubernetes makes
 * some of its own.
 */
#pragma once

#include "proxy/config/flatten.h"
#include "proxy/config/yaml.h"

/* All that one reading of the configuration works from. */
struct sources {
    const char *path; /* of the file, or NULL */
    const struct property *flags;
    size_t flag_count;
    char *const *environment; /* like `environ`; may be NULL */
    bool skips_files;         /* those that the configuration names are not opened */
    bool skips_unknown_keys;
    json_t *echo; /* or NULL: gets {"setting", "value", "from"} for each value that is given */
    struct arena *scratch;
    struct config_errors *errors;
};

struct given {
    const struct node *node; /* NULL when the user gave nothing */
    struct config_position place;
};

/* Sets `given`, which has an item for each slot, from one map of the file, and reports the keys
 * that match no slot. `path` is the map's own name in errors: "", or such as "queues[2].". */
void source_match_file(const struct sources *sources, const struct flat_options *flat_options,
                       const struct node *map, const char *path, struct given *given);

/* Then puts flags and variables over it. Their nodes and entries have line 0. A map takes its
 * entries from variables one by one: HOLDFAST_PORTS_1 is the key 1 of `ports`. */
void source_match_outside(const struct sources *sources, const struct flat_options *flat_options,
                          struct given *given);
