/* name_list: group ids or topic names, copied into an arena, to sort and search. Pure. */
#pragma once

#include "base/arena.h"
#include "base/slice.h"

/* A zeroed list is empty. */
struct name_list {
    struct slice *items;
    size_t count;
    size_t capacity;
};

void name_list_add(struct name_list *list, struct slice name, struct arena *arena);
/* Sorts it, and drops repeats. */
void name_list_sort(struct name_list *list);
bool name_list_has(const struct name_list *sorted, struct slice name);
