/*
 * name_map: a hash table from a name to a text and a number, which keeps the order of insertion.
 *
 * A zeroed map is empty. It owns copies of its names and texts.
 */
#pragma once

#include "base/hash.h"
#include "base/slice.h"

struct name_entry {
    char *name;
    char *text; /* never NULL */
    int64_t number;
    UT_hash_handle hh;
};

struct name_map {
    struct name_entry *first;
};

#define NAME_MAP_EACH(entry, map)                                          \
    for (const struct name_entry *(entry) = (map)->first; (entry) != NULL; \
         (entry) = (entry)->hh.next)

void name_map_clear(struct name_map *map);
size_t name_map_count(const struct name_map *map);

/* NULL if the name is missing. */
const struct name_entry *name_map_find(const struct name_map *map, struct slice name);
bool name_map_has(const struct name_map *map, const char *name);

/* Adds an entry, or changes it in its place. */
void name_map_put(struct name_map *map, const char *name, const char *text, int64_t number);
void name_map_remove(struct name_map *map, const char *name);

/* Copies the entries whose names `map` lacks. */
void name_map_add_missing(struct name_map *map, const struct name_map *from);

/* Whatever their order. */
bool name_map_equal(const struct name_map *a, const struct name_map *b);
