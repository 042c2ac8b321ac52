#include "proxy/queues/common/name_list.h"

#include <stdlib.h>

void name_list_add(struct name_list *list, struct slice name, struct arena *arena)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        struct slice *items = arena_array(arena, list->capacity, sizeof *items);
        for (size_t i = 0; i < list->count; i++) {
            items[i] = list->items[i];
        }
        list->items = items;
    }
    list->items[list->count++] = arena_slice(arena, name);
}

static int by_text(const void *left, const void *right)
{
    return slice_compare(*(const struct slice *)left, *(const struct slice *)right);
}

void name_list_sort(struct name_list *list)
{
    if (list->count == 0) {
        return;
    }
    qsort(list->items, list->count, sizeof *list->items, by_text);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (!slice_equal(list->items[i], list->items[kept - 1])) {
            list->items[kept++] = list->items[i];
        }
    }
    list->count = kept;
}

bool name_list_has(const struct name_list *sorted, struct slice name)
{
    return sorted->count > 0 &&
           bsearch(&name, sorted->items, sorted->count, sizeof name, by_text) != NULL;
}
