#include "base/name_map.h"

static struct name_entry *find(const struct name_map *map, struct slice name)
{
    struct name_entry *entry = NULL;
    if (name.data != NULL) {
        HASH_FIND(hh, map->first, name.data, name.size, entry);
    }
    return entry;
}

static void remove_entry(struct name_map *map, struct name_entry *entry)
{
    HASH_REMOVE(map->first, entry);
    free(entry->name);
    free(entry->text);
    free(entry);
}

void name_map_clear(struct name_map *map)
{
    while (map->first != NULL) {
        remove_entry(map, map->first);
    }
}

size_t name_map_count(const struct name_map *map)
{
    return HASH_COUNT(map->first);
}

const struct name_entry *name_map_find(const struct name_map *map, struct slice name)
{
    return find(map, name);
}

bool name_map_has(const struct name_map *map, const char *name)
{
    return find(map, slice_of(name)) != NULL;
}

void name_map_put(struct name_map *map, const char *name, const char *text, int64_t number)
{
    struct name_entry *entry = find(map, slice_of(name));
    if (entry == NULL) {
        entry = mem_alloc(sizeof *entry);
        entry->name = mem_string(name);
        HASH_ADD_KEYPTR(hh, map->first, entry->name, strlen(name), entry);
    }
    char *copy = mem_string(text);
    free(entry->text);
    entry->text = copy;
    entry->number = number;
}

void name_map_remove(struct name_map *map, const char *name)
{
    struct name_entry *entry = find(map, slice_of(name));
    if (entry != NULL) {
        remove_entry(map, entry);
    }
}

void name_map_add_missing(struct name_map *map, const struct name_map *from)
{
    NAME_MAP_EACH (entry, from) {
        if (!name_map_has(map, entry->name)) {
            name_map_put(map, entry->name, entry->text, entry->number);
        }
    }
}

bool name_map_equal(const struct name_map *a, const struct name_map *b)
{
    NAME_MAP_EACH (entry, a) {
        const struct name_entry *other = find(b, slice_of(entry->name));
        if (other == NULL || other->number != entry->number ||
            strcmp(other->text, entry->text) != 0) {
            return false;
        }
    }
    return name_map_count(a) == name_map_count(b);
}
