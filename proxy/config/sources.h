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
    struct arena *scratch;
    struct config_errors *errors;
};

struct given {
    const struct node *node; /* NULL when the user gave nothing */
    struct config_position place;
    bool has_error;
};

/* One struct being filled: the whole configuration, or an item of a list. */
struct option_scope {
    const struct sources *sources;
    struct arena *arena;
    struct flat_options flat_options;
    char *target;
    const char *path;             /* its name in errors: "", or such as "queues[2]." */
    struct config_position place; /* of an item */
    bool is_inherited;
    struct given *given; /* an item for each slot */
    const char *prefix;  /* of the table being checked */
};

/* Sets the scope's `given` from one map of the file, and reports the keys that match no slot.
 * `prefix` is "", or the map's section within the scope and a dot. */
void source_match_file(const struct option_scope *scope, const struct node *map,
                       const char *prefix);

/* Then puts flags and variables over it. Their nodes and entries have line 0. A map takes its
 * entries from variables one by one: HOLDFAST_PORTS_1 is the key 1 of `ports`. */
void source_match_outside(const struct option_scope *scope);

/* bind.c: fills a struct from its option table and these sources. `root` is the file's tree, or
 * NULL. `target` starts zeroed, and its strings and arrays go in `arena`. It is fit for use only if
 * no error was added. */
void config_bind(const struct option_table *table, const struct sources *sources,
                 const struct node *root, void *target, struct arena *arena);
